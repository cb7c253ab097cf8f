"""Random trees with every kind of test, against a walk in plain Python."""

import math
import operator

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import assert_same, model_of, node, outputs_of

VALUES = [-math.inf, -1.5, -0.0, 0.0, 1e-45, 0.1, 1.0, 2.0, math.inf, math.nan]
TESTS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
MEMBER = 6


def random_ensemble(rng, dtype, trees, branches, targets):
    """Children have higher numbers, so there is no cycle, but nodes and leaves are shared."""
    attrs = {
        "tree_roots": rng.integers(0, branches // 2 + 1, trees).tolist(),
        "nodes_modes": rng.integers(0, 7, branches, np.uint8),
        "nodes_featureids": rng.integers(0, 3, branches).tolist(),
        "nodes_splits": rng.choice(VALUES, branches).astype(dtype),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, branches).tolist(),
        "leaf_targetids": rng.integers(0, targets, 9).tolist(),
        "leaf_weights": rng.standard_normal(9).astype(dtype),
        "n_targets": targets,
    }
    for side in ["true", "false"]:
        children = np.arange(branches) + rng.integers(1, 4, branches)
        leaves = (children >= branches) | (rng.random(branches) < 0.05)
        attrs[f"nodes_{side}leafs"] = leaves.astype(int).tolist()
        attrs[f"nodes_{side}nodeids"] = np.where(leaves, children % 9, children).tolist()
    members = np.flatnonzero(attrs["nodes_modes"] == MEMBER)
    sets = {at: rng.choice(VALUES[:-1], rng.integers(0, 6)).astype(dtype) for at in members}
    if sets:
        attrs["membership_values"] = np.array(
            [v for s in sets.values() for v in [*s, np.nan]], dtype
        )
    return attrs, sets


def walked(attrs, sets, row, aggregate):
    scores = [[] for _ in range(attrs["n_targets"])]
    for at in attrs["tree_roots"]:
        is_leaf = False
        while not is_leaf:
            value, mode = row[attrs["nodes_featureids"][at]], attrs["nodes_modes"][at]
            passes = (
                value in sets[at]
                if mode == MEMBER
                else TESTS[mode](value, attrs["nodes_splits"][at])
            )
            passes = passes or (math.isnan(value) and attrs["nodes_missing_value_tracks_true"][at])
            side = "true" if passes else "false"
            is_leaf, at = attrs[f"nodes_{side}leafs"][at], attrs[f"nodes_{side}nodeids"][at]
        scores[attrs["leaf_targetids"][at]].append(float(attrs["leaf_weights"][at]))
    join = [lambda weights: sum(weights) / len(attrs["tree_roots"]), sum, min, max][aggregate]
    return [join(weights or [0]) for weights in scores]


def ensemble(attrs, x):
    return model_of(
        [node("ai.onnx.ml.TreeEnsemble", "x", **attrs)], {"x": x}, opsets={"ai.onnx.ml": 5}
    )


def test_any_test_on_any_value():
    rng = np.random.default_rng(0)
    for trial in range(60):
        dtype, aggregate = [np.float32, np.float64][trial % 2], trial // 2 % 4
        sizes = [int(rng.choice(options)) for options in ([1, 3, 18], [1, 6, 40], [1, 3])]
        attrs, sets = random_ensemble(rng, dtype, *sizes)
        x = rng.choice(VALUES, (37, 3)).astype(dtype)
        expected = np.array([walked(attrs, sets, row, aggregate) for row in x], dtype)
        model = ensemble(attrs | {"aggregate_function": aggregate}, x)
        assert_same(outputs_of(model, {"x": x}), [expected], tolerance=1e-6)


def test_a_row_gets_the_same_result_in_any_batch():
    rng = np.random.default_rng(1)
    x = rng.choice(VALUES, (2500, 3))
    model = tv.load(ensemble(random_ensemble(rng, np.float64, 40, 60, 2)[0], x))
    whole = model.predict([x])["y"]
    for rows in [slice(0, 1), slice(1030, 1050), slice(2499, None), slice(None, None, -3)]:
        np.testing.assert_array_equal(model.predict([x[rows]])["y"], whole[rows])


def test_a_very_deep_tree():
    depth = 20_000
    attrs = {
        "tree_roots": [0],
        "nodes_modes": np.zeros(depth, np.uint8),
        "nodes_featureids": [0] * depth,
        "nodes_splits": np.arange(depth, dtype=np.float32),
        "nodes_trueleafs": [1] * depth,
        "nodes_truenodeids": list(range(depth)),
        "nodes_falseleafs": [0] * (depth - 1) + [1],
        "nodes_falsenodeids": list(range(1, depth + 1)),
        "leaf_targetids": [0] * (depth + 1),
        "leaf_weights": np.arange(depth + 1, dtype=np.float32),
        "n_targets": 1,
    }
    x = np.float32([[-1], [12345.5], [1e9]])
    assert outputs_of(ensemble(attrs, x), {"x": x})[0].tolist() == [[0], [12346], [depth]]


def test_broken_trees_and_short_rows_are_named():
    x = np.zeros((1, 3), np.float32)
    good = random_ensemble(np.random.default_rng(2), np.float32, 2, 4, 1)[0] | {"tree_roots": [0]}
    for change, message in [
        ({"nodes_trueleafs": [0] * 4, "nodes_truenodeids": [1, 2, 3, 0]}, "cycle"),
        ({"nodes_trueleafs": [1] * 4, "nodes_truenodeids": [99] * 4}, "no node"),
        ({"tree_roots": [-1]}, "no node -1"),
        ({"nodes_featureids": [-2] * 4}, "no feature -2"),
        ({"nodes_featureids": [0]}, "differ in length"),
        ({"leaf_targetids": [5] * 9}, "no target 5"),
        ({"post_transform": 9}, "no post_transform 9"),
    ]:
        with pytest.raises(tv.ModelError, match=message):
            tv.load(ensemble(good | change, x))
    with pytest.raises(tv.InputError, match="read 8 features"):
        outputs_of(ensemble(good | {"nodes_featureids": [7] * 4}, x), {"x": x})
