"""Inputs and attributes for each of tfjs's kernels."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from support.listings import tfjs

from .operands import SIZES, operand

Kernel = tuple[str, Any, dict[str, Any]]


def cases(size: str) -> dict[str, tuple[Any, dict[str, Any]]]:
    """By the kernel's name."""
    found = [*_elementwise(size), *_matrices(size), *_windows(size), *_images(size)]
    return {name: (inputs, attrs) for name, inputs, attrs in found}


def _noise(*shape: int) -> Any:
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def _elementwise(size: str) -> Iterator[Kernel]:
    """The first test of each, with its finite values drawn at random to fill a matrix."""
    rng, shape = np.random.default_rng(0), operand("x", size).shape

    def grown(values: Any) -> Any:
        return rng.choice(values[np.isfinite(values)], shape)

    for name, inputs, attrs, _ in reversed(list(tfjs.elementwise())):
        if isinstance(inputs, list):
            yield name, list(map(grown, inputs)), attrs or {}
        else:
            yield name, {key: grown(values) for key, values in inputs.items()}, attrs or {}


def _matrices(size: str) -> Iterator[Kernel]:
    x, y, i, mask, row, flat = (operand(n, size) for n in ("x", "y", "i", "mask", "row", "flat"))
    ids, classes, places = (
        operand(n, size).astype(np.int32) for n in ("row_ids", "classes", "places")
    )
    rows, columns = x.shape
    kept = {"axis": 1, "keepDims": False}
    for name in ("Sum", "Mean", "Min"):
        yield name, {"x": y}, kept
    yield "Prod", {"x": operand("near_one", size)}, kept
    yield "Max", {"x": x}, {"reductionIndices": [1], "keepDims": False}
    for name in ("All", "Any"):
        yield name, {"x": mask}, kept
    for name in ("ArgMax", "ArgMin"):
        yield name, {"x": x}, {"axis": 1}
    yield "Cumsum", {"x": y}, {"axis": 1, "exclusive": False, "reverse": False}
    yield "Softmax", {"logits": x}, {"dim": 1}
    yield "LogSoftmax", {"logits": x}, {"axis": -1}
    plain = {"transposeA": False, "transposeB": False}
    factors = {"a": x[None], "b": y.T[None].copy()}
    yield "BatchMatMul", factors, plain
    yield "_FusedMatMul", {**factors, "bias": x[:, 0]}, {**plain, "activation": "relu"}
    yield "TopK", {"x": x}, {"k": 5, "sorted": True}
    yield "Unique", {"x": i.ravel()}, {"axis": 0}
    certain = np.eye(columns, dtype=np.float32)[classes] * 200
    yield "Multinomial", {"logits": certain}, {"numSamples": 9, "seed": 1, "normalized": False}
    for name in ("Concat", "Pack"):
        yield name, [x, y], {"axis": 1}
    yield "Unpack", {"value": x}, {"axis": 0}
    yield "ExpandDims", {"input": x}, {"dim": 0}
    yield "Reshape", {"x": x}, {"shape": [columns, rows]}
    yield "Reverse", {"x": x}, {"dims": [1]}
    yield "Transpose", {"x": x}, {"perm": [1, 0]}
    yield "BroadcastTo", {"x": row}, {"shape": [rows, columns]}
    yield "Tile", {"x": x}, {"reps": [2, 2]}
    yield "Fill", {}, {"shape": [rows, columns], "value": 1.5, "dtype": "float32"}
    yield "Range", {}, {"start": 0, "stop": x.size, "step": 1, "dtype": "int32"}
    yield "LinSpace", {}, {"start": 0, "stop": x.size - 1, "num": x.size}
    yield "Diag", {"x": row}, {}
    hot = {"depth": columns, "onValue": 1, "offValue": 0, "dtype": "int32"}
    yield "OneHot", {"indices": classes}, hot
    yield "Slice", {"x": x}, {"begin": [1, 2], "size": [rows - 2, columns - 3]}
    masks = dict.fromkeys(["beginMask", "endMask", "ellipsisMask", "newAxisMask"], 0)
    bounds = {"begin": [1, 0], "end": [rows, columns], "strides": [1, 2], "shrinkAxisMask": 0}
    yield "StridedSlice", {"x": x}, bounds | masks
    yield "SplitV", {"x": x}, {"numOrSizeSplits": [2, columns - 2], "axis": 1}
    paddings = [[1, 2], [2, 1]]
    yield "PadV2", {"x": x}, {"paddings": paddings, "constantValue": 0}
    yield "MirrorPad", {"x": x}, {"paddings": paddings, "mode": "reflect"}
    yield "GatherV2", {"x": x, "indices": ids}, {"axis": 0, "batchDims": 0}
    yield "GatherNd", {"params": x, "indices": places}, {}
    yield "ScatterNd", {"indices": places, "updates": flat}, {"shape": [rows, columns]}
    entries = {"sparseIndices": places, "sparseValues": flat, "defaultValue": _noise()}
    yield "SparseToDense", entries, {"outputShape": [rows, columns]}
    yield "UnsortedSegmentSum", {"x": x, "segmentIds": ids % 7}, {"numSegments": 7}
    yield "Bincount", {"x": i.ravel(), "weights": flat}, {"size": 1000}
    yield "DenseBincount", {"x": i % 50, "weights": x}, {"size": 50, "binaryOutput": False}


def _channels_last(name: str, size: str) -> Any:
    return np.ascontiguousarray(np.moveaxis(operand(name, size), 1, -1))


def _windows(size: str) -> Iterator[Kernel]:
    image, volume = _channels_last("image", size), _channels_last("volume", size)
    channels, outputs = SIZES[size].channels, 8
    for x, layout, name, suffix, depthwise in [
        (image, "NHWC", "Conv2D", "", False),
        (image, "NHWC", "DepthwiseConv2dNative", "", True),
        (volume, "NDHWC", "Conv3D", "V2", False),
    ]:
        # tfjs has the 3-D kernels and some gradients in plain JavaScript, so these are strided.
        plain = {"pad": "same", "strides": 2}
        attrs = plain if suffix else {**plain, "dilations": 1, "dataFormat": layout}
        taps = _noise(*[3] * (x.ndim - 2), channels, 1 if depthwise else outputs)
        halved = [-(-n // 2) for n in x.shape[1:-1]]
        dy = _noise(len(x), *halved, channels if depthwise else outputs)
        yield name, {"x": x, "filter": taps}, {**attrs, "dilations": 1}
        to_input = {**attrs, "inputShape": x.shape}
        yield f"{name}BackpropInput{suffix}", {"dy": dy, "filter": taps}, to_input
        to_filter = {**attrs, "filterShape": taps.shape}
        yield f"{name}BackpropFilter{suffix}", {"x": x, "dy": dy}, to_filter
        if not suffix:
            fused = "FusedDepthwiseConv2D" if depthwise else "FusedConv2D"
            inputs = {"x": x, "filter": taps, "bias": _noise(dy.shape[-1])}
            yield fused, inputs, {**attrs, "activation": "relu"}
    pooling = {"filterSize": 2, "strides": 2, "pad": "valid"}
    for x, rank, layout in [(image, "", {}), (volume, "3D", {"dataFormat": "NDHWC"})]:
        dy = _noise(len(x), *(n // 2 for n in x.shape[1:-1]), channels)
        for name in (f"AvgPool{rank}", f"MaxPool{rank}"):
            yield name, {"x": x}, pooling | layout
            found = {"output": dy} if name == "MaxPool" else {}
            yield f"{name}Grad", {"dy": dy, "input": x, **found}, pooling
    yield "MaxPoolWithArgmax", {"x": image}, {**pooling, "includeBatchInIndex": True}
    yield "Pool", {"input": image}, {"windowShape": 2, "poolingType": "max", "strides": 2}
    shaped, same = {"x": image, "filter": _noise(3, 3, channels)}, {"pad": "same", "strides": 1}
    yield "Dilation2D", shaped, {**same, "dilations": 1}
    for name in ("Dilation2DBackpropInput", "Dilation2DBackpropFilter"):
        yield name, {**shaped, "dy": _noise(*image.shape)}, {**same, "dilations": 1}
    gain, shift = operand("gain", size), operand("shift", size)
    statistics = {"mean": shift, "variance": gain, "offset": shift, "scale": gain}
    yield "FusedBatchNorm", {"x": image, **statistics}, {"varianceEpsilon": 0.01}
    norm = {"depthRadius": 2, "bias": 1.5, "alpha": 0.25, "beta": 0.75}
    yield "LRN", {"x": image}, norm
    yield "LRNGrad", {"x": image, "y": image / 2, "dy": _noise(*image.shape)}, norm


def _images(size: str) -> Iterator[Kernel]:
    image = _channels_last("image", size)
    batch, height, width, channels = image.shape
    margins = [[1, 0], [0, 1]]
    yield "SpaceToBatchND", {"x": image}, {"blockShape": [2, 2], "paddings": margins}
    blocks = _noise(4 * batch, height // 2, width // 2, channels)
    yield "BatchToSpaceND", {"x": blocks}, {"blockShape": [2, 2], "crops": margins}
    yield "DepthToSpace", {"x": image}, {"blockSize": 2, "dataFormat": "NHWC"}
    corners = {"alignCorners": False, "halfPixelCenters": False}
    for name in ("ResizeBilinear", "ResizeNearestNeighbor"):
        yield name, {"images": image}, {**corners, "size": [height + 7, width - 2]}
        # Square, since tfjs swaps the height and the width of these results.
        dy = _noise(batch, 2 * width, 2 * width, channels)
        yield f"{name}Grad", {"images": image[:, :width], "dy": dy}, corners
    count = SIZES[size].rows
    starts = _noise(count, 2) * 0.2 + 0.3
    boxes = np.hstack([starts, starts + 0.1 + abs(_noise(2, count).T) * 0.3])
    crops = {"image": image, "boxes": boxes, "boxInd": np.arange(count, dtype=np.int32) % batch}
    yield (
        "CropAndResize",
        crops,
        {"cropSize": [5, 5], "method": "bilinear", "extrapolationValue": 0},
    )
    photo = image.reshape(1, batch * height, -1, 4)[..., :3]
    warp = {"image": photo, "transforms": np.float32([[0.9, 0.2, -3, -0.1, 1.1, 1, 0, 0]])}
    filled = {"fillMode": "constant", "fillValue": 0, "outputShape": photo.shape[1:3]}
    yield "Transform", warp, {"interpolation": "bilinear", **filled}
    yield "RotateWithOffset", {"image": photo}, {"radians": 0.7, "fillValue": 0, "center": 0.5}
    yield "FlipLeftRight", {"image": photo}, {}
    yield "FromPixels", {"pixels": abs(photo[0] * 80).astype(np.uint8)}, {"numChannels": 3}
    found = {"boxes": boxes, "scores": abs(_noise(count))}
    limits = {"maxOutputSize": 50, "iouThreshold": 0.5, "scoreThreshold": 0.1}
    yield "NonMaxSuppressionV3", found, limits
    yield "NonMaxSuppressionV4", found, {**limits, "padToMaxOutputSize": True}
    yield "NonMaxSuppressionV5", found, {**limits, "softNmsSigma": 0.5}
