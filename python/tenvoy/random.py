"""Random tensors. A seed gives the same values on every device and host, for any thread count.

The functions here draw from one default generator, which `seed` resets.
"""

from __future__ import annotations

import hashlib
import math
import numbers
import os
import threading
from typing import Any

from . import _hosts
from ._arguments import Ints, integer
from ._arguments import integers as _sizes
from ._autograd.history import current_trace
from ._dispatch import TensorLike, apply
from ._dtypes import DTypeLike, as_dtype, float64, int64
from ._errors import InputError, InputTypeError
from ._tensor import Tensor
from ._transfer import as_tensor, asarray

__all__ = [
    "Generator", "default_generator", "default_rng", "integers", "normal", "permutation", "random",
    "seed", "standard_normal", "uniform",
]  # fmt: skip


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
        self, name: str, size: Ints, dtype: DTypeLike, device: str | None, **attrs: Any
    ) -> Tensor:
        shape, engine = _sizes(name, size), _hosts.shared_engine(device)
        return apply(
            name, on=engine, shape=shape, dtype=as_dtype(dtype), seed=self._next_seed(), **attrs
        )

    def random(
        self, size: Ints = (), *, dtype: DTypeLike = float64, device: str | None = None
    ) -> Tensor:
        """Floats spread evenly over [0, 1)."""
        return self._draw("random_uniform", size, dtype, device)

    def uniform(
        self,
        low: float = 0.0,
        high: float = 1.0,
        size: Ints = (),
        *,
        dtype: DTypeLike = float64,
        device: str | None = None,
    ) -> Tensor:
        """Floats spread evenly from `low` to `high`."""
        if not 0 <= high - low < math.inf:
            raise InputError(f"uniform: {low} to {high} is not a finite range")
        return self._draw("random_uniform", size, dtype, device, low=low, high=high)

    def standard_normal(
        self, size: Ints = (), *, dtype: DTypeLike = float64, device: str | None = None
    ) -> Tensor:
        """Normal floats with mean 0 and standard deviation 1."""
        return self._draw("random_normal", size, dtype, device)

    def normal(
        self,
        loc: float = 0.0,
        scale: float = 1.0,
        size: Ints = (),
        *,
        dtype: DTypeLike = float64,
        device: str | None = None,
    ) -> Tensor:
        """Normal floats with mean `loc` and standard deviation `scale`."""
        if scale < 0:
            raise InputError(f"normal: the scale, {scale}, is negative")
        return self._draw("random_normal", size, dtype, device, mean=loc, scale=scale)

    def integers(
        self,
        low: int,
        high: int | None = None,
        size: Ints = (),
        *,
        dtype: DTypeLike = int64,
        device: str | None = None,
    ) -> Tensor:
        """Integers from `low` to below `high`; with one bound, from 0 to below it."""
        low, high = _sizes("integers", (0, low) if high is None else (low, high))
        dtype = as_dtype(dtype)
        if dtype.kind not in "biu":
            raise InputTypeError(f"integers: {dtype} is not an integer dtype")
        span = 2 if dtype.kind == "b" else 1 << 8 * dtype.itemsize
        least = -span // 2 if dtype.kind == "i" else 0
        if not least <= low < high <= least + span:
            raise InputError(f"integers: {low} to {high} is not a range of {dtype} values")
        return self._draw(
            "random_integers", size, dtype, device, low=_signed(low), high=_signed(high)
        )

    def permutation(self, x: int | TensorLike, *, device: str | None = None) -> Tensor:
        """The integers below `x` in random order, or a tensor shuffled along its first axis."""
        if isinstance(x, numbers.Integral):
            return apply("argsort", self.random(int(x), device=device), axis=0)
        x = as_tensor(x) if device is None else asarray(x, device=device)
        if x.ndim == 0:
            raise InputError("permutation: a tensor with no axes cannot be shuffled")
        return apply("gather", x, self.permutation(x.shape[0], device=x.device), axis=0)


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


seed = _DEFAULT.seed
random = _DEFAULT.random
uniform = _DEFAULT.uniform
standard_normal = _DEFAULT.standard_normal
normal = _DEFAULT.normal
integers = _DEFAULT.integers
permutation = _DEFAULT.permutation
