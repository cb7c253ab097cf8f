"""Optimisers and schedules of their rates, with PyTorch's arguments and arithmetic.

`_base.py` has `Optimizer`, which users subclass. `_whole_steps.py` adds what the built-in ones
share: settings in a tensor, and a step that is one write. Their formulas are in `_optimizers.py`
and `_adaptive.py`.
"""

# Each module's `__all__` lists what it adds to the namespace.
# ruff: noqa: F403

from .._released import publish as _publish
from . import lr_scheduler as lr_scheduler
from ._adaptive import *
from ._base import *
from ._lbfgs import *
from ._optimizers import *
from ._whole_steps import ParameterGroup as ParameterGroup

_publish(globals())
