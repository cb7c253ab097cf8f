"""Holds each vectorised function to the error bound that docs/math.md states."""

import re

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.oracle import oracle
from tenvoy._core.dispatch import apply

COUNT = 20_000
BINARY = ("pow", "atan2", "hypot")
# Their error is measured in last places of x, and not of a result that may be far smaller.
ON_THE_INPUTS_SCALE = ("gelu", "gelu_tanh")


def stated_bounds():
    rows = re.findall(
        r"^\| (`.*) \| ([\d.]+) \| ([\d.]+) \|$", (ROOT / "docs/math.md").read_text("utf-8"), re.M
    )
    return {
        name: {"float32": float(single), "float64": float(double)}
        for names, single, double in rows
        for name in re.findall(r"`(\w+)`", names)
    }


BOUNDS = stated_bounds()


def arguments(rng, dtype, count=COUNT):
    """Every magnitude, the usual ranges densely, and the places where functions are delicate."""
    info, part = np.finfo(dtype), count // 8
    sizes = [
        2.0 ** rng.uniform(info.minexp - info.nmant, info.maxexp - 0.001, part),
        2.0 ** rng.uniform(-30, 30, part),
        rng.uniform(0, 1, part),
        rng.uniform(0, 3, part),
        rng.uniform(0, 12, part),
        rng.uniform(0, 1.2 * np.log(float(info.max)), part),
        1 + rng.uniform(-1, 1, part) * 2.0 ** rng.uniform(-info.nmant, 0, part),
        np.pi / 2 * np.floor(2.0 ** rng.uniform(0, 27, part)),
    ]
    return (np.concatenate(sizes) * rng.choice([-1, 1], 8 * part)).astype(dtype)


@oracle
def worst_error(name, operands, actual):
    """In units of the last place, against NumPy in extended precision or C's erf."""
    import math

    info, (x, *others) = np.finfo(actual.dtype), (a.astype(np.longdouble) for a in operands)
    erf = np.vectorize(math.erf, [float])
    formulas = {
        "erf": lambda: erf(x),
        "rsqrt": lambda: 1 / np.sqrt(x),
        "sigmoid": lambda: 1 / (1 + np.exp(-x)),
        "silu": lambda: x / (1 + np.exp(-x)),
        "softplus": lambda: np.logaddexp(0, x),
        "gelu": lambda: x / 2 * (1 + erf(x / np.sqrt(np.longdouble(2))).astype(np.longdouble)),
        "gelu_tanh": lambda: x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3))),
    }
    with np.errstate(all="ignore"):
        exact = formulas.get(name, lambda: getattr(np, name)(x, *others))()
        rounded = exact.astype(actual.dtype)
        scale = abs(x if name in ON_THE_INPUTS_SCALE else exact).astype(actual.dtype)
        error = abs(actual - exact) / np.spacing(np.minimum(scale, info.max * 0.75))
        same = (actual == rounded) | (np.isnan(actual) & np.isnan(rounded))
        flushed = (name in ("sigmoid", "silu")) & (actual == 0) & (np.exp(x) < info.tiny)
    error = np.nan_to_num(np.where(same | flushed, 0, error), nan=np.inf)
    # Where there is no extended precision, the reference has an error of its own.
    own = float(np.finfo(np.longdouble).eps == info.eps)
    return float(error.max()) - own, [float(a[error.argmax()]) for a in operands]


def measured(name, dtype, count=COUNT):
    rng = np.random.default_rng(1)
    operands = [arguments(rng, dtype, count)]
    if name in BINARY:
        operands.append(rng.permutation(arguments(rng, dtype, count)))
    if name == "pow":
        # Half of the exponents give results anywhere in range, where errors are magnified most.
        base, reach = abs(operands[0][::2]), np.log(float(np.finfo(dtype).max))
        with np.errstate(all="ignore"):
            exponent = rng.uniform(-reach, reach, base.size) / np.log(base.astype("float64"))
        operands[0][::2], operands[1][::2] = base, exponent
    return worst_error(name, operands, np.asarray(apply(name, *operands)))


@pytest.mark.parametrize("name", BOUNDS)
def test_error_is_within_the_stated_bound(name):
    for dtype, bound in BOUNDS[name].items():
        error, where = measured(name, dtype)
        assert error <= bound, f"{dtype} at {where}"


def test_every_function_has_a_stated_bound():
    names = "exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh"
    names += " atanh erf rsqrt sigmoid silu softplus"
    assert set(BOUNDS) == {*names.split(), *BINARY, *ON_THE_INPUTS_SCALE}


def test_nan_stays():
    for dtype in ("float32", "float64"):
        x = np.array([np.nan, 1], dtype)
        for name in [*BOUNDS, "relu", "hard_swish"]:
            operands = [x, x[::-1] + 1] if name in BINARY else [x]
            assert np.isnan(np.asarray(apply(name, *operands))[0]), name


def test_activations_at_their_limits():
    for dtype in ("float32", "float64"):
        x = np.array([np.inf, 1e30, -1e30, 0, np.nan], dtype)
        for function in (tv.gelu, tv.silu, lambda x: tv.gelu(x, approximate="tanh")):
            np.testing.assert_array_equal(function(x), np.maximum(x, 0))
        np.testing.assert_array_equal(tv.sigmoid(-x), [0, 0, 1, 0.5, np.nan])
        np.testing.assert_array_equal(tv.erf(-x), [-1, -1, 1, 0, np.nan])
