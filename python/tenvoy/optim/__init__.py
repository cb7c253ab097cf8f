"""Optimisers and schedules of their rates, with PyTorch's arguments and arithmetic."""

from .._released import publish as _publish
from . import lr_scheduler
from ._optimizers import SGD, Adam, AdamW, Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]

_publish(globals())
