"""Every public name has a docstring, and its example is true."""

import doctest
import importlib
import inspect
import shutil

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT

pytestmark = pytest.mark.hosts("native")

MODULES = "fft kernels linalg nn nn.functional nn.init optim ort random safetensors sparse".split()


def is_described(value):
    """A class needs its own, and a method may have its parent's."""
    return bool(value.__doc__ if inspect.isclass(value) else inspect.getdoc(value))


def undescribed(module):
    for name in getattr(module, "__all__", [name for name in dir(module) if name[0] != "_"]):
        value = getattr(module, name)
        if (inspect.isclass(value) or inspect.isroutine(value)) and not is_described(value):
            yield name
        for member, item in inspect.getmembers(value) if inspect.isclass(value) else ():
            function = item.fget if isinstance(item, property) else item
            ours = inspect.isfunction(function) and function.__module__.startswith("tenvoy")
            if ours and not member.startswith("_") and not is_described(item):
                yield f"{name}.{member}"


@pytest.mark.parametrize("name", ["tenvoy", *(f"tenvoy.{name}" for name in MODULES)])
def test_each_public_name_has_a_docstring(name):
    assert list(undescribed(importlib.import_module(name))) == []


def with_examples(module):
    for name in getattr(module, "__all__", [name for name in dir(module) if name[0] != "_"]):
        value = getattr(module, name)
        members = vars(value).items() if inspect.isclass(value) else ()
        for label, item in [(name, value), *((f"{name}.{n}", item) for n, item in members)]:
            ours = str(getattr(item, "__module__", "")).startswith("tenvoy")
            if ours and ">>>" in (item.__doc__ or ""):
                yield label, item


def test_the_examples_give_what_they_show(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples" / "digits.onnx", "model.onnx")
    runner, parser = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS), doctest.DocTestParser()
    for module in ["tenvoy", *(f"tenvoy.{name}" for name in MODULES)]:
        for label, item in with_examples(importlib.import_module(module)):
            names = {"np": np, "tv": tv}
            runner.run(parser.get_doctest(inspect.getdoc(item), names, label, module, 0))
    assert runner.failures == 0
    assert runner.tries > 20
