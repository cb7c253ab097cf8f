"""What each command does. Its docstring is its help."""

from __future__ import annotations

import math
import os
import statistics
import time
from argparse import Namespace
from typing import Any, TypeAlias

import tenvoy as tv

from .. import _hosts
from .._hosts.allowance import Allowance
from .._io.files import write_whole
from .._model.source import Source
from .._model.text import inert, signature
from .._model.values import converted
from . import inputs, outputs

# The result for `--json`, and the text for a reader. With no result, the text suits either, and may
# be in pieces.
Report: TypeAlias = tuple[Any, str | list[str]]


def _limits(options: Namespace) -> dict[str, Any]:
    names = ("device", "threads", "memory_limit", "timeout")
    return {name: getattr(options, name, None) for name in names}


def run(options: Namespace) -> Report:
    """Run a model and print its outputs."""
    model = tv.load(options.model, **_limits(options))
    results = model.predict(inputs.read(options.inputs, model.inputs))
    allowance = Allowance(model._engine.memory_limit, model._engine.timeout)
    text = (outputs.as_json if options.json else outputs.as_text)(results, allowance)
    if options.output:
        allowance.renew()
        outputs.save(results, options.output, allowance)
    return None, text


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
