"""Trains a small CNN on scikit-learn's digits and writes it as ONNX.

    python examples/train_digits.py [examples/digits.onnx]

The model takes `pixels`, float32 `[batch, 64]` from 0 to 16, and gives `logits`, `[batch, 10]`.
The data is the UCI set of handwritten digits by E. Alpaydin and C. Kaynak (CC BY 4.0).
"""

import math
import sys
from pathlib import Path

import numpy as np

import tenvoy as tv
from tenvoy import nn

BATCH = 32


class Digits(nn.Module):
    def __init__(self):
        self.features = nn.Sequential(
            nn.Conv2d(1, 16, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
        )
        self.classifier = nn.Sequential(nn.Linear(512, 48), nn.ReLU(), nn.Linear(48, 10))

    def forward(self, pixels):
        return self.classifier(self.features(pixels.reshape(-1, 1, 8, 8) / 16))


def split_digits():
    """Pixels and labels to train on, and a quarter held out."""
    from sklearn.datasets import load_digits

    pixels, labels = load_digits(return_X_y=True)
    test, train = np.split(np.random.default_rng(0).permutation(len(labels)), [len(labels) // 4])
    return [(pixels[rows].astype(np.float32), labels[rows]) for rows in (train, test)]


def train(pixels, labels, epochs=16):
    tv.random.seed(0)
    model = Digits()
    optimizer = tv.optim.AdamW(model.parameters())

    @tv.compile
    def step(pixels, labels):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(pixels), labels, label_smoothing=0.1)
        loss.backward()
        optimizer.step()
        return loss

    rng = np.random.default_rng(0)
    for epoch in tv.progress(range(epochs), "Training"):
        optimizer.lr = 0.003 * (1 + math.cos(math.pi * epoch / epochs))
        order = rng.permutation(len(labels))
        for start in range(0, len(order) - BATCH + 1, BATCH):
            rows = order[start : start + BATCH]
            step(pixels[rows], labels[rows])
    return model


def accuracy(logits, labels):
    return float(np.mean(np.asarray(logits).argmax(axis=1) == labels))


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else Path(__file__).with_name("digits.onnx")
    training, (pixels, labels) = split_digits()
    tv.export(train(*training), pixels[:2], path, output_names=["logits"])
    logits = tv.load(path).predict({"pixels": pixels})["logits"]
    print(f"{path}: {accuracy(logits, labels):.1%} of {len(labels)} held-out digits")
