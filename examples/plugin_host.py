"""A service that runs uploaded models, each in its own sandbox.

    python examples/plugin_host.py 8080
    curl -T examples/digits.onnx 127.0.0.1:8080/digits      # PUT loads a model
    curl -d @inputs.json 127.0.0.1:8080/digits              # POST runs it on {"name": [...]}
    curl -X DELETE 127.0.0.1:8080/digits

It has no authentication, so it listens on loopback only.
"""

import json
import math
import sys
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import numpy as np

import tenvoy as tv

MAX_MODELS = 16
MAX_UPLOAD = 64 << 20
# As JSON, a number takes many times its own size.
MAX_OUTPUT_ELEMENTS = 1 << 20
MEMORY_LIMIT = 256 << 20
TIMEOUT = 2.0

models: dict[str, tv.Model] = {}
models_lock = threading.Lock()


class RefusedError(Exception):
    """Its arguments are an HTTP status and a reason."""


class Handler(BaseHTTPRequestHandler):
    timeout = 30

    def do_PUT(self) -> None:
        self.respond(self.load)

    def do_POST(self) -> None:
        self.respond(self.predict)

    def do_DELETE(self) -> None:
        self.respond(lambda: {"deleted": models.pop(self.path, None) is not None})

    def load(self) -> Any:
        model = tv.load(self.body(), device="wasm", memory_limit=MEMORY_LIMIT, timeout=TIMEOUT)
        with models_lock:
            if len(models) >= MAX_MODELS and self.path not in models:
                raise RefusedError(HTTPStatus.INSUFFICIENT_STORAGE, "there are too many models")
            models[self.path] = model
        return {"inputs": [spec.name for spec in model.inputs]}

    def predict(self) -> Any:
        body, model = self.body(), models.get(self.path)
        if model is None:
            raise RefusedError(HTTPStatus.NOT_FOUND, "there is no such model")
        outputs = model.predict(json.loads(body))
        # An empty array can still have billions of empty rows.
        if sum(list_entries(output) for output in outputs.values()) > MAX_OUTPUT_ELEMENTS:
            raise RefusedError(HTTPStatus.UNPROCESSABLE_ENTITY, "the outputs are too large")
        return {name: output.tolist() for name, output in outputs.items()}

    def body(self) -> bytes:
        size = int(self.headers.get("Content-Length", 0))
        if not 0 <= size <= MAX_UPLOAD:
            raise RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "the body is too large")
        return self.rfile.read(size)

    def respond(self, action: Callable[[], Any]) -> None:
        try:
            status, text = HTTPStatus.OK, json.dumps(action())
        except RefusedError as refusal:
            status, text = refusal.args[0], json.dumps({"error": refusal.args[1]})
        except (tv.TenvoyError, ValueError, TypeError, RecursionError) as error:
            status = HTTPStatus.UNPROCESSABLE_ENTITY
            text = json.dumps({"error": str(error), "kind": type(error).__name__})
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text)))
        self.end_headers()
        self.wfile.write(text.encode())


def list_entries(output: Any) -> int:
    if not isinstance(output, np.ndarray):
        raise RefusedError(HTTPStatus.UNPROCESSABLE_ENTITY, "each output must be a tensor")
    return math.prod(max(size, 1) for size in output.shape) * max(output.ndim, 1)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()
