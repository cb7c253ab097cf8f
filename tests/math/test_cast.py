"""Conversions against NumPy, and against ml_dtypes and ONNX for the types that NumPy lacks."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES, INTEGERS, assert_matches, extremes, sample, scattered
from support.oracle import oracle
from tenvoy._core.dispatch import apply

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
SMALLER = {"float6_e2m3fn": 64, "float6_e3m2fn": 64, "float4_e2m1fn": 16}
SMALL_INTEGERS = {"int4": 16, "uint4": 16, "int2": 4, "uint2": 4}


def cast(x, dtype, **options):
    return apply("cast", x, dtype=dtype, **options)


def bitcast(x, dtype):
    return apply("bitcast", x, dtype=dtype)


def test_every_pair_of_dtypes():
    rng = np.random.default_rng(1)
    for source, target in itertools.product(DTYPES, DTYPES):
        x = np.concatenate([sample(rng, source, 100), extremes(source)])
        if x.dtype.kind in "fc" and target in INTEGERS:
            info = np.iinfo(target)
            real = x.real.astype(float)
            x = x[(real >= float(info.min)) & (real < float(info.max))]
        expected = (x if target == "bool" or "complex" in target else x.real).astype(target)
        assert_matches(cast(scattered(rng, x), target), expected, f"{source} to {target}")


def test_floats_wrap_into_integers_and_nan_gives_zero():
    x = np.array([np.nan, -1.5, 300.7, 2.0**32 + 512, 3e9])
    for source, target in itertools.product(["float32", "float64"], INTEGERS):
        expected = np.int64([0, -1, 300, 2**32 + 512, 3 * 10**9]).astype(target)
        assert_matches(cast(x.astype(source), target), expected, f"{source} to {target}")
    assert_matches(cast(np.float32([2.0**63]), "uint64"), np.uint64([2**63]))


def around(values):
    """The finite values, the points halfway between them, and the float32 neighbours of those."""
    ordered = np.unique(values[np.isfinite(values)]).astype("float64")
    ordered = np.append(ordered, 2 * ordered[-1] - ordered[-2])
    halfway = ((ordered[1:] + ordered[:-1]) / 2).astype("float32")
    beside = [np.nextafter(halfway, np.float32(side)) for side in (-np.inf, np.inf)]
    return np.concatenate([values, halfway, *beside, extremes("float32")])


def test_float16_rounds_once():
    halves = np.arange(2**16, dtype="uint16").view("float16")
    assert_matches(cast(halves, "float32"), halves.astype("float32"))
    x = around(halves.astype("float32"))
    for wide in (x, x.astype("float64") * (1 + 1e-12), x.astype("float64") * (1 - 1e-12)):
        assert_matches(cast(wide, "float16"), wide.astype("float16"))


@oracle
def decoded(codes, name):
    import ml_dtypes

    return codes.view(getattr(ml_dtypes, name)).astype("float32")


@oracle
def encoded(x, name, saturate):
    import ml_dtypes
    from onnx.numpy_helper import saturate_cast

    dtype = np.dtype(getattr(ml_dtypes, name))
    with np.errstate(all="ignore"):
        return (saturate_cast(x, dtype) if saturate else x.astype(dtype)).astype("float32")


@pytest.mark.parametrize("name", ["bfloat16", *FLOAT8, *SMALLER])
def test_narrow_floats(name):
    count, bits = (2**16, "uint16") if name == "bfloat16" else (SMALLER.get(name, 256), "uint8")
    codes = np.arange(count).astype(bits)
    values = decoded(codes, name)
    assert_matches(cast(bitcast(codes, name), "float32"), values)
    x = around(values)
    for saturate in [False, True] if name in FLOAT8 else [False]:
        actual = np.asarray(cast(cast(x, name, saturate=saturate), "float32"))
        expected = encoded(x, name, saturate)
        assert_matches(actual, expected, f"saturate={saturate}")
        assert_matches(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("name", SMALL_INTEGERS)
def test_narrow_integers(name):
    codes = np.arange(SMALL_INTEGERS[name], dtype="uint8")
    values = decoded(codes, name)
    assert_matches(cast(bitcast(codes, name), "float32"), values)
    assert_matches(bitcast(cast(values * 1.05, name), "uint8"), codes)
    wide = np.arange(-40, 40, dtype="int32")
    assert_matches(cast(cast(wide, name), "float32"), encoded(wide, name, False))


@oracle
def power_codes(x, saturate, mode):
    from onnx.numpy_helper import to_float8e8m0

    return to_float8e8m0(x, saturate, mode).view("uint8")


def test_powers_of_two():
    codes = np.arange(256, dtype="uint8")
    values = decoded(codes, "float8_e8m0fnu")
    assert_matches(cast(bitcast(codes, "float8_e8m0fnu"), "float32"), values)
    x = around(values)
    for saturate, mode in itertools.product([False, True], ["up", "down", "nearest"]):
        actual = cast(x, "float8_e8m0fnu", saturate=saturate, round_mode=mode)
        assert_matches(bitcast(actual, "uint8"), power_codes(x, saturate, mode), mode)


def test_storage_types_take_no_arithmetic():
    x = cast(tv.asarray([1.0]), "float8_e5m2")
    with pytest.raises(TypeError, match="float8_e5m2"):
        tv.add(x, x)
