"""The methods of `Tensor` that only PyTorch's tensors have, with their meanings there."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._hosts.dtypes import DTypeLike
from .._hosts.errors import InputError
from .above import above
from .arguments import integer, integers, named, resolved_axis
from .methods import Methods, chosen_axis, listed
from .sizes import checked

if TYPE_CHECKING:
    from .arguments import Ints
    from .dispatch import Operand, TensorLike
    from .tensor import Tensor


def _converter(dtype: str) -> Callable[[Any], Tensor]:
    return named(lambda x: above.namespace.asarray(x, dtype), dtype, f"This tensor as {dtype}.")


def _unary(name: str) -> Callable[[Any], Tensor]:
    def method(self: Any) -> Any:
        return getattr(above.namespace, name)(self)

    return named(method, name, f"`tenvoy.{name}` of each element.")


class TorchMethods:
    __slots__ = ()

    def dim(self: Any) -> Any:
        """The number of axes."""
        return self.ndim

    def numel(self: Any) -> Any:
        """The number of elements."""
        return self.size

    def to(self: Any, target: DTypeLike | None = None, /, **options: Any) -> Tensor:
        """This tensor with another dtype or device, by position or by name. "cpu" is its own."""
        if target is not None:
            options["device" if target in ("native", "wasm", "cpu") else "dtype"] = target
        return above.namespace.asarray(self, **options)

    def cpu(self: Any) -> Any:
        """This tensor: every device runs on the CPU."""
        return self

    def type_as(self: Any, other: Tensor) -> Tensor:
        """This tensor with the dtype of `other`."""
        return above.namespace.asarray(self, other.dtype)

    def view(self: Any, *shape: Any) -> Tensor:
        """As `reshape`, but writes to either tensor always show in the other."""
        return above.view(self, listed(shape) if shape else self.shape)

    def permute(self: Any, *axes: Any) -> Tensor:
        """A view with the axes in this order, by default reversed."""
        return above.namespace.permute_dims(self, listed(axes) if axes else None)

    def expand(self: Any, *shape: Any) -> Tensor:
        """`broadcast_to`, where a size of -1 keeps the axis as it is."""
        sizes = integers("expand", listed(shape))
        for axis in range(-min(self.ndim, len(sizes)), 0):
            sizes[axis] = self.shape[axis] if sizes[axis] == -1 else sizes[axis]
        return above.namespace.broadcast_to(self, sizes)

    def split(
        self: Any, size: builtins.int | Sequence[builtins.int], dim: builtins.int = 0
    ) -> tuple[Tensor, ...]:
        """Views of this length along an axis, the last perhaps shorter, or of these lengths."""
        if not isinstance(size, Sequence):
            if integer("split", size) < 1:
                raise InputError(f"split: the size {size} is not positive")
            length = self.shape[resolved_axis("split", dim, self.ndim)]
            whole = max(checked((length - 1) // size), 0)
            size = [size] * whole + [length - whole * size]
        return tuple(self._apply_many("split", axis=dim, sizes=integers("split", size)))

    def chunk(self: Any, chunks: builtins.int, dim: builtins.int = 0) -> Any:
        """At most so many views along an axis, of one length but for the last."""
        if integer("chunk", chunks) < 1:
            raise InputError(f"chunk: {chunks} is not a positive count")
        length = self.shape[resolved_axis("chunk", dim, self.ndim)]
        return self.split(-(-length // chunks) or [0] * chunks, dim)

    def unbind(self: Any, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """`tenvoy.unstack` of this tensor."""
        return tuple(above.namespace.unstack(self, dim))

    def gather(self: Any, dim: builtins.int, index: TensorLike) -> Any:
        """For each index, the element at its own position with that index along `dim`."""
        return self._apply_many("gather_elements", index, axis=dim)[0]

    def norm(self: Any, p: Any = 2, dim: Any = None, keepdim: builtins.bool = False) -> Tensor:
        """`tenvoy.linalg.vector_norm` of this tensor."""
        order = 2 if p == "fro" else p
        return above.namespace.linalg.vector_norm(self, axis=dim, keepdims=keepdim, ord=order)

    def masked_fill(self: Any, mask: TensorLike, value: TensorLike) -> Tensor:
        """A copy with `value` where the mask, which broadcasts, is true."""
        filler = above.namespace.asarray(value, self.dtype, device=self.device)
        return above.namespace.where(mask, filler, self)

    def masked_fill_(self: Any, mask: TensorLike, value: TensorLike) -> Any:
        """As `masked_fill`, in place."""
        return self.copy_(self.masked_fill(mask, value))

    def copy_(self: Any, value: TensorLike) -> Any:
        """Overwrites this tensor with `value`, cast and broadcast, and returns it."""
        self[...] = value
        return self

    def zero_(self: Any) -> Any:
        """Overwrites this tensor with zeros, and returns it."""
        return self.copy_(0)

    def add_(self: Any, other: TensorLike, *, alpha: complex = 1) -> Tensor:
        """Adds `alpha * other` to this tensor, and returns it."""
        if alpha == 1:
            return above.namespace.add(self, other, out=self)
        return above.namespace.add_mul_v(self, other, alpha, out=self)

    def sub_(self: Any, other: TensorLike, *, alpha: complex = 1) -> Tensor:
        """Takes `alpha * other` from this tensor, and returns it."""
        if alpha == 1:
            return above.namespace.subtract(self, other, out=self)
        return above.namespace.subtraction(self, other, 1, alpha, out=self)

    fill_ = copy_

    def clamp_(self: Any, min: Operand = None, max: Operand = None) -> Tensor:
        """Limits this tensor to a range, and returns it."""
        return above.namespace.clip(self, min, max, out=self)

    def div_(self: Any, other: TensorLike, /, *, alpha: complex | None = None) -> Tensor:
        """Divides this tensor by `other`, and returns it."""
        return above.namespace.divide(self, other, alpha=alpha, out=self)

    def mul_(self: Any, other: TensorLike, /, *, alpha: complex | None = None) -> Tensor:
        """Multiplies this tensor by `other`, and returns it."""
        return above.namespace.multiply(self, other, alpha=alpha, out=self)

    clamp = Methods.clip
    clone = contiguous = Methods.copy

    def eq(self: Any, other: TensorLike, /) -> Tensor:
        """Whether each element equals that of `other`."""
        return above.namespace.equal(self, other)

    def matmul(self: Any, other: TensorLike, /) -> Tensor:
        """`self @ other`."""
        return above.namespace.matmul(self, other)

    def pow(self: Any, exponent: TensorLike, /) -> Tensor:
        """`self ** exponent`."""
        return above.namespace.pow(self, exponent)

    def t(self: Any) -> Tensor:
        """A view with the axes reversed."""
        return above.namespace.permute_dims(self)

    def flip(self: Any, axis: Ints | None = None) -> Tensor:
        """A view that runs backwards along these axes, or along all."""
        return above.namespace.flip(self, axis)

    def softmax(self: Any, dim: builtins.int = -1, *, axis: builtins.int | None = None) -> Tensor:
        """exp(x), scaled to sum to 1 along an axis."""
        return above.namespace.softmax(self, dim if axis is None else axis)

    def log_softmax(
        self: Any, dim: builtins.int = -1, *, axis: builtins.int | None = None
    ) -> Tensor:
        """The logarithm of `softmax`."""
        return above.namespace.log_softmax(self, dim if axis is None else axis)

    def unsqueeze(self: Any, dim: Ints = 0, *, axis: Ints | None = None) -> Tensor:
        """A view with a new axis of size 1."""
        return above.namespace.expand_dims(self, dim if axis is None else axis)

    def repeat_interleave(
        self: Any,
        repeats: TensorLike,
        /,
        dim: builtins.int | None = None,
        *,
        axis: builtins.int | None = None,
    ) -> Tensor:
        """Each element repeated, along an axis or in the flattened tensor."""
        return above.namespace.repeat(self, repeats, chosen_axis(axis, dim))

    def topk(
        self: Any,
        k: builtins.int,
        /,
        dim: builtins.int = -1,
        *,
        largest: builtins.bool = True,
        axis: builtins.int | None = None,
    ) -> Any:
        """The `k` greatest or least along an axis, best first, and their indices."""
        return above.namespace.top_k(self, k, dim if axis is None else axis, largest=largest)

    abs = _unary("abs")
    cos = _unary("cos")
    exp = _unary("exp")
    log = _unary("log")
    relu = _unary("relu")
    sigmoid = _unary("sigmoid")
    sin = _unary("sin")
    sqrt = _unary("sqrt")
    square = _unary("square")
    tanh = _unary("tanh")

    bool = _converter("bool")
    double = _converter("float64")
    float = _converter("float32")
    half = _converter("float16")
    int = _converter("int32")
    long = _converter("int64")
