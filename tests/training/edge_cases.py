"""Gradients at zeros, infinities and ties, written once for `torch` and for `tenvoy`.

`python edge_cases.py`, where PyTorch is installed, stores what PyTorch gives in `edges.npz`.
"""

import itertools
from pathlib import Path

import numpy as np

FIXTURE = Path(__file__).with_name("edges.npz")
INF = np.inf
POINTS = np.array([-INF, -1e300, -800, -3, -1, -0.5, 0, 1e-300, 0.5, 1, 2, 3, 800, 1e300, INF])
PAIRS = np.array(list(itertools.product(POINTS, POINTS))).T
FEW = [-INF, -1.0, 0, 2, INF]
ROWS = np.array(list(itertools.product(FEW, repeat=3)))

UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp expm1 floor log log10 log1p
log2 negative reciprocal round rsqrt sigmoid sign sin sinh sqrt square tan tanh trunc""".split()
ACTIVATIONS = "elu gelu hardsigmoid hardswish leaky_relu relu silu softplus".split()
BINARY = """add atan2 copysign divide hypot logaddexp maximum minimum multiply pow remainder
subtract""".split()


def cases(xp):
    """For each name: a function, and its inputs."""
    layers, is_torch = xp.nn.functional, xp.__name__ == "torch"
    found = {name: (getattr(xp, name), [POINTS]) for name in UNARY}
    found |= {name: (getattr(layers, name), [POINTS]) for name in ACTIVATIONS}
    found["gelu_tanh"] = lambda x: layers.gelu(x, approximate="tanh"), [POINTS]
    found |= {name: (getattr(xp, name), PAIRS) for name in BINARY}
    for number in (0, 0.5, 1, 2, 3, -1):
        found[f"x ** {number}"] = lambda x, number=number: x**number, [POINTS]
    for number in (0, 0.5, 1, 2):
        found[f"{number} ** x"] = lambda x, number=number: number**x, [POINTS]
    found["clip to numbers"] = lambda x: xp.clip(x, -1, 2), [POINTS]
    found["clip to tensors"] = xp.clip, ROWS.T
    along = {
        "sum": xp.sum,
        "mean": xp.mean,
        "prod": xp.prod,
        "var": lambda x, axis: xp.var(x, axis=axis, correction=1),
        "std": lambda x, axis: xp.std(x, axis=axis, correction=1),
        "logsumexp": xp.logsumexp,
        "max": xp.amax if is_torch else xp.max,
        "min": xp.amin if is_torch else xp.min,
        "cumsum": xp.cumsum if is_torch else xp.cumulative_sum,
        "cumprod": xp.cumprod if is_torch else xp.cumulative_prod,
        "softmax": lambda x, axis: layers.softmax(x, axis),
        "log_softmax": lambda x, axis: layers.log_softmax(x, axis),
        "sort": (lambda x, axis: xp.sort(x, dim=axis, stable=True)[0]) if is_torch else xp.sort,
    }
    found |= {name: (lambda x, f=f: f(x, axis=1), [ROWS]) for name, f in along.items()}
    for order in (0.5, 1, 2, 3, INF, -INF):
        found[f"norm {order}"] = lambda x, p=order: xp.linalg.norm(x, p, 1), [ROWS]
    found["max_pool"] = lambda x: layers.max_pool1d(x[:, None], 2, 1), [ROWS]
    found["layer_norm"] = lambda x: layers.layer_norm(x, [3]), [ROWS]
    for name in ("abs", "sign", "sqrt", "square"):
        function = getattr(xp, "sgn" if is_torch and name == "sign" else name)
        found[f"complex {name}"] = lambda x, f=function: f(x).real, [np.array([0, 1j, -2, 1 + 1j])]
    return found


def gradients(xp, function, inputs):
    """Each input's gradient, with NaN for the elements or rows whose result has one."""
    leaves = [xp.asarray(np.array(x), requires_grad=True) for x in inputs]
    y = function(*leaves)
    weights = 1.0 + np.arange(np.prod(y.shape)).reshape(tuple(y.shape)) % 3
    y.backward(xp.asarray(weights))
    found = np.stack([np.zeros(x.shape) if x.grad is None else x.grad.numpy() for x in leaves])
    found[:, np.isnan(y.detach().numpy()).reshape(len(inputs[0]), -1).any(axis=1)] = np.nan
    return found


if __name__ == "__main__":
    import torch

    stored = {name: gradients(torch, *case) for name, case in cases(torch).items()}
    np.savez_compressed(FIXTURE, **stored)
