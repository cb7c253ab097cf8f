"""Shows text that came from a model."""

from __future__ import annotations

from .values import TensorInfo


def inert(text: str) -> str:
    """`text` on one line, with escapes for whatever could act on a terminal or reorder a page."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def signature(info: TensorInfo) -> str:
    """Such as `float32[batch, 64]`."""
    sizes = ["..."] if info.shape is None else ["?" if n is None else str(n) for n in info.shape]
    tensor = f"{info.dtype or 'any'}[{', '.join(sizes)}]"
    return inert(" of ".join([*info.containers, tensor]))
