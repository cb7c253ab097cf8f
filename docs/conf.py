"""Sphinx's settings for `make docs`."""

import sys
from pathlib import Path

import tenvoy

sys.path.append(str(Path(__file__).parent))

project, release = "tenvoy", tenvoy.__version__
extensions = ["myst_parser", "api_reference"]
myst_heading_anchors = 3
html_theme = "furo"
html_title = "tenvoy"
html_show_copyright = False
toc_object_entries_show_parents = "hide"
add_module_names = False
