"""A test gets the same numbers from its module's `RNG`, whichever tests ran before it."""

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def reseeded(request, monkeypatch):
    monkeypatch.setattr(request.module, "RNG", np.random.default_rng(0), raising=False)
