import io
import runpy

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.oracle import oracle
from training.oracles import described, in_onnxruntime

EXAMPLE = ROOT / "examples" / "train_digits.py"
example = runpy.run_path(str(EXAMPLE))
accuracy = example["accuracy"]


@oracle
def split_digits():
    return example["split_digits"]()


@pytest.fixture(scope="module")
def digits():
    return split_digits()


def test_a_cnn_passes_98_percent(digits):
    training, (pixels, labels) = digits
    assert accuracy(example["train"](*training)(pixels).numpy(), labels) > 0.98


@pytest.mark.parametrize("quantization", ["weight", "full"])
def test_a_quantized_export_is_small_and_accurate(digits, quantization):
    (training, _), (pixels, labels) = digits
    original, file = EXAMPLE.with_name("digits.onnx").read_bytes(), io.BytesIO()
    calibration = np.split(training[:128], 4) if quantization == "full" else None
    tv.load_train(original, loss="cross_entropy").export_model(
        file, quantization, calibration=calibration
    )
    data, feeds = file.getvalue(), {"pixels": pixels}
    assert len(data) <= 0.3 * len(original)
    assert ("QuantizeLinear" in described(data)["ops"]) == (quantization == "full")
    before = accuracy(in_onnxruntime(original, feeds)[0][0], labels)
    assert before > 0.98
    for logits in (in_onnxruntime(data, feeds)[0][0], tv.load(data).predict(feeds)["logits"]):
        assert accuracy(logits, labels) > before - 0.01
