"""The tensor type."""

from __future__ import annotations

import math
from collections.abc import Iterator
from types import ModuleType
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from .. import _hosts
from .._hosts import Engine, Handle
from .._hosts.dtypes import BY_CODE, DType, as_dtype
from .._hosts.errors import InputError, InputTypeError
from . import dispatch, transfer
from .above import above
from .gradient_members import GradientMembers
from .history import history_of
from .methods import Methods
from .mode import grad_enabled, no_grad
from .torch_methods import TorchMethods

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_DLPACK_HAS_VERSIONS = not np.__version__.startswith("2.0.")


class Tensor(GradientMembers, Methods, TorchMethods):
    """An N-dimensional array whose elements live in the engine."""

    __slots__ = ("__weakref__", "_autograd", "_engine", "_handle", "_layout")

    def __init__(self, engine: Engine, handle: Handle) -> None:
        self._engine = engine
        self._handle = handle
        # Fetched on first use: most intermediate results are never asked.
        self._layout: tuple[int, tuple[int, ...]] | None = None
        self._autograd: Any = None

    def _describe(self) -> tuple[int, tuple[int, ...]]:
        # An export's symbolic shape must stay.
        self._layout = layout = self._layout or self._engine.describe(self._handle)
        return layout

    def _apply_many(self, name: str, /, *others: dispatch.Operand, **attrs: Any) -> list[Tensor]:
        return dispatch.apply_many(name, self, *others, **attrs)

    _start_recording = staticmethod(dispatch.start_recording)

    @property
    def dtype(self) -> DType:
        """The element type."""
        return BY_CODE[(self._layout or self._describe())[0]]

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return (self._layout or self._describe())[1]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len((self._layout or self._describe())[1])

    @property
    def device(self) -> str:
        """Where the elements are: "native" or "wasm"."""
        return self._engine.device

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod((self._layout or self._describe())[1])

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes that the elements take when packed."""
        return self.size * self.dtype.itemsize

    @property
    def T(self) -> Tensor:
        """A view with the axes reversed."""
        return dispatch.apply("permute", self, axes=[*range(self.ndim - 1, -1, -1)])

    @property
    def mT(self) -> Tensor:
        """A view with the last two axes exchanged."""
        return above.namespace.matrix_transpose(self)

    @property
    def real(self) -> Tensor:
        """A view of the real parts; a copy if they need a gradient, or in a compiled function."""
        return self._part("real") if self.dtype.kind == "c" else self

    @property
    def imag(self) -> Tensor:
        """As `real`, for the imaginary parts."""
        return self._part("imag")

    def _part(self, name: str) -> Tensor:
        if self.dtype.kind != "c" or dispatch.is_recorded(self):
            return dispatch.apply(name, self)
        return dispatch.apply("complex_part", self, imaginary=name == "imag")

    def detach(self) -> Tensor:
        """The same memory, with no gradient."""
        with no_grad():
            detached = dispatch.apply("identity", self)
        history_of(detached).detached = object()
        return detached

    @property
    def data(self) -> Tensor:
        """As `detach`. Assigning to it copies values of the same shape in."""
        return self.detach()

    @data.setter
    def data(self, values: dispatch.TensorLike) -> None:
        with no_grad():
            source = transfer.moved_to(values, self._engine)
            transfer.check_fits("data", "the tensor", self, source)
            dispatch.apply_many("update", self, source, None, copies=1)

    # NumPy's operators leave a mixed expression to ours.
    __array_priority__ = 1000
    __hash__ = object.__hash__

    __add__, __radd__, __iadd__ = dispatch.arithmetic_operators("add")
    __sub__, __rsub__, __isub__ = dispatch.arithmetic_operators("subtract")
    __mul__, __rmul__, __imul__ = dispatch.arithmetic_operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = dispatch.arithmetic_operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = dispatch.arithmetic_operators("floor_divide")
    __mod__, __rmod__, __imod__ = dispatch.arithmetic_operators("remainder")
    __pow__, __rpow__, __ipow__ = dispatch.arithmetic_operators("pow")
    __matmul__, __rmatmul__, __imatmul__ = dispatch.arithmetic_operators("matmul")
    __and__, __rand__, __iand__ = dispatch.arithmetic_operators("bitwise_and")
    __or__, __ror__, __ior__ = dispatch.arithmetic_operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = dispatch.arithmetic_operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = dispatch.arithmetic_operators("bitwise_left_shift")
    __rshift__, __rrshift__, __irshift__ = dispatch.arithmetic_operators("bitwise_right_shift")
    __eq__ = dispatch.operator("equal")  # type: ignore[assignment]
    __ne__ = dispatch.operator("not_equal")  # type: ignore[assignment]
    __lt__ = dispatch.operator("less")
    __le__ = dispatch.operator("less_equal")
    __gt__ = dispatch.operator("greater")
    __ge__ = dispatch.operator("greater_equal")
    __neg__ = dispatch.unary_function("negative")
    __pos__ = dispatch.unary_function("positive")
    __abs__ = dispatch.unary_function("abs")
    __invert__ = dispatch.unary_function("bitwise_invert")

    def __divmod__(self, other: dispatch.TensorLike) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: dispatch.TensorLike) -> tuple[Tensor, Tensor]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def __getitem__(self, key: Any, /) -> Tensor:
        return above.getitem(self, key)

    def __setitem__(self, key: Any, value: Any, /) -> None:
        above.setitem(self, key, value)

    def __len__(self) -> int:
        if not self.shape:
            raise InputTypeError("a tensor with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: dispatch.TensorLike) -> bool:
        return bool((self == value).any())

    def numpy(self) -> NDArray[Any]:
        """The elements as a NumPy array, which on the native device shares their memory."""
        return transfer.to_numpy(self)

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers."""
        return transfer.readable(self).tolist()

    def tobytes(self) -> bytes:
        """The elements' bytes, in row-major order."""
        return transfer.to_bits(self).tobytes()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise InputError(f"a tensor of shape {self.shape} is not one number or truth value")
        return transfer.readable(self).item()

    def to_device(self, device: str, /, *, stream: None = None) -> Tensor:
        """This tensor if it is on `device`, else a copy there."""
        if stream is not None:
            raise InputError("to_device: there are no streams")
        return transfer.asarray(self, device=device)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise InputTypeError(f"a {self.dtype} tensor of shape {self.shape} is not an integer")
        return int(self.item())

    def _repr_html_(self) -> str:
        return above.html(self)

    def __repr__(self) -> str:
        return above.text(self)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or not self.shape else repr(self)

    def _refuse_on_tape(self, taker: str) -> None:
        if self._autograd is not None and grad_enabled.get() and self.requires_grad:
            raise InputTypeError(
                f"{taker} would drop this tensor's gradient: use tenvoy's own function, "
                "or call detach() first if no gradient is wanted"
            )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        self._refuse_on_tape("NumPy")
        shares = self.device == "native"
        if copy is False and not shares:
            raise InputError(f"NumPy cannot share the memory of a tensor on {self.device}")
        array = transfer.to_numpy(self) if dtype is None else transfer.readable(self)
        return np.array(array, dtype=dtype, copy=copy if shares else None)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise InputError(f"there is no Array API version {api_version!r}")
        return cast(ModuleType, above.namespace)

    def __dlpack__(
        self,
        /,
        *,
        stream: None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy is False and self.device != "native":
            raise BufferError(f"DLPack cannot share the memory of a tensor on {self.device}")
        if dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"DLPack cannot move a tensor to the device {dl_device}")
        self._refuse_on_tape("DLPack")
        array = self.numpy()
        if _DLPACK_HAS_VERSIONS:
            return array.__dlpack__(stream=stream, max_version=max_version, copy=copy)
        # The protocol lets a producer answer with the unversioned capsule, which cannot say
        # that an array is read-only.
        copy = not array.flags.writeable if copy is None else copy
        return (array.copy() if copy else array).__dlpack__(stream=stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The first CPU.

    def __getstate__(self) -> dict[str, Any]:
        return {
            "bits": transfer.to_bits(self),
            "dtype": self.dtype.name,
            "device": self.device,
            "requires_grad": self.requires_grad,
            "attributes": getattr(self, "__dict__", {}),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A pickle opens wherever it is taken, if need be on the device that is there.
        device = state["device"] if state["device"] in _hosts.available_devices() else None
        engine = _hosts.shared_engine(device)
        bits = np.array(state["bits"], order="C")
        loaded = transfer.from_bits(bits, as_dtype(state["dtype"]), engine)
        Tensor.__init__(self, engine, loaded._handle)
        for name, value in state["attributes"].items():
            setattr(self, name, value)
        if state["requires_grad"]:
            self.requires_grad_()
