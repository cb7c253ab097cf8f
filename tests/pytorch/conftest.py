import pytest

import tenvoy as tv


@pytest.fixture(autouse=True)
def _seeded():
    tv.random.seed(0)
