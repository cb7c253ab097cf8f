"""Calls a JavaScript function in Node, from any host."""

import base64
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from support.oracle import oracle


def _encode(value):
    array = np.asarray(value)
    if array.dtype == object:
        raise TypeError(f"cannot send {type(value).__name__} to Node")
    if isinstance(value, np.generic):
        return value.item()
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "base64": data}


def _decode(entry):
    if "base64" not in entry:
        return entry
    data = bytearray(base64.b64decode(entry["base64"]))
    return np.frombuffer(data, entry["dtype"]).reshape(entry["shape"])


@oracle
def in_node(script, argument=None):
    """Gives `await f(argument, {medianTime})`, where `f` is the default export of the .mjs file.

    Both values are JSON, in which an array is `{dtype, shape, data}` with a typed array as `data`.
    """
    with tempfile.TemporaryDirectory() as folder:
        exchange = Path(folder, "exchange.json")
        exchange.write_text(json.dumps(argument, default=_encode, allow_nan=False))
        subprocess.run(["node", Path(__file__).with_suffix(".mjs"), script, exchange], check=True)
        return json.loads(exchange.read_text(), object_hook=_decode)
