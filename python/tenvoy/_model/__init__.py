"""Inference: `source` reads a model's files, `values` converts its feeds, and `model` runs it."""

from .model import Model, load, load_async
from .values import TensorInfo

__all__ = ["Model", "TensorInfo", "load", "load_async"]
