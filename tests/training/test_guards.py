"""A compiled function notices a change of state, wherever Python keeps it."""

import collections
import configparser
import logging
import threading
import types
import weakref

import numpy as np
import pytest

import tenvoy as tv


class Base:
    gain = 1

    @classmethod
    def read(cls):
        return 1


def holders():
    """A function that gives 1, and another after which it gives 2."""
    for kind in (collections.UserDict, collections.ChainMap):
        table = kind({"a": 1})
        yield lambda t=table: t["a"], lambda t=table: t.update(a=2)
    for view in (dict.values, lambda d: types.MappingProxyType(d).values()):
        table = {"a": 1}
        yield lambda v=view(table): sum(v), lambda t=table: t.update(a=2)  # noqa: B008
    ordered = collections.OrderedDict(a=1, b=2)
    yield lambda: ordered[next(iter(ordered))], lambda: ordered.move_to_end("a")
    parser = configparser.ConfigParser({"a": "1"})
    yield lambda: parser.getint("DEFAULT", "a"), lambda: parser.set("DEFAULT", "a", "2")
    event, record = threading.Event(), types.SimpleNamespace()
    yield lambda: 1 + event.is_set(), event.set
    yield lambda: getattr(record, "a", 1), lambda: setattr(record, "a", 2)
    boxed, held = np.array([{"a": 1}]), Base()
    yield lambda: boxed[0]["a"], lambda: boxed[0].update(a=2)
    weak = weakref.ref(held)
    yield lambda: weak().gain, lambda: setattr(held, "gain", 2)
    child = type("Child", (Base,), {"read": vars(Base)["read"]})
    yield lambda: child.gain, lambda: setattr(child, "gain", 2)
    yield lambda: child.read(), lambda: setattr(child, "read", classmethod(lambda _: 2))

    def with_default(gain=1):
        return gain

    yield with_default, lambda: setattr(with_default, "__defaults__", (2,))


def test_a_change_in_any_holder_is_seen():
    for number, (read, change) in enumerate(holders()):
        scaled, x = tv.compile(lambda x, read=read: x * read()), tv.ones(())
        assert [scaled(x).item() for _ in range(4)] == [1] * 4, number
        assert scaled.replays, number
        change()
        assert scaled(x).item() == 2, number


def test_a_patched_library_function_is_seen(monkeypatch):
    curve, x = tv.compile(lambda x: tv.nn.functional.relu(x)), -tv.ones(())
    assert [curve(x).item() for _ in range(3)] == [0] * 3
    monkeypatch.setattr(tv.nn.functional, "relu", tv.abs)
    assert curve(x).item() == 1


def test_a_file_is_read_each_time_but_a_logger_is_no_obstacle(tmp_path):
    path, log, x = str(tmp_path / "gain.npy"), logging.getLogger(__name__), tv.ones(())
    scaled = tv.compile(lambda x: x * np.load(path))
    logged = tv.compile(lambda x: log.debug("called") or -x)
    np.save(path, 1.0)
    scaled(x)
    np.save(path, 2.0)
    with pytest.warns(tv.CompileWarning, match="uses load"):
        assert scaled(x).item() == 2
    assert [logged(x).item() for _ in range(3)] == [-1] * 3
    assert logged.replays == 1
