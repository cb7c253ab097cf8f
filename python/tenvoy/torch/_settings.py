"""Seeds, the default dtype, and questions about types."""

from __future__ import annotations

from typing import Any

import tenvoy as tv

from ._generator import Generator
from ._generator import default_generator as _default
from ._modules import module
from ._ops import conventions, creation
from ._tensor import Tensor
from ._translation import bare, translated
from ._types import CPU, DTYPES, LEGACY_NAMES, NAMED_DTYPES, FloatLimits, Size, dtype
from ._types import check_device as _check_device

__all__ = [
    "broadcast_shapes",
    "finfo",
    "get_default_device",
    "get_default_dtype",
    "get_rng_state",
    "iinfo",
    "inference_mode",
    "initial_seed",
    "is_complex",
    "is_floating_point",
    "is_tensor",
    "manual_seed",
    "promote_types",
    "random",
    "result_type",
    "seed",
    "set_default_device",
    "set_default_dtype",
    "set_float32_matmul_precision",
    "set_rng_state",
    "use_deterministic_algorithms",
]

seed, initial_seed = _default.seed, _default.initial_seed
get_rng_state, set_rng_state = _default.get_state, _default.set_state
promote_types = translated(conventions.promote_types, "promote_types")
result_type = translated(conventions.result_type, "result_type")
is_floating_point, is_complex = (vars(Tensor)[n] for n in ("is_floating_point", "is_complex"))


def manual_seed(seed: int) -> Generator:
    """Makes draws, initial weights and dropout repeatable. It is `tenvoy.random.seed`."""
    return _default.manual_seed(seed)


_SEEDING = "manual_seed seed initial_seed get_rng_state set_rng_state".split()
random = module("random", "Seeds.", {name: globals()[name] for name in _SEEDING})


def get_default_dtype() -> dtype:
    """The dtype of Python's floats, of new float tensors and of layers."""
    return DTYPES[conventions.default_dtype()]


def set_default_dtype(d: dtype) -> None:
    """Sets what `get_default_dtype` gives."""
    if not d.is_floating_point:
        raise tv.InputTypeError(f"the default dtype must be a float, not {d}")
    conventions.settings["dtype"] = d._own


def get_default_device() -> Any:
    """The CPU."""
    return CPU


def set_default_device(device: Any) -> None:
    """Raises for any device but the CPU."""
    _check_device(device)


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Always met: tenvoy's results never vary from run to run."""


def set_float32_matmul_precision(precision: str) -> None:
    """Always met: it sets the least precision, and products have the highest."""


def inference_mode(mode: Any = True) -> Any:
    """`no_grad`, if `mode` is true."""
    if callable(mode):
        return tv.no_grad(mode)
    return tv.no_grad() if mode else tv.enable_grad()


def is_tensor(obj: Any) -> bool:
    """Whether this is a `Tensor`."""
    return isinstance(obj, Tensor)


def broadcast_shapes(*shapes: Any) -> Size:
    """The shape that these broadcast to."""
    return Size(tv.broadcast_shapes(*bare(shapes)))


def finfo(type: dtype | None = None) -> FloatLimits:
    """The limits of a float dtype."""
    own = tv.finfo(bare(type or get_default_dtype()))
    return FloatLimits(own.bits, own.eps, own.max, own.min, *[own.smallest_normal] * 2)


def iinfo(type: dtype) -> Any:
    """The limits of an integer dtype."""
    return tv.iinfo(bare(type))


class _TensorType(type):
    """`torch.FloatTensor` and its kin, which make tensors of a dtype and recognise them."""

    dtype: dtype

    def __call__(cls, *given: Any) -> Any:
        return Tensor._around(creation.legacy(cls.dtype._own)).new(*given)

    def __instancecheck__(cls, value: Any) -> bool:
        return isinstance(value, Tensor) and value.dtype is cls.dtype


TENSOR_TYPES = {
    f"{legacy}Tensor": _TensorType(f"{legacy}Tensor", (), {"dtype": NAMED_DTYPES[name]})
    for legacy, name in LEGACY_NAMES.items()
    if "Complex" not in legacy
}
