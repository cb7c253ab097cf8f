"""The functions of `tenvoy.random`."""

from __future__ import annotations

import hashlib
import math
import numbers
import os
import threading
from typing import Any

from .. import _hosts
from .._core.arguments import Ints, integer
from .._core.arguments import integers as _sizes
from .._core.dispatch import TensorLike, apply, apply_many, engine_of
from .._core.history import current_trace
from .._core.tensor import Tensor
from .._core.transfer import asarray
from .._hosts.dtypes import DTypeLike, as_dtype, float64, int64, integer_range
from .._hosts.errors import InputError, InputTypeError
from .manipulation import broadcast_shapes, broadcast_to

__all__ = [
    "Generator", "choice", "default_generator", "default_rng", "integers", "normal", "permutation",
    "rand", "randint", "randn", "random", "seed", "shuffle", "standard_normal", "uniform",
]  # fmt: skip

_NUMBERS = (int, float)


class Generator:
    """A sequence of draws. With no seed, it starts from the system's entropy."""

    def __init__(self, seed: int | None = None) -> None:
        self.seed(seed)

    def seed(self, seed: int | None = None) -> None:
        """Starts the sequence again, from any integer."""
        if (trace := current_trace.get()) is not None:
            trace.refuse("it seeds a generator")
        self._key = int.from_bytes(os.urandom(16)) if seed is None else integer("seed", seed)
        self._draws = 0

    def _next_seed(self) -> int:
        """The seed of the next op, below 2**63."""
        with _COUNTING:
            draw = self._draws
            self._draws = draw + 1
        seed = int.from_bytes(hashlib.sha256(f"{self._key:x} {draw}".encode()).digest()[:8]) >> 1
        if (trace := current_trace.get()) is not None:
            trace.drew(seed, self._next_seed)
        return seed

    def _guarded(self) -> list[Any]:
        """A compiled function draws its seeds anew, so nothing here can be stale."""
        return []

    def _draw(
        self, name: str, size: Ints | None, dtype: DTypeLike, device: str | None, **attrs: Any
    ) -> Tensor:
        shape, engine = _sizes(name, () if size is None else size), _hosts.shared_engine(device)
        return apply(
            name, on=engine, shape=shape, dtype=as_dtype(dtype), seed=self._next_seed(), **attrs
        )

    def random(
        self, size: Ints | None = None, dtype: DTypeLike = float64, *, device: str | None = None
    ) -> Tensor:
        """Floats spread evenly over [0, 1)."""
        return self._draw("random_uniform", size, dtype, device)

    def uniform(
        self,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        size: Ints | None = None,
        *,
        dtype: DTypeLike = float64,
        device: str | None = None,
    ) -> Tensor:
        """Floats spread evenly from `low` to `high`."""
        if not (isinstance(low, _NUMBERS) and isinstance(high, _NUMBERS)):
            low, high = _parameters("uniform", (low, high), size, dtype, device)
            if not (apply("isfinite", high - low) & (low <= high)).all():
                raise InputError(f"uniform: {low} to {high} is not a finite range")
            return self.random(low.shape, dtype, device=low.device) * (high - low) + low
        if not 0 <= high - low < math.inf:
            raise InputError(f"uniform: {low} to {high} is not a finite range")
        return self._draw("random_uniform", size, dtype, device, low=low, high=high)

    def standard_normal(
        self, size: Ints | None = None, dtype: DTypeLike = float64, *, device: str | None = None
    ) -> Tensor:
        """Normal floats with mean 0 and standard deviation 1."""
        return self._draw("random_normal", size, dtype, device)

    def normal(
        self,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: Ints | None = None,
        *,
        dtype: DTypeLike = float64,
        device: str | None = None,
    ) -> Tensor:
        """Normal floats with mean `loc` and standard deviation `scale`."""
        if not (isinstance(loc, _NUMBERS) and isinstance(scale, _NUMBERS)):
            loc, scale = _parameters("normal", (loc, scale), size, dtype, device)
            if (scale < 0).any():
                raise InputError(f"normal: the scale, {scale.min()}, is negative")
            return self.standard_normal(loc.shape, dtype, device=loc.device) * scale + loc
        if scale < 0:
            raise InputError(f"normal: the scale, {scale}, is negative")
        return self._draw("random_normal", size, dtype, device, mean=loc, scale=scale)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Ints | None = None,
        *,
        dtype: DTypeLike = int64,
        endpoint: bool = False,
        device: str | None = None,
    ) -> Tensor:
        """Integers from `low` to below `high`, or with `endpoint` to it. One bound is `high`."""
        low, high = _sizes("integers", (0, low) if high is None else (low, high))
        high, dtype = high + bool(endpoint), as_dtype(dtype)
        if dtype.kind not in "biu":
            raise InputTypeError(f"integers: {dtype} is not an integer dtype")
        values = integer_range(dtype)
        if not values.start <= low < high <= values.stop:
            raise InputError(f"integers: {low} to {high} is not a range of {dtype} values")
        return self._draw(
            "random_integers", size, dtype, device, low=_signed(low), high=_signed(high)
        )

    def permutation(self, x: int | TensorLike, *, device: str | None = None) -> Tensor:
        """The integers below `x` in random order, or a tensor shuffled along its first axis."""
        if isinstance(x, numbers.Integral):
            return apply("argsort", self.random(int(x), device=device), axis=0)
        x = asarray(x, device=device)
        if x.ndim == 0:
            raise InputError("permutation: a tensor with no axes cannot be shuffled")
        return apply("gather", x, self.permutation(x.shape[0], device=x.device), axis=0)

    def shuffle(self, x: Tensor) -> None:
        """Shuffles a tensor along its first axis, in place."""
        if not isinstance(x, Tensor):
            raise InputTypeError(f"shuffle: expected a tensor, got {type(x).__name__}")
        x[...] = self.permutation(x)

    def choice(
        self,
        x: int | TensorLike,
        size: Ints | None = None,
        replace: bool = True,
        p: TensorLike | None = None,
        *,
        device: str | None = None,
    ) -> Tensor:
        """Integers below `x`, or positions of a tensor's first axis, with the chances `p`."""
        if not isinstance(x, numbers.Integral):
            x = asarray(x, device=device)
            return apply(
                "gather", x, self.choice(len(x), size, replace, p, device=x.device), axis=0
            )
        count, shape = int(x), _sizes("choice", () if size is None else size)
        wanted, chances = math.prod(shape), None
        if p is not None:
            chances = asarray(p, float64, device=device)
            device, total = chances.device, float(chances.sum())
            if chances.shape != (count,) or not abs(total - 1) < 1e-3 or (chances < 0).any():
                raise InputError(f"choice: p must be {count} chances that add up to 1, not {p}")
        possible = count if chances is None else int((chances > 0).sum())
        if possible < (min(wanted, 1) if replace else wanted):
            raise InputError(f"choice: cannot draw {wanted} from {possible}")
        if not replace:
            # Exponential waiting times, of which the shortest win.
            waits = -apply("log1p", -self.random(count, device=device))
            waits = waits if chances is None else waits / chances
            return apply_many("top_k", waits, k=wanted, largest=False)[1].reshape(shape)
        if chances is None:
            return self.integers(max(count, 1), size=shape, device=device)
        ends = apply("cumsum", chances, axis=0)
        return apply("searchsorted", ends / ends[-1], self.random(shape, device=device), right=True)


def _parameters(
    name: str, given: tuple[Any, ...], size: Ints | None, dtype: DTypeLike, device: str | None
) -> list[Tensor]:
    """A distribution's parameters as tensors of the result's shape and dtype."""
    device = device or engine_of(name, given).device
    tensors = [asarray(value, dtype, device=device) for value in given]
    shape = broadcast_shapes(*(x.shape for x in tensors)) if size is None else size
    return [broadcast_to(x, shape) for x in tensors]


def _signed(value: int) -> int:
    return (value + 2**63) % 2**64 - 2**63


_COUNTING = threading.Lock()
_DEFAULT = Generator()


def default_generator() -> Generator:
    """The generator behind this module's functions, weight initialisation and dropout."""
    return _DEFAULT


def default_rng(seed: int | None = None) -> Generator:
    """A new generator, under NumPy's name for it."""
    return Generator(seed)


def rand(*shape: int) -> Tensor:
    """`random`, with the sizes given one by one."""
    return _DEFAULT.random(shape)


def randn(*shape: int) -> Tensor:
    """`standard_normal`, with the sizes given one by one."""
    return _DEFAULT.standard_normal(shape)


seed = _DEFAULT.seed
random = _DEFAULT.random
uniform = _DEFAULT.uniform
standard_normal = _DEFAULT.standard_normal
normal = _DEFAULT.normal
integers = randint = _DEFAULT.integers
permutation = _DEFAULT.permutation
shuffle = _DEFAULT.shuffle
choice = _DEFAULT.choice
