"""Which weights are trained, and the names by which users can pick them."""

from __future__ import annotations

import fnmatch
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from .._core.dispatch import apply
from .._hosts.errors import InputError, InputTypeError
from .._model.text import inert
from .._onnx.outline import PRODUCTS, OnnxNode, Outline

Selector: TypeAlias = Iterable[str] | Callable[[str], bool] | None

# The names that PyTorch's exporters give to constants and to the weights that they have transposed.
_MADE_UP = re.compile(
    r"(val|scalar_tensor_default|.*onnx::\w+|.*_output)_\d+|scalar_tensor_default"
)
# From these inputs on, an op takes limits or scales, which gradients should not move.
_FIRST_SETTING = {"Clip": 1, "Pad": 1, "QuantizeLinear": 1, "DequantizeLinear": 1}
# Of a node's name, which any number of weights may share, only this much is matched and shown.
_MAX_NAME = 1000


class Row(NamedTuple):
    """One weight, as a summary lists it."""

    name: str
    shape: tuple[int, ...]
    trained: bool
    # Empty if the weight's own name tells it, or the file does not.
    layer: str


def learnable(outline: Outline) -> list[str]:
    """The weights but for statistics, settings, masks of infinities and PyTorch's constants."""
    fixed = outline.settings | outline.statistics
    for node in outline.nodes:
        if node.op_type in _FIRST_SETTING:
            fixed.update(node.message.inputs[_FIRST_SETTING[node.op_type] :])
    return [
        name
        for name, weight in outline.timed(outline.weights.items())
        if name not in fixed
        and (weight.ndim or not _MADE_UP.fullmatch(name))
        and not apply("any", apply("isinf", weight))
    ]


def _readers(outline: Outline) -> dict[str, list[OnnxNode]]:
    readers = defaultdict(list)
    for node in outline.nodes:
        for name in {*node.message.inputs, *node.message.captured}:
            readers[name].append(node)
    return readers


def _layer(node: OnnxNode, readers: dict[str, list[OnnxNode]]) -> str:
    """The path of the PyTorch module that a node came from, such as "encoder.layer.5.query"."""
    # torch.onnx notes the modules around a node, outermost first, and then the node itself.
    if len(scopes := re.findall(r"'([^']*)'", node.scopes)) > 1:
        return str(scopes[-2])
    # Its older exporter names a node by that path.
    if node.name.startswith("/"):
        return node.name[1:].rpartition("/")[0].replace("/", ".")
    # Where a tool has stripped the notes, a product's bias still has the layer's name.
    following = readers.get(node.message.outputs[0], []) if node.op_type in PRODUCTS else []
    sums = [reader for reader in following[:1] if reader.op_type == "Add"]
    biases = [
        name for n in (node, *sums) for name in n.message.inputs[:3] if name.endswith(".bias")
    ]
    # The exporter stores equal biases once, under the name of any one of them.
    return biases[0].removesuffix(".bias") if biases and len(readers[biases[0]]) == 1 else ""


def _other_names(outline: Outline, names: Iterable[str]) -> dict[str, list[str]]:
    """The names of the nodes and layers that use each weight, and the one that PyTorch had."""
    readers = _readers(outline)
    layers = {id(node): _layer(node, readers)[:_MAX_NAME] for node in outline.timed(outline.nodes)}
    found: dict[str, list[str]] = defaultdict(list)
    for name in names:
        made_up = _MADE_UP.fullmatch(name)
        # Such a number is a constant, which all the layers share.
        for node in () if made_up and outline.weights[name].size == 1 else readers.get(name, ()):
            layer = layers[id(node)]
            renamed = made_up and layer and node.op_type in PRODUCTS
            found[name] += filter(
                None, [f"{layer}.weight" if renamed else "", layer, node.name[:_MAX_NAME]]
            )
    return found


def chosen(outline: Outline, asked: Selector) -> list[str]:
    """The names of the weights that `load_train`'s argument `trainable` picks."""
    candidates = learnable(outline)
    if asked is None:
        # A lone number is far more often a constant, such as an epsilon, than a weight.
        names = [name for name in candidates if outline.weights[name].ndim]
    elif callable(asked):
        names = list(filter(asked, candidates))
    else:
        matched = _matching(outline, candidates, [asked] if isinstance(asked, str) else asked)
        names = [name for name in outline.weights if name in matched]
    if not names:
        raise InputError("the model has no float weights to train, or none was chosen")
    return names


def _matching(outline: Outline, candidates: list[str], patterns: Iterable[str]) -> set[str]:
    others, matched = _other_names(outline, candidates), set()
    for pattern in patterns:
        if not isinstance(pattern, str):
            raise InputTypeError(f"trainable: expected names or patterns, got {pattern!r}")
        if pattern in outline.weights and pattern not in outline.settings:
            matched.add(pattern)
            continue
        fits = re.compile(fnmatch.translate(pattern)).match
        found = [name for name in candidates if any(map(fits, [name, *others[name]]))]
        if not found:
            raise InputError(
                f"trainable: {pattern!r} matches none of the weights, such as {candidates[-5:]}"
            )
        matched.update(found)
    return matched


def rows(outline: Outline) -> list[Row]:
    """The weights that are trained or could be, with the layer of each that PyTorch renamed."""
    listed = set(learnable(outline))
    others = _other_names(outline, filter(_MADE_UP.fullmatch, outline.weights))
    return [
        Row(name, weight.shape, weight.requires_grad, next(iter(others[name]), ""))
        for name, weight in outline.weights.items()
        if name in listed or weight.requires_grad
    ]


def headline(listed: list[Row]) -> str:
    trained = [row for row in listed if row.trained]
    some, every = (sum(math.prod(row.shape) for row in part) for part in (trained, listed))
    return f"training {len(trained)} of {len(listed)} weights: {some:,} of {every:,} numbers"


def summary(listed: list[Row]) -> str:
    lines = (
        f"{'trained' if row.trained else 'frozen':<9}{list(row.shape)!s:<20}{row.name}"
        + (f" ({row.layer})" if row.layer else "")
        for row in listed
    )
    return "\n".join([headline(listed), *map(inert, lines)])
