"""Runs the example notebooks in JupyterLite."""

import re

import pytest

from support import unavailable

pytestmark = pytest.mark.hosts("native")


@pytest.fixture(scope="module")
def address(site):
    import serve

    folder, address = site
    try:
        serve.add_data(folder / "data")
    except OSError as error:
        unavailable(f"the model hub cannot be reached: {error}")
    return address


def run_notebook(page, address, name):
    """Gives the text of all outputs."""
    page.goto(f"{address}/lab/index.html?path={name}")
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    run_all = "jupyterapp.commands.execute('notebook:run-all-cells')"
    page.evaluate(f"void {run_all}.finally(() => (window.finished = true))")
    page.wait_for_function("window.finished")
    cells = page.evaluate("jupyterapp.shell.currentWidget.model.toJSON().cells")
    outputs = [output for cell in cells for output in cell.get("outputs", [])]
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
