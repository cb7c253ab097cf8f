"""Statically quantized networks, and single quantized products, beside onnxruntime.

ResNet-50 and MobileNetV2 are quantized by onnxruntime's tools, in QDQ form with unsigned
activations and signed 7-bit weights by channel, so that its sums cannot saturate. A time is the
median of the calls in a tenth of a second, on equal threads. Outputs must agree with onnxruntime's
to a cosine of 0.99. models.py has the dynamically quantized and the 4-bit language models.
"""

import re

import numpy as np

from beside_onnxruntime import compare, model_file
from harness import arguments
from support.graphs import model_of, node
from support.models import feeds, model_path


def network(name, path):
    from onnxruntime import quantization as tools

    class Calibration(tools.CalibrationDataReader):
        batches = (feeds(name, seed=seed) for seed in range(2))

        def get_next(self):
            return next(self.batches, None)

    if not path.exists():
        options = {"per_channel": True, "reduce_range": True}
        options["activation_type"] = tools.QuantType.QUInt8
        tools.quantize_static(model_path(name), path, Calibration(), **options)
    return feeds(name)


def product(kind, rows, depth, columns, path):
    rng = np.random.default_rng(0)
    inputs = {"x": rng.standard_normal((rows, depth), np.float32)}
    if kind == "int8":
        codes = np.clip(rng.normal(0, 19, (depth, columns)), -64, 64).astype(np.int8)
        scales, op, attrs = rng.random(columns, np.float32), "DynamicQuantizeMatMul", {}
    else:
        codes = rng.integers(0, 256, (columns, depth // 32, 16), np.uint8)
        scales, op = rng.random(codes.shape[:2], np.float32), "MatMulNBits"
        attrs = {"K": depth, "N": columns, "block_size": 32, "accuracy_level": int(kind[-1])}
    nodes = [node(f"com.microsoft.{op}", "x codes scales", **attrs)]
    path.write_bytes(model_of(nodes, inputs, {"codes": codes, "scales": scales}))
    return inputs


def agree(ours, theirs):
    return np.vdot(ours, theirs) >= 0.99 * np.linalg.norm(ours) * np.linalg.norm(theirs)


if __name__ == "__main__":
    args = arguments(__doc__).parse_args()
    makers = {f"{name} QDQ": (network, name) for name in ["resnet50", "mobilenetv2"]}
    for kind in ["int8", "4-bit level 0", "4-bit level 4"]:
        for sizes in [(1, 2048, 2048), (12, 896, 4864), (200, 1024, 1000)]:
            makers["{} {}x{}x{}".format(kind, *sizes)] = (product, kind, *sizes)
    cases = []
    for label, (make, *details) in makers.items():
        if re.search(args.filter, label):
            path = model_file(label)
            cases.append((label, str(path), make(*details, path)))
    compare(cases, args.hosts, agree)
