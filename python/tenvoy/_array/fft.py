"""The functions of `tenvoy.fft`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias

from .._core.arguments import Ints, integer, integers, resolved_axes
from .._core.dispatch import apply
from .._core.transfer import as_tensor, asarray
from .._hosts.dtypes import DTypeLike, float64
from .._hosts.errors import InputError
from .creation import arange
from .manipulation import roll

if TYPE_CHECKING:
    from .._core.dispatch import TensorLike
    from .._core.tensor import Tensor

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = Literal["backward", "ortho", "forward"] | None
Sizes: TypeAlias = Sequence[int] | None


def fft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform along one axis."""
    return apply("fft", x, axis=axis, n=n, scale=_scale(norm, "forward"))


def ifft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The inverse of `fft`."""
    return apply("fft", x, axis=axis, n=n, inverse=True, scale=_scale(norm, "backward"))


def rfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The transform of a real signal, for the n // 2 + 1 frequencies that are not negative."""
    return apply("fft", x, axis=axis, n=n, real=True, scale=_scale(norm, "forward"))


def irfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfft`. The signal's length `n` is even by default."""
    return apply("fft", x, axis=axis, n=n, inverse=True, real=True, scale=_scale(norm, "backward"))


def hfft(x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Tensor:
    """The real transform of a Hermitian signal, given by its first half."""
    scale = _scale(norm, "forward")
    return apply("fft", apply("conj", x), axis=axis, n=n, inverse=True, real=True, scale=scale)


def ihfft(
    x: TensorLike, /, n: int | None = None, axis: int = -1, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `hfft`."""
    return apply("conj", apply("fft", x, axis=axis, n=n, real=True, scale=_scale(norm, "backward")))


def fftn(x: TensorLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The transform along several axes: all, or the last that `s` has sizes for."""
    x = as_tensor(x)
    for axis, n in reversed(_lengths(x, s, axes)):
        x = fft(x, n, axis, norm)
    return x


def ifftn(x: TensorLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """The inverse of `fftn`."""
    x = as_tensor(x)
    for axis, n in reversed(_lengths(x, s, axes)):
        x = ifft(x, n, axis, norm)
    return x


def rfftn(x: TensorLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward") -> Tensor:
    """As `fftn` for a real signal, with `rfft` along the last of the axes."""
    x = as_tensor(x)
    for number, (axis, n) in enumerate(reversed(_lengths(x, s, axes))):
        x = (fft if number else rfft)(x, n, axis, norm)
    return x


def irfftn(
    x: TensorLike, /, s: Sizes = None, axes: Sizes = None, norm: Norm = "backward"
) -> Tensor:
    """The inverse of `rfftn`."""
    x = as_tensor(x)
    lengths = _lengths(x, s, axes)
    for axis, n in lengths[-1:]:
        # The last transform reads no more than this, so the others need not compute it.
        if n is not None and len(lengths) > 1 and 0 < n // 2 + 1 < x.shape[axis]:
            x = apply("slice", x, starts=[0], ends=[n // 2 + 1], axes=[axis])
    for number, (axis, n) in enumerate(lengths, 1):
        x = (ifft if number < len(lengths) else irfft)(x, n, axis, norm)
    return x


def fft2(
    x: TensorLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`fftn` along the last two axes."""
    return fftn(x, s, axes, norm)


def ifft2(
    x: TensorLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`ifftn` along the last two axes."""
    return ifftn(x, s, axes, norm)


def rfft2(
    x: TensorLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`rfftn` along the last two axes."""
    return rfftn(x, s, axes, norm)


def irfft2(
    x: TensorLike, /, s: Sizes = None, axes: Sizes = (-2, -1), norm: Norm = "backward"
) -> Tensor:
    """`irfftn` along the last two axes."""
    return irfftn(x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each output of `fft`, for `n` samples that are `d` apart."""
    bins = arange(-(n // 2), (n + 1) // 2, dtype=float64, device=device)
    return asarray(ifftshift(bins) * _resolution(n, d), dtype)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike | None = None, device: str | None = None
) -> Tensor:
    """The frequency of each output of `rfft`, for `n` samples that are `d` apart."""
    return asarray(arange(n // 2 + 1, dtype=float64, device=device) * _resolution(n, d), dtype)


def fftshift(x: TensorLike, /, axes: Ints | None = None) -> Tensor:
    """Moves the zero frequency to the middle of these axes, or of all."""
    return _shifted(as_tensor(x), axes, 1)


def ifftshift(x: TensorLike, /, axes: Ints | None = None) -> Tensor:
    """The inverse of `fftshift`."""
    return _shifted(as_tensor(x), axes, -1)


def _shifted(x: Tensor, axes: Ints | None, sign: int) -> Tensor:
    along = resolved_axes("fftshift", range(x.ndim) if axes is None else axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in along], along)


def _resolution(n: int, d: float) -> float:
    if integer("fftfreq", n) < 1 or d == 0:
        raise InputError(f"fftfreq: {n} samples that are {d} apart have no frequencies")
    return 1 / (n * d)


def _scale(norm: Norm, scaled: str) -> str:
    """What to divide by, for a transform in the direction that the norm `scaled` names."""
    if norm not in (None, "backward", "ortho", "forward"):
        raise InputError(f'fft: norm must be "backward", "ortho" or "forward", not {norm!r}')
    return "sqrt" if norm == "ortho" else "n" if (norm or "backward") == scaled else "none"


def _lengths(x: Tensor, s: Sizes, axes: Sizes) -> list[tuple[int, int | None]]:
    """Each axis with its length, if that is given. -1 is the axis's own."""
    s = None if s is None else integers("fftn", s)
    default = range(x.ndim) if s is None else range(-len(s), 0)
    along = resolved_axes("fftn", default if axes is None else axes, x.ndim)
    if s is None:
        return [(axis, None) for axis in along]
    if len(s) != len(along):
        raise InputError(f"fftn: sizes {s} do not match axes {axes}")
    sizes = zip(along, s, strict=True)
    return [(axis, x.shape[axis] if n == -1 else n) for axis, n in sizes]
