"""Cases for each of tfjs's kernels. Real tfjs gives the values, except where it is wrong."""

from typing import Any, NamedTuple

import numpy as np

rng = np.random.default_rng(0)


class Case(NamedTuple):
    name: str
    inputs: Any
    attrs: Any = None
    # The right value, where tfjs has no such kernel or a known fault.
    expected: Any = None


def floats(*shape, low=-3, high=3):
    """Eighths, which every float type holds exactly."""
    return (rng.integers(low * 8, high * 8, shape) / 8).astype(np.float32)


def distinct(*shape):
    return (rng.permutation(np.prod(shape)).reshape(shape) / 4).astype(np.float32)


def ints(*values):
    return np.array(values, np.int32)


x, row, positive = floats(3, 4), floats(4, low=1), floats(3, 4, low=1)
whole, divisors = rng.integers(-9, 9, (3, 4), np.int32), ints(2, -3, 4, 5)
flags, other_flags = x > 0, floats(3, 4) > 0
special = np.array([-1.5, -0.5, 0, 0.5, 2.5, np.nan, np.inf, -np.inf], np.float32)
complex_rows = (floats(2, 6) + 1j * floats(2, 6)).astype(np.complex64)
image, volume, ranked = floats(2, 7, 6, 3), floats(1, 4, 5, 4, 2), distinct(2, 7, 6, 3)
boxes = np.hstack([corners := floats(30, 2, low=0), corners + floats(30, 2, low=1)])


def elementwise():
    for (
        name
    ) in "Asinh Atan Cos Cosh Elu Exp Expm1 Selu Sigmoid Sin Sinh Softplus Tan Tanh Erf".split():
        yield Case(name, {"x": x})
    for name in ("Acosh", "Log", "Log1p", "Reciprocal", "Rsqrt", "Sqrt"):
        yield Case(name, {"x": positive})
    for name in ("Acos", "Asin", "Atanh"):
        yield Case(name, {"x": x / 4})
    for name in "Ceil Floor Round Sign IsFinite IsInf IsNan".split():
        yield Case(name, {"x": special})
    for name in "Abs Neg Square Relu Relu6 Identity OnesLike ZerosLike".split():
        yield Case(name, {"x": x * 3})
        yield Case(name, {"x": whole}, expected=np.abs(whole) if name == "Abs" else None)
    binary = "Add Sub Multiply RealDiv FloorDiv Mod Maximum Minimum SquaredDifference "
    for name in (binary + "Equal NotEqual Greater GreaterEqual Less LessEqual").split():
        yield Case(name, {"a": x, "b": row})
        yield Case(name, {"a": whole, "b": divisors})
    yield Case("FloorDiv", {"a": x, "b": row * 0})
    yield Case("Atan2", {"a": x, "b": row})
    yield Case("Pow", {"a": positive, "b": row})
    yield Case("AddN", [x, positive, x])
    yield Case("LogicalNot", {"x": flags})
    yield Case("LogicalAnd", {"a": flags, "b": other_flags})
    yield Case("LogicalOr", {"a": flags, "b": other_flags})
    yield Case("Select", {"condition": flags, "t": x, "e": positive})
    by_rows = np.where(flags[:, :1], x, positive)
    yield Case("Select", {"condition": flags[:, 0], "t": x, "e": positive}, expected=by_rows)
    yield Case("Step", {"x": special}, {"alpha": 0.25})
    yield Case("LeakyRelu", {"x": x}, {"alpha": 0.25})
    yield Case("Prelu", {"x": x, "alpha": row})
    yield Case("EluGrad", {"dy": positive, "y": x})
    yield Case("ClipByValue", {"x": special}, {"clipValueMin": -1, "clipValueMax": 0.25})
    yield Case("Cast", {"x": special}, {"dtype": "int32"})
    yield Case("Cast", {"x": whole}, {"dtype": "bool"})
    yield Case("Complex", {"real": x, "imag": positive})
    yield Case("ComplexAbs", {"x": complex_rows})
    for name in ("Real", "Imag", "FFT", "IFFT"):
        yield Case(name, {"input": complex_rows})


def reductions():
    for name in ("Sum", "Prod", "Min", "Mean"):
        yield Case(name, {"x": x}, {"axis": [0], "keepDims": True})
        yield Case(name, {"x": whole}, {"axis": -1, "keepDims": False})
    yield Case("Max", {"x": image}, {"reductionIndices": [1, 3], "keepDims": False})
    for name in ("All", "Any"):
        yield Case(name, {"x": flags}, {"axis": 0, "keepDims": True})
    for name in ("ArgMax", "ArgMin"):
        yield Case(name, {"x": image.round()}, {"axis": 1})
        yield Case(name, {"x": special[:6]}, {"axis": 0})
    yield Case("Cumsum", {"x": x}, {"axis": 1, "exclusive": True, "reverse": True})
    yield Case("Softmax", {"logits": x}, {"dim": -1})
    yield Case("LogSoftmax", {"logits": x}, {"axis": 0}, x - np.log(np.exp(x).sum(0)))
    statistics = {"mean": floats(3), "variance": floats(3, low=1), "offset": floats(3)}
    yield Case(
        "FusedBatchNorm", {"x": image, "scale": floats(3), **statistics}, {"varianceEpsilon": 0.01}
    )
    wide, norm = floats(1, 2, 2, 7), {"depthRadius": 2, "bias": 1.5, "alpha": 0.25, "beta": 0.75}
    yield Case("LRN", {"x": wide}, norm)
    yield Case("LRNGrad", {"x": wide, "y": floats(1, 2, 2, 7), "dy": floats(1, 2, 2, 7)}, norm)
    a, b = floats(2, 1, 4, 3), floats(1, 3, 4, 5)
    yield Case("BatchMatMul", {"a": a, "b": b}, {"transposeA": True}, a.swapaxes(2, 3) @ b)
    yield Case(
        "BatchMatMul", {"a": a[:, 0], "b": a[:, 0]}, {"transposeA": False, "transposeB": True}
    )
    yield Case("TopK", {"x": x.round()}, {"k": 3, "sorted": True})
    yield Case("Unique", {"x": ints(3, 1, 3, 0, 1)}, {"axis": 0})
    yield Case("Unique", {"x": x[:, [2, 0, 2]]}, {"axis": 1})
    certain = np.eye(3, dtype=np.float32)[[2, 0]]
    yield Case("Multinomial", {"logits": certain}, {"numSamples": 4, "seed": 1, "normalized": True})


def arrays():
    yield Case("Concat", [x, positive], {"axis": 1})
    yield Case("Pack", [x, positive], {"axis": 1})
    yield Case("Unpack", {"value": x}, {"axis": 1})
    yield Case("ExpandDims", {"input": x}, {"dim": -1})
    yield Case("Reshape", {"x": x}, {"shape": [2, -1]})
    yield Case("Reverse", {"x": image}, {"dims": [1, 3]})
    yield Case("Transpose", {"x": image}, {"perm": [2, 0, 3, 1]})
    yield Case("BroadcastTo", {"x": row}, {"shape": [2, 4]}, np.stack([row, row]))
    yield Case("Tile", {"x": x}, {"reps": [2, 3]})
    yield Case("Fill", {}, {"shape": [2, 3], "value": 1.5, "dtype": "float32"})
    yield Case("Range", {}, {"start": 3, "stop": 0, "step": 1, "dtype": "int32"})
    yield Case("Range", {}, {"start": 0, "stop": 2, "step": 0.75, "dtype": "float32"})
    yield Case("LinSpace", {}, {"start": 1, "stop": 2, "num": 5})
    yield Case("Diag", {"x": x[:2]})
    yield Case(
        "OneHot",
        {"indices": ints(1, -1, 3, 0)},
        {"depth": 3, "onValue": 5, "offValue": 2, "dtype": "int32"},
    )
    yield Case("Slice", {"x": image}, {"begin": [1, 2], "size": [1, -1, 3]})
    masks = {"beginMask": 0, "endMask": 4, "ellipsisMask": 2, "newAxisMask": 8, "shrinkAxisMask": 1}
    spec = {"begin": [1, 0, -1, 0], "end": [2, 0, 0, 0], "strides": [1, 1, -2, 1], **masks}
    yield Case("StridedSlice", {"x": image}, spec, image[1, ..., ::-2, None])
    yield Case("SplitV", {"x": image}, {"numOrSizeSplits": [2, -1, 1], "axis": 1})
    yield Case("SplitV", {"x": x}, {"numOrSizeSplits": 2, "axis": 1})
    paddings = [[1, 2], [0, 2]]
    yield Case("PadV2", {"x": x}, {"paddings": paddings, "constantValue": 1.5})
    for mode in ("reflect", "symmetric"):
        yield Case("MirrorPad", {"x": x}, {"paddings": paddings, "mode": mode})
    yield Case("SpaceToBatchND", {"x": image}, {"blockShape": [2, 4], "paddings": paddings})
    yield Case(
        "BatchToSpaceND", {"x": floats(12, 3, 2, 2)}, {"blockShape": [2, 3], "crops": paddings}
    )
    yield Case("DepthToSpace", {"x": floats(1, 2, 3, 8)}, {"blockSize": 2, "dataFormat": "NHWC"})
    yield Case(
        "GatherV2", {"x": image, "indices": ints([5, 0], [1, 1])}, {"axis": 2, "batchDims": 1}
    )
    places = ints([0, 1], [2, 3], [0, 1])
    yield Case("GatherNd", {"params": x, "indices": places})
    yield Case("ScatterNd", {"indices": places, "updates": floats(3, 2)}, {"shape": [3, 4, 2]})
    entries = {"sparseIndices": places, "sparseValues": floats(3), "defaultValue": floats()}
    yield Case("SparseToDense", entries, {"outputShape": [3, 4]})
    yield Case(
        "UnsortedSegmentSum",
        {"x": floats(5, 2), "segmentIds": ints(1, -1, 0, 1, 7)},
        {"numSegments": 3},
    )
    bins, nothing = np.abs(whole), floats(0)
    yield Case("Bincount", {"x": bins[0], "weights": row}, {"size": 7})
    yield Case("Bincount", {"x": bins.ravel(), "weights": nothing}, {"size": 7})
    yield Case("DenseBincount", {"x": bins, "weights": x}, {"size": 7, "binaryOutput": False})
    yield Case("DenseBincount", {"x": bins, "weights": nothing}, {"size": 7, "binaryOutput": True})


def windows():
    explicit = [[0, 0], [1, 2], [0, 1], [0, 0]]
    for pad, strides, dilations, rounding, size in [
        ("same", 2, 1, None, (4, 3)),
        ("valid", 1, [2, 1], None, (3, 5)),
        (1, 3, 1, "floor", (3, 2)),
        (1, [4, 4], 1, "ceil", (3, 3)),
        (explicit, 1, 1, None, (8, 6)),
    ]:
        # With a number for the padding, tfjs sizes both axes by the first one's window.
        taps = [3, 3 if pad == 1 else 2]
        plain = {"pad": pad, "strides": strides, "dimRoundingMode": rounding}
        attrs = {**plain, "dilations": dilations, "dataFormat": "NHWC"}
        for name, filter, outputs in [
            ("Conv2D", floats(*taps, 3, 4), 4),
            ("DepthwiseConv2dNative", floats(*taps, 3, 2), 6),
        ]:
            yield Case(name, {"x": image, "filter": filter}, attrs)
            if dilations == 1:
                dy = floats(2, *size, outputs)
                yield Case(
                    f"{name}BackpropInput",
                    {"dy": dy, "filter": filter},
                    {**attrs, "inputShape": image.shape},
                )
                yield Case(
                    f"{name}BackpropFilter",
                    {"x": image, "dy": dy},
                    {**attrs, "filterShape": filter.shape},
                )
        if rounding != "ceil" and dilations == 1:
            pooling = {**plain, "filterSize": taps}
            yield Case("MaxPool", {"x": image}, pooling)
            yield Case("AvgPool", {"x": image}, pooling)
            dy = floats(2, *size, 3)
            yield Case("MaxPoolGrad", {"dy": dy, "input": image.round(), "output": dy}, pooling)
    same = {"pad": "same", "strides": 2, "dilations": 1}
    yield Case("Conv2D", {"x": image, "filter": floats(2, 2, 7, 2)}, {**same, "dataFormat": "NCHW"})
    for activation in ("linear", "relu", "relu6", "elu", "prelu", "leakyrelu", "sigmoid"):
        fused = {"activation": activation, "leakyreluAlpha": 0.25}
        extra = {"bias": floats(6), "preluActivationWeights": floats(6)}
        yield Case(
            "_FusedMatMul",
            {"a": x, "b": floats(6, 4), **extra},
            {"transposeA": False, "transposeB": True, **fused},
        )
        attrs = {**same, **fused, "dataFormat": "NHWC"}
        yield Case("FusedConv2D", {"x": image, "filter": floats(2, 2, 3, 6), **extra}, attrs)
        yield Case(
            "FusedDepthwiseConv2D", {"x": image, "filter": floats(2, 2, 3, 2), **extra}, attrs
        )
    filter, dy, strided = (
        floats(2, 3, 2, 2, 3),
        floats(1, 2, 3, 2, 3),
        {"pad": "same", "strides": 2},
    )
    yield Case("Conv3D", {"x": volume, "filter": filter}, same)
    yield Case(
        "Conv3DBackpropInputV2",
        {"dy": dy, "filter": filter},
        {**strided, "inputShape": volume.shape},
    )
    yield Case(
        "Conv3DBackpropFilterV2", {"x": volume, "dy": dy}, {**strided, "filterShape": filter.shape}
    )
    for name in ("MaxPool3D", "AvgPool3D"):
        yield Case(name, {"x": volume}, {**strided, "filterSize": 2, "dataFormat": "NDHWC"})
        yield Case(
            f"{name}Grad",
            {"dy": floats(1, 3, 4, 3, 2), "input": distinct(*volume.shape)},
            {"filterSize": 2, "strides": 1, "pad": "valid"},
        )
    ones, shares = np.ones((1, 2, 2, 1), np.float32), np.float32([0.25, 0.75, 0.75, 2.25])
    attrs = {"filterSize": 2, "strides": 1, "pad": "same"}
    yield Case("AvgPoolGrad", {"dy": ones, "input": ones}, attrs, shares.reshape(ones.shape))
    yield Case(
        "MaxPoolWithArgmax",
        {"x": ranked},
        {**strided, "filterSize": 2, "includeBatchInIndex": True},
    )
    attrs = {"windowShape": [2, 1], "poolingType": "max", "pad": "valid", "dilations": 2}
    yield Case("Pool", {"input": image}, attrs, np.maximum(image[:, :-2], image[:, 2:]))
    shaped = {"x": ranked / 8, "filter": floats(2, 3, 3)}
    for attrs, size in [(same, (4, 3)), ({"pad": "valid", "strides": 1, "dilations": 2}, (5, 2))]:
        yield Case("Dilation2D", shaped, attrs)
        yield Case("Dilation2DBackpropInput", {**shaped, "dy": floats(2, *size, 3)}, attrs)
        yield Case("Dilation2DBackpropFilter", {**shaped, "dy": floats(2, *size, 3)}, attrs)


def images():
    for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
        for align, half in [(False, False), (True, False), (False, True)]:
            attrs = {"alignCorners": align, "halfPixelCenters": half}
            yield Case(name, {"images": image}, {**attrs, "size": [10, 4]})
            if name == "ResizeBilinear" and not half:
                # tfjs swaps the height and the width of this result.
                yield Case(
                    f"{name}Grad", {"images": image[:, :6], "dy": floats(2, 10, 4, 3)}, attrs
                )
    dy, sums = floats(2, 10, 4, 3), np.zeros_like(image)
    np.add.at(sums, (slice(None), np.arange(10)[:, None] * 7 // 10, np.arange(4) * 6 // 4), dy)
    yield Case("ResizeNearestNeighborGrad", {"images": image, "dy": dy}, expected=sums)
    crops = {
        "image": image,
        "boxes": floats(5, 4, low=-1, high=5) / 4,
        "boxInd": ints(1, 0, 0, 1, 1),
    }
    for method in ("bilinear", "nearest"):
        for size in ([3, 5], [1, 2]):
            yield Case(
                "CropAndResize",
                crops,
                {"cropSize": size, "method": method, "extrapolationValue": 9},
            )
        warp = {
            "image": image[:1],
            "transforms": np.float32([[1.25, 0.5, -3, -0.25, 1.5, 1, 0.0625, 0]]),
        }
        for mode in ("constant", "reflect", "nearest"):
            attrs = {
                "interpolation": method,
                "fillMode": mode,
                "fillValue": 2,
                "outputShape": [5, 8],
            }
            yield Case("Transform", warp, attrs)
    shift = {"image": image, "transforms": np.float32([[1, 0, 8, 0, 1, -1, 0, 0]])}
    yield Case("Transform", shift, {"fillMode": "wrap"}, np.roll(image, (1, -8), (1, 2)))
    yield Case(
        "RotateWithOffset", {"image": image}, {"radians": 0.7, "fillValue": 5, "center": 0.5}
    )
    yield Case(
        "RotateWithOffset",
        {"image": floats(1, 5, 4, 4)},
        {"radians": -2, "fillValue": [1, 2, 3], "center": [0.3, 0.6]},
    )
    yield Case("FlipLeftRight", {"image": image})
    pixels = rng.integers(0, 256, (2, 3, 4), np.uint8)
    yield Case(
        "FromPixels", {"pixels": pixels}, {"numChannels": 1}, pixels[..., :1].astype(np.int32)
    )
    found = {"boxes": boxes, "scores": floats(30, low=0)}
    limits = {"maxOutputSize": 20, "iouThreshold": 0.25, "scoreThreshold": 0.5}
    yield Case("NonMaxSuppressionV3", found, limits)
    yield Case("NonMaxSuppressionV4", found, {**limits, "padToMaxOutputSize": True})
    yield Case("NonMaxSuppressionV5", found, {**limits, "iouThreshold": 0.6, "softNmsSigma": 0.5})


CASES = [*elementwise(), *reductions(), *arrays(), *windows(), *images()]
