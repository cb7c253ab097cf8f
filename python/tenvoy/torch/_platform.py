"""The calls that scripts make about devices, precision and compilers. There is only the CPU."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import tenvoy as tv

from ._modules import module, unavailable
from ._types import check_device, device

__all__ = ["accelerator", "amp", "autocast", "backends", "compile", "cuda", "distributed", "mps"]
__all__ += ["version", "xpu"]


def _no() -> bool:
    """False: there is only the CPU."""
    return False


def _for_no_device(*args: Any, **kwargs: Any) -> None:
    """Acts on each accelerator, of which there are none."""


def _refuse(*args: Any, **kwargs: Any) -> None:
    """Raises, since there is no accelerator."""
    check_device("cuda")


class autocast(contextlib.ContextDecorator):
    """As in PyTorch, it does nothing for a device that is absent. The CPU's must be disabled."""

    def __init__(self, device_type: str = "cuda", dtype: Any = None, enabled: bool = True) -> None:
        if enabled and device(device_type).type == "cpu":
            raise tv.UnsupportedError("autocast: cast the model with half() or bfloat16() instead")

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        pass


class GradScaler:
    """A scaler that is disabled, as PyTorch's is on a machine with no GPU."""

    def __init__(self, device: str = "cuda", *, enabled: bool = True, **for_a_gpu: Any) -> None:
        if enabled and device == "cpu":
            raise tv.UnsupportedError("GradScaler: there is no loss scaling on the CPU")

    def scale(self, outputs: Any) -> Any:
        """The loss as it is."""
        return outputs

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        """The optimiser's own step."""
        return optimizer.step(*args, **kwargs)

    def get_scale(self) -> float:
        """Always 1."""
        return 1.0

    def state_dict(self) -> dict[str, Any]:
        """Always empty."""
        return {}

    is_enabled = staticmethod(_no)
    update = unscale_ = load_state_dict = staticmethod(_for_no_device)


def compile(model: Callable[..., Any] | None = None, *, disable: bool = False) -> Any:
    """`tenvoy.compile` of a function or a module."""
    if model is None:
        return lambda function: compile(function, disable=disable)
    return model if disable else tv.compile(model)


_ABSENT = {
    **dict.fromkeys(("is_available", "is_initialized", "is_bf16_supported"), _no),
    **dict.fromkeys(("manual_seed", "manual_seed_all", "empty_cache"), _for_no_device),
    **dict.fromkeys(("set_device", "current_device", "get_device_name", "synchronize"), _refuse),
    "device_count": lambda: 0,
}
_ONE_PROCESS = "tenvoy trains in one process"

amp = module("amp", "Mixed precision on a GPU.", {"autocast": autocast, "GradScaler": GradScaler})
cuda, mps, xpu = (module(name, "An absent device.", _ABSENT) for name in ("cuda", "mps", "xpu"))
cuda.amp = module(
    "cuda.amp",
    "The older names of `amp`.",
    {"autocast": lambda enabled=True, dtype=None: autocast(), "GradScaler": GradScaler},
)
accelerator = module(
    "accelerator",
    "There is no accelerator.",
    {**_ABSENT, "current_accelerator": lambda check_available=False: None},
)
# Programs set these flags whether or not there is a GPU for them to act on.
_FLAGS = dict.fromkeys(("benchmark", "deterministic", "allow_tf32", "enabled"), False)
backends = module(
    "backends",
    "Settings of PyTorch's GPU libraries.",
    {
        name: module(
            f"backends.{name}", "Absent.", {"is_available": _no, "is_built": _no, **_FLAGS}
        )
        for name in ("cuda", "cudnn", "mps")
    },
)
backends.cuda.matmul = module("backends.cuda.matmul", "Absent.", _FLAGS)
distributed = module(
    "distributed",
    "There is one process.",
    {
        **dict.fromkeys(("is_available", "is_initialized"), _no),
        **{
            n: unavailable(n, _ONE_PROCESS) for n in ("init_process_group", "destroy_process_group")
        },
    },
)
version = module("version", "What this build has.", {"cuda": None, "hip": None})
