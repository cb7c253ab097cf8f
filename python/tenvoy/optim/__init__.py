"""Optimisers and schedules of their rates, with PyTorch's arguments and arithmetic."""

from . import lr_scheduler
from ._optimizers import SGD, Adam, AdamW, Optimizer

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
