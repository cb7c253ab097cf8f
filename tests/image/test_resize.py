"""Resize against onnxruntime and tfjs, and its gradient."""

from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import check, node
from support.in_node import in_node
from tenvoy._core.dispatch import apply

COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


def random_case(rng):
    x = rng.normal(size=(2, 3, *rng.integers(4, 24, 2))).astype(np.float32)
    mode = str(rng.choice(["nearest", "linear", "cubic"]))
    scales = np.float32([1, 1, *rng.choice([0.5, 0.6, 0.7, 1.3, 1.5, 2, 3], 2)])
    sizes = np.int64([2, 3, *rng.integers(2, 40, 2)])
    style = rng.integers(8)
    if style < 3 and mode != "cubic":
        upward = scales.clip(1.5 * np.float32([0, 0, 1, 1]))
        return [
            ("Upsample", 7, x, [], {"mode": mode, "scales": upward.tolist()}),
            ("Upsample", 9, x, [upward], {"mode": mode}),
            ("Resize", 10, x, [scales], {"mode": mode}),
        ][style]
    attributes = {"mode": mode, "coordinate_transformation_mode": str(rng.choice(COORDINATES))}
    if mode == "nearest":
        # onnxruntime breaks a tie between two pixels by float32 rounding; these scales have none.
        scales[2:] = rng.choice([0.25, 0.5, 2, 4], 2)
        attributes["coordinate_transformation_mode"] = str(rng.choice(["half_pixel", "asymmetric"]))
        attributes["nearest_mode"] = str(rng.choice(ROUNDINGS))
        return "Resize", 11, x, [np.float32([]), scales], attributes
    antialias = int(rng.random() < 0.3)
    attributes |= {"antialias": antialias, "exclude_outside": int(mode == "cubic" and style % 2)}
    return "Resize", 19, x, [None, scales] if style % 3 else [None, None, sizes], attributes


def test_random_models_agree_with_onnxruntime():
    rng = np.random.default_rng(0)
    for _ in range(150):
        op, opset, x, further, attributes = random_case(rng)
        names = ["_" if value is None else f"c{at}" for at, value in enumerate(further)]
        constants = {f"c{at}": value for at, value in enumerate(further) if value is not None}
        nodes = [node(op, " ".join(["x", *names]), **attributes)]
        check(nodes, {"x": x}, constants, tolerance=3e-5, opsets={"": opset})


def test_tfjs_meanings():
    x = np.random.default_rng(1).normal(size=(2, 5, 8, 3)).astype(np.float32)
    ways = {
        ("Bilinear", False, False): ("linear", "asymmetric", "floor"),
        ("Bilinear", True, False): ("linear", "align_corners", "floor"),
        ("Bilinear", False, True): ("linear", "half_pixel", "floor"),
        ("NearestNeighbor", False, False): ("nearest", "asymmetric", "floor"),
        ("NearestNeighbor", True, False): ("nearest", "align_corners", "round_prefer_ceil"),
        ("NearestNeighbor", False, True): ("nearest", "tf_half_pixel_for_nn", "floor"),
    }
    cases = [(size, *way) for size in ([9, 16], [3, 5], [1, 21]) for way in ways]
    results = in_node(Path(__file__).with_name("tfjs_resize.mjs"), {"x": x, "cases": cases})
    for (size, *way), expected in zip(cases, results, strict=True):
        attrs = dict(zip(("mode", "coordinates", "rounding"), ways[tuple(way)], strict=True))
        result = apply("resize", x, sizes=size, axes=[1, 2], **attrs)
        np.testing.assert_allclose(result, expected, atol=1e-5, err_msg=f"{size} {way}")


def test_layouts_agree_and_the_gradient_is_the_transpose():
    rng = np.random.default_rng(2)
    for _ in range(150):
        rank = int(rng.integers(1, 5))
        x = rng.normal(size=rng.choice([1, 2, 3, 5, 19], rank))
        axes = rng.permutation(rank)[: rng.integers(1, rank + 1)].tolist()
        mode = str(rng.choice(["nearest", "linear", "cubic"]))
        attrs = {
            "axes": axes,
            "sizes": rng.integers(1, 12, len(axes)).tolist(),
            "mode": mode,
            "antialias": mode != "nearest" and bool(rng.integers(2)),
            "coordinates": str(rng.choice([*COORDINATES, "tf_crop_and_resize"])),
            "roi": rng.uniform(-0.2, 1.2, 2 * len(axes)).tolist(),
        }
        y = np.asarray(apply("resize", x, **attrs))
        order = rng.permutation(rank)
        stored = tv.asarray(np.ascontiguousarray(x.transpose(order)))
        strided = apply("permute", stored, axes=np.argsort(order).tolist())
        np.testing.assert_allclose(apply("resize", strided, **attrs), y, atol=1e-12)
        dy = rng.normal(size=y.shape)
        dx = np.asarray(apply("resize_grad", dy, x, **attrs))
        assert np.vdot(dx, x) == pytest.approx(np.vdot(dy, y), abs=1e-9)


def test_other_dtypes():
    steps = np.array([0, 0, 255, 255, 3])
    exact = np.asarray(apply("resize", steps.astype("float64"), sizes=11, mode="cubic"))
    pixels = apply("resize", steps.astype("uint8"), sizes=11, mode="cubic")
    assert pixels.tolist() == exact.round().clip(0, 255).tolist()
    halves = apply("resize", steps.astype("float16"), sizes=11, mode="cubic")
    assert np.array_equal(halves, exact.astype("float16"))
    assert apply("resize", np.int64([2**62 + 1]), scales=2).tolist() == [2**62 + 1] * 2
    masks = apply("resize", [0, -np.inf], sizes=3, mode="linear", coordinates="align_corners")
    assert masks.tolist() == [0, -np.inf, -np.inf]


def test_bad_input():
    x = np.ones((2, 0))
    assert apply("resize", x, scales=[2, 2]).shape == (4, 0)
    for message, attrs in {
        "either sizes or scales": {},
        "positive and finite": {"scales": [1, -1]},
        "cannot resize 2 axes": {"sizes": [3]},
        "empty axis to 3": {"sizes": [3, 3]},
        "antialias needs": {"sizes": [3, 0], "antialias": True},
    }.items():
        with pytest.raises(tv.InputError, match=message):
            apply("resize", x, **attrs)
    with pytest.raises(tv.MemoryLimitError):
        apply("resize", np.ones((2, 2)), scales=[1e30, 1e30])
