"""`torch.onnx`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import tenvoy as tv

from . import _modules

__all__ = ["export"]
__getattr__ = _modules.lacking(__name__)


def export(
    model: Any,
    args: Any,
    f: Any,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    dynamic_axes: Mapping[str, Any] | None = None,
    opset_version: int | None = None,
) -> None:
    """`tenvoy.export`, whose opset is 18. As in PyTorch, only `dynamic_axes` may vary."""
    if opset_version not in (None, 18):
        raise tv.UnsupportedError(f"onnx.export: it writes opset 18, not {opset_version}")
    names: Any = {"input_names": input_names, "output_names": output_names}
    tv.export(model, args, f, dynamic_axes=dynamic_axes or {}, **names)
