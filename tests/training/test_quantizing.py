"""The files that `export_model` quantizes, as onnxruntime and tenvoy run them."""

import io
import pickle

import numpy as np
import pytest

import tenvoy as tv
from training.oracles import described, in_onnxruntime, parsed

# The greatest error of each scheme, as a share of the size of the output.
TOLERANCES = {"dynamic": 0.03, "int4": 0.2}


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def quantized(data, scheme, **options):
    file = io.BytesIO()
    report = tv.load_train(data, loss=lambda y, _: y).export_model(file, scheme, **options)
    return file.getvalue(), report


def assert_agrees(data, small, feeds, tolerance):
    (exact,), (theirs,) = in_onnxruntime(data, feeds), in_onnxruntime(small, feeds)
    ours = tv.load(small).predict(feeds).values()
    for expected, *found in zip(exact, theirs, ours, strict=True):
        for y in found:
            assert y.shape == expected.shape
            assert np.linalg.norm(y - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("scheme", TOLERANCES)
@pytest.mark.parametrize("seed", range(12))
def test_any_product_with_a_weight_is_quantized(scheme, seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.integers([2, 1, 8], [9, 200, 70]).tolist()
    trans_a, trans_b, turned = rng.integers(2, size=3).tolist()
    alpha, beta = rng.choice([1.0, 1.0, -0.5], 2)
    w = normal(seed, depth, columns)
    # One column of zeros, and columns of very different sizes.
    w *= np.float32([0, *rng.choice([0.01, 1, 30], columns - 1)])
    stored = w.T if trans_b != turned else w
    graph = f"""g (float[a, b] x, float[c, d, {depth}] z) => (float[e, f] y, float[c, d, g] u) {{
        t = Transpose<perm={[1, 0] if turned else [0, 1]}>(w)
        y = Gemm<transA={trans_a}, transB={trans_b}, alpha={alpha}, beta={beta}>(x, t, bias)
        u = MatMul(z, v)
    }}"""
    weights = {"w": stored, "v": w, "bias": normal(1, columns)}
    data, x = parsed(graph, weights, opset=[11, 14, 18][seed % 3]), normal(2, rows, depth)
    small, report = quantized(data, scheme)
    assert (report.quantized, report.kept_float) == (["y", "u"], {})
    assert not {"Gemm", "MatMul"} & set(described(small)["ops"])
    feeds = {"x": x.T.copy() if trans_a else x, "z": normal(3, 2, rows, depth)}
    assert_agrees(data, small, feeds, TOLERANCES[scheme])


TIED = """tied (int64[n, t] ids) => (float[n, t, 300] y) {
    h = Gather(table, ids)  q = MatMul(h, wq)  k = MatMul(h, wk)
    kt = Transpose<perm=[0, 2, 1]>(k)  scores = MatMul(q, kt)  p = Softmax(scores)
    mixed = MatMul(p, h)  head = Transpose(table)  y = MatMul(mixed, head)
}"""


@pytest.mark.parametrize(
    ("scheme", "kernel", "size"),
    [("dynamic", "integer_matmul", 0.5), ("int4", "nbits_matmul", 0.4)],
)
def test_a_transformer_runs_on_the_integer_kernels(scheme, kernel, size):
    weights = {
        "table": normal(0, 300, 64),
        "wq": normal(1, 64, 64) / 64,
        "wk": normal(2, 64, 64) / 8,
    }
    data, feeds = parsed(TIED, weights), {"ids": np.arange(-6, 6, dtype=np.int64).reshape(2, 6)}
    small, report = quantized(data, scheme)
    assert report.quantized == ["q", "k", "y"]
    assert list(report.kept_float) == ["scores", "mixed"]
    assert str(pickle.loads(pickle.dumps(report))).splitlines() == [
        "3 of 5 products are quantized",
        "2 stayed float, since the second operand is not a weight: scores, mixed",
    ]
    assert len(small) < size * len(data)
    assert_agrees(data, small, feeds, TOLERANCES[scheme])
    assert kernel in [op.op for op in tv.load(small).profile(feeds, runs=1).ops]


def test_dynamic_sums_cannot_saturate_in_16_bits():
    graph = "g (float[n, 64] x) => (float[n, 16] y) { y = MatMul(x, w) }"
    data = parsed(graph, {"w": np.ones((64, 16), np.float32)})
    assert_agrees(data, quantized(data, "dynamic")[0], {"x": np.ones((4, 64), np.float32)}, 0.03)


def test_the_report_says_why_each_product_stayed_float():
    graph = """g (float[1, 4, 4, 4] x, bool flag) => (float[1, 4, 4, 4] y) {
        c = Conv(x, filters)  stacked = MatMul(c, stack)  masked = MatMul(stacked, mask)
        y = If(flag) <then_branch = a () => (float[1, 4, 4, 4] p) { p = MatMul(masked, w) },
                      else_branch = b () => (float[1, 4, 4, 4] q) { q = Identity(masked) }>
    }"""
    weights = {"filters": normal(0, 4, 4, 1, 1), "stack": normal(1, 4, 4, 4), "w": normal(2, 4, 4)}
    data = parsed(graph, weights | {"mask": normal(3, 4, 4) * 1e9})
    small, report = quantized(data, "dynamic")
    causes = ['"full"', "stack", "huge", "branch"]
    assert all(a in b for a, b in zip(causes, report.kept_float.values(), strict=True))
    assert_agrees(data, small, {"x": normal(4, 1, 4, 4, 4), "flag": np.array(True)}, 1e-5)


def test_the_report_of_a_calibrated_model_names_inputs_with_outliers():
    graph = """g (float[n, 64] x) => (float[n, 8] y) {
        a = MatMul(x, w)  spiked = Mul(a, spike)  y = MatMul(spiked, v)
    }"""
    spike = np.float32([300, *[1] * 63])
    data = parsed(graph, {"w": normal(0, 64, 64), "v": normal(1, 64, 8), "spike": spike})
    report = quantized(data, "full", calibration=[normal(2, 50, 64)])[1]
    assert report.quantized == ["a"]
    assert "outliers" in report.kept_float["y"]
    assert list(quantized(data, "weight")[1].kept_float) == ["a", "y"]


def test_an_opset_without_the_ops_is_refused():
    graph = "g (float[n, 4] x) => (float[n, 4] y) { y = MatMul(x, w) }"
    with pytest.raises(tv.UnsupportedError, match="needs opset 11"):
        quantized(parsed(graph, {"w": normal(0, 4, 4)}, opset=10), "dynamic")
