"""ONNX's recurrent layers, loops and decoder attention beside onnxruntime.

Each model is one layer with seeded weights. A time is the median of the calls in a tenth of a
second, on equal threads. The last output must agree with onnxruntime's to 1e-4 of its largest.
"""

import re
from collections.abc import Iterator

import numpy as np

from beside_onnxruntime import compare, model_file
from harness import arguments
from support.graphs import model_of, node
from support.onnx_text import parsed

Case = tuple[str, bytes, dict[str, np.ndarray]]
RNG = np.random.default_rng(0)
LOOP = """g (int64 n, float[1, 64] x) => (float[1, 64] y) {
    y = Loop(n, , x) <body = b (int64 i, bool c, float[1, 64] s) => (bool d, float[1, 64] t) {
        d = Identity(c)
        p = MatMul(s, w)
        q = Add(p, x)
        t = Tanh(q)
    }>
}"""


def floats(*shape: int) -> np.ndarray:
    return RNG.standard_normal(shape, np.float32)


def weights(*shape: int) -> np.ndarray:
    return floats(*shape) / np.float32(shape[-1] ** 0.5)


def recurrent() -> Iterator[Case]:
    for op, gates, attrs in [("LSTM", 4, {}), ("GRU", 3, {"linear_before_reset": 1})]:
        for steps, batch, size in [(1, 1, 128), (100, 1, 32), (100, 1, 256), (50, 32, 256)]:
            feeds = {"x": floats(steps, batch, size)}
            constants = {name: weights(2, gates * size, size) for name in "wr"}
            constants["b"] = floats(2, 2 * gates * size)
            layer = node(op, "x w r b", hidden_size=size, direction="bidirectional", **attrs)
            yield f"{op} {steps}x{batch}x{size}", model_of([layer], feeds, constants), feeds


def grouped_attention() -> Iterator[Case]:
    for length, held in [(1, 64), (1, 1024), (256, 0)]:
        feeds = {"q": floats(1, length, 896)} | {name: floats(1, length, 128) for name in "kv"}
        feeds |= {name: floats(1, 2, held, 64) for name in ("pk", "pv")}
        total = np.array(length + held, np.int32)
        feeds |= {"last": total[None] - 1, "total": total}
        inputs = "q k v pk pv last total cos sin"
        attrs = {"num_heads": 14, "kv_num_heads": 2, "do_rotary": 1}
        layer = node("com.microsoft.GroupQueryAttention", inputs, "y nk nv", **attrs)
        tables = {"cos": np.cos(angles := floats(2048, 32)), "sin": np.sin(angles)}
        model = model_of([layer], feeds, tables, outputs=["nk", "nv", "y"])
        yield f"GroupQueryAttention {length} after {held}", model, feeds


def loops() -> Iterator[Case]:
    feeds = {"n": np.array(1000, np.int64), "x": floats(1, 64)}
    yield "Loop of 1000 dense layers", parsed(LOOP, constants={"w": weights(64, 64) / 2}), feeds


if __name__ == "__main__":
    args = arguments(__doc__).parse_args()
    cases = []
    for label, model, feeds in [*recurrent(), *grouped_attention(), *loops()]:
        if re.search(args.filter, label):
            path = model_file(label)
            path.write_bytes(model)
            cases.append((label, str(path), feeds))
    compare(cases, args.hosts)
