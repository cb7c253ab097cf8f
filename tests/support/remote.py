"""Names a module-level function so that another interpreter can find and call it."""

import functools
import importlib.util
import inspect
import pickle
import sys
from pathlib import Path


def pack_call(function, args, kwargs):
    function = inspect.unwrap(function)
    if function.__qualname__ != function.__name__ or function.__name__ == "<lambda>":
        raise TypeError(f"{function.__qualname__} must be defined at the top level of its module")
    path = str(Path(function.__globals__["__file__"]).resolve())
    return pickle.dumps((function.__module__, path, function.__name__, args, kwargs), protocol=4)


@functools.cache
def _module_at(name, path):
    # Results may hold the helpers' classes, which pickle knows by their modules' own names.
    if name.startswith("support."):
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(f"remote_{Path(path).stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def run_call(packed):
    module, path, name, args, kwargs = pickle.loads(packed)
    return getattr(_module_at(module, path), name)(*args, **kwargs)
