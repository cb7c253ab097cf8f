"""Small models from PyTorch's two exporters and skl2onnx, against their frameworks' outputs."""

from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv

EXPORTS = Path(__file__).parent / "exports"
NAMES = ["bert_opset14", "convnext_opset17", "llama_opset23", "logistic", "lstm_opset9"]
NAMES += ["random_forest", "unet_opset11", "vit_opset20"]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("name", NAMES)
def test_export_matches_its_stored_outputs(name, optimize):
    with np.load(EXPORTS / f"{name}.npz") as file:
        stored = dict(file)
    feeds = {
        key.removeprefix("in:"): value for key, value in stored.items() if key.startswith("in:")
    }
    outputs = tv.load(EXPORTS / f"{name}.onnx", optimize=optimize).predict(feeds)
    wanted = {key.removeprefix("out:"): stored[key] for key in stored if key.startswith("out:")}
    assert wanted
    for output, expected in wanted.items():
        actual = outputs[output]
        if expected.dtype.kind == "f":
            assert actual.shape == expected.shape
            np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
        else:
            assert actual.tolist() == expected.tolist()
