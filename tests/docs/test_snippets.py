"""Runs the Python blocks of each page in order, in a folder where `model.onnx` is the digit model.

A block that cannot run here is fenced as ```py instead, and is only compiled.
"""

import ast
import asyncio
import inspect
import re
import shutil

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

pytestmark = pytest.mark.hosts("native")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_snippets_run_and_the_links_lead_somewhere(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "digits.onnx", "model.onnx")
    shutil.copytree(ROOT / "examples", "examples")
    text, names = page.read_text(), {"__name__": "__main__"}
    for block in re.finditer(r"^```(python|py)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        source = "\n" * text.count("\n", 0, block.start(2)) + block[2]
        code = compile(source, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        if block[1] == "python" and inspect.iscoroutine(pending := eval(code, names)):
            asyncio.run(pending)
    prose = re.sub(r"```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []
