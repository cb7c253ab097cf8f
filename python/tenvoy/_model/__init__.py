"""Inference.

`loading` and `model` are what users call. `source`, `external` and `spool` get a model's bytes into
an engine, where it is a `program`. `lanes` gives each call an engine to itself. `feeds`, `values`,
`narrow` and `strings` convert what goes in and out.
"""

from .lanes import ModelStats
from .loading import load, load_async
from .model import Model
from .values import TensorInfo

__all__ = ["Model", "ModelStats", "TensorInfo", "load", "load_async"]
