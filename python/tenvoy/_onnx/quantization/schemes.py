"""The values of `quantization=`, and what each does to a graph."""

from __future__ import annotations

from collections.abc import Iterable

from ..._hosts.devices import choice
from ..._hosts.errors import InputError, UnsupportedError
from . import calibrated, products
from .report import QuantizationReport
from .rewrite import Rewrite
from .weights import store_as_int8

# Each scheme, and the first opset of ONNX that has the ops which it writes.
FIRST_OPSETS = {"dynamic": 11, "int4": 7, "full": 10, "weight": 7}


def check(scheme: str | None, is_calibrated: bool) -> None:
    if scheme is not None:
        choice("quantization", scheme, FIRST_OPSETS)
    if (scheme == "full") != is_calibrated:
        raise InputError('quantization="full" and calibration, batches of inputs, go together')


def quantize(
    graph: Rewrite, scheme: str, calibration: Iterable[object], probe: calibrated.Probe
) -> QuantizationReport:
    if graph.opset < FIRST_OPSETS[scheme]:
        raise UnsupportedError(
            f"quantization={scheme!r} needs opset {FIRST_OPSETS[scheme]} of ONNX, "
            f"and the model has opset {graph.opset}"
        )
    if scheme == "full":
        calibrated.quantize(graph, calibration, probe)
    elif scheme == "weight":
        store_as_int8(graph, list(graph.tensors), fusable=False)
        for node in graph.products:
            graph.keep_float(node, '"weight" only makes the file smaller; "dynamic" is faster too')
    else:
        (products.Dynamic if scheme == "dynamic" else products.Int4)(graph).quantize()
    return graph.finish()
