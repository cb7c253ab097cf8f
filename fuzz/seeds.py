"""A pytest plugin that saves small models, calls and weight files of the tests as seeds."""

import collections
import hashlib
import io
import json
from pathlib import Path

import numpy as np

import tenvoy as tv
from tenvoy._hosts.engine import Engine, jsonable
from tenvoy._hosts.native import NativeEngine

CORPUS = Path(__file__).resolve().parents[1] / "target/fuzz/corpus"
MOST_OF_A_KIND = 12
counts = collections.Counter()


def save(target, kind, data):
    counts[target, kind] += 1
    if len(data) <= 8192 and counts[target, kind] <= MOST_OF_A_KIND:
        (CORPUS / target).mkdir(parents=True, exist_ok=True)
        (CORPUS / target / hashlib.sha1(data).hexdigest()).write_bytes(data)


def record_calls():
    prepared, prepare, apply = {}, NativeEngine.op, NativeEngine.apply

    def op(engine, name, attrs):
        handle = prepare(engine, name, attrs)
        prepared[id(handle)] = name, attrs
        return handle

    def recording(engine, handle, *inputs):
        name, attrs = prepared.get(id(handle), ("", {}))
        layouts = [(None, ()) if value is None else engine.describe(value) for value in inputs]
        kind = (name, *attrs)
        small = all(
            code is None or (0 < code < 16 and np.prod(shape) < 4000) for code, shape in layouts
        )
        if name and small and counts["boundary", kind] < MOST_OF_A_KIND:
            lines = [
                name,
                json.dumps(jsonable(attrs)),
                json.dumps([[*layout, 0] for layout in layouts]),
                "",
            ]
            elements = (
                b"0" if value is None else engine.to_numpy(value).tobytes() or b"0"
                for value in inputs
            )
            save(
                "boundary",
                kind,
                "\n".join(lines).encode() + b"".join((e * 64)[:64] for e in elements),
            )
        return apply(engine, handle, *inputs)

    NativeEngine.op, NativeEngine.apply = op, recording
    # The plain versions of these shortcuts go through the two above.
    NativeEngine.apply_one, NativeEngine.evaluate = Engine.apply_one, Engine.evaluate


def record_models():
    load = tv.load

    def recording(source, *args, **options):
        model = load(source, *args, **options)
        if isinstance(source, bytes):
            save("onnx", len(source) // 16, source)
        return model

    tv.load = recording


def pytest_configure():
    record_calls()
    record_models()
    for dtype in (tv.float32, tv.bfloat16, tv.int64, tv.bool):
        file = io.BytesIO()
        tv.safetensors.save(
            {"a": tv.ones((2, 3), dtype), "b": tv.ones(0)}, file, metadata={"k": "v"}
        )
        save("weights", dtype, file.getvalue())
