"""Makes a `Model` from a file, bytes or a URL."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Unpack

from .._hosts.devices import DeviceOptions, Target
from .._hosts.errors import InputError, InputTypeError
from .._hosts.limits import checked_memory_limit
from .background import Result, in_background
from .external import url_beside
from .model import Model
from .source import MAX_FILE_BYTES, AbsentDataError, Source, SourceLike, is_url


def load(
    source: SourceLike,
    device: Target | Sequence[Target] | None = None,
    *,
    threads: int | None = None,
    memory_limit: int | None = None,
    timeout: float | None = None,
    concurrency: int | None = None,
    allowed_ops: Iterable[str] | None = None,
    optimize: bool = True,
    external_data: Mapping[str, SourceLike] | None = None,
    **options: Unpack[DeviceOptions],
) -> Model:
    """Loads an ONNX model. Once this returns, the model no longer needs its files.

    Args:
        source: A path, bytes, a binary file object or a file descriptor.
        device: "native", "wasm", or a list of which the first that is here is used.
        threads: The threads for one call. For this and the next three, `None` is the default of
            the device.
        memory_limit: The bytes for the model and one call's work.
        timeout: The seconds for each call, and for each of reading and optimising the model.
        concurrency: The calls that may run at once. Others wait for their turn.
        allowed_ops: The ONNX ops that the model may use.
        optimize: False runs the graph as it was written.
        external_data: The files that hold the model's weights, by the names that it gives them.
            Each may be anything that `source` may. Others are looked for beside a path.
        **options: The device's affinity, cores, performance, priority and extensions. Also
            `precision`, which with "preferred_fp16" runs large products in 16 bits.

    Example:
        >>> model = tv.load("model.onnx", memory_limit=64 << 20, timeout=30)
        >>> [info.name for info in model.inputs]
        ['pixels']
    """
    if isinstance(allowed_ops, str):
        raise InputTypeError("allowed_ops must be a collection of op names, not one string")
    may_round = options.get("precision") == "preferred_fp16"
    if may_round and not optimize:
        raise InputError('precision="preferred_fp16" needs the optimiser, so not optimize=False')
    limits = {"threads": threads, "memory_limit": memory_limit, "timeout": timeout, **options}
    allowed = None if allowed_ops is None else list(allowed_ops)
    settings = {"optimize": bool(optimize), "allowed_ops": allowed, "may_round": may_round}
    return Model(Source(source, external_data), {"device": device, **limits}, settings, concurrency)


async def load_async(
    source: SourceLike,
    device: Target | Sequence[Target] | None = None,
    *,
    external_data: Mapping[str, SourceLike] | None = None,
    **options: Any,
) -> Model:
    """As `load`, in another thread where Python has them, and also from an http(s) URL.

    A value of `external_data` may be a URL too. External data that is not given there is fetched
    from the folder of the model's URL.
    """
    return await fetched_and_loaded(load, source, device, external_data, options)


async def fetched_and_loaded(
    load: Callable[..., Result],
    source: SourceLike,
    device: Target | Sequence[Target] | None,
    external_data: Mapping[str, SourceLike] | None,
    options: Mapping[str, Any],
) -> Result:
    """Fetches whatever is a URL, and calls `load`, or a function like it, in the background."""
    contents, timeout = await fetched(source, options.get("timeout")), options.get("timeout")
    if isinstance(external_data, Mapping):
        limit = checked_memory_limit(options.get("memory_limit")) or math.inf
        external_data = {
            name: await fetched(data, timeout, limit) for name, data in external_data.items()
        }
    job = functools.partial(load, contents, device, **options)
    try:
        return await in_background(functools.partial(job, external_data=external_data))
    except AbsentDataError as absent:
        if not is_url(source):
            raise
        urls, room = {at: url_beside(str(source), at) for at in absent.locations}, absent.room
    files: dict[str, Any] = dict(external_data or {})
    for location, url in urls.items():
        files[location] = await fetched(url, timeout, room)
        room -= len(files[location])
    return await in_background(functools.partial(job, external_data=files))


async def fetched(
    source: SourceLike, timeout: float | None = None, limit: float = MAX_FILE_BYTES
) -> SourceLike:
    """The bytes at `source` if that is a URL, or else `source` itself."""
    from .download import download

    return await download(str(source), limit, timeout) if is_url(source) else source
