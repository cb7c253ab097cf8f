"""What the core needs from the layers above it, which it cannot import.

A tensor's methods call the array functions, the tape and the notebook displays, and all of those
are built on `Tensor`. The core names them here, and `tenvoy/__init__.py` supplies them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from .._hosts import Engine
    from .tensor import Tensor


class Namespace(Protocol):
    """The public functions, by name."""

    linalg: Namespace

    def __getattr__(self, name: str) -> Callable[..., Tensor]: ...


class Recorder(Protocol):
    """The tape, which also passes each op on to the trace if there is one."""

    def record(
        self, name: str, attrs: dict[str, Any], inputs: Sequence[Any], engine: Engine
    ) -> list[Tensor]:
        """Runs an op through `dispatch.execute`. Its inputs are tensors, numbers and None."""

    def catch_up(self, tensor: Any) -> None:
        """Gives a view the history of what was written to its memory through other views."""


class Above:
    __slots__ = ("backward", "getitem", "html", "namespace", "recorder", "setitem", "text", "view")

    def connect(
        self,
        *,
        namespace: Namespace,
        getitem: Callable[[Tensor, Any], Tensor],
        setitem: Callable[[Tensor, Any, Any], None],
        view: Callable[[Tensor, Any], Tensor],
        text: Callable[[Tensor], str],
        html: Callable[[Any], str],
        recorder: Callable[[], Recorder],
        backward: Callable[..., None],
    ) -> None:
        """`recorder` loads the tape, so that a program with no gradients never imports it."""
        self.namespace, self.getitem, self.setitem = namespace, getitem, setitem
        self.view, self.text, self.html = view, text, html
        self.recorder, self.backward = recorder, backward


above = Above()
