"""The devices of this installation, and the options that a model may give one."""

from __future__ import annotations

import operator
import os
import platform
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypedDict

from .. import _hosts
from . import Engine
from .errors import InputError, InputTypeError, UnsupportedError
from .limits import checked_memory_limit, checked_threads, checked_timeout

__all__ = ["Device", "devices", "set_eager_limits"]

_IDS = ("native", "wasm")
# Names that other runtimes have. In a list of targets they are passed over.
_ABSENT = ("nnrt", "gpu", "npu", "cuda", "webgpu")
_NICENESS = {"none": 0, "low": 10, "medium": 0, "high": -5}
# The share of the cores to use, and the microseconds for which an idle thread looks for work.
_PERFORMANCE = {"low": (0.0, 0), "medium": (0.5, 0), "high": (1.0, 500), "extreme": (1.0, 50_000)}
_MAX_SPIN_MICROSECONDS = 1_000_000


class Device(NamedTuple):
    """`name` or `id` may be given as a model's `device`."""

    id: int
    type: str
    name: str
    description: str


Target: TypeAlias = str | int | Device


class DeviceOptions(TypedDict, total=False):
    affinity: str
    cores: Sequence[int] | None
    precision: str
    performance: str
    priority: str
    extensions: Mapping[str, bytes | str | int] | None


def devices() -> list[Device]:
    """The devices that are here, the preferred one first. All of them run on the CPU.

    The description of `wasm` says how many threads it uses by default, and why.
    """
    from .wasm import PlatformGuest as Guest

    descriptions = {
        "native": f"{platform.machine()} machine code",
        "wasm": f"WebAssembly in {Guest.describe_threads()}",
    }
    return [
        Device(_IDS.index(name), "cpu", name, descriptions[name])
        for name in _hosts.available_devices()
    ]


def chosen_device(device: Target | Sequence[Target] | None) -> str:
    """The first target that is here."""
    listed = (
        [device] if isinstance(device, Device) or not isinstance(device, list | tuple) else device
    )
    names: list[Any] = [
        t.name if isinstance(t, Device) else _IDS[t] if t in (0, 1) else t for t in listed
    ]
    if not names or any(name not in (*_IDS, *_ABSENT, "cpu", None) for name in names):
        raise InputError(
            f'device must be "native", "wasm", "cpu" or a list of them, not {device!r}'
        )
    for name in names:
        if name in ("cpu", None, *_hosts.available_devices()):
            return _hosts.resolve_device(None if name == "cpu" else name)
    raise UnsupportedError(
        f"device {device!r} is absent: here are {list(_hosts.available_devices())}"
    )


def usable_cores(device: Target | Sequence[Target] | None) -> int:
    """The most threads that could run at once on a device."""
    if chosen_device(device) == "native":
        return os.cpu_count() or 1
    from .wasm import PlatformGuest

    return PlatformGuest.usable_cores()


def set_eager_limits(
    device: Target | None = None,
    *,
    timeout: float | None = None,
    memory_limit: float | None = None,
    threads: int | None = None,
) -> None:
    """Sets the limits of a device's eager tensors, which otherwise has a model's defaults.

    Call it before making the first tensor on that device. On `wasm`, `timeout` may change at any
    time. A limit that is left out stays as it is, and `math.inf` turns one off.

    Args:
        device: The default device if `None`.
        timeout: Seconds for each op.
        memory_limit: Bytes for all the tensors together.
        threads: Threads for one op.

    >>> tv.set_eager_limits("wasm", timeout=600)
    """
    _hosts.limit_shared_engine(chosen_device(device), threads, memory_limit, timeout)


def choice(option: str, value: Any, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{option} must be one of {list(allowed)}, not {value!r}")
    return value


def _core_speed(core: int) -> int:
    """The kernel's rating, or 0 where it gives none."""
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        if (path := Path(f"/sys/devices/system/cpu/cpu{core}/{name}")).is_file():
            return int(path.read_text())
    return 0


def _usable_cores(cores: Sequence[int] | None) -> list[int]:
    if not hasattr(os, "sched_getaffinity"):
        return list(range(os.cpu_count() or 1)) if cores is None else list(cores)
    usable = sorted(os.sched_getaffinity(0))
    if cores is None:
        return usable
    if not cores or not set(cores) <= set(usable):
        raise InputError(f"cores must be some of {usable}, not {cores!r}")
    return list(dict.fromkeys(map(operator.index, cores)))


def _spin(extensions: Mapping[str, Any]) -> int | None:
    if unknown := extensions.keys() - {"spin_microseconds"}:
        raise UnsupportedError(
            f'the native device has only the extension "spin_microseconds", not {sorted(unknown)}'
        )
    if not extensions:
        return None
    given = extensions["spin_microseconds"]
    text = given.decode(errors="replace") if isinstance(given, bytes) else str(given)
    if not text.isdecimal() or int(text) > _MAX_SPIN_MICROSECONDS:
        raise InputError(
            f"spin_microseconds must be from 0 to {_MAX_SPIN_MICROSECONDS}, not {given!r}"
        )
    return int(text)


def open_device(
    device: Target | Sequence[Target] | None = None,
    *,
    threads: int | None = None,
    memory_limit: float | None = None,
    timeout: float | None = None,
    affinity: str = "none",
    cores: Sequence[int] | None = None,
    precision: str = "enforce_fp32",
    performance: str = "none",
    priority: str = "none",
    extensions: Mapping[str, bytes | str | int] | None = None,
    **unknown: object,
) -> Engine:
    """A new engine on the first of the targets that is here. Each option acts or is refused."""
    if unknown:
        raise InputTypeError(f"there is no option {next(iter(unknown))!r}")
    name = chosen_device(device)
    # The caller acts on this one, since it belongs to the model rather than to its engine.
    choice("precision", precision, ("enforce_fp32", "preferred_fp16"))
    asked = {
        "affinity": choice("affinity", affinity, ("none", "big_first", "little_first")) != "none",
        "cores": cores is not None,
        "performance": choice("performance", performance, ("none", *_PERFORMANCE)) != "none",
        "priority": _NICENESS[choice("priority", priority, _NICENESS)],
        "extensions": extensions,
    }
    if not any(asked.values()):
        return _hosts.open_engine(name, threads=threads, memory_limit=memory_limit, timeout=timeout)
    if name != "native":
        option = next(option for option, given in asked.items() if given)
        raise UnsupportedError(f"the wasm device's threads are its host's, so it has no {option}")
    from .placed import PlacedEngine, Placement

    usable = _usable_cores(cores)
    share, spin = _PERFORMANCE.get(performance, (1.0, None))
    # The default count also knows of a container's quota.
    most = min(len(usable), _hosts.open_engine(name).threads)
    threads = checked_threads(threads) or max(1, int(most * share))
    if affinity != "none":
        usable = sorted(usable, key=_core_speed, reverse=affinity == "big_first")[:threads]
    pinned = frozenset(usable) if asked["affinity"] or asked["cores"] else None
    own_spin = _spin(extensions or {})
    placement = Placement(pinned, _NICENESS[priority], spin if own_spin is None else own_spin)
    limits = checked_memory_limit(memory_limit), checked_timeout(timeout)
    return PlacedEngine(threads, *limits).place(placement)
