"""A model, a training step, and threads or their absence, in each of the three browser engines."""

import numpy as np
import pytest

from support import ROOT
from support.in_browser import run_python

pytestmark = pytest.mark.hosts("native")

DIGITS = ROOT / "examples" / "digits.onnx"
WORK = """
import numpy as np, tenvoy as tv

images = np.random.default_rng(0).random((300, 64), np.float32) * 16
[scores] = tv.load(PATH).predict([images]).values()
trained = tv.load_train(PATH, loss="cross_entropy", optimizer="sgd", seed=0)
losses = [float(trained.run_step([images], np.arange(300) % 10)) for _ in range(2)]
x = tv.asarray(images / 16)
results = [scores[:5].tolist(), losses, (x @ x.mT).sum(axis=0).tolist()]
"""
# There is no `await` in this. A helper that has run a task has written below its seat.
REPORT = """
import json, time, js

guest = x._engine._guest
helped, give_up = False, time.monotonic() + 60
while guest.threads > 1 and not helped and time.monotonic() < give_up:
    x @ x.mT
    seat = int.from_bytes(guest.read(guest._glue.control + 28, 4), "little")
    helped = any(guest.read(seat - 8192, 7168))
can_share, cores = hasattr(js, "SharedArrayBuffer"), js.navigator.hardwareConcurrency
json.dumps([results, tv.devices()[0].description, helped, can_share, cores])
"""


@pytest.mark.parametrize(
    ("browser", "isolated", "in_worker"),
    [
        ("chromium", True, False),
        ("chromium", True, True),
        ("firefox", True, True),
        ("webkit", True, False),
        ("firefox", False, False),
    ],
)
def test_a_model_a_step_and_threads(browser, isolated, in_worker):
    program = f"PATH = 'digits.onnx'{WORK}{REPORT}"
    results, description, helped, can_share, cores = run_python(
        browser, program, {"digits.onnx": DIGITS}, isolated=isolated, in_worker=in_worker
    )
    native = {"PATH": DIGITS}
    exec(WORK, native)
    for result, expected in zip(results, native["results"], strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-3, atol=1e-3)
    # WebKitGTK has no SharedArrayBuffer even in an isolated page, though Safari has.
    assert can_share == isolated or browser == "webkit"
    assert helped == (can_share and cores > 1)
    if helped:
        assert f"on {min(cores, 16)} threads" in description
    elif not can_share:
        assert "on one thread" in description
        assert "SharedArrayBuffer" in description
