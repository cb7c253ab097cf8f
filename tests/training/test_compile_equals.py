"""A compiled function equals the plain one, or runs as written and says so once."""

import collections
import copy
import dataclasses
import functools
import operator
import pickle
import sys
import threading
import types
import warnings

import numpy as np
import pytest

import tenvoy as tv
from support import HOST
from tenvoy import nn

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def unwarned():
    with warnings.catch_warnings(action="ignore", category=tv.CompileWarning):
        yield


def warmed(function, *arguments):
    compiled = tv.compile(function)
    for _ in range(3):
        compiled(*arguments)
    assert compiled.replays == 1
    return compiled


class Switched(nn.Module):
    off = False

    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(2, 2), nn.Dropout(1.0))

    def forward(self, x):
        return x if self.off else self.layers(x)


def test_a_compiled_module_acts_as_the_module():
    module, x = Switched(), tv.ones((1, 2), tv.float32)
    compiled = warmed(module, x)
    assert isinstance(compiled, Switched)
    assert repr(compiled) == repr(module)
    compiled.off = True
    assert module.off
    assert compiled(x) is x
    del compiled.off
    assert compiled.eval() is compiled
    assert compiled.requires_grad_(False).to(tv.float32) is compiled
    assert not module.training
    assert [compiled(x).tolist() for _ in range(3)] == [module(x).tolist()] * 3
    assert compiled.replays == 2
    layers = tv.compile(module.layers)
    assert (len(layers), layers[0], list(layers)) == (2, module.layers[0], list(module.layers))
    assert tv.compile(layers) is layers


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_compiled_module_is_compiled_and_apart(duplicate):
    x = tv.ones((1, 2), tv.float32)
    compiled = warmed(Switched().eval(), x)
    twin, expected = duplicate(compiled), compiled(x).tolist()
    nn.init.zeros_(compiled.layers[0].weight)
    np.testing.assert_allclose([twin(x).tolist() for _ in range(3)], [expected] * 3, 1e-6)
    assert twin.replays == 1
    assert duplicate(decorated) is decorated


@tv.compile
def decorated(x):
    return x


def test_a_module_may_change_its_dtype_after_warming():
    # After a write through a view with a gradient, each call brings the held tensors up to date.
    (tv.ones(2).requires_grad_() * 1)[:1] *= 2
    module, x = nn.BatchNorm1d(2).eval(), tv.ones((3, 2), tv.float32)
    compiled = warmed(module, x)
    module.to(tv.float64)
    assert [compiled(x).dtype for _ in range(3)] == [tv.float64] * 3


@dataclasses.dataclass
class Settings:
    gain: int = 1


class Plain:
    def __init__(self):
        self.gain = 1


class Slotted:
    __slots__ = ("gain",)


class Doubling(Plain):
    gain = property(lambda self: 2)


class Reader:
    def __init__(self, source):
        self.value = source.gain


class Dynamic:
    def __init__(self):
        self.table = {"gain": 1}

    def __getattr__(self, name):
        return self.table[name]


def by_keyword(held):
    match held:
        case Plain(gain=found):
            return found


def by_position(held):
    match held:
        case Settings(found):
            return found


def imported():
    from tenvoy_test_settings import gain

    return gain


def readers():
    """Pairs of a function that gives 1, and another after which it gives 2."""

    def attribute(held, read):
        held.gain = 1
        return lambda: read(held), lambda: setattr(held, "gain", 2)

    yield attribute(Plain(), by_keyword)
    yield attribute(Settings(), by_position)
    yield attribute(Plain(), operator.attrgetter("gain"))
    yield attribute(Slotted(), operator.attrgetter("gain"))
    yield attribute(Plain(), operator.methodcaller("__getattribute__", "gain"))
    yield attribute(Plain(), lambda held: int("{0.gain}".format(held)))  # noqa: UP030, UP032
    yield attribute(Plain(), lambda held: Reader(held).value)
    yield attribute(Plain(), lambda held: next(iter(copy.copy(held).__dict__.values())))
    yield attribute(Settings(), lambda held: dataclasses.astuple(held)[0])
    yield attribute(Settings(), lambda held: 1 + (held != Settings()))
    yield attribute(types.SimpleNamespace(), lambda held: int(str(held)[-2]))
    yield attribute(threading.local(), lambda held: held.gain)
    yield attribute(sys.modules["tenvoy_test_settings"], lambda _: imported())
    reclassed, replaced, dynamic = Plain(), Plain(), Dynamic()
    yield lambda: reclassed.gain, lambda: setattr(reclassed, "__class__", Doubling)
    yield lambda: replaced.gain, lambda: setattr(replaced, "__dict__", {"gain": 2})
    yield lambda: dynamic.gain, lambda: dynamic.table.update(gain=2)
    cached = functools.cache(lambda: [1])
    cached()
    yield lambda: cached()[0], lambda: cached().insert(0, 2)
    bound = functools.partial(lambda gain: gain, gain=1)
    yield bound, lambda: bound.keywords.update(gain=2)
    queue = collections.deque([1], maxlen=1)
    yield lambda: queue[0], lambda: queue.append(2)
    masked = np.ma.array([1, 1], mask=[False, True])
    yield lambda: int(masked.sum()), lambda: masked.mask.fill(False)


def test_state_is_seen_however_it_is_read(monkeypatch):
    monkeypatch.setitem(sys.modules, "tenvoy_test_settings", types.ModuleType("settings"))
    for number, (read, change) in enumerate(readers()):
        scaled, x = tv.compile(lambda x, read=read: x * read()), tv.ones(())
        assert [scaled(x).item() for _ in range(4)] == [1] * 4, number
        assert scaled.replays, number
        change()
        assert scaled(x).item() == 2, number


def run_together(*functions):
    """Pyodide has no threads, so there they take turns."""
    if HOST == "pyodide":
        return [function() for function in functions]
    import concurrent.futures

    with concurrent.futures.ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(each) for each in functions]]


def test_each_thread_has_its_own_local_state():
    local, x = threading.local(), tv.ones(())
    local.gain = 1
    scaled = warmed(lambda x: x * local.gain, x)
    assert run_together(lambda: setattr(local, "gain", 2) or scaled(x).item()) == [2]


@pytest.mark.usefixtures("unwarned")
def test_threads_share_a_function_over_many_shapes():
    weight = tv.ones(())
    scaled = tv.compile(lambda x: (x * weight + weight).sum())

    def work(first):
        sizes = [size for size in range(first, 120, 3) for _ in range(3)]
        return [scaled(tv.ones(size)).item() for size in sizes] == [2 * size for size in sizes]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        assert all(run_together(*(functools.partial(work, first) for first in (1, 2, 3))))
    finally:
        sys.setswitchinterval(interval)
    assert scaled.replays > 64


def warnings_of(function, arguments):
    compiled = tv.compile(function)
    with warnings.catch_warnings(record=True, action="always") as caught:
        results = [compiled(x) for x in arguments]
    assert not compiled.replays
    return results, [str(warning.message) for warning in caught]


def test_unknown_libraries_and_costly_state_run_as_written_with_one_warning():
    import decimal

    table, rows, x = np.zeros((60_000, 784), np.uint8), [0] * 60_000, tv.ones(())
    for function, reason in [
        (lambda x: x + int(decimal.getcontext().prec > 0), "getcontext"),
        (lambda x, xp=np: x + 1 + 0 * xp.random.rand(), "numpy.random"),
        (lambda x: x + 1 + int(table[0, 0]), "too long to check"),
        (lambda x: x + 1 + rows[0], "too long to check"),
    ]:
        results, messages = warnings_of(function, [x] * 20)
        assert [result.item() for result in results] == [2] * 20
        assert [reason in message for message in messages] == [True], messages
    assert warmed(lambda x: x * table.shape[1], x)(x).item() == 784


def test_a_step_with_a_scheduler_says_that_it_does_not_replay():
    def run(wrap):
        weight = tv.asarray([1.0], requires_grad=True)
        optimizer = tv.optim.SGD([weight], 0.25)
        scheduler = tv.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)

        def step(x):
            optimizer.zero_grad()
            (weight * x).sum().backward()
            optimizer.step()
            scheduler.step()

        return wrap(step), weight

    (_, messages), weight = run(lambda step: warnings_of(step, [tv.ones(1)] * 4))
    assert (len(messages), weight.item()) == (1, 1 - 0.25 * (1 + 1 / 2 + 1 / 4 + 1 / 8))


def overwrite_first(x):
    x.reshape(-1)[0] = 9


@pytest.mark.parametrize("order", [1, -1])
def test_a_write_through_reshape_follows_the_strides(order):
    layouts = [(lambda: tv.zeros((3, 3)), 9), (lambda: tv.zeros((3, 3)).T, 0)][::order]
    compiled = warmed(overwrite_first, layouts[0][0]())
    for make, expected in [layouts[1]] * 3 + [layouts[0]]:
        compiled(x := make())
        assert x[0, 0].item() == expected
    assert compiled.replays == 3


def test_memory_shared_through_numpy_is_seen():
    def doubled_then_added(x, y):
        x *= 2
        return x + y

    held = np.ones(3)
    tensor = tv.asarray(held)
    for function in (
        doubled_then_added,
        lambda x, _: doubled_then_added(x, tensor),
        lambda x, _: doubled_then_added(x, held),
        lambda x, _: doubled_then_added(tensor, x),
    ):
        compiled, results = tv.compile(function), []
        for each in [compiled] * 3:
            held[:] = 1
            with warnings.catch_warnings(action="ignore"):
                each(tv.ones(3), tv.ones(3))
        for each in (function, compiled):
            held[:], tensor[...] = 1, 1
            results.append(each(tv.asarray(held), tv.asarray(held[::-1])).tolist())
        assert results[0] == results[1]


@pytest.mark.usefixtures("unwarned")
def test_writes_between_numpy_and_a_tensor_within_the_call_are_kept():
    held = np.zeros(2)

    def stores(x):
        tv.asarray(held)[...] = x
        return tv.asarray(held.copy())

    def changes_its_array(x):
        tensor = tv.asarray(array := np.zeros(2))
        array += 1
        return x + tensor

    for function in (stores, changes_its_array):
        compiled = tv.compile(function)
        for value in (0.0, 0.0, 0.0, 5.0):
            assert compiled(tv.full(2, value)).tolist() == function(tv.full(2, value)).tolist()


def test_an_argument_may_be_a_held_tensor_only_at_first():
    weight = tv.ones(2)
    assert warmed(lambda x: x + weight, weight)(tv.zeros(2)).tolist() == [1, 1]
    assert warmed(lambda x: x * (x is weight), tv.ones(2))(weight).tolist() == [1, 1]


def test_results_share_memory_as_they_do_plain():
    def function(x):
        y = x * 2
        return x.T[1], y, y[::-1]

    x = tv.ones((2, 2))
    column, y, flipped = warmed(function, x)(x)
    column[...], y[0] = 5, 7
    assert (x.tolist(), flipped.tolist()) == ([[1, 5]] * 2, [[2, 2], [7, 7]])


def test_a_caught_error_takes_its_own_way():
    table = tv.arange(3)

    def looked_up(index):
        try:
            table[index]
        except IndexError:
            return index * 0
        return index + 1

    inside, outside = tv.asarray([1]), tv.asarray([7])
    assert warmed(looked_up, inside)(outside).tolist() == [0]
    results, messages = warnings_of(looked_up, [outside] * 3 + [inside])
    assert (results[-1].tolist(), len(messages)) == ([2], 1)


def test_a_list_among_arrays_stays_the_callers_own():
    seen = []
    tv.compile(lambda x, seen: seen.append(x))(np.ones(2), seen)
    assert len(seen) == 1


def test_second_derivatives_and_custom_gradients_are_kept():
    x = tv.asarray([2.0], requires_grad=True)
    cubed = warmed(lambda x: x * x * x, x)
    (slope,) = tv.grad(cubed(x).sum(), [x], create_graph=True)
    assert tv.grad(slope.sum(), [x])[0].item() == 12

    rounded = tv.custom_gradient(lambda g, y, x: g * 5)(tv.round)
    assert warmed(lambda x: tv.grad(rounded(x).sum(), [x])[0], x)(x).item() == 5
    results, messages = warnings_of(rounded, [x] * 4)
    assert (tv.grad(results[-1].sum(), [x])[0].item(), len(messages)) == (5, 1)


def test_a_new_hook_on_a_weight_is_called():
    weight = tv.asarray([1.0], requires_grad=True)
    step = warmed(lambda x: tv.grad((weight * x).sum(), [weight])[0], tv.ones(1))
    weight.register_hook(lambda g: g * 3)
    with warnings.catch_warnings(action="ignore"):
        assert [step(tv.ones(1)).item() for _ in range(4)] == [3] * 4
