import io
import os

import numpy as np
import pytest

import tenvoy as tv
from support import models, unavailable
from support.oracle import oracle
from training.oracles import in_onnxruntime
from training.real_gradients import FIXTURE, batch_for, digest


@oracle
def path_of(name):
    try:
        return str(models.model_path(name))
    except Exception as error:
        return unavailable(f"{name} cannot be had: {error}")


@pytest.mark.parametrize(
    ("name", "loss", "rate"), [("minilm", "mse", 0.01), ("resnet50", "cross_entropy", 1e-7)]
)
def test_a_real_model_fine_tunes_with_pytorchs_gradients(name, loss, rate):
    model = tv.load_train(path_of(name), loss=loss, optimizer="sgd", learning_rate=rate)
    feeds, labels = batch_for(name)
    weights, expected = model.get_weights(), np.load(FIXTURE)[name]
    gradients = model.gradients(feeds, labels)
    matched = set()
    for weight, gradient in gradients.items():
        found = np.array(digest(weights[weight], gradient))
        row = np.abs(expected[:, :3] - found[:3]).sum(axis=1).argmin()
        matched.add(row)
        # Some gradients, such as those of a key's bias, are zero but for rounding.
        tolerance = 2e-3 * expected[row, 3] + 1e-6 * np.median(expected[:, 3])
        np.testing.assert_allclose(found[3:], expected[row, 3:], 0, tolerance, err_msg=weight)
    assert len(matched) == len(expected) == len(gradients)
    del weights, gradients
    losses = [model.run_step(feeds, labels) for _ in range(3)]
    assert losses[0] > losses[1] > losses[2]


@pytest.mark.hosts("native")
@pytest.mark.parametrize("quantization", ["weight", "full"])
def test_a_quantized_transformer_keeps_its_embeddings(quantization):
    path, file = path_of("minilm"), io.BytesIO()
    model, feeds = tv.load_train(path, loss="mse"), models.feeds("minilm", 2, 16)
    calibration = [models.feeds("minilm", 2, 16, seed) for seed in (1, 2)]
    model.export_model(
        file, quantization, calibration=calibration if quantization == "full" else None
    )
    assert file.tell() <= 0.3 * os.path.getsize(path)
    exact, rounded = (
        model.predict(feeds)["last_hidden_state"],
        in_onnxruntime(file.getvalue(), feeds)[0][0],
    )
    assert np.vdot(exact, rounded) > 0.99 * np.linalg.norm(exact) * np.linalg.norm(rounded)
