"""The arrays that cases name, at two awkward sizes: about 100 and 300,000 elements."""

import functools
import zlib
from typing import Any, NamedTuple

import numpy as np


class Sizes(NamedTuple):
    rows: int
    columns: int
    batch: int
    channels: int
    # The spatial axes of a signal, an image and a volume.
    length: int
    area: tuple[int, int]
    space: tuple[int, int, int]
    # Batch, heads, tokens and the size of a head.
    attention: tuple[int, int, int, int]


SIZES = {
    "small": Sizes(9, 11, 1, 4, 25, (5, 5), (3, 3, 3), (1, 2, 7, 8)),
    "large": Sizes(523, 575, 3, 24, 4099, (65, 63), (13, 17, 19), (5, 6, 211, 48)),
}


@functools.cache
def operand(name: str, size: str) -> Any:
    """The array of that name, the same in every process, or None if there is none."""
    rows, columns, batch, channels, length, area, space, attention = SIZES[size]
    rng, matrix = np.random.default_rng(zlib.crc32(name.encode())), (rows, columns)

    def floats(shape: Any, low: float = -3, high: float = 3) -> Any:
        return rng.uniform(low, high, shape).astype(np.float32)

    def integers(high: int, shape: Any, dtype: Any = np.int64) -> Any:
        return rng.integers(0, high, shape, np.int32).astype(dtype)

    makers = {
        "x": lambda: floats(matrix),
        "y": lambda: floats(matrix, 1, 3),
        "p": lambda: floats(matrix, 0.05, 0.95),
        "near_one": lambda: floats(matrix, 0.99, 1.01),
        "label": lambda: integers(2, matrix, np.float32),
        "z": lambda: floats(matrix) + 1j * floats(matrix),
        "i": lambda: integers(1000, matrix, np.int32),
        "j": lambda: integers(8, matrix, np.int32) + 1,
        "mask": lambda: floats(matrix) > 0,
        "other_mask": lambda: floats(matrix) > 0,
        "square": lambda: floats((rows, rows)) / rows,
        "triples": lambda: floats((rows * columns // 3, 3)),
        "flat": lambda: floats(rows * columns),
        "row": lambda: floats(columns, 1, 3),
        "ascending": lambda: np.sort(floats(columns)),
        "row_ids": lambda: integers(rows, rows),
        "row_mask": lambda: floats(rows) > 0,
        "classes": lambda: integers(columns, rows),
        "order": lambda: floats(matrix).argsort(1).astype(np.int64),
        "places": lambda: np.stack(np.divmod(rng.permutation(rows * columns), columns), 1),
        "signal": lambda: floats((batch, channels, length)),
        "image": lambda: floats((batch, channels, *area)),
        "volume": lambda: floats((batch, channels, *space)),
        "gain": lambda: floats(channels, 1, 2),
        "shift": lambda: floats(channels),
        "taps1": lambda: floats((channels, channels, 3)),
        "taps2": lambda: floats((channels, channels, 3, 3)),
        "taps3": lambda: floats((channels, channels, 3, 3, 3)),
        "heads": lambda: floats(attention, -1, 1),
        "tokens": lambda: floats((attention[0], attention[2], attention[1] * attention[3]), -1, 1),
    }
    return makers[name]() if name in makers else None
