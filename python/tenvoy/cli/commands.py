"""What each command does. Its docstring is its help."""

from __future__ import annotations

import dataclasses
import io
import math
import os
import statistics
import time
import zipfile
from argparse import Namespace
from typing import Any, TypeAlias

import numpy as np

import tenvoy as tv

from .. import _hosts
from .._hosts.dtypes import DType
from .._io.files import write_whole
from .._model.source import Source
from .._model.text import inert, signature
from .._model.values import converted
from . import inputs

# The result for `--json`, and for a reader.
Report: TypeAlias = tuple[Any, str]


def jsonable(value: Any) -> Any:
    """A complex number becomes a pair, and NaN and infinity text, since JSON has none of them."""
    if isinstance(value, DType):
        return value.name
    if dataclasses.is_dataclass(value):
        return vars(value)
    array = np.asarray(value)
    # It costs a model nothing to give billions of empty rows.
    if array.size == 0:
        return []
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], axis=-1)
    if array.dtype.kind in "fV":
        array = array.astype(float)
        if not (finite := np.isfinite(array)).all():
            array = np.where(finite, array.astype(object), array.astype(str))
    return array.tolist()


def _limits(options: Namespace) -> dict[str, Any]:
    names = ("device", "threads", "memory_limit", "timeout")
    return {name: getattr(options, name, None) for name in names}


def _shown(value: Any) -> str:
    if not isinstance(value, np.ndarray):
        return inert(repr(value))
    lines = np.array2string(value, precision=6, threshold=200).splitlines()
    dtype = "string" if value.dtype == object else value.dtype
    return "\n".join([f"{dtype}{list(value.shape)}", *map(inert, lines)])


def _save(outputs: dict[str, Any], path: str) -> None:
    for name, value in outputs.items():
        if not isinstance(value, np.ndarray):
            raise tv.UnsupportedError(f"the output {name!r} is no tensor, so only --json gives it")
    # `np.savez` would take outputs called "file" or "allow_pickle" for its own arguments.
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                plain = array.astype(str) if array.dtype == object else array
                np.save(member, plain.astype(np.float32) if plain.dtype.kind == "V" else plain)
    write_whole(path, [file.getbuffer()])


def run(options: Namespace) -> Report:
    """Run a model and print its outputs."""
    model = tv.load(options.model, **_limits(options))
    outputs = model.predict(inputs.read(options.inputs, model.inputs))
    if options.output:
        _save(outputs, options.output)
    return outputs, "\n".join(f"{inert(name)}: {_shown(value)}" for name, value in outputs.items())


def inspect(options: Namespace) -> Report:
    """Read a model in the sandbox, and print its inputs, outputs and ops."""
    options.device = "wasm"
    model = tv.load(options.model, optimize=False, **_limits(options))
    about = model.metadata
    opsets = [f"{domain or 'ai.onnx'} {version}" for domain, version in about["opsets"].items()]
    ops = sorted(about["ops"].items(), key=lambda item: -item[1])
    lines = [f"producer: {about['producer_name']} {about['producer_version']}".strip()]
    lines.append(f"opsets: {', '.join(opsets)}")
    for side, infos in (("inputs", model.inputs), ("outputs", model.outputs)):
        lines += [f"{side}:", *(f"  {info.name}: {signature(info)}" for info in infos)]
    lines += ["ops:", *(f"  {op}: {count}" for op, count in ops)]
    data = {"inputs": model.inputs, "outputs": model.outputs, **about}
    return data, "\n".join(map(inert, lines))


def bench(options: Namespace) -> Report:
    """Time a model, on the given inputs and random ones for the rest."""
    if not 0 <= options.seconds < math.inf:
        raise tv.InputError(f"--seconds must be 0 or more, not {options.seconds}")
    start = time.perf_counter()
    model = tv.load(options.model, **_limits(options))
    load = time.perf_counter() - start
    feeds = inputs.read(options.inputs, model.inputs)
    rest = [info for info in model.inputs if info.name not in feeds]
    feeds |= inputs.made_up(rest, dict(options.size), model._engine.memory_limit)
    # Converted once, so that the time is the model's and not that of reading lists.
    feeds |= {i.name: converted(feeds[i.name], i) for i in model.inputs}
    model.predict(feeds)
    times: list[float] = []
    end = time.perf_counter() + options.seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        model.predict(feeds)
        times.append(time.perf_counter() - start)
    median, threads = statistics.median(times), model._engine.threads
    data = {"device": model.device, "threads": threads, "runs": len(times)}
    data |= {"load_seconds": load, "median_seconds": median, "min_seconds": min(times)}
    text = (
        f"{model.device}, {threads} thread{'s' * (threads > 1)}: median {median * 1e3:.4g} ms, "
        f"best {min(times) * 1e3:.4g} ms of {len(times)} runs; loaded in {load * 1e3:.4g} ms"
    )
    if options.profile:
        profile = model.profile(feeds)
        data["ops"], text = profile.ops, f"{text}\n\n{profile}"
    return data, text


def quantize(options: Namespace) -> Report:
    """Write a copy of a model with 8-bit or 4-bit weights."""
    from .._onnx.quantization import schemes
    from .._training import exporting
    from .._training.network import Network, outlined

    scheme = options.scheme or ("full" if options.calibration else "weight")
    schemes.check(scheme, options.calibration is not None)
    before = os.path.getsize(options.model)
    outline = outlined(Source(options.model), _limits(options), None)
    network = Network(outline, outline.output_names)
    batches = [inputs.read([path], network.inputs) for path in options.calibration or ()]
    message, report = exporting.for_inference(network, network.output_names, scheme, batches)
    write_whole(options.output, message)
    after = os.path.getsize(options.output)
    data = {"output": options.output, "bytes_before": before, "bytes_after": after, **vars(report)}
    return data, f"wrote {inert(options.output)}: {after:,} bytes, from {before:,}\n{report}"


def devices(options: Namespace) -> Report:
    """List the devices, with their instruction sets and threads."""
    found = []
    for device in tv.devices():
        engine = _hosts.open_engine(device.name)
        simd = engine.to_json(engine.run("engine_info")[0])["simd"]
        default = device.name == _hosts.resolve_device(None)
        found.append(
            device._asdict() | {"simd": simd, "threads": engine.threads, "default": default}
        )
    lines = (
        "{name}: {description}, {simd}, threads: {threads}".format(**device)
        + " (default)" * bool(device["default"])
        for device in found
    )
    return found, "\n".join(lines)
