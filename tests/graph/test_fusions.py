"""Each pass fires where it should, and keeps onnxruntime's results."""

import numpy as np
import pytest

import tenvoy as tv
from graph.building import Graph, assert_close, ops_run
from graph.motifs import MOTIFS
from support.graphs import check, model_of, node, onnxruntime_outputs


@pytest.mark.parametrize("name", MOTIFS)
def test_motif(name):
    build, ops = MOTIFS[name]
    graph = Graph(np.random.default_rng(0), 5)
    source, feeds = graph.serialized(build(graph, graph.input)), graph.sample(2)
    model = tv.load(source)
    (actual,) = model.predict(feeds).values()
    assert_close(actual, onnxruntime_outputs(source, feeds)[0], 1e-5)
    assert ops_run(model, feeds) == ops


@pytest.mark.parametrize("channels", [6, 3])
def test_group_norm_as_pytorch_writes_it(channels):
    rng = np.random.default_rng(0)
    feeds = {"x": rng.standard_normal((2, 4, 5, channels), np.float32)}
    constants = {"scale": np.float32([2, 3]), "bias": np.float32([1, -1]), "flat": [0, 2, -1]}
    constants |= {"whole": [2, channels, 4, 5], "kept": [-1, 1, 0]}
    constants |= {name: np.int64(constants[name]) for name in ("flat", "whole", "kept")}
    nodes = [
        node("Transpose", "x", "image", perm=[0, 3, 1, 2]),
        node("Shape", "image", "own"),
        node("Reshape", "image flat", "groups"),
        node("InstanceNormalization", "groups scale bias", "normed"),
    ]
    for sizes in ("own", "whole", "kept"):
        model = check([*nodes, node("Reshape", f"normed {sizes}")], feeds, constants)
        assert ("split_channels" in ops_run(tv.load(model), feeds)) == (sizes != "kept")


def test_random_nodes_are_neither_folded_nor_merged():
    graph = Graph(np.random.default_rng(0), 2)
    draws = [graph.RandomNormal(shape=[2]) for _ in range(2)]
    model, feeds = tv.load(graph.serialized(graph.input + (draws[0] - draws[1]))), graph.sample(1)
    first, second = (next(iter(model.predict(feeds).values())) for _ in range(2))
    assert (first != feeds["x"]).all()
    assert (first != second).all()


def test_folding_does_not_multiply_a_shared_constant():
    graph = Graph(np.random.default_rng(0), 1)
    shared, x = graph.Identity(np.zeros(1 << 19)), graph.input
    for offset in range(100):
        x = graph.ReduceMax(x * (shared + float(offset)))
    model = tv.load(graph.serialized(x), memory_limit=128 << 20)
    assert list(model.predict(graph.sample(1)).values()) == [0]


def test_half_weights_that_an_embedding_shares_are_cast_once():
    nodes = [node("Gather", "table ids", "x"), node("Gemm", "x table", transB=1)]
    feeds, table = {"ids": np.int64([1])}, np.ones((5000, 512), np.float16)
    profile = tv.load(model_of(nodes, feeds, {"table": table})).profile(feeds, runs=1)
    assert not [step for step in profile.nodes if step.shapes.endswith("-> [5000, 512]")]


def test_a_huge_constant_is_not_folded():
    graph = Graph(np.random.default_rng(0), 1)
    huge = graph.ConstantOfShape([1 << 14, 1 << 14])
    source = graph.serialized(graph.input + graph.ReduceMax(graph.Exp(huge)))
    model = tv.load(source, memory_limit=64 << 20)
    with pytest.raises(tv.MemoryLimitError):
        model.predict(graph.sample(1))
