"""The cases of ops.py: one or two of each op family, each written once for NumPy and tenvoy."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

# About 10, 10^4 and 10^7 elements.
SHAPES = {"10": (3, 4), "1e4": (100, 100), "1e7": (3000, 3360)}
LAYOUTS = ("contiguous", "strided")


class Operands:
    """Matrices in one library, made at first use. `a`, `b` and `positive` are float32.

    When strided, `b` and `k` are transposed in memory, and the others take every second column.
    """

    def __init__(self, xp: Any, arrays: "Arrays") -> None:
        self._xp, self._arrays = xp, arrays

    def __getattr__(self, name: str) -> Any:
        memory, view = self._arrays.get(name)
        vars(self)[name] = operand = view(self._xp.asarray(memory))
        return operand


class Arrays:
    """The memory behind `Operands`, which both libraries get."""

    def __init__(self, size: str, layout: str) -> None:
        self._shape, self._strided = SHAPES[size], layout == "strided"
        self._made: dict[str, tuple[Any, Callable[[Any], Any]]] = {}
        self._rng = np.random.default_rng(0)

    def get(self, name: str) -> tuple[Any, Callable[[Any], Any]]:
        if name not in self._made:
            self._made[name] = self._make(name)
        return self._made[name]

    def _make(self, name: str) -> tuple[Any, Callable[[Any], Any]]:
        rows, columns = self._shape
        if name == "rows":
            return self._rng.integers(rows, size=rows), lambda x: x
        if not self._strided:
            return self._values(name, (rows, columns)), lambda x: x
        if name in ("b", "k"):
            return self._values(name, (columns, rows)), lambda x: x.T
        return self._values(name, (rows, columns)).repeat(2, 1), lambda x: x[:, ::2]

    def _values(self, name: str, shape: tuple[int, int]) -> Any:
        unit = self._rng.random(shape, np.float32)
        makers: dict[str, Callable[[], Any]] = {
            "a": lambda: unit * 6 - 3,
            "b": lambda: unit * 6 - 3,
            "positive": lambda: unit + np.float32(0.5),
            "double": lambda: (unit * 6 - 3).astype(np.float64),
            "i": lambda: (unit * 2000 - 1000).astype(np.int32),
            "k": lambda: (unit * 20 + 1).astype(np.int32),
            "byte": lambda: (unit * 256).astype(np.uint8),
            "mask": lambda: unit < 0.5,
        }
        return makers[name]()


Function = Callable[[Any, Any], Any]


class Case(NamedTuple):
    name: str
    run: Function
    # NumPy's way, where it has no function of tenvoy's name.
    numpy: Function | None = None
    # Random numbers agree in their mean alone.
    exact: bool = True


def softmax(xp: Any, x: Any) -> Any:
    powers = np.exp(x.a - x.a.max(-1, keepdims=True))
    powers /= powers.sum(-1, keepdims=True)
    return powers


def gelu(xp: Any, x: Any) -> Any:
    a = x.a
    return 0.5 * a * (1 + np.tanh(math.sqrt(2 / math.pi) * (a + 0.044715 * a * a * a)))


def normal(xp: Any, x: Any) -> Any:
    return xp.random.default_rng(1).standard_normal(x.a.shape, dtype=xp.float32)


CASES = [
    Case("add", lambda xp, x: x.a + x.b),
    Case("add a row", lambda xp, x: x.a + x.b[0]),
    Case("scale float64", lambda xp, x: x.double * 1.5),
    Case("multiply int32", lambda xp, x: x.i * x.k),
    Case("floor_divide int32", lambda xp, x: x.i // 7),
    Case("bitwise_and uint8", lambda xp, x: x.byte & 15),
    Case("less", lambda xp, x: x.a < x.b),
    Case("where", lambda xp, x: xp.where(x.mask, x.a, 0.0)),
    Case("clip", lambda xp, x: xp.clip(x.a, -1.0, 1.0)),
    Case("sqrt", lambda xp, x: xp.sqrt(x.positive)),
    Case("exp", lambda xp, x: xp.exp(x.a)),
    Case("log", lambda xp, x: xp.log(x.positive)),
    Case("tanh", lambda xp, x: xp.tanh(x.a)),
    Case("sin float64", lambda xp, x: xp.sin(x.double)),
    Case("pow", lambda xp, x: x.positive**1.7),
    Case("gelu", lambda xp, x: xp.gelu(x.a, approximate="tanh"), gelu),
    Case("lerp", lambda xp, x: xp.lerp(x.a, x.b, 0.3), lambda _, x: x.a + 0.3 * (x.b - x.a)),
    Case("cast to float16", lambda xp, x: xp.astype(x.a, xp.float16)),
    Case("cast from uint8", lambda xp, x: xp.astype(x.byte, xp.float32)),
    Case("sum", lambda xp, x: xp.sum(x.positive)),
    Case("sum of columns", lambda xp, x: xp.sum(x.positive, axis=0)),
    Case("max of rows", lambda xp, x: xp.max(x.a, axis=1)),
    Case("argmax of rows", lambda xp, x: xp.argmax(x.a, axis=1)),
    Case("var", lambda xp, x: xp.var(x.a, axis=1)),
    Case("count_nonzero", lambda xp, x: xp.count_nonzero(x.mask)),
    Case("cumulative_sum", lambda xp, x: xp.cumulative_sum(x.positive, axis=1)),
    Case("softmax", lambda xp, x: xp.softmax(x.a), softmax),
    Case("random normal", normal, exact=False),
    Case("full", lambda xp, x: xp.full(x.a.shape, 2.0, dtype=xp.float32)),
    Case("flatten a transpose", lambda xp, x: xp.reshape(x.a.T, (-1,), copy=True)),
    Case("concat", lambda xp, x: xp.concat([x.a, x.b], axis=1)),
    Case("take rows", lambda xp, x: xp.take(x.a, x.rows, axis=0)),
    Case("index by mask", lambda xp, x: x.a[x.mask]),
    Case("sort rows", lambda xp, x: xp.sort(x.a, axis=1, stable=False)),
    Case("rfft", lambda xp, x: xp.fft.rfft(x.a)),
    Case("matmul", lambda xp, x: x.a @ x.b[:32].T),
]
