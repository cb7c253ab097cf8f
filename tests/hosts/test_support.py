"""The ways in which a test on any host reaches its oracles."""

import sys
from pathlib import Path

import numpy as np

from support.in_node import in_node
from support.oracle import oracle


@oracle
def platform_and_double(array):
    return sys.platform, array * 2


def test_an_oracle_runs_in_cpython():
    array = np.arange(300_000, dtype=np.int64)
    platform, doubled = platform_and_double(array)
    assert platform != "emscripten"
    np.testing.assert_array_equal(doubled, array * 2, strict=True)


def test_arrays_reach_node_and_come_back():
    array = np.arange(6, dtype=np.float32).reshape(2, 3).T
    squared = in_node(Path(__file__).with_name("tfjs_square.mjs"), array)
    np.testing.assert_array_equal(squared, array**2, strict=True)
