"""TENVOY_SIMD=portable gives the same bits on all three hosts, whatever the threads."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from support import ROOT


def digests(device, *launcher, threads="1"):
    settings = {"TENVOY_SIMD": "portable", "TENVOY_DEVICE": device, "TENVOY_THREADS": threads}
    command = [sys.executable, *launcher, Path(__file__).with_name("print_digests.py")]
    return subprocess.check_output(command, env=os.environ | settings, text=True).splitlines()


@pytest.mark.hosts("native")
def test_all_hosts_agree():
    expected = digests("wasm")
    assert len(expected) > 50
    assert digests("wasm", ROOT / "tests/support/in_pyodide.py") == expected
    assert digests("native", threads="3") == expected
