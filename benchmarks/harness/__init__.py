"""Times functions on the three hosts and in Node, and prints the ratios as Markdown."""

import sys
from pathlib import Path

# The launchers and the real models are shared with the tests.
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests"))

from support import CACHE, HOST, HOSTS
from support.in_node import in_node

from .hosts import on_host
from .report import Row, arguments, duration, print_ratios, print_table
from .timing import median_time, median_times

__all__ = [
    "CACHE",
    "HOST",
    "HOSTS",
    "Row",
    "arguments",
    "duration",
    "in_node",
    "median_time",
    "median_times",
    "on_host",
    "print_ratios",
    "print_table",
]
