"""A service that runs uploaded models, each in its own sandbox, within one memory budget.

    pip install aiohttp
    python examples/plugin_host.py 8080
    curl -T examples/digits.onnx 127.0.0.1:8080/digits      # PUT stores and loads a model
    curl -d @inputs.json 127.0.0.1:8080/digits              # POST runs it on {"name": [...]}
    curl 127.0.0.1:8080/                                    # GET gives the figures
    curl -X DELETE 127.0.0.1:8080/digits

It has no authentication, so it listens on loopback only. `--help` lists the limits.
"""

import argparse
import asyncio
import collections
import contextlib
import json
import math
import socket
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from aiohttp import web

import tenvoy as tv

MEGABYTE = 1 << 20
# JSON is read and written on the event loop, where every tenant waits for it.
MAX_REQUEST = MEGABYTE
MAX_OUTPUT_ELEMENTS = 1 << 16
# The part of the budget that running calls may take from idle models.
ACTIVE_SHARE = 0.75


class RefusedError(Exception):
    """Its arguments are an HTTP status and a reason."""


@dataclass
class Tenant:
    """A stored model, which is loaded whenever it is needed."""

    path: Path
    model: tv.Model | None = None
    # The bytes that it held when it was last measured.
    memory: int = 0
    is_active: bool = False
    requests: int = 0
    last_used: float = 0.0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    def measure(self) -> None:
        self.memory = self.model.stats().memory if self.model else 0

    def unload(self) -> None:
        if self.model:
            self.model.close()
        self.model, self.memory = None, 0


class Host:
    def __init__(self, limits: argparse.Namespace, store: Path) -> None:
        self.limits, self.store = limits, store
        self.tenants = {path.stem: Tenant(path) for path in store.glob("*.onnx")}
        self.counts: collections.Counter[str] = collections.Counter()
        self.requests = 0
        self.room_was_made = asyncio.Event()
        # An active model may fill its sandbox, and then have as much again copied out of it.
        self.active_charge = 2 * limits.memory_limit

    def charged(self) -> int:
        return sum(self.active_charge if t.is_active else t.memory for t in self.tenants.values())

    def make_room(self, tenant: Tenant) -> bool:
        """Unloads idle models, the least recently used first, until `tenant` can be active."""
        # If a burst could evict every idle model, reloading them would make it last.
        active = sum(t.is_active for t in self.tenants.values())
        if active and (active + 1) * self.active_charge > ACTIVE_SHARE * self.limits.budget:
            return False
        most = self.limits.budget - self.active_charge + tenant.memory
        if self.charged() <= most:
            return True
        others = [t for t in self.tenants.values() if t.model and t is not tenant]
        idle = sorted((t for t in others if not t.is_active), key=lambda t: t.last_used)
        # An idle model gives back its working memory by itself, which may be enough.
        for other in idle:
            other.measure()
        excess = self.charged() - most
        if excess > sum(other.memory for other in idle):
            return False
        for other in idle:
            if excess > 0:
                excess -= other.memory
                other.unload()
                self.counts["evictions"] += 1
        return True

    @contextlib.contextmanager
    def queued(self, name: str, tenant: Tenant) -> Any:
        """Counts a request, or refuses it at once if too many are waiting."""
        if tenant.requests >= self.limits.tenant_queue:
            raise RefusedError(429, "this model has too many requests")
        if self.requests >= self.limits.queue:
            raise RefusedError(503, "the service has too many requests")
        tenant.requests += 1
        self.requests += 1
        try:
            yield
        finally:
            tenant.requests -= 1
            self.requests -= 1
            if not (tenant.requests or tenant.path.exists()):
                del self.tenants[name]

    @contextlib.asynccontextmanager
    async def turn(self, tenant: Tenant) -> AsyncIterator[None]:
        """Waits for the tenant's earlier requests, and for room in the budget."""
        async with contextlib.AsyncExitStack() as stack:
            async with asyncio.timeout(self.limits.patience):
                await stack.enter_async_context(tenant.lock)
                while not self.make_room(tenant):
                    self.room_was_made.clear()
                    await self.room_was_made.wait()
            tenant.is_active = True
            try:
                yield
            finally:
                tenant.is_active, tenant.last_used = False, time.monotonic()
                tenant.measure()
                self.room_was_made.set()

    async def load(self, path: Path) -> tv.Model:
        limits = {"memory_limit": self.limits.memory_limit, "timeout": self.limits.timeout}
        # Given a file and not its path, a model cannot name its neighbours as external data.
        with path.open("rb") as file:
            return await tv.load_async(file, "wasm", threads=1, **limits)

    def find(self, request: web.Request) -> tuple[str, Tenant]:
        name = request.match_info["name"]
        if name not in self.tenants:
            raise RefusedError(404, "there is no such model")
        return name, self.tenants[name]

    async def put(self, request: web.Request) -> Any:
        name = request.match_info["name"]
        if name not in self.tenants and len(self.tenants) >= self.limits.models:
            raise RefusedError(507, "there are too many models")
        tenant = self.tenants.get(name) or Tenant(self.store / f"{name}.onnx")
        with self.queued(name, tenant), tempfile.TemporaryDirectory(dir=self.store) as folder:
            self.tenants[name] = tenant
            upload = Path(folder, "upload")
            async with asyncio.timeout(self.limits.patience):
                await save_body(request, upload, self.limits.memory_limit)
            async with self.turn(tenant):
                # If the new model is refused, the old one is loaded again at its next request.
                tenant.unload()
                tenant.model = model = await self.load(upload)
                upload.replace(tenant.path)
        return {"inputs": [info.name for info in model.inputs[:1000]]}

    async def post(self, request: web.Request) -> Any:
        name, tenant = self.find(request)
        with self.queued(name, tenant):
            async with asyncio.timeout(self.limits.patience):
                body = await request.read()
            async with self.turn(tenant):
                if not tenant.path.exists():
                    raise RefusedError(404, "there is no such model")
                tenant.model = tenant.model or await self.load(tenant.path)
                # If the client goes away, this handler is cancelled, and that stops the call.
                return as_lists(await tenant.model.predict_async(json.loads(body)))

    async def delete(self, request: web.Request) -> Any:
        name, tenant = self.find(request)
        with self.queued(name, tenant):
            async with tenant.lock:
                tenant.unload()
                tenant.path.unlink(missing_ok=True)
        return {"deleted": True}

    async def figures(self, _: web.Request) -> Any:
        """A model's own figures count from when it was last loaded."""
        loaded = {name: t.model.stats()._asdict() for name, t in self.tenants.items() if t.model}
        return {
            "budget": self.limits.budget,
            "charged": self.charged(),
            "memory": sum(stats["memory"] for stats in loaded.values()),
            "requests_in_hand": self.requests,
            "stored": len(self.tenants),
            "counts": self.counts,
            "loaded": loaded,
        }

    def as_handler(self, action: Callable[[web.Request], Awaitable[Any]]) -> Any:
        async def handle(request: web.Request) -> web.Response:
            try:
                status, answer = 200, await action(request)
            except RefusedError as refusal:
                status, answer = refusal.args[0], {"error": refusal.args[1]}
            except (tv.TenvoyError, ValueError, TypeError, RecursionError) as error:
                status, answer = 422, {"error": str(error)[:2000], "kind": type(error).__name__}
            except TimeoutError:
                status, answer = 503, {"error": "the request waited too long"}
            self.counts[f"status {status}"] += 1
            return web.json_response(answer, status=status)

        return handle

    def application(self) -> web.Application:
        application = web.Application(client_max_size=MAX_REQUEST)
        application.router.add_get("/", self.as_handler(self.figures))
        # The name becomes a file's, so it is held to what is safe there.
        model = application.router.add_resource("/{name:[a-z0-9_-]{1,64}}")
        for method, action in {"PUT": self.put, "POST": self.post, "DELETE": self.delete}.items():
            model.add_route(method, self.as_handler(action))
        return application


async def save_body(request: web.Request, path: Path, limit: int) -> None:
    with path.open("wb") as file:
        async for chunk in request.content.iter_any():
            if file.tell() + len(chunk) > limit:
                raise RefusedError(413, "the model is too large")
            file.write(chunk)


def as_lists(outputs: dict[str, Any]) -> dict[str, Any]:
    arrays = list(outputs.values())
    if not all(isinstance(array, np.ndarray) and array.dtype.kind in "biuf" for array in arrays):
        raise RefusedError(422, "each output must be a tensor of numbers")
    # An empty array can still have billions of empty rows.
    entries = (math.prod(max(size, 1) for size in x.shape) * max(x.ndim, 1) for x in arrays)
    if sum(entries) > MAX_OUTPUT_ELEMENTS:
        raise RefusedError(422, "the outputs are too large")
    return {name: array.tolist() for name, array in outputs.items()}


def parse_arguments() -> argparse.Namespace:
    def megabytes(text: str) -> int:
        return int(text) * MEGABYTE

    parser = argparse.ArgumentParser(formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("port", type=int, nargs="?", default=8080, help="0 picks a free one")
    add("--store", type=Path, help="a folder in which the models outlast the service")
    add("--budget", type=megabytes, default="4096", help="MiB for all models together")
    add("--memory-limit", type=megabytes, default="128", help="MiB for a model and one call")
    add("--timeout", type=float, default=2.0, help="seconds for a call or a load")
    add("--patience", type=float, default=20.0, help="seconds that a request may wait")
    add("--queue", type=int, default=256, help="requests in hand, in all")
    add("--tenant-queue", type=int, default=16, help="requests in hand, for one model")
    add("--models", type=int, default=1000, help="stored models")
    limits = parser.parse_args()
    if limits.budget < 2 * limits.memory_limit:
        parser.error("the budget must be at least twice the memory limit")
    return limits


def main() -> None:
    limits = parse_arguments()
    # The first use of the sandbox compiles it, which no request should wait for.
    tv.zeros(1, device="wasm")
    with tempfile.TemporaryDirectory() as temporary:
        store = limits.store or Path(temporary)
        store.mkdir(parents=True, exist_ok=True)
        listener = socket.create_server(("127.0.0.1", limits.port))
        print(f"listening on 127.0.0.1:{listener.getsockname()[1]}", flush=True)
        application = Host(limits, store).application()
        web.run_app(application, sock=listener, handler_cancellation=True, print=None)


if __name__ == "__main__":
    main()
