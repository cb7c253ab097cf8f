"""An ONNX model as the engine outlines it: its messages, its weights and its primitive ops."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from .._core.tensor import Tensor
from .._hosts import Engine
from .._hosts.allowance import Allowance
from .._hosts.errors import InputError, ModelError, UnsupportedError
from .._model.source import Source
from .._tracing.program import Program, Step, attribute
from . import protobuf

Item = TypeVar("Item")

# The metadata entry of a resumable file, and the start of its own initializers' names.
STATE_KEY = "tenvoy.training"

# The ops that multiply their first input by their second, which is usually a weight.
PRODUCTS = frozenset({"Conv", "ConvTranspose", "Gemm", "MatMul"})


class OnnxNode(NamedTuple):
    # Empty outside the default domain.
    op_type: str
    name: str
    # The attributes that are single numbers, and a transpose's order.
    numbers: dict[str, Any]
    # The PyTorch modules that it came from, as torch.onnx lists them, or nothing.
    scopes: str
    message: protobuf.Node


class Outline:
    def __init__(self, engine: Engine, source: Source, allowed_ops: Sequence[str] | None) -> None:
        # Whoever goes through the model's nodes or weights checks this as they go.
        self.allowance = Allowance(engine.memory_limit, engine.timeout)
        reader = source.read_into(engine)
        text, encoded, *attached = engine.run("outline_onnx", reader, allowed_ops=allowed_ops)
        outline, messages = engine.to_json(text), engine.to_numpy(encoded).data
        self._attached = [Tensor(engine, handle) for handle in attached]

        def message(span: list[int]) -> protobuf.Message:
            return [messages[span[0] : span[1]]]

        self.engine = engine
        self.description: dict[str, Any] = outline["model"]
        self.input_names = [entry["name"] for entry in self.description["inputs"]]
        self.output_names = [entry["name"] for entry in self.description["outputs"]]
        self.header, self.graph_header = (
            message(outline["header"]),
            message(outline["graph_header"]),
        )
        self.declarations = {name: message(span) for name, span in outline["declarations"].items()}
        # One of a dtype that tensors lack stays encoded.
        self.initializers: dict[str, Tensor | protobuf.Message] = {
            name: self._attached[held] if isinstance(held, int) else message(held)
            for name, held in outline["initializers"]
        }
        floats = {
            name: held
            for name, held in self.timed(self.initializers.items())
            if isinstance(held, Tensor) and held.dtype.kind == "f"
        }
        self.saved_recipe: str | None = self.description["metadata"]["properties"].pop(
            STATE_KEY, None
        )
        self.saved_state = {
            name: held for name, held in floats.items() if name.startswith(STATE_KEY)
        }
        self.weights = {name: held for name, held in floats.items() if name not in self.saved_state}
        for name in self.saved_state:
            del self.initializers[name]
        if not self.output_names:
            raise ModelError("the model has no outputs")
        self.nodes = [
            OnnxNode(
                node["op_type"],
                node["name"],
                node["numbers"],
                node["scopes"],
                message=protobuf.Node(
                    message(node["operation"]),
                    node["inputs"],
                    node["outputs"],
                    sorted({*node["reads"]} - {*node["inputs"]}),
                ),
            )
            for node in self.timed(outline["nodes"])
        ]
        self.values: dict[str, int] = outline["names"]
        read = (
            name for node in self.nodes for name in (*node.message.inputs, *node.message.captured)
        )
        if "" in floats or not self.saved_state.keys().isdisjoint([*read, *self.output_names]):
            raise ModelError(f"a weight has no name, or one that starts with {STATE_KEY!r}")
        # Every constant tensor of the program and its bodies.
        self.constants: list[Tensor] = []
        # Its inputs are the model's, then its weights.
        self.program = self._program(outline["graph"])
        self.program.inputs = [self.values[name] for name in (*self.input_names, *self.weights)]
        self.statistics = self._statistics()
        self._find_settings()
        del self._attached

    def timed(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yields `items` until the deadline of the current call, and then raises."""
        for item in items:
            self.allowance.check()
            yield item

    def _decoded(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self._decoded(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "float" in value:
            return float(value["float"])
        self.constants.append(self._attached[value["tensor"]])
        return self.constants[-1]

    def _program(self, graph: dict[str, Any]) -> Program:
        constants = {value: self._decoded(held) for value, held in graph["constants"]}
        steps = []
        for op, attrs, inputs, outputs, computed, bodies, name in self.timed(graph["nodes"]):
            decoded = {key: self._decoded(value) for key, value in attrs.items()}
            decoded = {key: attribute(value) for key, value in decoded.items()}
            decoded.update((key, self._program(body)) for key, body in bodies.items())
            steps.append(Step(op, decoded, inputs, outputs, computed, name=name))
        return Program(graph["inputs"], constants, steps, graph["outputs"])

    def _statistics(self) -> set[str]:
        """The weights that are a batch norm's running statistics or a dropout's ratio."""
        found = set(_tracked(self.program))
        return {name for name in self.weights if self.values[name] in found}

    def _find_settings(self) -> None:
        """Finds the floats, such as a resize's scales, that are read as numbers."""
        read: set[int] = set()
        for step in reversed(self.program.steps):
            read.update(step.computed.values(), step.inputs[1:] if step.op == "dropout" else ())
            if step.op not in ("shape", "size") and not read.isdisjoint(step.outputs):
                read.update(step.inputs[:1] if step.op == "cast_like" else step.inputs)
        # Where shapes depend on what the model computes, as with durations, these are true weights.
        if read.isdisjoint(self.values[name] for name in self.input_names):
            self.settings = {name for name in self.weights if self.values[name] in read}
        else:
            direct = {value for step in self.program.steps for value in step.computed.values()}
            self.settings = {name for name in self.weights if self.values[name] in direct}

    def require_tensors(self) -> None:
        """Raises unless the model can run op by op, which takes and gives only numbers."""
        sides = self.description["inputs"] + self.description["outputs"]
        if self.description["has_string_table"] or any(
            entry["containers"] or entry["dtype"] == "string" for entry in sides
        ):
            raise UnsupportedError(
                "a model is trained or calibrated only if its inputs and outputs are tensors "
                "of numbers"
            )

    def pruned(self, names: Iterable[str]) -> Program:
        names = list(names)
        if unknown := [name for name in names if name not in self.values]:
            raise InputError(f"the model has no tensors named {unknown}")
        return self.program.pruned(self.values[name] for name in names)

    def inputs_read(self, program: Program) -> list[str]:
        read = {*program.outputs, *(value for step in program.steps for value in step.reads())}
        return [name for name in self.input_names if self.values[name] in read]


def _tracked(program: Program) -> Iterator[int]:
    """The values that batch norms and dropouts take for statistics and ratios, in bodies too."""
    for step in program.steps:
        if step.op in ("batch_norm", "dropout"):
            yield from step.inputs[1:3]
        for name, body in step.attrs.items():
            if isinstance(body, Program):
                # A body's last inputs are its step's, except that a branch lists its two in turn.
                given = step.inputs[: 1 + len(body.inputs)] if name == "then" else step.inputs
                outer = dict(zip(body.inputs[::-1], given[::-1], strict=False))
                yield from (outer[value] for value in _tracked(body) if value in outer)
