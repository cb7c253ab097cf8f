"""`torch.Tensor`. Most of its methods come from the tables in `_ops`, at the end of this file."""

from __future__ import annotations

import copy
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

import tenvoy as tv

from .._autograd.backward import backward
from .._autograd.overwrites import _spans
from .._core.facade import Facade
from .._core.history import history_of
from .._core.updates import store
from . import _ops, _printing
from ._ops import creation, indexing, pointwise
from ._ops.conventions import RANK, cast, default_dtype
from ._translation import TorchError, bare, bare_options, for_torch, translated, wrap
from ._types import CPU, DTYPES, LEGACY_NAMES, NAMED_DTYPES, Format, Size, check_device
from ._types import dtype as DTypeOfTorch

_OPERANDS = (int, float, complex, np.generic, np.ndarray, tv.Tensor)
# PyTorch's names for the gradients of the commonest ops, where they are not the op's own.
_GRADIENT_NAMES = dict(
    pair.split("=")
    for pair in """subtract=Sub multiply=Mul divide=Div matmul=Mm reshape=View concat=Cat
    copy=Clone negative=Neg conv=Convolution class_loss=NllLoss""".split()
)


class GradFn(NamedTuple):
    """The op that made a tensor. Only its name can be asked for."""

    op: str

    def name(self) -> str:
        if self.op.endswith("()"):
            return f"{self.op[:-2]}Backward"
        return f"{_GRADIENT_NAMES.get(self.op) or self.op.title().replace('_', '')}Backward0"

    def __repr__(self) -> str:
        return f"<{self.name()} object>"


def target_dtype(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    """The dtype, if any, that the arguments of `to` ask for. Their device is checked."""
    options = bare_options(options)
    # Every copy is complete when `to` returns, which either value of `non_blocking` allows.
    if unknown := options.keys() - {"device", "dtype", "non_blocking", "other"}:
        raise TypeError(f"to() has no argument {sorted(unknown)[0]!r}")
    wanted = options.get("dtype")
    for given in (*map(bare, args), options.get("other")):
        if isinstance(given, tv.Tensor | tv.DType):
            wanted = given if isinstance(given, tv.DType) else given.dtype
        elif given in (float, int, bool):
            wanted = bare_options({"dtype": given})["dtype"]
        elif not isinstance(given, bool):
            check_device(given)
    return wanted


def _own(name: str, doc: str) -> property:
    return property(operator.attrgetter(f"_tensor.{name}"), doc=doc)


def _derived(function: Callable[[tv.Tensor], tv.Tensor], doc: str) -> property:
    return property(lambda self: wrap(function(self._tensor)), doc=doc)


class Tensor(Facade):
    """A tensor with PyTorch's meanings, on the memory and the tape of a `tenvoy.Tensor`.

    `tv.asarray(t)` gives that tensor, and `torch.as_tensor(x)` this one, with no copy.
    """

    __module__ = "tenvoy.torch"
    __array_priority__ = 1000
    __hash__ = object.__hash__
    _around = staticmethod(wrap)

    device, layout, is_cpu = CPU, Format.strided, True
    is_cuda = is_xpu = is_mps = is_meta = is_sparse = is_quantized = is_nested = False

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def __init__(self, *given: Any, device: Any = None) -> None:
        check_device(device)
        sizes = given[0] if given and type(given[0]) is Size else bare(given)
        self._tensor = creation.legacy(default_dtype(), *sizes)

    def new(self, *given: Any) -> Any:
        """A tensor of this dtype, of sizes or of data."""
        sizes = given[0] if given and type(given[0]) is Size else bare(given)
        return wrap(creation.legacy(self._tensor.dtype, *sizes))

    ndim = _own("ndim", "The number of axes.")
    itemsize = _own("itemsize", "The bytes of one element.")
    nbytes = _own("nbytes", "The bytes of all the elements.")
    is_leaf = _own("is_leaf", "False if this was computed from a tensor that requires a gradient.")
    T = _derived(lambda x: x.T, "A view with the axes reversed.")
    mT = _derived(lambda x: x.mT, "A view with the last two axes exchanged.")
    H = mH = _derived(lambda x: pointwise.BOTH["conj"](x.mT), "The conjugate of `mT`.")
    real = _derived(lambda x: x.real, "The real parts.")
    imag = _derived(lambda x: x.imag, "The imaginary parts.")

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return Size(self._tensor.shape)

    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one axis."""
        return Size(self._tensor.shape) if dim is None else self._tensor.shape[dim]

    @property
    def dtype(self) -> DTypeOfTorch:
        """The element type."""
        return DTYPES[self._tensor.dtype]

    @property
    def data(self) -> Any:
        """As `detach`. Assigning to it makes this tensor share the other's memory."""
        return wrap(self._tensor.detach())

    @data.setter
    def data(self, values: Tensor) -> None:
        own, new = self._tensor, values._tensor.detach()
        # `x.data -= y` assigns back the memory that the tensor already has.
        if (own.shape, own.dtype) == (new.shape, new.dtype):
            here, there = _spans([own, new])
            if here == there and self.stride() == values.stride():
                return
        own._engine, own._handle, own._layout = new._engine, new._handle, None
        history_of(own).seen = history_of(new).seen

    @property
    def requires_grad(self) -> bool:
        """Whether `backward` gives this tensor, or those it was computed from, a gradient."""
        return self._tensor.requires_grad

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        self.requires_grad_(required)

    @property
    def grad(self) -> Any:
        """The sum of the gradients that `backward` has given this leaf."""
        grad = self._tensor.grad
        return None if grad is None else wrap(grad)

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        self._tensor.grad = bare(grad)

    @property
    def grad_fn(self) -> GradFn | None:
        """What made this tensor, if that is on the tape."""
        return None if self._tensor.is_leaf else GradFn(self._tensor._autograd.node.name)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: Any = None,
    ) -> None:
        """Adds this tensor's gradient to the `grad` of each leaf behind it, or of `inputs`."""
        wanted = () if inputs is None else [inputs] if isinstance(inputs, Tensor) else list(inputs)
        try:
            backward(self._tensor, bare(gradient), retain_graph, create_graph, bare(wanted))
        except tv.InputError as error:
            raise for_torch(error) from None

    def register_hook(self, hook: Callable[[Tensor], Any]) -> Any:
        """Calls `hook` with each gradient of this tensor. It may give another."""
        return self._tensor.register_hook(lambda grad: bare(hook(wrap(grad))))

    def detach_(self) -> Self:
        """Takes this tensor off the tape."""
        if self._tensor.is_leaf:
            self._tensor.requires_grad_(False)
        else:
            self._tensor = self._tensor.detach()
        return self

    def to(self, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
        """This tensor with a dtype, a device or those of another tensor: itself if it has them."""
        converted = cast(self._tensor, target_dtype(args, kwargs))
        if converted is not self._tensor:
            return wrap(converted)
        return self.clone() if copy else self

    def type(self, dtype: Any = None) -> Any:
        """The name of this tensor's type; or, given a dtype, a type or its name, `to` that."""
        if dtype is None:
            names = {own: legacy for legacy, own in LEGACY_NAMES.items()}
            return f"torch.{names[self._tensor.dtype.name]}Tensor"
        if isinstance(dtype, str):
            dtype = NAMED_DTYPES[LEGACY_NAMES[dtype.removeprefix("torch.").removesuffix("Tensor")]]
        return self.to(default_dtype() if dtype is Tensor else getattr(dtype, "dtype", dtype))

    def to_sparse(self) -> Any:
        """The entries that are not zero, as a sparse tensor."""
        from .sparse import SparseTensor

        return SparseTensor(tv.sparse.asarray(self._tensor))

    def numpy(self, *, force: bool = False) -> Any:
        """The elements as a NumPy array, which on the native device shares their memory."""
        if self._tensor.requires_grad and not force and tv.is_grad_enabled():
            raise TorchError("numpy: the tensor requires a gradient; use detach().numpy()")
        return self._tensor.numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.numpy(), dtype, copy=copy or None)

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        return wrap(tv.asarray(np.asarray(array)))

    def __getitem__(self, key: Any) -> Any:
        return wrap(indexing.getitem(self._tensor, bare(key)))

    def __setitem__(self, key: Any, value: Any) -> None:
        try:
            indexing.setitem(self._tensor, bare(key), bare(value))
        except tv.InputError as error:
            raise for_torch(error) from None

    def __iter__(self) -> Iterator[Any]:
        if not self._tensor.ndim:
            raise TypeError("a tensor with no axes cannot be iterated over")
        return map(wrap, self._tensor.unbind())

    def __reversed__(self) -> Any:
        return self.flip(0)

    def __index__(self) -> int:
        return operator.index(self.item())

    def __repr__(self) -> str:
        made_by = self.grad_fn
        return _printing.shown(self._tensor, None if made_by is None else made_by.name())

    def __format__(self, spec: str) -> str:
        return object.__format__(self, spec) if self.ndim else format(self.item(), spec)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        if not self.is_leaf:
            raise TorchError("only a leaf can be deep-copied; detach() the tensor first")
        twin = memo[id(self)] = object.__new__(type(self))
        twin._tensor = self._tensor.detach().copy().requires_grad_(self.requires_grad)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def __getstate__(self) -> tuple[tv.Tensor, dict[str, Any]]:
        return self._tensor, vars(self)

    def __setstate__(self, state: tuple[tv.Tensor, dict[str, Any]]) -> None:
        self._tensor = state[0]
        vars(self).update(state[1])


def _in_place(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def write(input: tv.Tensor, *args: Any, **kwargs: Any) -> tv.Tensor:
        source = input
        if tv.is_grad_enabled() and any(getattr(x, "requires_grad", 0) for x in (input, *args)):
            # The gradient may need the values that are about to be replaced.
            source = input.copy()
            args = tuple(source if x is input else x for x in args)
        return store(name, input, function(source, *args, **kwargs))

    return write


def _arithmetic_in_place(name: str, own: str) -> Callable[..., Any]:
    """The usual updates take one pass, with no tensor in between."""
    general, direct = _in_place(f"{name}_", _ops.METHODS[name]), getattr(tv.Tensor, own)

    def write(input: tv.Tensor, other: Any, **options: Any) -> Any:
        same = type(other) in (int, float) or getattr(other, "dtype", None) is input.dtype
        plain = type(options.get("alpha", 1)) in (int, float) and "rounding_mode" not in options
        is_usual = RANK[input.dtype.kind] > 1 and same and plain
        return (direct if is_usual else general)(input, other, **options)

    return write


def _reshaping(name: str) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        view = getattr(self, name)(*args, **kwargs)
        if self.is_leaf and self.requires_grad:
            self.data = view
        else:
            self._tensor = view._tensor
        return self

    return method


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Tensor, other: Any) -> Any:
        if isinstance(other, Facade):
            other = other._tensor
        elif not isinstance(other, _OPERANDS):
            return NotImplemented
        own = self._tensor
        try:
            result = function(other, own) if reflected else function(own, other)
        except tv.InputError as error:
            raise for_torch(error) from None
        return self if result is own else wrap(result)

    return method


def _copy(input: tv.Tensor, src: Any, non_blocking: bool = False) -> Any:
    """The copy is complete on return, which either value of `non_blocking` allows."""
    return input.copy_(src)


def _fill_diagonal(input: tv.Tensor, fill_value: Any) -> tv.Tensor:
    input[(tv.arange(min(input.shape), device=input.device),) * input.ndim] = fill_value
    return input


def _members() -> dict[str, Any]:
    own: dict[str, Any] = {
        **_ops.METHODS,
        **{f"{name}_": _in_place(f"{name}_", _ops.METHODS[name]) for name in _ops.IN_PLACE},
        **{f"{n}_": _arithmetic_in_place(n, f"{n}_") for n in ("add", "sub", "mul", "div")},
        "copy_": _copy,
        "cpu": lambda input: input,
        "cuda": lambda input, *args, **kwargs: check_device("cuda"),
        "dim": lambda input: input.ndim,
        "data_ptr": lambda input: _spans([input])[0][0],
        "element_size": lambda input: input.itemsize,
        "fill_": lambda input, value: input.copy_(value),
        "fill_diagonal_": _fill_diagonal,
        "is_complex": lambda input: input.dtype.kind == "c",
        "is_floating_point": lambda input: input.dtype.kind == "f",
        "ndimension": lambda input: input.ndim,
        "requires_grad_": lambda input, requires_grad=True: input.requires_grad_(requires_grad),
        "to_dense": lambda input: input,
        "type_as": lambda input, other: cast(input, other.dtype),
        **{name: getattr(tv.Tensor, name) for name in "item retain_grad tolist zero_".split()},
    }
    for name in "bool byte char short int long half bfloat16 float double cfloat cdouble".split():
        wanted = NAMED_DTYPES[{"byte": "uint8", "char": "int8"}.get(name, name)]._own
        own[name] = lambda input, *, wanted=wanted: cast(input, wanted)
    for name in "bool int float complex len contains dlpack dlpack_device".split():
        own[f"__{name}__"] = getattr(tv.Tensor, f"__{name}__")
    for name, meaning in {
        "neg": "neg",
        "abs": "abs",
        "invert": "bitwise_not",
        "pos": "cpu",
    }.items():
        own[f"__{name}__"] = own[meaning]
    members = {name: translated(function, name) for name, function in own.items()}
    members |= {f"{n}_": _reshaping(n) for n in ("squeeze", "unsqueeze", "t", "transpose")}
    members |= {f"__{name}__": _operator(own[name]) for name in "eq ne lt le gt ge".split()}
    for pair in """add sub mul truediv=div floordiv=floor_divide mod=remainder pow and=bitwise_and
        or=bitwise_or xor=bitwise_xor lshift=bitwise_left_shift rshift=bitwise_right_shift
        matmul""".split():
        symbol, name = pair.split("=")[0], pair.split("=")[-1]
        function = {"add": pointwise.plus, "sub": pointwise.minus}.get(name, own[name])
        members[f"__{symbol}__"] = _operator(function)
        members[f"__r{symbol}__"] = _operator(function, reflected=True)
        if f"{name}_" in own:
            members[f"__i{symbol}__"] = _operator(own[f"{name}_"])
    return members


for _name, _member in _members().items():
    setattr(Tensor, _name, _member)
