"""Runs the example notebooks in JupyterLite."""

import json
import re
import socket

import pytest

from support import unavailable

pytestmark = pytest.mark.hosts("native")


REPLACE_CELLS = """cells => {
    const notebook = jupyterapp.shell.currentWidget.model.sharedModel;
    notebook.deleteCellRange(2, notebook.cells.length);
    notebook.insertCells(2, cells.map((source) => ({ cell_type: "code", source })));
}"""


@pytest.fixture(scope="module")
def address(site):
    import serve

    folder, address = site
    try:
        serve.add_data(folder / "data")
    except OSError as error:
        unavailable(f"the model hub cannot be reached: {error}")
    return address


def outputs_by_cell(page, address, name, cells=()):
    """Runs a notebook, with `cells` in place of all but those that install tenvoy."""
    page.goto(f"{address}/lab/index.html?path={name}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    if cells:
        page.evaluate(REPLACE_CELLS, cells)
    run_all = "jupyterapp.commands.execute('notebook:run-all-cells')"
    page.evaluate(f"void {run_all}.catch(() => {{}}).finally(() => (window.finished = true))")
    page.wait_for_function("window.finished")
    cells = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    return [cell.get("outputs", []) for cell in cells]


def run_notebook(page, address, name):
    """Gives the text of all outputs."""
    outputs = [output for cell in outputs_by_cell(page, address, name) for output in cell]
    assert [output for output in outputs if output["output_type"] == "error"] == []
    shown = [[o["text"]] if "text" in o else o["data"].values() for o in outputs]
    return "\n".join(str(part) for parts in shown for part in parts)


def test_semantic_search(page, address):
    shown = run_notebook(page, address, "semantic_search.ipynb")
    assert re.findall(r"^ ?-?0\.\d\d  (\w+)", shown, re.MULTILINE)[0] == "Knead"
    assert "<table" in shown


def test_training(page, address):
    shown = run_notebook(page, address, "train_digits.ipynb")
    assert float(re.search(r"accuracy: ([\d.]+)%", shown)[1]) > 93
    assert "<polyline" in shown


NESTED_BARS = """import time
import tenvoy as tv

for outer in tv.progress(range(2), "<outer>"):
    for _ in tv.progress(range(3), "inner"):
        time.sleep(0.2)
    print("epoch", outer)"""
SMALL_PROFILE = """import io
import numpy as np

net = tv.nn.Sequential(tv.nn.Linear(64, 256), tv.nn.Softmax(1), tv.nn.Linear(256, 8))
x = np.ones((8, 64), "f4")
tv.export(net, [x], file := io.BytesIO())
model = tv.load(file.getvalue())
print([node.share for node in model.profile([x]).nodes])"""
SILENT_SERVER = """try:
    await tv.load_async("{}", timeout=0.3)
except tv.DeadlineError as error:
    print(error)"""


def test_bars_profiles_timeouts_and_errors(page, address):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        fetch = SILENT_SERVER.format(f"http://127.0.0.1:{silent.getsockname()[1]}/model.onnx")
        cells = [NESTED_BARS, SMALL_PROFILE, fetch, "model.predict([np.ones((8, 3))])"]
        bars, [shares], [late], [error] = outputs_by_cell(
            page, address, "train_digits.ipynb", cells
        )[2:]
    assert [output.get("name") for output in bars] == [None, "stdout"]
    assert re.search("&lt;outer&gt; <progress .* 2/2", "".join(bars[0]["data"]["text/html"]))
    shares = json.loads("".join(shares["text"]))
    assert min(shares) > 0
    assert sum(shares) == pytest.approx(1)
    assert "timeout of 0.3 s" in "".join(late["text"])
    lines = "\n".join(error["traceback"]).splitlines()
    assert len(lines) < 10
    assert "shape" in lines[-1]


def test_gaussian_process(page, address):
    shown = run_notebook(page, address, "gaussian_process.ipynb")
    assert 0.12 < float(re.search(r"noise: ([\d.]+)", shown)[1]) < 0.18
    assert "<polygon" in shown


def test_chat(page, address):
    shown = run_notebook(page, address, "chat.ipynb")
    assert shown.index("Paris") < shown.index("Rome")
