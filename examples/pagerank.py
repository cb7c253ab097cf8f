"""Ranks the pages of a random web by power iteration on a sparse matrix."""

import numpy as np
from numpy.typing import NDArray

import tenvoy as tv


def pagerank(links: NDArray[np.int64], pages: int, damping: float = 0.85) -> tv.Tensor:
    """The rank of each page, for `links` that are rows of (source, target)."""
    adjacency = tv.sparse.coo(links, np.ones(len(links)), (pages, pages))
    degrees = adjacency.sum(axis=1, keepdims=True)
    moves = adjacency.divide(degrees, stored_only=True).T
    ranks = tv.full((pages,), 1 / pages)
    while True:
        followed = damping * (moves @ ranks)
        # A surfer who follows no link, or finds none, jumps to any page.
        previous, ranks = ranks, followed + (1 - tv.sum(followed)) / pages
        if tv.sum(abs(ranks - previous)) < 1e-9:
            return ranks


if __name__ == "__main__":
    PAGES, LINKS = 100_000, 1_000_000
    rng = np.random.default_rng(0)
    targets = (PAGES * rng.random(LINKS) ** 3).astype(np.int64)
    result = np.asarray(pagerank(np.stack([rng.integers(PAGES, size=LINKS), targets], 1), PAGES))
    for page in np.argsort(-result)[:5]:
        print(f"page {page}: {result[page]:.5f}")
