"""The cases of functions.py, by family."""

from . import arrays, kernels, layers, sparse, storage

FAMILIES = [*arrays.FAMILIES, *layers.FAMILIES, *sparse.FAMILIES, *storage.FAMILIES]

__all__ = ["FAMILIES", "kernels"]
