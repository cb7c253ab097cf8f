"""Lets a test on any host consult a library that only CPython has."""

import functools
import pickle
import traceback

from support import HOST
from support.remote import pack_call, run_call


def oracle(function):
    """Makes a module-level function run in CPython. It takes and gives plain or NumPy data."""
    if HOST != "pyodide":
        return function

    @functools.wraps(function)
    def ask_cpython(*args, **kwargs):
        from launcher import exchange
        from pyodide.ffi import to_js

        request = pack_call(function, args, kwargs)
        kind, value = pickle.loads(exchange(to_js(request)).to_bytes())
        if kind == "Skipped":
            import pytest

            pytest.skip(value)
        if kind != "result":
            raise RuntimeError(f"{function.__name__} failed in CPython:\n{value}")
        return value

    return ask_cpython


def answer(request):
    """CPython's side of an oracle call."""
    try:
        return pickle.dumps(("result", run_call(request)), protocol=4)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest's outcomes are not Exceptions
        kind = type(error).__name__
        return pickle.dumps((kind, str(error) if kind == "Skipped" else traceback.format_exc()))
