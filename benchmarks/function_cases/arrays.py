"""The `tenvoy` namespace, tensor methods, linalg, fft and random."""

import re

from support.listings.formulas import TENSOR_JS, TENSORSHARP

from .table import SAME, Case, Family, each, shared

_COMPOUND = """add_mul_v add_multiply_scalar add_relu_d add_tanh addition bce bce_back clamp
    clip_backward clip_max_backward clip_min_backward frac hard_sigmoid lerp
    mul_mul_add normalize power_scalar sigmoid_d subtraction tanh_d tpow trunc_divide rsqrt"""


def _listed(names: str) -> list[Case]:
    """The cases that the tables of tensor-js and TensorSharp already have."""
    formulas = {re.sub(r"^tv\.|\(.*", "", f.tenvoy): f for f in (*TENSOR_JS, *TENSORSHARP)}
    chosen = [formulas[name] for name in names.split()]
    return [Case("xp" + f.tenvoy[2:].replace(", out=out", ""), numpy=f.numpy) for f in chosen]


ELEMENTWISE = [
    *each(shared, "xp.#(x)", "abs asinh atan ceil cos cosh exp expm1 floor isfinite isinf isnan"),
    *each(shared, "xp.#(x)", "negative positive round sign signbit sin sinh square tanh trunc"),
    *each(shared, "xp.#(p)", "acos asin atanh log log10 log1p log2 reciprocal sqrt tan"),
    shared("xp.acosh(y)"),
    *each(shared, "xp.#(x, y)", "add atan2 copysign divide floor_divide fmod greater hypot less"),
    *each(shared, "xp.#(x, y)", "greater_equal less_equal logaddexp maximum minimum multiply"),
    *each(shared, "xp.#(x, y)", "nextafter not_equal remainder subtract"),
    shared("xp.equal(x, y)", torch="x == y"),
    shared("xp.pow(y, x)"),
    *each(shared, "xp.bitwise_#(i, j)", "and or xor left_shift right_shift"),
    shared("xp.bitwise_invert(i)", torch="~i"),
    *each(shared, "xp.logical_#(mask, other_mask)", "and or xor"),
    shared("xp.logical_not(mask)"),
    shared("xp.conj(z)", torch="xp.conj_physical(z)"),
    *each(shared, "xp.#(z)", "abs exp real imag"),
    shared("xp.multiply(z, z)"),
    *each(shared, "xp.#(x, x + 0)", "allclose isclose"),
    shared("same = x + 0; xp.array_equal(x, same)", torch="same = x + 0; x.equal(same)"),
    shared("xp.nan_to_num(x)"),
    shared("xp.clip(x, -1, 1)"),
    Case("xp.clip_min(x, 1)", numpy="np.maximum(x, 1)"),
    Case("xp.clip_max(x, 1)", numpy="np.minimum(x, 1)"),
    shared("xp.where(mask, x, y)"),
    Case("xp.erf(x)", torch=SAME, scipy="xp.special.erf(x)"),
    Case("xp.sigmoid(x)", torch=SAME, numpy="1 / (1 + np.exp(-x))"),
    Case("xp.relu(x)", torch=SAME, numpy="np.maximum(x, 0)"),
    *each(Case, "xp.#(x)", "elu gelu leaky_relu silu softplus", torch="F.#(x)"),
    Case("xp.hard_swish(x)", torch="F.hardswish(x)"),
    *_listed(_COMPOUND),
]

REDUCTIONS = [
    *each(shared, "xp.#(y, 0)", "sum mean argmax argmin"),
    *each(shared, "xp.#(y, 1)", "sum mean argmax argmin"),
    *each(shared, "xp.#(x, 1)", "max min", torch="xp.a#(x, 1)"),
    *each(shared, "xp.#(x, 0, correction=1)", "std var"),
    *each(shared, "xp.#(mask, 1)", "all any count_nonzero"),
    shared("xp.prod(near_one, 1)"),
    shared("xp.cumulative_sum(y, axis=1)", torch="y.cumsum(1)"),
    shared("xp.cumulative_prod(near_one, axis=0)", torch="near_one.cumprod(0)"),
    *each(shared, "xp.#(near_one, 1)", "cumsum cumprod nansum nanmean"),
    *each(Case, "xp.#(x, 1)", "nanmax nanmin median", numpy=SAME),
    *each(Case, "xp.#(x, 0.3, 1)", "percentile quantile", numpy=SAME),
    shared("xp.trace(x)"),
    shared("xp.bincount(i.ravel())"),
    shared("xp.diff(x)"),
    Case("xp.sum_square(x, 1)", numpy="np.vecdot(x, x)"),
    Case("xp.mean_square(x, 1)", numpy="np.vecdot(x, x) / columns"),
    Case("xp.log_sum(y, 1)", numpy="np.log(y.sum(1))"),
    Case("xp.logsumexp(x, 1)", torch=SAME, scipy="xp.special.logsumexp(x, 1)"),
    *each(Case, "xp.#(x, 1)", "softmax log_softmax", torch=SAME, scipy="xp.special.#(x, 1)"),
]

SORTING = [
    shared("xp.sort(x)", torch="x.sort().values"),
    shared("xp.sort(flat)", torch="flat.sort().values"),
    shared("xp.argsort(x, stable=True)"),
    Case("xp.top_k(x, 5)", torch="x.topk(5)"),
    shared("xp.searchsorted(ascending, x)"),
    shared("xp.isin(i, j)"),
    shared("xp.nonzero(mask)", torch="mask.nonzero(as_tuple=True)"),
    shared("xp.argwhere(mask)"),
    shared("xp.unique(i)"),
    *each(Case, "xp.unique_#(i)", "all counts inverse", numpy=SAME),
    Case("xp.unique_values(x) => np.sort(np.asarray(got))", numpy=SAME),
]

CREATION = [
    shared("xp.arange(rows * columns)"),
    shared("xp.linspace(0, 1, rows * columns, dtype=xp.float32)"),
    shared("xp.eye(rows, dtype=xp.float32)"),
    *each(shared, "xp.#((rows, columns), dtype=xp.float32)", "ones zeros"),
    shared("xp.empty((rows, columns), dtype=xp.float32) => got.shape"),
    shared("xp.full((rows, columns), 2.0, dtype=xp.float32)"),
    *each(shared, "xp.#_like(x)", "ones zeros"),
    shared("xp.empty_like(x) => got.shape"),
    shared("xp.full_like(x, 2.0)"),
    *each(shared, "xp.#(x)", "tril triu"),
    shared("xp.meshgrid(row, row, indexing='ij')"),
    shared("values = x.tolist(); xp.asarray(values)"),
    shared("data = np.asarray(x); xp.asarray(data, dtype=xp.float64)"),
    shared("data = np.asarray(x); xp.array(data)", torch="data = x.numpy(); xp.tensor(data)"),
    shared("data = np.array(x.tolist()); xp.from_dlpack(data)"),
    shared("xp.astype(x, xp.int32)", torch="x.int()"),
    shared("xp.copy(x)", torch="x.clone()"),
    Case("xp.one_hot(classes, columns)", torch="F.one_hot(classes, columns)"),
]

MOVEMENT = [
    shared("xp.broadcast_arrays(x, row)", torch="xp.broadcast_tensors(x, row)"),
    shared("xp.broadcast_to(row, (rows, columns))"),
    *each(shared, "xp.#([x, y], 1)", "concat stack"),
    Case("xp.cat([x, y])", torch=SAME),
    *each(shared, "xp.#([x, y])", "hstack vstack"),
    shared("xp.diag(row)"),
    shared("xp.diagonal(x)"),
    shared("xp.expand_dims(x, 0)", torch="x.unsqueeze(0)"),
    shared("xp.flip(x, (1,))"),
    *each(Case, "xp.#(x)", "matrix_transpose permute_dims transpose", numpy=SAME),
    *each(shared, "xp.#(x, 0, 1)", "moveaxis swapaxes"),
    shared("xp.pad(x, 2)", torch="F.pad(x, [2] * 4)"),
    Case("xp.pad(x, 2, 'reflect')", numpy=SAME),
    shared("xp.ravel(x.T)"),
    shared("xp.repeat(x, 2, 1)", torch="x.repeat_interleave(2, 1)"),
    shared("xp.reshape(x, (columns, rows))"),
    shared("xp.roll(x, 3, 1)"),
    shared("xp.split(x, [2, 5])", torch="x.tensor_split([2, 5])"),
    shared("xp.squeeze(x[None], 0)"),
    shared("xp.tile(x, (2, 2))"),
    shared("xp.unstack(x)", torch="x.unbind()"),
    Case("xp.upsample(x, [2, 2])", numpy="x.repeat(2, 1).repeat(2, 0)"),
]

INDEXING = [
    shared("xp.take(x, classes, 1)", torch="x.index_select(1, classes)"),
    shared("xp.take_along_axis(x, order, 1)", torch="x.gather(1, order)"),
    shared("xp.compress(row_mask, x, 0)", torch="x[row_mask]"),
    Case("xp.gather_nd(x, places)", numpy="x[tuple(places.T)]"),
    Case("xp.scatter(x, order, y, 1)", torch="x.scatter(1, order, y)"),
    Case("xp.scatter_nd(x, places, flat)", torch="x.index_put(tuple(places.T), flat)"),
    Case("xp.index_add(x, row_ids, y)", torch="x.index_add(0, row_ids, y)"),
    Case("xp.set_values(x, y[2:], [2, 0])", torch="x.slice_scatter(y[2:], 0, 2)"),
]

PRODUCTS = [
    shared("xp.matmul(x, y.T)"),
    shared("xp.matmul(x, row)"),
    shared("xp.dot(flat, flat)"),
    shared("xp.outer(row, row)"),
    shared("xp.tensordot(x, y, ([0], [0]))"),
    shared("xp.vecdot(x, y)", torch="xp.linalg.vecdot(x, y)"),
    shared("xp.einsum('ij,kj->ik', x, y)"),
    shared("xp.einsum('ij,ij->j', x, y)"),
    Case("xp.gemm(square, x, y, beta=2)", numpy="square @ x + 2 * y"),
    *each(
        Case,
        "xp.#(y[None], square[None], x[None], beta=2)",
        "addmm_batch baddbmm",
        torch="xp.baddbmm(y[None], square[None], x[None], beta=2)",
    ),
]

SAMPLES = [
    *each(Case, "xp.#(x)", "corrcoef cov", numpy=SAME),
    Case("xp.histogram(x, 50)[0]", numpy=SAME),
    Case("xp.interp(x, ascending, row)", numpy=SAME),
    Case("xp.kron(x[:20, :30], y[:20, :25])", numpy=SAME),
    Case("xp.cdist(x, y)", torch=SAME),
    *each(Case, "xp.#(y)", "digamma lgamma", torch=SAME),
]

DTYPES = [
    shared("xp.broadcast_shapes((rows, 1), (columns,))"),
    shared("xp.can_cast(xp.int8, xp.float32)"),
    shared("xp.result_type(x, y) == xp.float32"),
    shared("xp.finfo(xp.float32).eps"),
    shared("xp.iinfo(xp.int32).max"),
    Case("xp.isdtype(xp.float32, 'real floating')", numpy=SAME),
]

METHODS = [
    *each(shared, "x # y", "+ * / <"),
    *map(shared, ["x + 1", "x ** 2", "-x", "x.T", "x.mT", "x[2]", "x[1:, ::2]", "x[mask]"]),
    *map(shared, ["x[row_ids]", "x[:, classes]", "x[row_ids, classes]", "float(x[2, 3])"]),
    *each(shared, "x.__setitem__(#, 1.0) => x", "2 mask row_ids"),
    shared("x.__iadd__(y)"),
    *each(shared, "y.#(0)", "sum mean argmax argmin cumsum"),
    *each(shared, "x.#()", "max min tolist ravel flatten diagonal squeeze round trace"),
    *each(shared, "mask.#()", "all any"),
    *each(shared, "near_one.#(1)", "prod cumprod"),
    *each(shared, "x.#(correction=0)", "std var", numpy="x.#()"),
    *each(shared, "p.#()", "abs cos exp log sin sqrt square tanh", numpy="np.#(p)"),
    *each(shared, "x.#(0, 1)", "clip swapaxes"),
    shared("x.argsort(stable=True)"),
    shared("z.conj()", torch="z.conj_physical()"),
    Case("ascending.searchsorted(x)", numpy=SAME),
    Case("x.tobytes() => len(got)", numpy=SAME),
    shared("flat.dot(flat)"),
    shared("x.reshape(columns, rows)"),
    shared("x[0, 0].item()"),
    *each(Case, "x.#", "copy() astype(xp.float64) take(classes,1) transpose()", numpy=SAME),
    *each(Case, "x.#()", "clone detach double float half long numel numpy sigmoid", torch=SAME),
    *each(Case, "x.#", "clamp(0,1) flip(1) matmul(row) permute(1,0) pow(3) topk(5)", torch=SAME),
    *each(Case, "x.#", "T.contiguous() to(xp.float16) unsqueeze(0) view(-1)", torch=SAME),
    *each(Case, "x.#()", "bool cpu dim int norm relu t unbind zero_", torch=SAME),
    *each(Case, "x.#(1)", "eq fill_ log_softmax softmax", torch=SAME),
    *each(Case, "x.#(near_one)", "add_ copy_ sub_ type_as", torch=SAME),
    *each(Case, "ones = xp.ones_like(x); x.#(ones)", "div_ mul_", torch=SAME),
    *each(Case, "x.#(mask, 0)", "masked_fill masked_fill_", torch=SAME),
    *each(Case, "x.#(4, 1)", "chunk repeat_interleave split", torch=SAME),
    *each(Case, "x.#", "clamp_(0,1) expand(2,-1,-1) gather(1,order)", torch=SAME),
]

LINALG = [
    shared("xp.linalg.cross(triples, triples + 1)"),
    *each(shared, "xp.linalg.#(x)", "diagonal matrix_norm norm vector_norm"),
    shared("xp.linalg.matrix_norm(x, ord=1)"),
    shared("xp.linalg.vector_norm(x, ord=3, axis=1)"),
    shared("xp.linalg.matrix_power(square, 3)"),
    shared("xp.linalg.trace(x)", torch="x.trace()"),
]


FFT = [
    *each(shared, "xp.fft.#(z)", "fft fft2 fftn ifft ifft2 ifftn", scipy=SAME),
    *each(shared, "xp.fft.#(x)", "rfft rfft2 rfftn", scipy=SAME),
    shared("xp.fft.ihfft(x)", scipy=SAME, torch="xp.fft.ihfft(x).resolve_conj()"),
    *each(shared, "xp.fft.#(z, columns)", "hfft irfft", scipy=SAME),
    *each(shared, "xp.fft.#(z, x.shape, (0, 1))", "irfft2 irfftn", scipy=SAME),
    *each(shared, "xp.fft.#(x)", "fftshift ifftshift"),
    *each(shared, "xp.fft.#(rows * columns)", "fftfreq rfftfreq"),
]


def _draws(call: str, torch: str) -> Case:
    """Streams differ, so quantiles are compared."""
    compared = " => np.quantile(np.asarray(got), [0.05, 0.5, 0.95])"
    numpy = f"rng = np.random.default_rng(0); rng.{call}{compared}"
    peers = {"numpy": numpy, "torch": f"xp.manual_seed(0); {torch}{compared}"}
    return Case(f"xp.random.seed(0); xp.random.{call}{compared}", 0.35, **peers)


RANDOM = [
    _draws("random(x.shape)", "xp.rand(x.shape, dtype=xp.float64)"),
    _draws("uniform(0, 2, x.shape)", "xp.empty(x.shape, dtype=xp.float64).uniform_(0, 2)"),
    _draws("standard_normal(x.shape, dtype=xp.float32)", "xp.randn(x.shape)"),
    _draws("normal(1, 2, x.shape)", "xp.normal(1, 2, x.shape, dtype=xp.float64)"),
    _draws("integers(0, 1000, x.shape)", "xp.randint(1000, x.shape)"),
    _draws("permutation(rows * columns)", "xp.randperm(rows * columns)"),
    _draws("choice(flat, x.shape)", "flat[xp.randint(len(flat), x.shape)]"),
    Case("xp.random.shuffle(flat) => xp.sort(flat)", numpy=SAME),
    Case("xp.random.default_rng(1) => 0", numpy=SAME),
]

FAMILIES = [
    Family(
        "arrays",
        [""],
        [
            *ELEMENTWISE,
            *REDUCTIONS,
            *SORTING,
            *CREATION,
            *MOVEMENT,
            *INDEXING,
            *PRODUCTS,
            *SAMPLES,
            *DTYPES,
        ],
        {
            "a type that only holds values": "DType FloatInfo IntegerInfo Profile Tensor",
            "timed by generation.py": "State",
            "a setting": "set_eager_limits",
            "made of `grad`": "custom_gradient hessian jacobian value_and_grad",
            "timed by models.py": "Model load load_async",
            "timed by training.py": "compile",
            "in another family": """TensorArray TensorData TrainModel devices enable_grad export
                grad is_grad_enabled load_train load_train_async no_grad set_grad_enabled""",
            "draws a progress bar": "progress",
        },
    ),
    Family(
        "methods",
        ["Tensor"],
        METHODS,
        {
            "in the gradients family": "backward register_hook requires_grad_ retain_grad",
            "needs two devices, which only one host has": "to_device",
        },
    ),
    Family(
        "linalg",
        ["linalg"],
        LINALG,
        {
            "the same function as in tenvoy": "matmul matrix_transpose outer tensordot vecdot",
            "timed by decompositions.py, or made of what is": """cholesky cond det eig eigh
                eigvals eigvalsh inv lstsq matrix_rank pinv qr slogdet solve solve_triangular svd
                svdvals""",
        },
    ),
    Family("fft", ["fft"], FFT),
    Family(
        "random",
        ["random", "random.Generator"],
        RANDOM,
        {
            "what the module's functions call": "Generator default_generator",
            "`random`, `integers` and `standard_normal` under older names": "rand randint randn",
        },
    ),
]
