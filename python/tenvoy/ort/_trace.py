"""A session's profile, as the Chrome trace that onnxruntime writes."""

from __future__ import annotations

import contextlib
import copy
import json
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from .._model.model import Model


class Trace:
    """Times each run. The nodes are timed at the end, on the last run's inputs."""

    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        self._path = f"{prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._origin = time.perf_counter()
        self._events: list[dict[str, Any]] = []
        self._feeds: Mapping[str, Any] | None = None

    @contextlib.contextmanager
    def timing(self, feeds: Mapping[str, Any]) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._add("Session", "model_run", start, time.perf_counter() - start)
        self._feeds = copy.deepcopy(dict(feeds))

    def write(self, model: Model) -> str:
        """Gives the file's path."""
        start = time.perf_counter()
        for node in [] if self._feeds is None else model.profile(self._feeds, runs=1).nodes:
            self._add("Node", f"{node.name}_kernel_time", start, node.seconds, op_name=node.op)
            start += node.seconds
        with open(self._path, "w", encoding="utf-8") as file:
            json.dump(self._events, file)
        return self._path

    def _add(self, category: str, name: str, start: float, seconds: float, **args: str) -> None:
        times = {"ts": round((start - self._origin) * 1e6), "dur": round(seconds * 1e6)}
        track = {"pid": os.getpid(), "tid": 0, "ph": "X"}
        self._events.append({"cat": category, "name": name, **times, **track, "args": args})
