"""Each elementwise function against NumPy: values, special values and dtypes."""

import itertools

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import COMPLEXES, DTYPES, FLOATS, INTEGERS, assert_matches, extremes, sample
from support.oracle import oracle

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

REAL = ["bool", *INTEGERS, *FLOATS]
NUMBERS = DTYPES[1:]
ANALYTIC = """exp expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh tanh
    asinh acosh atanh"""

# Names, the dtypes that they take, and the error allowed between two libraries, in epsilons.
UNARY = [
    ("isnan isinf isfinite logical_not real imag", DTYPES, 0),
    ("negative positive conj", NUMBERS, 0),
    ("floor ceil trunc signbit", REAL, 0),
    ("round", NUMBERS, 0),
    ("sign square abs", [*INTEGERS, *FLOATS], 0),
    ("reciprocal", FLOATS, 0),
    ("bitwise_invert", ["bool", *INTEGERS], 0),
    (ANALYTIC, REAL, 6),
]
BINARY = [
    ("add equal not_equal logical_and logical_or logical_xor", DTYPES, 0),
    ("subtract", NUMBERS, 0),
    ("multiply divide maximum minimum less less_equal greater greater_equal", REAL, 0),
    ("floor_divide remainder fmod", REAL, 0),
    ("copysign nextafter", FLOATS, 0),
    ("bitwise_and bitwise_or bitwise_xor", ["bool", *INTEGERS], 0),
    ("bitwise_left_shift bitwise_right_shift", INTEGERS, 0),
    ("atan2 hypot", REAL, 4),
    ("pow", FLOATS, 4),
]


def cases(table):
    return [
        pytest.param(name, dtypes, ulps, id=name)
        for names, dtypes, ulps in table
        for name in names.split()
    ]


@oracle
def in_cpython(name, *operands):
    """NumPy in Pyodide cuts shift counts to 32 bits, and lacks many of C99's special cases."""
    with np.errstate(all="ignore"):
        return getattr(np, name)(*operands)


def assert_same_zeros(actual, expected, note):
    if expected.dtype.kind == "f":
        zero = expected == 0
        assert_matches(np.signbit(np.asarray(actual)[zero]), np.signbit(expected[zero]), note)


@pytest.mark.parametrize(("name", "dtypes", "ulps"), cases(UNARY))
def test_unary_matches_numpy(name, dtypes, ulps):
    rng = np.random.default_rng(1)
    for dtype in dtypes:
        x = np.concatenate([extremes(dtype), sample(rng, dtype, 150)])
        actual, expected = getattr(tv, name)(tv.asarray(x)), getattr(np, name)(x)
        assert_matches(actual, expected, dtype, ulps)
        assert_same_zeros(actual, expected, dtype)


@pytest.mark.parametrize(("name", "dtypes", "ulps"), cases(BINARY))
def test_binary_matches_numpy(name, dtypes, ulps):
    rng = np.random.default_rng(2)
    for dtype in dtypes:
        edge = extremes(dtype)
        for a, b in [(edge[:, None], edge), sample(rng, dtype, (2, 500))]:
            a, b = (x.copy() for x in np.broadcast_arrays(a, b))
            actual, expected = getattr(tv, name)(a, b), in_cpython(name, a, b)
            assert_matches(actual, expected, dtype, ulps)
            if name not in ("maximum", "minimum", "nextafter"):
                assert_same_zeros(actual, expected, dtype)


@pytest.mark.parametrize("name", [*ANALYTIC.split(), "abs", "sign", "square", "reciprocal"])
def test_complex_functions(name):
    rng = np.random.default_rng(3)
    for dtype in COMPLEXES:
        z = sample(rng, dtype, 200) * np.repeat([1, 10], 100).astype(dtype)
        assert_matches(getattr(tv, name)(z), in_cpython(name, z), dtype, 16, floor=0.1)
    if name not in ("expm1", "sign", "square", "reciprocal", "tan", "tanh"):
        edge = extremes("complex128")
        actual, expected = np.asarray(getattr(tv, name)(edge)), in_cpython(name, edge)
        for part in (np.real, np.imag):
            # C99 leaves the sign of an infinity beside a NaN open.
            values = [
                np.where(np.isnan(expected), abs(part(x)), part(x)) for x in (actual, expected)
            ]
            assert_matches(*values, name, 16, floor=0.1)


def test_complex_arithmetic():
    rng = np.random.default_rng(4)
    for dtype in COMPLEXES:
        a, b = sample(rng, dtype, (2, 100))
        for name in ("multiply", "divide", "pow"):
            assert_matches(getattr(tv, name)(a, b), getattr(np, name)(a, b), name, 64)
        assert_matches(tv.pow(a, -3), a**-3, dtype, 16)
        huge = np.array([np.finfo(dtype).max / 4 * (1 + 1j)], dtype)
        assert_matches(tv.divide(huge, huge), np.ones(1, dtype))


def test_every_pair_of_dtypes_promotes_as_in_numpy():
    rng = np.random.default_rng(5)
    for first, second in itertools.product(DTYPES, DTYPES):
        a, b = sample(rng, first, 20), sample(rng, second, 20)
        assert_matches(tv.add(a, b), a + b, f"{first} {second}")
        assert_matches(tv.where(a, a, b), np.where(a, a, b), f"{first} {second}")


def test_python_numbers_take_the_tensors_dtype():
    rng = np.random.default_rng(6)
    for dtype, number in itertools.product(DTYPES, [True, 3, 0.1, 2 - 1j]):
        a = sample(rng, dtype, 40)
        expected = a + number
        if dtype == "bool" and number == 3:
            expected = expected.astype("int64")
        assert_matches(tv.add(number, tv.asarray(a)), expected, f"{dtype} {number}")
    assert tv.equal(np.float16([0.1]), 0.1)[0]
    assert tv.add(tv.asarray([1.0], dtype=tv.bfloat16), np.float16([1])).dtype == tv.float32


def test_integers_compare_exactly_across_types():
    signed, unsigned = extremes("int64")[:, None], extremes("uint64")
    for name in ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"):
        ours, numpys = getattr(tv, name), getattr(np, name)
        pairs = [(signed, unsigned), (unsigned, signed), (unsigned, -1), (signed, 2**63)]
        for a, b in [*pairs, (extremes("uint8"), 300), (-200, extremes("int8"))]:
            assert_matches(ours(a, b), numpys(a, b), name)


def test_integer_powers():
    for dtype in INTEGERS:
        base, exponent = extremes(dtype)[:, None], np.array([0, 1, 2, 3, 10, 63, 100], dtype)
        assert_matches(tv.pow(base, exponent), base**exponent, dtype)
    assert_matches(
        tv.pow(np.int32([1, -1, -1, 2]), np.int32([-5, -3, -2, -1])), np.int32([1, -1, 1, 0])
    )


def test_powers_with_a_number_for_exponent():
    for dtype, exponent in itertools.product(["float32", "float64"], [0, 1, 2, 3, -1, 0.5, 2.5]):
        x = extremes(dtype)
        expected = np.pow(x, np.full_like(x, exponent))
        assert_matches(tv.pow(x, exponent), expected, f"{dtype} {exponent}", 2)


def test_powers_and_logarithms_that_a_float_can_hold_are_exact():
    for dtype, largest in [("float32", 2**24), ("float64", 2**53)]:
        pairs = [(b, e) for b in range(2, 200) for e in range(54) if b**e <= largest]
        base, exponent = np.array(pairs, dtype).T
        power = np.array([b**e for b, e in pairs], dtype)
        assert_matches(tv.pow(base, exponent), power)
        assert_matches(tv.log10(power[base == 10]), exponent[base == 10])
        assert_matches(tv.log2(power[base == 2]), exponent[base == 2])


def test_division_of_large_integers_and_floats():
    rng = np.random.default_rng(7)
    for bits in (20, 31, 49, 51, 62):
        a = rng.integers(-(2**bits), 2**bits, 999)
        b = rng.integers(-(2**bits), 2**bits, 999) >> rng.integers(0, bits, 999)
        for x, y in [(a, b), (abs(a).astype("uint64"), abs(b).astype("uint64")), (a / 7, b / 3)]:
            for name in ("floor_divide", "remainder", "fmod"):
                assert_matches(getattr(tv, name)(x, y), getattr(np, name)(x, y), name, ulps=1)
        assert_matches(tv.trunc_divide(a, b), (a - np.fmod(a, b)) // b)


def test_division_of_int32_by_one_number():
    rng = np.random.default_rng(8)
    divisors = [*extremes("int32"), *(rng.integers(-(2**31), 2**31, 64) >> np.arange(64) // 2)]
    for b in map(int, divisors):
        multiples = rng.integers(-(2**31), 2**31, 50) // (b or 1) * b
        beside = (multiples + np.array([[-1], [0], [1]])).astype("int32")
        a = np.concatenate([extremes("int32"), *beside])
        for name in ("floor_divide", "remainder"):
            assert_matches(getattr(tv, name)(a, b), getattr(np, name)(a, b), f"{name} {b}")


def test_a_result_does_not_depend_on_its_neighbours():
    for dtype, name in itertools.product(["float32", "float64"], ["exp", "log"]):
        x = np.linspace(-85, 85, 9999, dtype=dtype)
        mixed = np.stack([x, np.resize(extremes(dtype), x.size)], 1)
        assert_matches(getattr(tv, name)(mixed)[:, 0], getattr(tv, name)(x), name)


def test_logaddexp():
    for dtype in FLOATS:
        edge = extremes(dtype)
        assert_matches(
            tv.logaddexp(edge[:, None], edge), np.logaddexp(edge[:, None], edge), dtype, 4, 1
        )


def test_clip_round_and_sign_options():
    x = np.float32([-2.5, -0.5, 0.49999997, 0.5, 1.5, 2.5, np.nan])
    assert_matches(tv.round(x, ties="away"), np.float32([-3, -1, 0, 1, 2, 3, np.nan]))
    assert_matches(tv.sign(x, nan=0), np.nan_to_num(np.sign(x)))
    for low, high in [
        (0, 1),
        (None, 1),
        (0, None),
        (None, None),
        (2, 1),
        (np.nan, 1),
        (x[::-1], 2),
    ]:
        assert_matches(tv.clip(x, low, high), np.clip(x, low, high))
    for dtype in INTEGERS:
        edge = extremes(dtype)
        assert_matches(tv.clip(tv.asarray(edge), -3, 300), np.clip(edge, -3, 300), dtype)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tv.add(np.ones((2, 3)), np.ones(4)), ValueError, r"add: .*\[2, 3\] with \[4\]"),
        (lambda: tv.add(np.uint8([1]), 300), ValueError, "add: 300 is out of range for uint8"),
        (lambda: tv.pow(np.int32([2]), -1), ValueError, "negative integer power"),
        (lambda: tv.negative(np.array([True])), TypeError, "negative: bool"),
        (lambda: tv.bitwise_and(np.ones(2), 1), TypeError, "bitwise_and: float64"),
        (lambda: tv.less(np.array([1j]), 1), TypeError, "less: complex128"),
        (lambda: tv.round(np.ones(2), ties="up"), ValueError, "ties must be one of"),
        (lambda: tv.add(np.ones(2), None), ValueError, "input 1 is missing"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message) as raised:
        call()
    assert isinstance(raised.value, tv.InputError)
