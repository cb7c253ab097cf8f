"""Has `import onnxruntime` give `tenvoy.ort`, for packages that cannot be changed."""

from __future__ import annotations

import importlib
import sys
import warnings

_NAME = "onnxruntime"
_SUBMODULES = (
    "capi",
    "capi.onnxruntime_inference_collection",
    "capi.onnxruntime_pybind11_state",
    "transformers",
    "transformers.io_binding_helper",
)


def install() -> None:
    """Makes `import onnxruntime` give `tenvoy.ort`, for the rest of this process.

    Call it before importing the packages that use onnxruntime, which itself need not be installed.
    """
    own = importlib.import_module("tenvoy.ort")
    if sys.modules.get(_NAME) is own:
        return
    if sys.modules.get(_NAME):
        message = "onnxruntime was imported before install(): modules that have it go on using it"
        warnings.warn(message, stacklevel=2)
    for name in [name for name in sys.modules if name.partition(".")[0] == _NAME]:
        del sys.modules[name]
    sys.modules[_NAME] = own
    for name in _SUBMODULES:
        sys.modules[f"{_NAME}.{name}"] = importlib.import_module(f"tenvoy.ort.{name}")
    sys.meta_path.append(importlib.import_module("tenvoy.ort._distribution").Finder())
