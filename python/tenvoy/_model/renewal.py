"""Moves a model out of a sandbox that has trapped."""

from __future__ import annotations

import contextlib
import copy
from typing import TYPE_CHECKING

from .._hosts.errors import TenvoyError

if TYPE_CHECKING:
    from .model import Model


def renew(model: Model, *kept: str) -> None:
    """Gives `model` the state of a copy of itself, apart from the attributes that are `kept`.

    The old sandbox still works, but has lost the memory that the stopped call held. So the model
    stays there only if no copy can be made, as when its file has gone.
    """
    model._engine.has_trapped = False
    with contextlib.suppress(TenvoyError, OSError):
        fresh, old = copy.copy(model), vars(model)
        # One dict for both, since some of the attributes are methods that are bound to the copy.
        fresh.__dict__ = model.__dict__ = old | vars(fresh) | {name: old[name] for name in kept}
