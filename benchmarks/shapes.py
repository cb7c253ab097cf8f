"""Convolutions, products and attention of awkward shapes beside onnxruntime, in search of cliffs.

Each case is a model with constant weights, but where the label says otherwise. A time is the median
of the calls in a tenth of a second, on equal threads, with the input and output copied as each API
does it. Outputs must agree with onnxruntime's to 1e-4 of the largest.
"""

import re
import tempfile
from pathlib import Path

import numpy as np

from beside_onnxruntime import compare
from harness import arguments

rng = np.random.default_rng(0)


def conv(channels, outputs, size, taps, stride=1, dilation=1, group=1, op="Conv"):
    rank = len(size)
    taps = taps if isinstance(taps, tuple) else (taps,) * rank
    pads = [(count - 1) * dilation // 2 for count in taps] * 2
    attrs = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": pads}
    leading = (outputs, channels // group) if op == "Conv" else (channels, outputs // group)
    options = {"stride": stride, "dilation": dilation, "groups": group}
    label = f"{op} {channels}>{outputs} on {_text(size)} by {_text(taps)}"
    label += "".join(f", {name} {value}" for name, value in options.items() if value > 1)
    nodes = [(op, ["x", "w"], "y", {**attrs, "group": group})]
    return label, nodes, {"x": (1, channels, *size)}, {"w": (*leading, *taps)}


def pool(op, channels, size, taps, stride):
    attrs = {"kernel_shape": [taps] * len(size), "strides": [stride] * len(size)}
    label = f"{op} of {channels} on {_text(size)} by {taps}, stride {stride}"
    return label, [(op, ["x"], "y", attrs)], {"x": (1, channels, *size)}, {}


def matmul(left, right, constant=True):
    label = f"MatMul {_text(left)} by {_text(right)}{'' if constant else ', both inputs'}"
    inputs, weights = {"x": left}, {"w": right}
    nodes = [("MatMul", ["x", "w"], "y", {})]
    return label, nodes, inputs if constant else inputs | weights, weights if constant else {}


def attention(heads, length, depth):
    nodes = [
        ("Transpose", ["k"], "turned", {"perm": [0, 1, 3, 2]}),
        ("MatMul", ["q", "turned"], "scores", {}),
        ("Softmax", ["scores"], "shares", {"axis": -1}),
        ("MatMul", ["shares", "v"], "y", {}),
    ]
    label = f"attention, {heads} heads of {depth} over {length}"
    return label, nodes, dict.fromkeys("qkv", (1, heads, length, depth)), {}


def _text(shape):
    return "x".join(map(str, shape))


CASES = [
    conv(37, 53, (41, 29), 3),
    conv(67, 131, (19, 23), 1),
    conv(1, 1, (256, 256), 5),
    conv(1, 8, (128, 128), 3),
    conv(3, 16, (160, 160), 3, stride=2),
    conv(8, 8, (96, 96), 3),
    conv(32, 3, (128, 128), 3),
    conv(64, 1, (96, 96), 1),
    conv(3, 192, (224, 224), 16, stride=16),
    conv(32, 32, (40, 40), 5),
    conv(16, 32, (48, 48), 11),
    conv(96, 96, (17, 17), (1, 7)),
    conv(128, 128, (33, 33), 3, dilation=12),
    conv(64, 128, (55, 55), 3, stride=2),
    conv(512, 512, (3, 3), 3),
    conv(128, 128, (56, 56), 3, group=32),
    conv(240, 240, (28, 28), 1, group=3),
    conv(72, 72, (56, 56), 5, group=72),
    conv(96, 96, (56, 56), 7, group=96),
    conv(3, 3, (200, 200), 5, group=3),
    conv(16, 32, (64, 64), 3, group=16),
    conv(8, 16, (12, 28, 28), 3),
    conv(1, 258, (4000,), 256, stride=64),
    conv(80, 384, (1500,), 3),
    conv(64, 64, (3000,), 11, dilation=5),
    conv(256, 256, (500,), 31, group=256),
    conv(32, 1, (20000,), 7),
    conv(128, 64, (28, 28), 2, stride=2, op="ConvTranspose"),
    conv(64, 3, (64, 64), 4, stride=2, op="ConvTranspose"),
    conv(256, 128, (200,), 16, stride=8, op="ConvTranspose"),
    pool("MaxPool", 32, (112, 112), 2, 2),
    pool("MaxPool", 3, (200, 200), 3, 1),
    pool("AveragePool", 96, (35, 35), 3, 1),
    matmul((1, 1024), (1024, 1000)),
    matmul((3, 768), (768, 2304)),
    matmul((4000, 256), (256, 1)),
    matmul((4000, 256), (256, 5)),
    matmul((2000, 3), (3, 500)),
    matmul((131, 257), (257, 67)),
    matmul((8, 20000), (20000, 8), constant=False),
    matmul((1, 1024), (1024, 1024), constant=False),
    matmul((2000, 4, 4), (2000, 4, 4), constant=False),
    matmul((48, 49, 32), (48, 32, 49), constant=False),
    attention(4, 2048, 64),
    attention(12, 50, 32),
]


def written(label, nodes, inputs, weights, folder):
    from onnx import TensorProto, helper, numpy_helper

    def values(shape):
        return rng.standard_normal(shape, np.float32)

    def declared(name, shape):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    graph = helper.make_graph(
        [helper.make_node(op, reads, [result], **attrs) for op, reads, result, attrs in nodes],
        "case",
        [declared(name, shape) for name, shape in inputs.items()],
        [declared("y", None)],
        [numpy_helper.from_array(values(shape), name) for name, shape in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    path = Path(folder, re.sub(r"\W", "_", label) + ".onnx")
    path.write_bytes(model.SerializeToString())
    return label, str(path), {name: values(shape) for name, shape in inputs.items()}


if __name__ == "__main__":
    args = arguments(__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        cases = [written(*case, folder) for case in CASES if re.search(args.filter, case[0])]
        compare(cases, args.hosts, lambda a, b: np.abs(a - b).max() <= 1e-4 * np.abs(b).max())
