"""A compiled training step against PyTorch's eager one and, in WebAssembly, against tfjs's.

A step is zero_grad, forward, cross-entropy, backward and Adam on one batch, with the loss read
back. Each library starts from the same weights, and the losses of its first steps are checked
against tenvoy's. PyTorch runs in the interpreter that TENVOY_TORCH_PYTHON names, on as many
threads as tenvoy; its time is the better of its default and its fused Adam. tfjs runs in Node on
one thread; its time is the better of the cpu and wasm back ends, of those that can train the model.
Times are medians, but a tfjs step of over 0.25 s gets the best of its checked steps.

Natively, two more tables give the models that tfjs's script lacks, and every model without compile.
"""

import importlib
import json
import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from harness import Row, arguments, in_node, median_time, on_host, print_ratios

CHECKED_STEPS = 4
WIDTH, HEADS, TOKENS, WORDS = 64, 4, 32, 1000


def mlp(nn):
    return nn.Sequential(
        nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 10)
    )


def cnn(nn):
    def block(inputs, outputs):
        return nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)

    return nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


def transformer(nn):
    def layer():
        return nn.TransformerEncoderLayer(WIDTH, HEADS, 4 * WIDTH, dropout=0.0, batch_first=True)

    return nn.Sequential(
        nn.Embedding(WORDS, WIDTH), layer(), layer(), nn.Flatten(), nn.Linear(TOKENS * WIDTH, 10)
    )


def normed_cnn(nn):
    def block(inputs, outputs, stride):
        conv = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        return conv, nn.BatchNorm2d(outputs), nn.ReLU()

    blocks = *block(3, 32, 1), *block(32, 48, 2), *block(48, 64, 2)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def lstm(nn):
    class Last(nn.Module):
        def forward(self, results):
            return results[0][:, -1]

    return nn.Sequential(nn.LSTM(48, 128, batch_first=True), Last(), nn.Linear(128, 10))


def depthwise(nn):
    def block(width):
        spatial = nn.Conv2d(width, width, 3, padding=1, groups=width)
        return spatial, nn.GroupNorm(4, width), nn.SiLU(), nn.Conv2d(width, 2 * width, 1)

    blocks = nn.Conv2d(3, 16, 3, 2, 1), *block(16), *block(32)
    return nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def tiny_loop(nn):
    """A forward pass for each of a hundred rows, as in an episode of reinforcement learning."""

    class EachRow(nn.Module):
        def __init__(self):
            super().__init__()
            self.policy = nn.Sequential(nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 10))

        def forward(self, rows):
            return sum(self.policy(rows[:, row]) for row in range(100)) / 100

    return EachRow()


MODELS = {
    "mlp": (mlp, (64, 784)),
    "cnn": (cnn, (32, 1, 28, 28)),
    "transformer": (transformer, (16, TOKENS)),
    "batch-norm cnn": (normed_cnn, (32, 3, 32, 32)),
    "lstm": (lstm, (32, 50, 48)),
    "depthwise, group norm": (depthwise, (32, 3, 32, 32)),
    "tiny loop": (tiny_loop, (1, 100, 4)),
}
MAIN_MODELS = ("mlp", "cnn", "transformer")


def batch_for(name):
    rng, shape = np.random.default_rng(0), MODELS[name][1]
    x = (
        rng.integers(0, WORDS, shape, np.int64)
        if name == "transformer"
        else rng.random(shape, np.float32)
    )
    return x, rng.integers(0, 10, shape[0], np.int64)


def weights_for(model):
    rng, weights = np.random.default_rng(1), {}
    for name, held in model.named_parameters():
        noise = rng.standard_normal(tuple(held.shape), np.float32)
        is_gain = noise.ndim == 1 and "weight" in name
        weights[name] = noise * np.float32(max(noise[0].size, 100) ** -0.5) + is_gain
    return weights


def measure(library_name, name, compiled=False, **options):
    """The first losses, and the seconds of a step."""
    library = importlib.import_module(library_name)
    model = MODELS[name][0](library.nn)
    model.load_state_dict({key: library.asarray(w) for key, w in weights_for(model).items()}, False)
    optimizer = library.optim.Adam(model.parameters(), 1e-4, **options)
    x, labels = map(library.asarray, batch_for(name))

    def step(x, labels):
        optimizer.zero_grad()
        loss = library.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    step = library.compile(step) if compiled else step
    losses = [step(x, labels).item() for _ in range(CHECKED_STEPS)]
    return losses, median_time(lambda: step(x, labels).item(), budget=0.25)


def in_tenvoy(names, compiled=True):
    return [measure("tenvoy", name, compiled) for name in names]


def in_pytorch(names, threads):
    command = [
        os.environ.get("TENVOY_TORCH_PYTHON", sys.executable),
        __file__,
        "--as-pytorch",
        *names,
    ]
    env = os.environ | dict.fromkeys(
        ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads)
    )
    return json.loads(subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout)


def in_tfjs(names):
    from tenvoy import nn

    cases = []
    for name in names:
        x, labels = (
            part.astype(np.int32) if part.dtype.kind == "i" else part for part in batch_for(name)
        )
        cases.append(
            {"name": name, "x": x, "labels": labels, "weights": weights_for(MODELS[name][0](nn))}
        )
    return in_node(
        Path(__file__).with_name("training.mjs"),
        {"cases": cases, "heads": HEADS, "steps": CHECKED_STEPS},
    )


def rows(names, ours, theirs):
    for name, (losses, seconds), peers in zip(names, ours, theirs, strict=True):
        for peer, (expected, _) in peers.items():
            np.testing.assert_allclose(losses, expected, rtol=2e-3, err_msg=f"{name} in {peer}")
        yield Row(name, seconds, {peer: result[1] for peer, result in peers.items()})


def main():
    parser = arguments(__doc__)
    parser.add_argument(
        "--threads", type=int, nargs="+", default=sorted({1, min(os.cpu_count(), 4)})
    )
    args = parser.parse_args()
    names = [name for name in MODELS if re.search(args.filter, name)]
    for threads in args.threads if "native" in args.hosts else ():
        timed = partial(on_host, "native", in_tenvoy, names, threads=threads)
        theirs = in_pytorch(names, threads)
        compiled = list(rows(names, timed(True), theirs))
        tables = {
            "Training": [row for row in compiled if row.case in MAIN_MODELS],
            "Training other models": [row for row in compiled if row.case not in MAIN_MODELS],
            "Training without compile": list(rows(names, timed(False), theirs)),
        }
        for title, table in tables.items():
            print_ratios(f"{title}, native, {threads} threads", table)
    names = [name for name in names if name in MAIN_MODELS]
    if hosts := [host for host in args.hosts if host != "native"]:
        theirs = in_tfjs(names)
        for host in hosts:
            print_ratios(
                f"Training, {host}", list(rows(names, on_host(host, in_tenvoy, names), theirs))
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-pytorch"]:
        peers = {"PyTorch": {}, "PyTorch, fused Adam": {"fused": True}}
        print(
            json.dumps(
                [
                    {peer: measure("torch", name, **peers[peer]) for peer in peers}
                    for name in sys.argv[2:]
                ]
            )
        )
    else:
        main()
