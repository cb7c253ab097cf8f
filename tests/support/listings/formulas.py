"""tensor-js and TensorSharp: each name, tenvoy's expression, and NumPy's for the same value."""

from typing import NamedTuple

FLOATS = ("float32", "float64", "float16")
SIGNED = (*FLOATS, "int32", "int16", "int8")
ALL = (*SIGNED, "uint32", "uint16", "uint8")


class Formula(NamedTuple):
    name: str
    tenvoy: str
    numpy: str
    dtypes: tuple = ALL


def alike(names, dtypes):
    """Names that tenvoy and NumPy share."""
    return [Formula(n, f"tv.{n.lower()}(x)", f"np.{n.lower()}(x)", dtypes) for n in names.split()]


ROUND_AWAY = "np.trunc(x * 2) - np.trunc(x)"
REDUCTIONS = [
    ("sum", "sum", "{0}.sum(0, keepdims=True)", ALL),
    ("sum_square", "sum_square", "({0} * {0}).sum(0, keepdims=True)", ALL),
    ("product", "prod", "{0}.prod(0, keepdims=True)", ALL),
    ("max", "max", "{0}.max(0, keepdims=True)", ALL),
    ("min", "min", "{0}.min(0, keepdims=True)", ALL),
    ("reduce_mean", "mean", "{0}.mean(0, keepdims=True)", ALL),
    ("reduce_mean_square", "mean_square", "({0} * {0}).mean(0, keepdims=True)", ALL),
    ("reduce_log_sum", "log_sum", "np.log({0}.sum(0, keepdims=True))", FLOATS),
    ("reduce_log_sum_exp", "logsumexp", "np.log(np.exp({0}).sum(0, keepdims=True))", FLOATS),
]
WINDOW = "stride=2, padding=1, dilation=1, groups=2"
REFERENCE_CONV = "windows.conv(image, kernel, [2, 2], [1, 1], [1] * 4, 2)"
SPARSE_ARITHMETIC = [
    ("add", "alpha=2, beta=3", "2 * s + 3 * {}"),
    ("subtract", "alpha=2, beta=3", "2 * s - 3 * {}"),
    ("multiply", "alpha=2", "2 * s * {}"),
    ("divide", "alpha=2", "2 * s / {}"),
]

TENSOR_JS = [
    Formula("create", "tv.asarray([[1, 2], [3, 4]], dtype)", "np.array([[1, 2], [3, 4]])"),
    Formula("create_constant", "tv.full((2, 3), 7, dtype)", "np.full((2, 3), 7)"),
    Formula("get_vals", "np.asarray(x)", "x"),
    Formula("get_shape", "x.shape", "x.shape"),
    Formula("free, __wrap, __destroy_into_raw", "weakref.ref(x + x)() is None", "True"),
    *alike("exp sin cos tan atan sinh cosh tanh asinh floor ceil", FLOATS),
    *(
        Formula(n, f"tv.{n}(p)", f"np.{n}(p)", FLOATS)
        for n in ("log", "sqrt", "asin", "acos", "atanh")
    ),
    Formula("acosh", "tv.acosh(p + 1)", "np.acosh(p + 1)", FLOATS),
    Formula("sigmoid", "tv.sigmoid(x)", "1 / (1 + np.exp(-x))", FLOATS),
    Formula("round", 'tv.round(x, ties="away")', ROUND_AWAY, FLOATS),
    Formula("power_scalar", "tv.power_scalar(x, 2, factor=3)", "3 * x**2"),
    Formula("hard_sigmoid", "tv.hard_sigmoid(x, alpha=2, beta=1)", "np.clip(2 * x + 1, 0, 1)"),
    Formula("abs", "tv.abs(x)", "np.abs(x)", SIGNED),
    Formula("sign", "tv.sign(x, nan=0)", "np.sign(x)", SIGNED),
    Formula("negate", "-x", "-x", SIGNED),
    Formula("add_multiply_scalar", "tv.add_multiply_scalar(x, 2, 3)", "x * 2 + 3"),
    Formula("clip", "tv.clip(x, 1, 3)", "np.clip(x, 1, 3)"),
    Formula("clip_min", "tv.clip(x, min=1)", "np.maximum(x, 1)"),
    Formula("clip_max", "tv.clip(x, max=3)", "np.minimum(x, 3)"),
    Formula("power", "y**y", "y**y"),
    Formula("bce", "tv.bce(p, label)", "-np.log(np.where(label == 1, p, 1 - p))", FLOATS),
    Formula(
        "bce_back", "tv.bce_back(p, label)", "np.where(label == 1, -1 / p, 1 / (1 - p))", FLOATS
    ),
    Formula("addition", "tv.addition(x, y, alpha=2, beta=3)", "2 * x + 3 * y"),
    Formula("subtraction", "tv.subtraction(x, y, alpha=2, beta=3)", "2 * x - 3 * y"),
    Formula("multiply", "tv.multiply(x, y, alpha=2)", "2 * x * y"),
    Formula("divide (floats)", "tv.divide(x, y, alpha=2)", "x / y * 2", FLOATS),
    Formula("divide (integers)", "tv.trunc_divide(x, y, alpha=2)", "np.trunc(x / y) * 2", ALL[3:]),
    Formula("clip_backward", "tv.clip_backward(x, 1, 3, y)", "y * (x >= 1) * (x <= 3)"),
    Formula("clip_min_backward", "tv.clip_min_backward(x, 1, y)", "y * (x >= 1)"),
    Formula("clip_max_backward", "tv.clip_max_backward(x, 3, y)", "y * (x <= 3)"),
    *(
        Formula(name, f"tv.{ours}(y, axis=0, keepdims=True)", numpy.format("y"), dtypes)
        for name, ours, numpy, dtypes in REDUCTIONS
    ),
    Formula(
        "conv",
        f'F.conv(image, kernel, {WINDOW}, activation="relu")',
        f"np.maximum({REFERENCE_CONV}, 0)",
    ),
    Formula(
        "conv_with_bias",
        f'F.conv(image, kernel, bias, {WINDOW}, activation="relu6")',
        f"np.clip({REFERENCE_CONV} + bias[:, None, None], 0, 6)",
    ),
    Formula(
        "conv_transpose",
        "F.conv_transpose(image, kernel, padding=1)",
        "windows.conv(image, np.flip(kernel, (2, 3)).swapaxes(0, 1), [1, 1], [1, 1], [1] * 4, 1)",
    ),
    Formula(
        "average_pool",
        "F.average_pool(image, 2, count_include_pad=False)",
        "image.reshape(1, 4, 3, 2, 3, 2).mean((3, 5))",
    ),
    Formula(
        "pad",
        'tv.pad(x, [(1, 2), (0, 3)], mode="reflect")',
        'np.pad(x, [(1, 2), (0, 3)], mode="reflect")',
    ),
    Formula("upsample", "tv.upsample(x, [2, 0.5])", "x.repeat(2, 0)[:, ::2]"),
    Formula(
        "normalize",
        "tv.normalize(x, p, y, 0.5, p, x)",
        "(x - p) / np.sqrt(y + 0.5) * p + x",
        FLOATS,
    ),
    Formula("matmul", "x @ y", "x @ y"),
    Formula("gemm", "tv.gemm(x, y, alpha=2, transpose_a=True)", "2 * x.T @ y"),
    Formula("gemm_with_c", "tv.gemm(x, y, x, beta=3, transpose_b=True)", "x @ y.T + 3 * x"),
    Formula("set_values", "tv.set_values(x, y, [0, 3])", "np.hstack([x[:, :3], y[:, :1]])"),
    Formula("reshape", "x.reshape(2, 8)", "x.reshape(2, 8)"),
    Formula("concat", "tv.concat([x, y], axis=1)", "np.hstack([x, y])"),
    Formula("transpose", "tv.permute_dims(x, (1, 0))", "x.T"),
    Formula("repeat", "tv.tile(x, (2, 3))", "np.tile(x, (2, 3))"),
    Formula("expand", "tv.broadcast_to(x, (2, 4, 4))", "np.broadcast_to(x, (2, 4, 4))"),
    Formula("copy", "tv.copy(x)", "x"),
    Formula("gather", "tv.take(x, [[3, 0], [1, 1]], axis=1)", "np.take(x, [[3, 0], [1, 1]], 1)"),
    Formula("slice", "x[1:3, ::-2]", "x[1:3, ::-2]"),
    Formula("matmul_sparse_dense", "s @ y", "s.filled(0) @ y"),
    *(
        Formula(
            f"{op}_sparse_{kind}",
            f"tv.sparse.{op}(s, {other}, {factors}, stored_only=True)",
            f"({numpy.format(other)}).filled(0)",
        )
        for op, factors, numpy in SPARSE_ARITHMETIC
        for kind, other in (("dense", "y"), ("sparse", "t"))
    ),
    *(
        Formula(
            f"{name}{'d' * (ours == 'mean_square')}_sparse",
            f"s.{ours}(axis=0, keepdims=True, stored_only=True)",
            numpy.format("s"),
            dtypes,
        )
        for name, ours, numpy, dtypes in REDUCTIONS
    ),
]

TENSORSHARP = [
    *(
        Formula(name, f"tv.{name.lower()}({of}, out=out)", f"np.{name.lower()}({of})", FLOATS)
        for names, of in (("Exp Tanh Cosh Atan Floor Ceil Trunc", "x"), ("Log1p Acos", "p"))
        for name in names.split()
    ),
    Formula("Neg", "tv.negative(x, out=out)", "-x", SIGNED),
    Formula("Rsqrt", "tv.rsqrt(p, out=out)", "p**-0.5", FLOATS),
    Formula("Sigmoid", "tv.sigmoid(x, out=out)", "1 / (1 + np.exp(-x))", FLOATS),
    Formula("Relu", "tv.relu(x, out=out)", "np.maximum(x, 0)"),
    Formula("Round", 'tv.round(x, ties="away", out=out)', ROUND_AWAY, FLOATS),
    Formula("Frac", "tv.frac(x, out=out)", "np.modf(x)[0]", FLOATS),
    Formula("Pow", "tv.pow(p, 1.5, out=out)", "p**1.5", FLOATS),
    Formula("Tpow", "tv.tpow(1.5, x, out=out)", "1.5**x", FLOATS),
    Formula("Atan2", "tv.atan2(y, x, out=out)", "np.atan2(y, x)", FLOATS),
    Formula("Clamp", "tv.clamp(x, 1, 3, out=out)", "np.clip(x, 1, 3)"),
    Formula("Lerp", "tv.lerp(x, y, 1.5, out=out)", "x + 1.5 * (y - x)", FLOATS),
    Formula("AddTanh", "tv.add_tanh(x, y, out=out)", "np.tanh(x + y)", FLOATS),
    Formula("AddMulV", "tv.add_mul_v(x, y, 3, out=out)", "x + y * 3"),
    Formula("MulMulAdd", "tv.mul_mul_add(x, y, y, label, out=out)", "x * y + y * label"),
    Formula("SigmoidD", "tv.sigmoid_d(p, y, out=out)", "p * (1 - p) * y", FLOATS),
    Formula("TanhD", "tv.tanh_d(p, y, out=out)", "(1 - p * p) * y", FLOATS),
    Formula("AddReluD", "tv.add_relu_d(label, x, y, out=out)", "label + y * (x > 0)"),
    Formula("AddmmBatch", "tv.baddbmm(y, x, y, beta=2, alpha=3, out=out)", "2 * y + 3 * x @ y"),
    Formula("Sum", "tv.sum(x)", "x.sum()"),
    Formula("Prod", "tv.prod(y[0])", "y[0].prod()"),
    Formula("Max", "tv.max(x)", "x.max()"),
]
