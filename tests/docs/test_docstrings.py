"""Every public name has a docstring."""

import importlib
import inspect

import pytest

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
