"""One suite for three hosts: `TENVOY_DEVICE` picks native or wasmtime, the interpreter Pyodide."""

import pytest

from support import HOST, HOSTS


def pytest_addoption(parser):
    parser.addoption(
        "--audit", action="store_true", help="check each small op call against its declared traits"
    )


def pytest_configure(config):
    if config.getoption("audit"):
        from tenvoy._hosts import shared_engine

        shared_engine(None).run("op_traits", audit=True)
    config.addinivalue_line("markers", f"hosts(*names): run only on these of {HOSTS}")


def pytest_report_header():
    return f"tenvoy host: {HOST}"


def runs_here(item):
    chosen = [set(mark.args) for mark in item.iter_markers("hosts")]
    if unknown := set().union(*chosen) - set(HOSTS):
        raise pytest.UsageError(f"{item.nodeid} names unknown hosts: {sorted(unknown)}")
    return all(HOST in hosts for hosts in chosen)


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not runs_here(item)])
    items[:] = filter(runs_here, items)
