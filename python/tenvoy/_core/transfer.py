"""Brings data into an engine, and takes it out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from .. import _hosts
from .._hosts import Engine, Handle
from .._hosts.dtypes import FIRST_EXTENSION_CODE, DType, DTypeLike, as_dtype, float32, numpy_dtype
from .._hosts.errors import InputError, InputTypeError
from . import dispatch
from . import tensor as _tensor
from .above import above
from .facade import Facade, plain
from .history import current_trace
from .sizes import Size

if TYPE_CHECKING:
    from .tensor import Tensor

__all__ = ["asarray", "from_dlpack"]

_NESTED = (list, tuple)
_PYTHON_DATA = (list, tuple, range, bool, int, float, complex)


def asarray(
    obj: Any,
    /,
    dtype: DTypeLike | None = None,
    *,
    device: str | None = None,
    copy: bool | None = None,
    requires_grad: bool = False,
) -> Tensor:
    """A tensor of a tensor, an array, a buffer, a number or nested lists.

    On the native device it shares an array's memory, unless `copy` is true or the dtype changes.
    `copy=False` raises where sharing is impossible. Python numbers become int64 or float64.

    `dtype` is by default that of the data. `device` is "native" or "wasm", by default that of a
    tensor or else the process's. With `requires_grad`, `backward` gives the result a gradient.

    >>> tv.asarray([[1, 2], [3, 4]], tv.float32).sum(axis=0).tolist()
    [4.0, 6.0]
    """
    obj, wanted = plain(obj), None if dtype is None else as_dtype(dtype)
    known = _first_leaf(obj) if isinstance(obj, _NESTED) else obj
    stays = device in (None, "cpu") and isinstance(known, _tensor.Tensor)
    engine = known._engine if stays else _hosts.shared_engine(device)
    if isinstance(obj, _tensor.Tensor) and obj._engine is engine:
        tensor, shared = obj, True
    else:
        tensor, shared = _imported(obj, wanted, engine)
    if wanted is not None and tensor.dtype is not wanted:
        tensor, shared = dispatch.apply("cast", tensor, dtype=wanted), False
    if copy and shared:
        tensor = dispatch.apply("copy", tensor)
    elif copy is False and not shared:
        target = f"a {tensor.dtype} tensor on {engine.device}"
        raise InputError(f"asarray: {target} cannot share this {type(obj).__name__}'s memory")
    if requires_grad:
        # The caller's own tensor keeps its setting.
        tensor = tensor.detach() if tensor is obj and not obj.requires_grad else tensor
        tensor.requires_grad_()
    return tensor


def from_dlpack(x: Any, /, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A tensor of any array that speaks DLPack. On the native device they share memory."""
    source = x if isinstance(x, _tensor.Tensor) else np.from_dlpack(x)
    try:
        return asarray(source, device=device, copy=copy)
    except InputError as error:
        if copy is False:
            raise BufferError(str(error)) from None
        raise


def as_tensor(value: Any, engine: Engine | None = None) -> Tensor:
    """`value` if it is a tensor, else a tensor of it on `engine` or the default one."""
    if isinstance(value, _tensor.Tensor):
        if engine is None or value._engine is engine:
            return value
        # Borrowed before any op reads it, a loss's own tensor leaves the step fit to compile.
        place = _hosts.workplace.get()
        return place.borrow(value) if place and place.engine is engine else value
    if isinstance(value, Facade):
        return as_tensor(value._tensor, engine)
    return asarray(value) if engine is None else _imported(value, None, engine)[0]


def moved_to(value: Any, engine: Engine) -> Tensor:
    """The values, with no gradient, as a tensor of that engine."""
    value = plain(value)
    if isinstance(value, _tensor.Tensor) and value._engine is not engine:
        return from_bits(to_bits(value), value.dtype, engine)
    return as_tensor(value, engine)


def check_fits(caller: str, name: str, destination: Tensor, source: Tensor) -> None:
    """Raises unless `source` can be copied over `destination` with no broadcasting."""
    if source.shape != destination.shape:
        shapes = f"{list(destination.shape)}, not {list(source.shape)}"
        raise InputError(f"{caller}: {name} has shape {shapes}")
    if source.dtype.kind == "c" and destination.dtype.kind != "c":
        raise InputTypeError(f"{caller}: {name} is {destination.dtype}, not {source.dtype}")


def to_numpy(x: Tensor) -> NDArray[Any]:
    if (trace := current_trace.get()) is not None:
        trace.read_elements(x)
    return x._engine.to_numpy(x._handle)


def readable(x: Tensor) -> NDArray[Any]:
    """The values, in a dtype that NumPy has without `ml_dtypes`."""
    plain = x.dtype.code < FIRST_EXTENSION_CODE
    return to_numpy(x if plain else dispatch.apply("cast", x, dtype=float32))


def to_bits(x: Tensor) -> NDArray[Any]:
    """The elements, with the types that NumPy lacks as unsigned integers."""
    if x.dtype.code < FIRST_EXTENSION_CODE:
        return to_numpy(x)
    return to_numpy(dispatch.apply("bitcast", x, dtype=f"uint{8 * x.dtype.itemsize}"))


def raw_bytes(x: Tensor) -> memoryview:
    """The elements, row-major and little-endian."""
    return np.ascontiguousarray(to_bits(x)).reshape(-1).view(np.uint8).data


def from_bits(bits: NDArray[Any], dtype: DType, engine: Engine) -> Tensor:
    if dtype.code < FIRST_EXTENSION_CODE:
        return _uploaded(engine, engine.from_numpy(bits))
    return _uploaded(engine, engine.upload(bits, dtype.code))


def _uploaded(engine: Engine, handle: Handle, shared: bool = False) -> Tensor:
    tensor = _tensor.Tensor(engine, handle)
    if (trace := current_trace.get()) is not None:
        trace.add_constant(tensor, shared=shared)
    return tensor


def _first_leaf(obj: Any) -> Any:
    depth = 0
    # The depth stops a list that holds itself.
    while isinstance(obj, _NESTED) and obj and depth <= 64:
        obj, depth = obj[0], depth + 1
    return plain(obj)


def _imported(obj: Any, dtype: DType | None, engine: Engine) -> tuple[Tensor, bool]:
    """A tensor on `engine`, and whether it shares the memory of `obj`."""
    if isinstance(obj, np.ndarray):
        array, lent = obj, True
    elif isinstance(obj, _tensor.Tensor):
        if obj.requires_grad:
            raise InputError("gradients do not cross devices: call detach() before moving a tensor")
        return from_bits(to_bits(obj), obj.dtype, engine), False
    elif type(obj) is Size:
        size: Any = obj
        dtype = dtype or as_dtype("float64" if isinstance(size, float) else "int64")
        return dispatch.apply("cast", size, on=engine, dtype=dtype), False
    elif isinstance(obj, _NESTED) and (
        isinstance(_first_leaf(obj), _tensor.Tensor) or _has_sizes(obj)
    ):
        rows = [asarray(row, dtype, device=engine.device) for row in obj]
        return above.namespace.stack(rows), False
    elif isinstance(obj, np.generic):
        array, lent = np.asarray(obj), False
    elif isinstance(obj, _PYTHON_DATA):
        array, lent = _python_array(obj, dtype), False
    else:
        array, lent = np.asarray(obj), True
    if type(array) is not np.ndarray:
        array = _plain_array(array)
    if array.dtype.kind in "OSUT":
        raise InputTypeError(f"expected a tensor, an array or numbers, got {_described(obj)}")
    shared = lent and engine.device == "native" and array.dtype.isnative and array.flags.aligned
    return _uploaded(engine, engine.from_numpy(array), shared), shared


def _has_sizes(obj: Any) -> bool:
    """Whether an export has to compute this list, as it does `x.shape`."""
    return current_trace.get() is not None and Size in map(type, obj)


def _plain_array(array: NDArray[Any]) -> NDArray[Any]:
    if hasattr(array, "mask") and np.ma.is_masked(array):
        raise InputError("a tensor has no mask: call filled() on the masked array")
    return np.asarray(array)


def _python_array(obj: Any, dtype: DType | None) -> NDArray[Any]:
    direct = dtype is not None and dtype.code < FIRST_EXTENSION_CODE
    try:
        array = np.array(obj, numpy_dtype(dtype) if dtype and direct else None)
    except TypeError as error:
        raise InputTypeError(f"cannot make a tensor of {_described(obj)}: {error}") from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"cannot make a tensor of {_described(obj)}: {error}") from None
    # NumPy's default integer has 32 bits in Pyodide.
    narrow = (
        dtype is None and array.dtype == np.int32 and isinstance(_first_leaf(obj), (int, range))
    )
    return array.astype(np.int64) if narrow else array


def _described(obj: Any) -> str:
    text = repr(obj)
    return f"{type(obj).__name__} {text if len(text) <= 60 else text[:57] + '...'}"
