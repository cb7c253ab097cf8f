"""Branches, loops, sequences and local functions."""

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, onnxruntime_outputs, outputs_of
from support.onnx_text import function, parsed

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def check(text, *all_feeds, opset=21):
    model = parsed(text, opset)
    for feeds in all_feeds:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        expected = onnxruntime_outputs(model, feeds)
        for optimize in (False, True):
            assert_same(outputs_of(model, feeds, optimize=optimize), expected)


def test_branches_of_different_shapes_capture_through_two_levels():
    text = """g (bool a, bool b, float[2, 3] x) => (float[] y, float[2, 3] z)
        <float[3] w = {1, 2, 3}> {
        d = Add(x, x)
        y = If(a) <then_branch = t () => (float[] p) {
            p = If(b) <then_branch = u () => (float[] q) { q = MatMul(d, w) },
                       else_branch = v () => (float[] r) { r = Neg(d) }>
        }, else_branch = e () => (float[] s) { s = ReduceSum<keepdims = 0>(x) }>
        z = Relu(d)
    }"""
    check(text, *({"a": a, "b": b, "x": X} for a in (True, False) for b in (True, False)))


def test_the_branch_not_taken_may_be_one_that_cannot_run():
    text = """g (bool c, float[2, 3] x) => (float[] y) <int64[1] s = {5}, float[2] k = {1, 2}> {
        y = If(c) <then_branch = t () => (float[] p) { p = Reshape(k, s) },
                   else_branch = e () => (float[] q) { q = Neg(x) }>
    }"""
    model = tv.load(parsed(text))
    with pytest.raises(tv.InputError, match="cannot reshape"):
        model.predict([True, X])
    assert model.predict([False, X])["y"].tolist() == (-X).tolist()


LOOP = """g (int64 n, bool go, float[1, 3] x) => (float[] grown, float[] rows)
    <float limit = {20}> {
    grown, rows = Loop(n, go, x) <body = b (int64 i, bool c, float[N, 3] s)
        => (bool more, float[M, 3] t, float[1, 3] row) {
        f = Cast<to = 1>(i)
        row = Mul(x, f)
        t = Concat<axis = 0>(s, row)
        total = ReduceSum<keepdims = 0>(t)
        more = Less(total, limit)
    }>
}"""


def test_loops_of_no_trips_a_few_and_an_early_exit():
    trips = [(0, True), (-3, True), (5, False), (1, True), (3, True), (100, True)]
    check(LOOP, *({"n": np.int64(n), "go": go, "x": X[:1]} for n, go in trips))


def test_a_loop_may_keep_the_numbers_of_its_trips():
    text = """g (int64 n) => (int64 last, seq(int64) all, int64[] earlier) {
        empty = SequenceEmpty<dtype = 7>()
        last, all, earlier = Loop(n, , n, empty)
            <body = b (int64 i, bool c, int64 p, seq(int64) s)
            => (bool d, int64 q, seq(int64) t, int64 r) {
            d = Identity(c)
            q = Identity(i)
            t = SequenceInsert(s, i)
            r = Identity(p)
        }>
    }"""
    check(text, {"n": np.int64(4)})


def test_a_loop_appends_to_a_sequence_in_linear_time():
    text = """g (int64 n, float[2, 3] x) => (float[] y) {
        empty = SequenceEmpty()
        full = Loop(n, , empty) <body = b (int64 i, bool c, seq(float[2, 3]) s)
            => (bool d, seq(float[2, 3]) t) {
            d = Identity(c)
            t = SequenceInsert(s, x)
        }>
        y = ConcatFromSequence<axis = 0, new_axis = 1>(full)
    }"""
    check(text, {"n": np.int64(3), "x": X})
    assert tv.load(parsed(text), timeout=60).predict([100_000, X])["y"].shape == (100_000, 2, 3)


def test_scan_along_any_axis_in_either_direction():
    for axis, backward in [(0, 0), (1, 1), (-1, 0), (-2, 1)]:
        text = f"""g (float[2] s, float[2, 2] x) => (float[2] last, float[2, 2] all) {{
            last, all = Scan(s, x) <num_scan_inputs = 1, scan_input_axes = [{axis}],
                scan_input_directions = [{backward}], scan_output_axes = [{-1 - axis}],
                scan_output_directions = [{1 - backward}],
                body = b (float[2] a, float[2] row) => (float[2] sum, float[2] old) {{
                    sum = Add(a, row)
                    old = Mul(a, s)
                }}>
        }}"""
        check(text, {"s": X[1, :2], "x": X[:, 1:]})


def test_scan_of_opset_8_has_a_batch_and_lengths():
    text = """g (int64[2] n, float[2, 1] s, float[2, 3, 1] x)
        => (float[2, 1] last, float[2, 3, 1] all) {
        last, all = Scan(n, s, x) <num_scan_inputs = 1, body = b (float[1] a, float[1] row)
            => (float[1] sum, float[1] copy) {
            sum = Add(a, row)
            copy = Identity(sum)
        }>
    }"""
    check(text, {"n": np.int64([2, 3]), "s": X[:, :1], "x": X[..., None]}, opset=8)


def test_sequence_positions_count_from_the_end_and_are_checked():
    text = """g (float[2, 3] x, int64 i) => (float[] item, seq(float[]) fewer, seq(float[]) more) {
        s = SplitToSequence<axis = 1, keepdims = 0>(x)
        item = SequenceAt(s, i)
        fewer = SequenceErase(s, i)
        more = SequenceInsert(s, item, i)
    }"""
    check(text, *({"x": X, "i": np.int64(i)} for i in range(-3, 3)))
    for position in (3, -4):
        with pytest.raises(tv.InputError, match="out of range"):
            tv.load(parsed(text)).predict([X, position])


def test_functions_nest_and_pass_on_attributes_defaults_and_absent_inputs():
    text = """g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z) <float top = {2}> {
        y = local.Outer<slope = 0.5>(x, top)
        z = local.Outer(y)
    }"""
    text += function(
        """Outer <slope: float = 0.25> (x, top) => (y) {
        n = Neg(x)
        l = local.Inner<a: float = @slope>(n)
        m = Neg(l)
        y = Clip(m, , top)
    }"""
    )
    text += function("Inner <a> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }")
    for optimize in (False, True):
        y, z = outputs_of(parsed(text), [X], optimize=optimize)
        assert_same([y, z], [np.minimum(X / 2, 2), np.minimum(X / 2, 2) / 4])


def test_nodes_may_come_in_any_order():
    text = """g (bool c, float[2, 3] x) => (float[2, 3] y) {
        y = If(c) <then_branch = t () => (float[2, 3] p) { p = Neg(b) },
                   else_branch = e () => (float[2, 3] q) { q = Neg(a) }>
        b = Add(a, a)
        a = Exp(x)
    }"""
    assert_same(outputs_of(parsed(text), [True, X]), [-2 * np.exp(X)])
