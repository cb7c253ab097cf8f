"""Values that wrap arrays, and inputs and outputs that are bound ahead of a run."""

from __future__ import annotations

import copy
import ctypes
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._hosts.dtypes import BY_CODE, DType, as_dtype, numpy_dtype, string
from .._hosts.errors import InputError, InputTypeError, UnsupportedError


def element_name(dtype: DType | None) -> str:
    """As ONNX writes it inside a type."""
    name = dtype.name if dtype else "undefined"
    renamed = {"float32": "float", "float64": "double", "float4_e2m1fn": "float4e2m1"}
    return renamed.get(name, name.replace("_", ""))


def _check_cpu(device_type: str, device_id: int) -> None:
    if (device_type.lower(), device_id) != ("cpu", 0):
        raise UnsupportedError(f"device {device_type}:{device_id} is not available, only cpu:0")


def _numpy_dtype(element_type: Any) -> np.dtype[Any]:
    """From a dtype, or ONNX's code for one."""
    return numpy_dtype(as_dtype(BY_CODE.get(element_type, element_type)))


def _at_address(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    """As in onnxruntime, the caller keeps that memory alive."""
    dtype = _numpy_dtype(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise InputError("buffer_ptr is null")
    memory: Any = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtValue:
    """An input or output of a model. One made from an array shares its memory."""

    def __init__(self, value: Any) -> None:
        self._value = value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: NDArray[Any], /, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """Shares the array's memory if it is row-major."""
        _check_cpu(device_type, device_id)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        """Zeros. The type is a dtype or ONNX's code for one."""
        _check_cpu(device_type, device_id)
        return cls(np.zeros(shape, _numpy_dtype(element_type)))

    def numpy(self) -> NDArray[Any]:
        """The array itself, not a copy."""
        if not isinstance(self._value, np.ndarray):
            raise InputTypeError(f"the value is not a tensor but a {type(self._value).__name__}")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The array's dtype."""
        return self.numpy().dtype

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        """Overwrites the elements with others of the same shape and dtype."""
        old, new = self.numpy(), np.asarray(data)
        if (old.dtype, old.shape) != (new.dtype, new.shape):
            raise InputError(
                f"cannot store {new.dtype}{list(new.shape)} in {old.dtype}{list(old.shape)}"
            )
        old[...] = new

    def shape(self) -> list[int]:
        """The array's sizes."""
        return list(self.numpy().shape)

    def element_type(self) -> int:
        """ONNX's code for the dtype."""
        return self._element().code

    def data_type(self) -> str:
        """The type in ONNX's notation, such as `tensor(float)`."""
        return f"tensor({element_name(self._element())})"

    def _element(self) -> DType:
        return string if self.dtype.kind in "OU" else as_dtype(self.dtype)

    def tensor_size_in_bytes(self) -> int:
        """The bytes that the elements take."""
        return self.numpy().nbytes

    def data_ptr(self) -> int:
        """The address of the first element."""
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        """Always `cpu`."""
        return "cpu"

    def has_value(self) -> bool:
        """False for an empty optional, or an output that no run has filled."""
        return self._value is not None

    def is_tensor(self) -> bool:
        """Whether `numpy` can give it."""
        return isinstance(self._value, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        """Whether it is a sequence."""
        return isinstance(self._value, list)


class IOBinding:
    """The inputs and outputs of `InferenceSession.run_with_iobinding`.

    Each run reads the inputs where they lie, and copies results into the outputs that have memory.
    A cache that is bound as both an input and an output costs only by the positions in use.
    """

    def __init__(self, session: object) -> None:
        self._inputs: dict[str, OrtValue] = {}
        # `None` for an output that gets new memory at each run.
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        """Feeds an array."""
        self._inputs[name] = OrtValue(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        """Feeds a value."""
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Feeds the memory at an address, which the caller keeps alive."""
        _check_cpu(device_type, device_id)
        self._inputs[name] = OrtValue(_at_address(buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        """Asks for an output, in a value of its shape and dtype."""
        self._targets[name] = self._results[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output, in the memory at `buffer_ptr` or else in new memory."""
        _check_cpu(device_type, device_id)
        if buffer_ptr is None:
            self._targets[name], self._results[name] = None, OrtValue(None)
        elif element_type is None or shape is None:
            raise InputError("an output with a buffer_ptr needs its element_type and shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(_at_address(buffer_ptr, element_type, shape)))

    def _shared(self) -> dict[str, str]:
        """Each output that is bound to the very memory of an input, and that input."""

        def places(values: Mapping[str, OrtValue | None]) -> dict[tuple[Any, ...], str]:
            arrays = {name: it.numpy() for name, it in values.items() if it and it.is_tensor()}
            return {
                (x.ctypes.data, x.shape, x.strides, x.dtype): name for name, x in arrays.items()
            }

        inputs = places(self._inputs)
        return {name: inputs[at] for at, name in places(self._targets).items() if at in inputs}

    def _store(self, outputs: Sequence[OrtValue]) -> None:
        for (name, target), output in zip(self._targets.items(), outputs, strict=True):
            if target is None:
                self._results[name] = output
                continue
            try:
                target.update_inplace(output)
            except InputError as error:
                raise InputError(f"output {name!r} does not fit its binding: {error}") from None

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        return list(self._results.values())

    def copy_outputs_to_cpu(self) -> list[Any]:
        """Copies of the outputs, in the order in which they were bound."""
        return [copy.deepcopy(result._value) for result in self._results.values()]

    def clear_binding_inputs(self) -> None:
        """Unbinds every input."""
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        """Unbinds every output."""
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Always met: there is no other device to wait for."""

    synchronize_outputs = synchronize_inputs
