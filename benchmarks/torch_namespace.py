"""Times a training step through `tenvoy.torch` against the same step through `tenvoy.nn`.

The ratio is the first time over the second, so 1.1 is 10% more.
"""

import time

import numpy as np

import tenvoy as tv
from tenvoy import torch


def mlp(nn):
    return nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10)), (32, 64)


def cnn(nn):
    layers = nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(72, 10)), (32, 1, 8, 8)


def transformer(nn):
    layer = nn.TransformerEncoderLayer(32, 4, 64, 0.0, batch_first=True)
    return nn.Sequential(layer, nn.Flatten(), nn.Linear(256, 10)), (32, 8, 32)


def stepper(library, make):
    tv.random.seed(0)
    model, shape = make(library.nn)
    rng, optimizer = np.random.default_rng(0), library.optim.Adam(model.parameters())
    x = library.asarray(rng.standard_normal(shape, np.float32))
    labels = library.asarray(rng.integers(10, size=shape[0]))

    def step():
        optimizer.zero_grad()
        loss = library.nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


def main():
    for make in mlp, cnn, transformer:
        steps, times = [stepper(library, make) for library in (torch, tv)], ([], [])
        for _ in range(100):
            losses = []
            for step, taken in zip(steps, times, strict=True):
                start = time.perf_counter()
                losses.append(step())
                taken.append(time.perf_counter() - start)
            np.testing.assert_allclose(*losses, rtol=1e-5)
        theirs, own = np.median(times, axis=1)
        print(f"{make.__name__:12} {theirs * 1e6:8.0f} us {own * 1e6:8.0f} us {theirs / own:6.2f}")


if __name__ == "__main__":
    main()
