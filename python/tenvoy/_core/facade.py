"""Tensors that follow another library's conventions, as those of `tenvoy.torch` do.

Such a tensor is no subclass of `Tensor`, because `size`, `dtype` and many methods mean something
else on it. It holds a `Tensor`, which has the memory and the place on the tape. Code that takes
tensors from users takes that one out, so a facade never reaches an op or a gradient rule.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tensor import Tensor


class Facade:
    __slots__ = ("__weakref__", "_tensor")

    _tensor: Tensor

    @staticmethod
    def _around(tensor: Tensor) -> Facade:
        """A facade of the same library on another tensor."""
        raise NotImplementedError

    def _guarded(self) -> list[Any]:
        return [self._tensor]


def plain(value: Any) -> Any:
    """The tensor behind a facade; anything else as it is."""
    return value._tensor if isinstance(value, Facade) else value
