"""What the executor keeps between runs, its profile, and how loading scales."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from graph.building import Graph, ops_run
from graph.motifs import conv, dense, feed_forward, layer_norm_of_pytorch, self_attention


def batch_counter():
    """Gives `x + arange(batch)` and that range, and fails for an odd batch."""
    g = Graph(np.random.default_rng(0), 1)
    counts = g.Cast(g.Range(0, g.Gather(g.Shape(g.input), 0), 1), to=1)
    pairs = g.Reshape(g.Reshape(g.input, [-1, 2]) * 2.0, g.Shape(counts))
    return g, tv.load(g.serialized(pairs + counts, counts))


def check_counter(g, model, batch):
    feeds = g.sample(batch)
    given = feeds["x"].copy()
    total, counts = model.predict(feeds).values()
    np.testing.assert_array_equal(counts, np.arange(batch))
    np.testing.assert_allclose(total, 2 * given.ravel() + counts, rtol=1e-6)
    np.testing.assert_array_equal(feeds["x"], given)
    counts[...] = -1


def test_remembered_values_follow_shapes_and_survive_errors_and_writes():
    g, model = batch_counter()
    for batch in (2, 2, 4, 2, 0, 100, 100, 10_000, 10_000, 2):
        check_counter(g, model, batch)
        if batch == 4:
            with pytest.raises(tv.InputError, match="cannot reshape"):
                model.predict(g.sample(3))
    assert "arange" not in ops_run(model, g.sample(2))


@pytest.mark.hosts("native", "wasmtime")
def test_threads_with_different_shapes():
    g, model = batch_counter()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: check_counter(g, model, 2 * (index % 5)), range(400)))


def test_profile_counts_time_and_arithmetic():
    g = Graph(np.random.default_rng(0), 16)
    profile = tv.load(g.serialized(dense(g, conv(g, g.input)))).profile(g.sample(2))
    elements = 2 * 16**3
    flops = {"conv": 2 * elements * 16 * 9, "matmul": 2 * elements * 16}
    assert {op.op: op.flops for op in profile.ops} == flops
    assert all(node.seconds > 0 and node.gflops > 0 for node in profile.nodes)
    assert sum(node.share for node in profile.nodes) == pytest.approx(1)
    assert "[16, 16, 3, 3]" in str(profile)


def long_chain(g, x):
    return g.Tanh(x) * 1.5 + g.input


def wide_fan(g, x):
    return x + dense(g, g.input)


def transformer(g, x):
    return layer_norm_of_pytorch(g, feed_forward(g, self_attention(g, x)))


@pytest.mark.parametrize("block", [long_chain, wide_fan, transformer])
def test_thirty_thousand_nodes_load_within_the_deadline(block):
    g = Graph(np.random.default_rng(0), 2)
    x = g.input
    while len(g.nodes) < 30_000:
        x = block(g, x)
    # Quadratic work on this many nodes would take minutes.
    model = tv.load(g.serialized(x), timeout=60)
    assert np.isfinite(*model.predict(g.sample(1)).values()).all()
