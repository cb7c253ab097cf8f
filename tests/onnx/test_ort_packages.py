"""Real packages, unchanged, give the same results after `tv.ort.install()` as on onnxruntime."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support import unavailable
from support.ort_users import prepared

pytestmark = pytest.mark.hosts("native", "wasmtime")

SCRIPT = Path(__file__).parents[1] / "support" / "ort_users.py"


def results(name, runtime):
    try:
        python, packages = prepared(name)
    except (OSError, subprocess.CalledProcessError) as error:
        unavailable(f"{name} needs the package index and the model hub: {error}")
    path = [packages, SCRIPT.parents[2] / "python", SCRIPT.parents[1]]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, path))}
    command = [python, "-m", "support.ort_users", name, runtime]
    printed = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(printed.splitlines()[-1])


# The packages do nothing that depends on the device, so the sandbox gets only the quickest.
native_only = pytest.mark.hosts("native")


@pytest.mark.parametrize(
    "name",
    [
        "magika",
        *(
            pytest.param(n, marks=native_only)
            for n in ("fastembed", "piper", "rapidocr", "optimum")
        ),
    ],
)
def test_a_package_gives_what_it_does_on_onnxruntime(name):
    (text, numbers), (expected_text, expected) = (results(name, r) for r in ("tenvoy", "own"))
    assert text == expected_text
    assert len(expected) > 0
    np.testing.assert_allclose(numbers, expected, atol=2e-3)


def test_install_needs_no_onnxruntime_and_answers_for_its_parts():
    script = """
import importlib.metadata, importlib.util, sys, tenvoy as tv
tv.ort.install(); tv.ort.install()
import onnxruntime, onnxruntime.capi.onnxruntime_pybind11_state as state
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession
assert onnxruntime is tv.ort and InferenceSession is tv.ort.InferenceSession
assert state.InvalidArgument is tv.InputError and importlib.util.find_spec("onnxruntime")
session = onnxruntime.InferenceSession(sys.argv[1])
assert (session._model_path, session._providers) == (sys.argv[1], ["CPUExecutionProvider"])
sys.path.clear()
assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
"""
    model = SCRIPT.parents[2] / "examples" / "digits.onnx"
    prelude = "import email.message, email.parser, importlib.metadata._adapters"
    subprocess.run([sys.executable, "-W", "error", "-c", prelude + script, model], check=True)
