"""Reads JSON from files that may be hostile."""

from __future__ import annotations

import json
import re
from typing import Any

MAX_NESTING = 8

_NOT_BRACKETS = re.compile(r'"(?:[^"\\]|\\.)*+"?|[^"\[\]{}]+', re.DOTALL)


def shallow_json(text: str) -> Any:
    """Raises `ValueError` for deep nesting too, on which the parser's recursion kills Pyodide."""
    brackets = _NOT_BRACKETS.sub("", text).translate(str.maketrans("{}", "[]"))
    for _ in range(MAX_NESTING):
        brackets = brackets.replace("[]", "")
    if brackets:
        raise ValueError(f"its brackets do not match, or nest more than {MAX_NESTING} deep")
    return json.loads(text)
