"""The package's shape. `make lint` checks the order of its layers."""

import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.hosts("native")


def test_few_modules_lie_loose():
    assert len(list((ROOT / "python" / "tenvoy").glob("*.py"))) <= 12


def test_no_circle_of_imports_has_more_than_three_files():
    import grimp

    graph = grimp.build_graph("tenvoy", exclude_type_checking_imports=True, cache_dir=None)
    reached = {module: graph.find_upstream_modules(module) for module in graph.modules}
    for module, imported in reached.items():
        circle = {module, *(other for other in imported if module in reached[other])}
        assert len(circle) <= 3, sorted(circle)


def test_importing_every_module_installs_nothing():
    program = """
import builtins, importlib, pkgutil, sys
import numpy, wasmtime
before = dict(vars(builtins)), list(sys.meta_path), list(sys.path_hooks)
import tenvoy
for module in pkgutil.walk_packages(tenvoy.__path__, "tenvoy."):
    if not module.name.endswith(("__main__", "pyodide")):
        importlib.import_module(module.name)
assert before == (dict(vars(builtins)), list(sys.meta_path), list(sys.path_hooks))
assert tenvoy._core.dispatch.recorder is None
assert not {"torch", "onnxruntime"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", program], check=True)
