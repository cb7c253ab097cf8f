import numpy as np
import pytest

import tenvoy as tv
from training import gradient_cases


@pytest.fixture(autouse=True)
def _seeded():
    """Initial weights, dropout and drawn cases are the same whichever tests ran before."""
    tv.random.seed(0)
    gradient_cases.rng.bit_generator.state = np.random.default_rng(0).bit_generator.state
