"""Prints a digest of the results of some models and ops."""

import hashlib
from pathlib import Path

import numpy as np

import tenvoy as tv

F = tv.nn.functional


def show(name, result):
    print(name, hashlib.sha1(np.ascontiguousarray(result).tobytes()).hexdigest())


for path in sorted(Path(__file__).parents[1].glob("onnx/exports/*.onnx")):
    stored = np.load(path.with_suffix(".npz"))
    feeds = {name[3:]: stored[name] for name in stored if name.startswith("in:")}
    for name, output in tv.load(path).predict(feeds).items():
        if isinstance(output, np.ndarray) and output.dtype.kind == "f":
            show(f"{path.stem} {name}", output)

for dtype in (tv.float32, tv.float64):
    rng = tv.random.default_rng(0)
    x, image, weights = (
        rng.standard_normal(shape, dtype=dtype)
        for shape in [(70, 1001), (1, 32, 30, 31), (32, 32, 3, 3)]
    )
    for name in "exp tanh sin cos atan erf sigmoid gelu softmax log_softmax sum var".split():
        show(f"{name} {dtype}", getattr(tv, name)(x))
    show("log", tv.log(abs(x)))
    show("pow", abs(x) ** x)
    show("columns", tv.mean(x, axis=0))
    show("running", tv.cumulative_sum(x, axis=1))
    show("product", x @ x.mT)
    show("one row", x[0] @ x.mT)
    show("conv", F.conv(image, weights, padding=1))
    show("strided", F.conv(image, weights, stride=2))
    show("narrow", F.conv(image, weights[:1]))
    show("depthwise", F.conv(image, weights[:, :1], groups=32))
    show("pool", F.average_pool(image, 3))
    show("norm", F.layer_norm(x, [1001]))
    show("attention", F.scaled_dot_product_attention(image, image, image))
    z = x[:10] + 1j * x[10:20]
    for name in "exp expm1 log log1p sqrt sin cosh tanh acos asinh atanh abs sign".split():
        show(f"complex {name}", getattr(tv, name)(z))
    show("complex pow", z**z)
    show("spectra", tv.fft.fft2(z[:8]))
    show("real spectra", tv.fft.irfft(tv.fft.rfft(x[:3], n=1000), n=999))
    show("long spectrum", tv.fft.fft(x[0], n=1 << 19))
