"""Calls of every differentiable op, as (name, function, inputs)."""

import functools

import numpy as np

import tenvoy as tv
from tenvoy._core.dispatch import apply, apply_many

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.standard_normal(shape)


def within(low, high, *shape):
    return rng.uniform(low, high, shape or (2, 3))


def complex_normal(*shape):
    return normal(*shape) + 1j * normal(*shape)


def index(*values):
    return np.array(values, np.int64)


def op(name, *inputs, **attrs):
    return name, lambda *tensors: apply_many(name, *tensors, **attrs), inputs


def elementwise_cases():
    holomorphic = (
        "positive negative square reciprocal sqrt exp expm1 log log1p log2 log10 sin cos tan "
        "asin acos atan sinh cosh tanh asinh acosh atanh abs sign real conj"
    )
    real = (
        "rsqrt erf sigmoid relu gelu gelu_tanh silu softplus hard_swish floor ceil trunc round "
        "round_away gelu_slope"
    )
    domains = {"asin": (-0.9, 0.9), "acos": (-0.9, 0.9), "atanh": (-0.9, 0.9), "acosh": (1.1, 3)}
    domains |= dict.fromkeys(["sqrt", "rsqrt", "log", "log1p", "log2", "log10"], (0.2, 3))
    for name in f"{holomorphic} {real}".split():
        yield op(name, within(*domains.get(name, (-4, 4)), 3, 5))
    for name in [*holomorphic.split(), "imag"]:
        yield op(name, complex_normal(4))
    yield op("log_gamma", within(0.2, 9, 3, 5))
    yield op("log_gamma", within(-2.8, -2.2, 4), derivative=1)
    arithmetic = ["add", "subtract", "multiply", "divide"]
    others = (
        "remainder fmod maximum minimum atan2 hypot logaddexp copysign nextafter floor_divide "
        "trunc_divide quotient leaky_relu elu complex"
    )
    for name in arithmetic + others.split():
        # A remainder has ever more jumps as its divisor nears zero.
        second = within(0.2, 2, 4, 1) * [[1], [-1], [1], [-1]]
        yield op(name, normal(2, 1, 3), second)
        yield op(name, normal(5), 0.7)
        yield op(name, 0.7, second)
    for name in [*arithmetic, "pow"]:
        yield op(name, complex_normal(2, 3), complex_normal(3))
        yield op(name, within(0.5, 2, 3), complex_normal(3))
    yield op("pow", within(0.5, 2), normal(3))
    for exponent in (0, 1, 2, 3, -1):
        yield op("pow", normal(4), exponent)
    yield op("pow", within(0.5, 2, 2), np.zeros(2))
    yield op("logaddexp", np.ones(2), np.ones(2))
    yield op("pow", 1.5, normal(3))
    yield op("hard_sigmoid", normal(9) * 3, within(0.1, 0.3, 1), within(0.4, 0.6, 1))
    yield op("where", normal(2, 3) > 0, normal(3), normal(2, 1))
    yield op("clip", normal(4, 5), within(-1, 0.2, 5), within(-0.2, 1, 4, 1))
    yield op("clip", normal(9), None, 0.3)
    yield op("cast", normal(3), dtype="complex128")
    yield "cast_like", lambda x: apply("cast_like", x, complex_normal(1)), [normal(3)]
    yield op(
        "elementwise",
        normal(2, 3),
        normal(3),
        steps=[["multiply", [0, 1]], ["tanh", [2]], ["add", [3, 0]]],
    )


def reduction_cases():
    for name in [
        "sum",
        "prod",
        "mean",
        "max",
        "min",
        "sum_square",
        "mean_square",
        "log_sum",
        "logsumexp",
        "var",
    ]:
        for attrs in ({}, {"axes": [0, -1]}, {"axes": [1], "keepdims": True}, {"axes": []}):
            yield op(name, within(0.5, 2, 2, 3, 4), **attrs)
    yield op("log_cumsum_exp", normal(3, 4), axis=1)
    yield op("var", normal(3, 4), axes=[1], correction=1)
    yield op("prod", np.array([[0.0, 2, 3], [0, 0, 4], [1, 2, 3]]), axes=[1])
    for name in ("sum", "prod", "mean", "cumsum", "cumprod"):
        yield op(name, complex_normal(2, 3), **({"axis": 1} if "cum" in name else {}))
    for exclusive, reverse in ((False, False), (True, False), (False, True), (True, True)):
        for name in ("cumsum", "cumprod"):
            x = np.array([[2.0, 0, 3, 0, 1.5], [1, 2, 3, -1, 0.5], [0, 1, 2, 3, 4]])
            yield op(name, x, axis=1, exclusive=exclusive, reverse=reverse)


def movement_cases():
    x = normal(2, 3, 4)
    yield from (op(name, x) for name in ("identity", "copy"))
    yield op("permute", x, axes=[2, 0, -2])
    yield op("reshape", x, shape=[4, -1])
    yield op("flatten", x, axis=2)
    yield op("squeeze", normal(1, 3, 1))
    yield op("unsqueeze", x, axes=[0, -1])
    yield op("broadcast_to", normal(3, 1), shape=[2, 3, 4])
    yield "broadcast_like", lambda a: apply("broadcast_like", a, x), [normal(3, 1)]
    yield op("slice", x, starts=[1, -3], ends=[9, -1], axes=[1, -1])
    yield op("slice", x, starts=[-1], ends=[-9], axes=[2], steps=[-2])
    yield op("slice", x, starts=[1, 0], ends=[9, 9], axes=[-1, 1], steps=[2, 2])
    yield op("slice", x, starts=[0], ends=[9], axes=[2], steps=[3])
    yield op("slice", x, starts=[2], ends=[1], axes=[1])
    yield op("flip", x, axes=[0, 2])
    yield op("concat", x, normal(2, 1, 4), normal(2, 0, 4), axis=-2)
    yield op("stack", x, normal(2, 3, 4), axis=-1)
    yield op("split", x, axis=2, sizes=[1, 3])
    yield "split", lambda a: apply_many("split", a, axis=2, count=2)[1], [x]
    yield op("tile", x, repeats=[2, 1, 2])
    yield op("repeat", x, index(2, 0, 1), axis=1)
    for mode in ("constant", "reflect", "symmetric", "edge", "wrap"):
        yield op("pad", x, pads=[2, 1, 1, 3], axes=[1, 2], mode=mode)
    yield op("pad", x, np.array(0.5), pads=[0, -1, 2, 1, 1, -1])
    yield op("trilu", x, upper=False, k=1)
    yield op("diagonal", x, offset=1, axis1=1, axis2=2)
    yield op("gather", x, index([0, -1], [2, 2]), axis=1)
    yield op("gather", x, np.array(1), axis=-1)
    yield op("gather", x, index([0, 0], [2, 1]), axis=1, batch_dims=1)
    yield op("gather_elements", x, rng.integers(-4, 4, (2, 2, 6)), axis=2)
    yield op("gather_nd", x, index([0, 1], [1, -1], [0, 1]))
    yield op("compress", x, np.array([True, False, True]), axis=1)
    yield op("index_add", x, index(0, 2, 0, 1), normal(2, 4, 4), axis=1)
    for reduction in ("none", "add", "mul", "max", "min"):
        yield op(
            "scatter_elements",
            normal(2, 3),
            index([0, 0], [2, 1]),
            normal(2, 2),
            axis=1,
            reduction=reduction,
        )
        yield op(
            "scatter_nd", normal(3, 2), index([0], [2], [0]), normal(3, 2), reduction=reduction
        )
    factors = np.array([[0.0], [2], [3]]), np.array([[2.0], [0], [3], [0]])
    yield op("scatter_nd", factors[0], index([0], [1], [1], [1]), factors[1], reduction="mul")
    yield op("sort", x, axis=1, descending=True)
    yield op("top_k", x, k=2, axis=-1, largest=False)
    yield op("unique", x)
    yield op("unique", x, axis=1)
    for scale in ("none", "n", "sqrt"):
        for n in (None, 3, 6, 9):
            for inverse in (False, True):
                yield op("fft", complex_normal(5, 2), axis=0, n=n, inverse=inverse, scale=scale)
            yield op("fft", normal(2, 6), axis=-1, n=n, real=True, scale=scale)
            yield op("fft", complex_normal(2, 4), axis=1, n=n, real=True, inverse=True, scale=scale)


def product_cases():
    shapes = [((3,), (3,)), ((2, 3), (3,)), ((3,), (2, 3, 4)), ((5, 2, 3), (3,)), ((2, 3), (3, 4))]
    for a, b in [*shapes, ((5, 2, 3), (3, 4)), ((2, 1, 2, 3), (4, 3, 2)), ((2, 0), (0, 3))]:
        yield op("matmul", normal(*a), normal(*b))
    yield op("matmul", complex_normal(2, 3), complex_normal(3, 2))
    yield op(
        "matmul",
        normal(2, 3),
        normal(3, 4),
        normal(4),
        normal(5, 2, 4),
        alpha=0.5,
        activation="tanh",
    )
    yield "matmul", lambda x, w: x @ w.mT, [normal(5, 2, 3), normal(4, 3)]
    for x in (normal(3), normal(2, 3), normal(5, 2, 3), normal(0, 3)):
        yield op("linear", x, normal(4, 3), normal(4))
    yield op("linear", normal(2, 3), normal(1, 3), normal(5, 1, 4))
    yield op("linear", complex_normal(2, 3), complex_normal(4, 3))
    yield op("grouped_matmul", normal(2, 3), normal(4, 3, 2), index([0, 3], [3, 3]), normal(4, 2))
    equations = {
        "ij,jk": [(2, 3), (3, 4)],
        "...ij,...j->...i": [(2, 1, 3, 4), (5, 4)],
        "iij->j": [(3, 3, 2)],
        "ij,k,jl->l": [(2, 3), (4,), (1, 2)],
    }
    for equation, operands in equations.items():
        yield op("einsum", *[normal(*shape) for shape in operands], equation=equation)
    windows = [
        {},
        {"strides": [2, 3], "pads": [1, 0, 2, 1]},
        {"dilations": [2, 1], "strides": [1, 2], "groups": 2},
        {"auto_pad": "same_upper", "strides": [2, 2]},
        {"auto_pad": "same_lower", "strides": [3, 1], "groups": 4},
    ]
    for window in windows:
        share = 4 // window.get("groups", 1)
        yield op("conv", normal(2, 4, 7, 6), normal(4, share, 3, 2), normal(4), **window)
        yield op("conv_transpose", normal(2, 4, 4, 3), normal(4, share, 3, 2), normal(4), **window)
    yield op(
        "conv",
        normal(1, 2, 9),
        normal(3, 2, 2),
        None,
        normal(1, 3, 3),
        strides=[3],
        activation="clip",
        activation_args=[-1, 1],
    )
    yield op("conv_weight_grad", normal(2, 2, 8), normal(2, 3, 3), kernel_shape=[3], strides=[2])
    yield op("conv", normal(1, 2, 3, 4, 3), normal(2, 2, 2, 2, 2), pads=[1])
    yield op(
        "conv_transpose",
        normal(1, 2, 4),
        normal(2, 3, 3),
        strides=[3],
        pads=[1, 0],
        output_padding=[2],
    )
    yield op("conv_transpose", normal(1, 2, 4), normal(2, 3, 3), strides=[2], output_shape=[8])


def decomposition_cases():
    """Vectors appear in products that depend on neither their signs nor their phases."""
    linalg = tv.linalg

    def adjoint(x):
        return tv.conj(x).mT

    def from_svd(x, full_matrices=False):
        u, s, vh = linalg.svd(x, full_matrices)
        count = s.shape[-1]
        return [
            abs(u[..., :count]),
            s,
            (u[..., :count] * s[..., None, :] ** 2) @ vh[..., :count, :],
        ]

    def from_eigen(decompose, x):
        values, vectors = decompose(x)
        # An order of the eigenvalues that changed with the step would not change these sums.
        return [tv.sum(tv.sin(values), axis=-1), abs(vectors) ** 2 @ values[..., None]]

    for draw in (normal, complex_normal):
        square, sides = draw(2, 3, 3) + 3 * np.eye(3), draw(3, 2)
        for name in ("determinant", "cofactors", "log_determinant", "inverse"):
            yield op(name, square / 3)
        yield op("solve", square, sides)
        yield "solve", linalg.solve, [square[0], draw(2, 3, 1)]
        for upper, unit in ((False, False), (True, True)):
            yield op("solve_triangular", square, sides, upper=upper, unit=unit)
            yield "cholesky", lambda x, u=upper: linalg.cholesky(x @ adjoint(x), upper=u), [square]
        yield "eigh", lambda x: from_eigen(linalg.eigh, x + adjoint(x)), [square]
        yield "eigh", lambda x: linalg.eigvalsh(x + adjoint(x), "U"), [square]
        yield "eig", lambda x: from_eigen(linalg.eig, x), [draw(2, 3, 3)]
        yield "eig", lambda x: tv.sum(linalg.eigvals(x) ** 3), [draw(3, 3)]
        for shape in ((3, 3), (2, 4, 2), (2, 4)):
            x = draw(*shape)
            yield op("qr", x)
            yield op("qr", x, vectors=False)
            yield "svd", functools.partial(from_svd, full_matrices=len(shape) > 2), [x]
            yield "svd", lambda x: abs(linalg.svd(x, False).Vh), [x]
            yield "svd", lambda x: linalg.matrix_norm(x, ord="nuc"), [x]
            yield "least_squares", linalg.pinv, [x]
            yield "least_squares", linalg.lstsq, [x, draw(shape[-2], 2)]
        yield "least_squares", linalg.pinv, [np.eye(3, 2) + draw(1) * 0]
        yield "least_squares", lambda a, b: linalg.pinv(a @ b, 1e-9), [draw(4, 2), draw(2, 3)]


def network_cases():
    x = normal(2, 4, 5)
    for name in ("softmax", "log_softmax"):
        yield from (op(name, x, axis=axis) for axis in (-1, 1))
    for name in ("layer_norm", "rms_norm"):
        yield op(name, x, axes=[-1])
        yield op(name, x, normal(5), normal(5), axes=[-1])
        yield op(name, x, normal(4, 5), normal(5), normal(2, 4, 5), axes=[1, 2], epsilon=0.1)
        yield op(name, x, normal(4, 1), axes=[1])
    for reduction, logits in (("mean", True), ("sum", False), ("none", True), ("none", False)):
        labels, attrs = index([0, 2], [1, 2], [2, 7]), {"reduction": reduction, "logits": logits}
        loss = functools.partial(apply, "class_loss", ignore=7, **attrs)
        yield "class_loss", loss, (normal(3, 4, 2), labels)
    yield op("layer_norm", normal(3, 4, 5), normal(4, 1), normal(4, 1), axes=[0, 2])
    yield op("group_norm", normal(3, 6), None, normal(6), groups=2)
    yield op("group_norm", x, normal(4), normal(4), groups=2)
    for window in (
        {},
        {"strides": [2, 2], "pads": [1, 0, 1, 1], "ceil_mode": True},
        {"dilations": [2, 1]},
    ):
        yield op("max_pool", normal(2, 3, 6, 5), kernel_shape=[2, 3], **window)
        for padding in (False, True):
            yield op(
                "average_pool",
                normal(2, 3, 6, 5),
                kernel_shape=[2, 3],
                count_include_pad=padding,
                **window,
            )
    for mode in ("nearest", "linear", "cubic"):
        yield op("resize", x, sizes=[7, 3], axes=[1, 2], mode=mode)
    for name in ("max_pool_grad", "average_pool_grad"):
        yield op(name, normal(2, 4, 3), x, kernel_shape=[3])
    yield op("resize_grad", normal(2, 4, 7), x, sizes=[7], axes=[2], mode="linear")
    q, k, v = normal(2, 4, 3, 5), normal(2, 2, 6, 5), normal(2, 2, 6, 2)
    blind = np.array([[True] * 6, [False] * 6, [True, False] * 3])
    yield op("attention", q, k, v)
    yield op("attention", q, k, v, blind, causal=True)
    yield op(
        "attention", q, k, v, normal(3, 6), scale=0.3, softcap=2.0, causal=True, causal_offset=-1
    )
    yield op("add_mask", normal(2, 3, 6), normal(3, 6))
    yield (
        "attention_mask",
        lambda mask: tv.exp(apply("attention_mask", q, k, mask, left=1)),
        [normal(3, 4)],
    )
    for interleaved in (False, True):
        yield op("rotary", q, normal(3, 2), normal(3, 2), interleaved=interleaved)
    # The gates, the shape of the cell's own input, and the activations.
    cells = {
        "plain": (1, None, ["softsign"]),
        "gru": (3, (2, 2), ["hardsigmoid", "scaledtanh"]),
        "gru_reset_after": (3, (2,), ["sigmoid", "elu"]),
        "lstm": (4, (6,), ["sigmoid", "tanh", "affine"]),
        "lstm_coupled": (4, None, ["sigmoid", "leakyrelu", "softplus"]),
    }
    for cell, (gates, own, curves) in cells.items():
        weights = normal(2, 4 if cell == "gru" else 2 * gates)
        inputs = (
            normal(4, 3, 2 * gates),
            weights,
            own and normal(*own),
            index(4, 0, 2),
            normal(3, 2),
        )
        attrs = {"cell": cell, "activations": curves, "activation_args": [0.3, 0.5] * len(curves)}
        yield op("recurrent", *inputs, **attrs, clip=2.0)
        yield op("recurrent", *inputs, *[normal(3, 2)] * (gates == 4), **attrs, reverse=True)
    # These have a rule of their own.
    for cell, gates, own, curves in [
        ("plain", 1, None, ["tanh"]),
        ("plain", 1, None, ["relu"]),
        ("gru_reset_after", 3, normal(2), ["sigmoid", "tanh"]),
        ("lstm", 4, None, ["sigmoid", "tanh", "tanh"]),
    ]:
        attrs = {"cell": cell, "activations": curves, "activation_args": [0, 0] * len(curves)}
        for time, reverse in ((1, False), (4, False), (4, True)):
            states = [normal(3, 2), normal(1, 2)][: 1 + (gates == 4)]
            inputs = normal(time, 3, 2 * gates), normal(2, 2 * gates), own, None, *states
            yield op("recurrent", *inputs, **attrs, reverse=reverse)


def image_cases():
    x, grid = normal(2, 2, 4, 5), within(-1.6, 1.6, 2, 3, 2, 2)
    for mode in ("linear", "nearest", "cubic"):
        for edge in ("constant", "border", "reflect", "symmetric", "wrap"):
            yield op("grid_sample", x, grid, mode=mode, edge=edge, fill=0.5)
    yield op("grid_sample", x, grid, index(1, 1), coordinates="centres")
    yield op("affine_grid", normal(2, 2, 3), size=[2, 1, 3, 4])
    yield op(
        "columns_to_image",
        normal(2, 12, 8),
        size=[4, 5],
        kernel_shape=[2, 3],
        strides=[1, 2],
        pads=[1, 0, 0, 1],
    )
    yield op(
        "deformable_conv",
        x,
        normal(4, 1, 2, 3),
        normal(2, 24, 4, 2),
        normal(4),
        normal(2, 12, 4, 2),
        groups=2,
        offset_groups=2,
        strides=[1, 2],
        pads=[1, 0, 0, 1],
    )
    regions = np.array([[1, 0.5, 0.25, 3.5, 3.25], [0, -2, 1, 7, 2]])
    for mode in ("avg", "max"):
        yield (
            "roi_align",
            lambda x, mode=mode: apply(
                "roi_align", x, regions[:, 1:], index(1, 0), size=[2, 2], mode=mode
            ),
            [x],
        )
    yield "roi_max_pool", lambda x: apply("roi_max_pool", x, regions, size=[2, 4]), [x]
    q, k, v = normal(1, 3, 4, 2), normal(1, 3, 1, 2), normal(1, 3, 2, 3)
    yield op(
        "linear_attention",
        q,
        k,
        v,
        normal(1, 2, 2, 3),
        -within(0, 1, 1, 3, 2, 1),
        within(0, 1, 1, 3, 2, 1),
        history=True,
    )


def sparse_cases():
    places = index([0, 1], [2, 0], [0, 3], [2, 0], [1, 1])

    def matrix(values):
        return tv.sparse.coo(places, values, (3, 4))

    yield "sparse_matmul", lambda values, x: matrix(values) @ x, [normal(5), normal(4, 2)]
    yield "sparse_matmul", lambda values, x: x @ matrix(values), [normal(5), normal(2, 3)]
    yield "sparse_coalesce", lambda values, x: matrix(values) @ x, [normal(5), normal(4)]
    pattern = matrix(normal(5))._entries()[0].compressed(1)
    yield (
        "sparse_sampled_matmul",
        lambda a, b: apply("sparse_sampled_matmul", pattern, a, b),
        [normal(3, 2), normal(4, 2)],
    )
    yield "sparse", lambda values: (matrix(values) * 2).todense(), [normal(5)]


def write_cases():
    def rows(x, w):
        out = tv.zeros((3, 4), dtype=tv.float64)
        column = out[:, 1]
        for row in range(3):
            out[row] = x * (row + 1) + (out[row - 1] if row else 0)
        out[1:, ::2] += w
        return [out, column]

    def in_place(x, w):
        y = x + 1
        y *= w
        tv.tanh(y, out=y)
        return y

    def indexed(x, w):
        y = x * 2
        y[index(2, 0)] = w
        y[1] = 0
        return y

    yield "assign", rows, [normal(4), normal(2)]
    yield "overlay", in_place, [normal(2, 3), normal(3)]
    yield "assign", indexed, [normal(4, 2), normal(2, 2)]


FAMILIES = [
    elementwise_cases,
    reduction_cases,
    movement_cases,
    product_cases,
    decomposition_cases,
    network_cases,
    image_cases,
    sparse_cases,
    write_cases,
]
