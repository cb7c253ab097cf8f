"""The pure wheel in a real browser, installed by micropip from a plain static server."""

import json
import shutil

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT

pytestmark = pytest.mark.hosts("native")

PROGRAM = """
import json, micropip
await micropip.install(WHEEL)
import numpy as np, tenvoy as tv

model = await tv.load_async(f"{SITE}/digits.onnx")
images = np.linspace(0, 1, 128).reshape(2, 64)
[scores] = model.predict([images]).values()
x = tv.asarray(images)
try:
    await tv.load_async(f"{SITE}/absent.onnx")
except tv.ModelError as error:
    refusal = str(error)
json.dumps([model.device, scores.tolist(), tv.tanh(x @ x.mT / 50).tolist(), refusal])
"""

RUN = """async ({ site, wheel, program }) => {
    const { loadPyodide } = await import(`${site}/static/pyodide/pyodide.mjs`);
    const pyodide = await loadPyodide({ packages: ["micropip"] });
    return pyodide.runPythonAsync(program, { globals: pyodide.toPy({ SITE: site, WHEEL: wheel }) });
}"""

IN_WORKER = """(job) => new Promise((resolve, reject) => {
    const worker = new Worker("worker.js", { type: "module" });
    worker.onmessage = ({ data }) => (data.error ? reject(data.error) : resolve(data.result));
    worker.postMessage(job);
})"""

WORKER = f"""onmessage = ({{ data }}) => ({RUN})(data).then(
    (result) => postMessage({{ result }}), (error) => postMessage({{ error: String(error) }}));"""


@pytest.mark.parametrize("start", [RUN, IN_WORKER], ids=["main thread", "worker"])
def test_the_same_code_runs_in_a_page(page, site, start):
    folder, address = site
    shutil.copy(ROOT / "examples" / "digits.onnx", folder)
    (folder / "worker.js").write_text(WORKER)
    (folder / "blank.html").write_text("<!doctype html>")
    [wheel] = folder.glob("pypi/tenvoy-*.whl")
    page.goto(f"{address}/blank.html")
    assert not page.evaluate("crossOriginIsolated")

    job = {"site": address, "wheel": f"{address}/pypi/{wheel.name}", "program": PROGRAM}
    device, scores, product, refusal = json.loads(page.evaluate(start, job))

    images = np.linspace(0, 1, 128).reshape(2, 64)
    [expected] = tv.load(folder / "digits.onnx").predict([images]).values()
    assert device == "wasm"
    np.testing.assert_allclose(scores, expected, atol=1e-4)
    np.testing.assert_allclose(product, np.tanh(images @ images.T / 50))
    assert "404" in refusal
