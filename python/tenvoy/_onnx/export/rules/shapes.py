"""What the rules of several families share."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ...._core.sizes import stretched
from ..site import Shape, Site


def op_types(text: str) -> dict[str, str]:
    """Reads `name:OpType`, or a name alone if the op type is that name capitalised."""
    pairs = (entry.partition(":") for entry in text.split())
    return {name: op_type or name.capitalize() for name, _, op_type in pairs}


def like_first(site: Site) -> Shape:
    return list(site.shape())


def common_shape(shapes: Iterable[Sequence[Any]]) -> Shape:
    columns = itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1)
    return [functools.reduce(stretched, sizes) for sizes in columns][::-1]


def broadcast(site: Site) -> Shape:
    return common_shape(site.shapes())


def require(condition: bool) -> None:
    """Marks a comparison of sizes that is made for the check that it leaves in the file.

    The op has run on the example, so the file then accepts just the sizes with the same answer.
    """


def counts(sizes: Iterable[Any]) -> Shape:
    """Sizes that Python computed, which at other inputs could be negative."""
    sizes = list(sizes)
    for size in sizes:
        require(size >= 0)
    return sizes
