"""Complex values, which ONNX's runtimes lack, as their real and imaginary parts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ...._autograd.rules.table import listed, where
from ...._core.dispatch import apply
from ...._core.tensor import Tensor
from ...._hosts.dtypes import DType, complex64, float32, float64, int64
from ...._hosts.errors import UnsupportedError
from ..site import Family, Rule, Shape, Site
from .shapes import broadcast

Parts = tuple[str, str]

family = Family()

# These do the same to each part.
_LINEAR = frozenset(
    """add subtract negative identity cast cast_like where full sum mean cumsum reshape squeeze
    unsqueeze tile broadcast_to permute slice concat split pad trilu gather gather_elements
    gather_nd copy""".split()
)


def _is_complex(dtype: DType | None) -> bool:
    return dtype is not None and dtype.kind == "c"


def has_complex(site: Site) -> bool:
    return any(map(_is_complex, [site.dtype, *map(site.dtype_of, range(len(site.constants)))]))


class _Part(Site):
    """The step on the "real" or the "imag" parts of its inputs."""

    def __init__(self, whole: Site, part: str) -> None:
        vars(self).update(vars(whole))
        self._part = part
        self.dtype = float32 if whole.dtype in (complex64, float32) else float64

    def attr(self, name: str, default: Any = None) -> Any:
        value = super().attr(name, default)
        return getattr(value, self._part) if name == "value" else value

    def input(self, index: int = 0, dtype: DType | None = None) -> str:
        dtype = dtype or self.dtype
        if index >= len(self.constants) or self.constants[index] is None or dtype.kind != "f":
            return super().input(index, dtype)
        held, writer = self.constants[index], self.writer
        if isinstance(held, int | float | complex):
            return writer.number(getattr(held, self._part), dtype)
        if not _is_complex(self.dtype_of(index)):
            real = super().input(index, dtype)
            if self._part == "real":
                return real
            return self.node("Expand", writer.number(0, dtype), self.node("Shape", real))
        if isinstance(held, Tensor):
            return writer.cast(writer.constant(apply(self._part, held)), dtype)
        names = writer.names if self._part == "real" else writer.imaginary_names
        return writer.cast(names[self.values[index]], dtype)


def _multiply(site: Site, x: Parts, y: Parts) -> Parts:
    (ac, ad), (bc, bd) = ([site.node("Mul", left, right) for right in y] for left in x)
    return site.node("Sub", ac, bd), site.node("Add", ad, bc)


def _squared_size(site: Site, x: Parts) -> str:
    return site.node("Add", *(site.node("Mul", part, part) for part in x))


def _divide(site: Site, x: Parts, y: Parts) -> Parts:
    size = _squared_size(site, y)
    real, imaginary = _multiply(site, x, (y[0], site.node("Neg", y[1])))
    return site.node("Div", real, size), site.node("Div", imaginary, size)


def _exp(site: Site, x: Parts) -> Parts:
    size = site.node("Exp", x[0])
    real, imaginary = (site.node("Mul", size, site.node(f, x[1])) for f in ("Cos", "Sin"))
    return real, imaginary


def _fft(site: Site, x: Parts) -> Parts:
    """ONNX's DFT wants a batch axis first, and the parts along a last one."""
    writer, axis = site.writer, site.fixed("axis", -1) % len(site.shape())
    inverse, real = (int(site.fixed(name, False)) for name in ("inverse", "real"))
    n = site.attr("n")
    if n is None:
        length = site.node("Gather", site.node("Shape", x[0]), writer.number(axis, int64))
    else:
        length = writer.number(n, int64)
    parts = [site.node("Unsqueeze", part, site.vector([0, -1])) for part in x[: 2 - real]]
    joined = site.node("Concat", *parts, axis=-1)
    y = site.node("DFT", joined, length, axis=axis + 1, inverse=inverse, onesided=real)
    # Its inverse divides by the length.
    if power := inverse - {"none": 0, "sqrt": 0.5, "n": 1}[site.fixed("scale", "none")]:
        factor = site.node("Pow", writer.cast(length, site.dtype), writer.number(power, site.dtype))
        y = site.node("Mul", y, factor)
    y = site.node("Squeeze", y, site.vector([0]))
    first, second = (site.node("Gather", y, writer.number(i, int64), axis=-1) for i in (0, 1))
    return first, second


# Each takes the parts of the inputs, and gives those of the result: only one if that is real.
_WRITERS: dict[str, Callable[..., tuple[str, ...]]] = {
    "real": lambda site, x: x[:1],
    "imag": lambda site, x: x[1:],
    "complex": lambda site, real, imaginary: (real[0], imaginary[0]),
    "conj": lambda site, x: (x[0], site.node("Neg", x[1])),
    "abs": lambda site, x: (site.node("Sqrt", _squared_size(site, x)),),
    "multiply": _multiply,
    "divide": _divide,
    "exp": _exp,
    "fft": _fft,
}


def _spectrum(site: Site) -> Shape:
    shape, axis = list(site.shape()), site.fixed("axis", -1)
    length = site.attr("n", shape[axis])
    shape[axis] = length // 2 + 1 if site.fixed("real", False) else length
    return shape


def _only_on_parts(site: Site) -> str:
    raise UnsupportedError(f"export: ONNX has no form of {site.op}")


# `write` has the nodes of these, since each has a complex input or result.
family.rules["fft"] = Rule(_only_on_parts, _spectrum)
family.rules.update(
    dict.fromkeys(("real", "imag", "complex", "conj"), Rule(_only_on_parts, broadcast))
)


@family.decomposes("real", "conj")
def _of_real_numbers(name: str, x: Tensor) -> Tensor | None:
    return None if x.dtype.kind == "c" else x


@family.decomposes("fft")
def _inverse_real_fft(name: str, x: Tensor, **attrs: Any) -> Tensor | None:
    """Each bin counts for its mirror image too, if it has one."""
    if not (attrs.get("inverse") and attrs.get("real")):
        return None
    axis = attrs.get("axis", -1)
    n = attrs.get("n") or 2 * x.shape[axis] - 2
    bins = apply("arange", on=x._engine, start=0, stop=x.shape[axis], step=1) * 2
    bins = apply("reshape", bins, shape=[-1, *[1] * (x.ndim - axis % x.ndim - 1)])
    copies = where((bins == 0) | (bins == n), 1, where(bins < n, 2, 0))
    whole = apply(name, x * apply("cast_like", copies, x), **{**attrs, "real": False, "n": n})
    return apply("real", whole)


def write(site: Site) -> None:
    """Writes a step that has a complex input or result."""
    sides = _Part(site, "real"), _Part(site, "imag")
    parts: list[Any]
    if site.op in _WRITERS:
        inputs = [[side.input(index) for side in sides] for index in range(len(site.constants))]
        parts = list(_WRITERS[site.op](sides[0], *inputs))
        site.check_attributes()
    elif site.op in _LINEAR and _is_complex(site.dtype):
        parts = [side.written() for side in sides]
    else:
        raise UnsupportedError(f"export: ONNX has no form of {site.op} for complex numbers")
    for names, outputs in zip(
        (site.writer.names, site.writer.imaginary_names), parts, strict=False
    ):
        names.update(zip(site.outputs, listed(outputs), strict=True))
