"""Layouts, `out=`, fused programs, and the formulas that are made of them."""

import numpy as np
import pytest

import tenvoy as tv
from support.arrays import DTYPES, INTEGERS, assert_matches, sample, scattered
from tenvoy._core.dispatch import apply

SIZES = [1, 2, 3, 7, 16, 17, 49, 64, 300, 1000, 4100, 9000]


def random_shape(rng):
    while True:
        shape = tuple(int(size) for size in rng.choice(SIZES, rng.integers(0, 5)))
        if np.prod(shape, dtype=float) < 60_000:
            return shape


def shrunk(rng, shape):
    """A shape that broadcasts to `shape`."""
    kept = shape[rng.integers(0, len(shape) + 1) :] if rng.random() < 0.3 else shape
    return tuple(size if rng.random() < 0.6 else 1 for size in kept)


def test_any_shapes_and_layouts():
    rng = np.random.default_rng(1)
    for _ in range(300):
        shape = random_shape(rng)
        dtypes = rng.choice(["float32", "float32", "float32", *DTYPES[1:]], 3)
        shapes = [shape, shrunk(rng, shape), shrunk(rng, shape)]
        arrays = [sample(rng, dtypes[i], shapes[i]) for i in rng.permutation(3)]
        make = [tv.asarray, lambda array: scattered(rng, array)]
        a, b, c = (make[rng.integers(2)](array) for array in arrays)
        expected = np.asarray(np.where(arrays[0], arrays[1], arrays[2]))
        assert_matches(tv.where(a, b, c), expected, f"{shapes} {dtypes}")
        out = scattered(rng, np.zeros_like(expected))
        assert tv.where(a, b, c, out=out) is out
        assert_matches(out, expected, f"{shapes} {dtypes}")


def test_large_transposed_and_stepped_operands():
    rng = np.random.default_rng(6)
    for dtype in ("uint8", "float32", "complex128"):
        a, b = sample(rng, dtype, (301, 1100))[:, ::2], sample(rng, dtype, (550, 301)).T
        x, y = tv.asarray(a.base)[:, ::2], tv.asarray(b.base).T
        assert_matches(x - y, a - b)
        assert_matches(tv.addition(x, y, 2, 4), 2 * a + 4 * b)
        assert_matches(tv.addition(x, y[0], 2, 3), 2 * a + 3 * b[0])


def test_empty_operands():
    assert tv.add(np.ones((0, 3)), np.ones(3)).shape == (0, 3)
    assert tv.add_tanh(np.ones((2, 0)), 1).shape == (2, 0)


@pytest.mark.hosts("native")
def test_result_keeps_the_order_in_memory():
    channels_last = np.ones((2, 5, 6, 8), "float32").transpose(0, 3, 1, 2)
    for result in (tv.add(np.ones((8, 1, 1), "float32"), channels_last), tv.exp(channels_last)):
        assert np.asarray(result).strides == channels_last.strides


@pytest.mark.parametrize("size", [9, 70, 300])
def test_out_may_overlap_the_operands(size):
    views = [lambda x: x, lambda x: x.T, lambda x: x[::-1], lambda x: x[0], lambda x: x[2:3, 1:2]]
    start = sample(np.random.default_rng(2), "float32", (size, size))
    for view in views:
        x = tv.asarray(start.copy())
        tv.subtract(x, view(x), out=x)
        assert_matches(x, start - view(start))
    x = tv.asarray(start.ravel().copy())
    tv.multiply(x[:-1], 2, out=x[1:])
    assert_matches(x[1:], start.ravel()[:-1] * 2)


def test_bad_out_is_refused_and_left_alone():
    out = tv.asarray(np.zeros(3, "int32"))
    with pytest.raises(tv.InputError, match=r"shape \[2\], the output \[3\]"):
        tv.add(np.int32([1, 2]), 1, out=out)
    with pytest.raises(TypeError, match="cannot store a float64 result in int32"):
        tv.add(out, 0.5, out=out)
    with pytest.raises(tv.InputError, match="broadcast view"):
        tv.add(out, 1, out=tv.broadcast_to(out[:1], (3,)))
    with pytest.raises(TypeError, match="out must be a tensor"):
        tv.add(out, 1, out=np.zeros(3))
    assert_matches(out, np.zeros(3, "int32"))


def test_random_programs_equal_their_steps():
    rng = np.random.default_rng(3)
    names = ["add", "subtract", "multiply", "maximum", "less", "floor_divide"]
    for length in [*rng.integers(1, 12, 100), 300]:
        shape = random_shape(rng)
        dtypes = rng.choice(["float32", "float64", "int8", "int64"], 3)
        shapes = [shape, shrunk(rng, shape), shrunk(rng, shape)]
        inputs = [scattered(rng, sample(rng, *kind)) for kind in zip(dtypes, shapes, strict=True)]
        values, steps = [*inputs, 2], []
        for _ in range(length):
            # Always the latest tensor, so that no step is unused.
            operands = (len(values) - 1 if steps else 0, int(rng.integers(len(values))))
            name = str(rng.choice(names)) if values[operands[0]].dtype != tv.bool else "add"
            steps.append((name, operands))
            values.append(getattr(tv, name)(*(values[operand] for operand in operands)))
        assert_matches(apply("elementwise", *inputs, 2, steps=steps), values[-1], str(steps))


def test_bad_programs_are_refused():
    x = tv.asarray([1.0])
    for steps, message in [
        ([], "from 1 to 1024 steps"),
        ([("exp", (1,))], "not there yet"),
        ([("exp", (0, 0))], "takes 1 operands"),
        ([("matmul", (0, 0))], "no elementwise op"),
    ]:
        with pytest.raises(tv.TenvoyError, match=message):
            apply("elementwise", x, steps=steps)


FORMULAS = {
    "add_tanh": lambda x, y: np.tanh(x + y),
    "add_mul_v": lambda x, y, z: x + y * z,
    "mul_mul_add": lambda x, y, z, w: x * y + z * w,
    "lerp": lambda a, b, weight: a + weight * (b - a),
    "tpow": lambda base, x: base**x,
    "frac": lambda x: np.modf(x)[0],
    "clamp": lambda x, low, high: np.where(x < low, low, np.where(x > high, high, x)),
    "sigmoid_d": lambda w, g: w * (1 - w) * g,
    "tanh_d": lambda w, g: (1 - w * w) * g,
    "add_relu_d": lambda t, w, g: np.where(w > 0, t + g, t),
    "power_scalar": lambda x, power, factor: factor * x**power,
    "add_multiply_scalar": lambda x, factor, add: x * factor + add,
    "addition": lambda x, y, alpha, beta: alpha * x + beta * y,
    "subtraction": lambda x, y, alpha, beta: alpha * x - beta * y,
    "clip_min": lambda x, low: np.clip(x, low, None),
    "clip_max": lambda x, high: np.clip(x, None, high),
    "clip_backward": lambda x, low, high, g: np.where((x < low) | (x > high), 0, g),
    "clip_min_backward": lambda x, low, g: np.where(x < low, 0, g),
    "clip_max_backward": lambda x, high, g: np.where(x > high, 0, g),
    "bce": lambda x, y: -np.log(np.where(y == 1, x, 1 - x)),
    "bce_back": lambda x, y: np.where(y == 1, -1 / x, 1 / (1 - x)),
    "normalize": lambda x, mean, var, eps, k, bias: (x - mean) / np.sqrt(var + eps) * k + bias,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "relu": lambda x: np.where(x < 0, 0, x),
    "leaky_relu": lambda x, alpha: np.where(x < 0, alpha * x, x),
    "elu": lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMULAS)
def test_formulas(name):
    rng = np.random.default_rng(4)
    for dtype in ("float16", "float32", "float64"):
        operands = sample(rng, dtype, (FORMULAS[name].__code__.co_argcount, 300))
        operands[rng.random(operands.shape) < 0.1] = 1
        operands[rng.random(operands.shape) < 0.03] = np.nan
        expected = FORMULAS[name](*operands.astype("float64")).astype(dtype)
        tensors = [tv.asarray(operand.copy()) for operand in operands]
        assert_matches(getattr(tv, name)(*tensors), expected, dtype, 8, floor=4)
        assert_matches(getattr(tv, name)(*tensors, out=tensors[-1]), expected, dtype, 8, floor=4)


def test_scaled_forms_keep_integer_dtypes():
    rng = np.random.default_rng(5)
    for dtype in INTEGERS:
        x, y = sample(rng, dtype, (2, 50))
        y[y == 0] = 1
        assert_matches(tv.subtraction(x, y, 30, 2), 30 * x - 2 * y)
        assert_matches(tv.multiply(x, y, alpha=9), x * y * 9)
        assert_matches(tv.trunc_divide(x, y, alpha=2), np.trunc(x / y).astype(dtype) * 2)
        assert_matches(tv.divide(x, y, alpha=2), x / y * 2)
        assert_matches(tv.power_scalar(x, 3, 2), 2 * x**3)
        assert_matches(tv.relu(x), np.maximum(x, 0))
        assert_matches(tv.leaky_relu(x, 2), np.where(x < 0, 2 * x, x))


def test_a_transposed_operand_too_large_for_the_caches():
    rng = np.random.default_rng(8)
    a, b = (rng.integers(99, size=s, dtype="int16") for s in ((2003, 2101), (2101, 2003)))
    assert_matches(tv.asarray(a)[::-1] - tv.asarray(b).T, a[::-1] - b.T)


@pytest.mark.filterwarnings("error")
def test_a_formula_with_out_has_gradients_and_compiles():
    def function(x):
        y = x * 1
        return tv.lerp(y, x * x, 0.5, out=y).sum()

    x = tv.asarray([1.0, 3.0], requires_grad=True)
    function(x).backward()
    assert x.grad.tolist() == [1.5, 3.5]
    compiled = tv.compile(function)
    assert [compiled(tv.full(2, value)).item() for value in (1.0, 3.0)] == [2, 12]
