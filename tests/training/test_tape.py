import gc
import threading
import weakref

import numpy as np
import pytest

import tenvoy as tv


def leaf(*values):
    return tv.asarray(list(map(float, values)), requires_grad=True)


def test_gradients_accumulate_in_memory_of_their_own():
    a, b = leaf(1, 2), leaf(3, 4)
    (a + b).sum().backward()
    a.grad *= 5
    (a * b).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([8, 9], [2, 3])
    assert tv.grad((a * a).sum(), [a, b])[0].tolist() == [2, 4]
    assert a.grad.tolist() == [8, 9]


def test_no_grad_and_detach():
    a = leaf(1, 2)
    with tv.no_grad():
        assert not (a * 2).requires_grad
        with tv.enable_grad():
            assert (a * 2).requires_grad
    assert not tv.no_grad()(lambda: a * 2)().requires_grad
    (a * a.detach()).sum().backward()
    assert a.grad.tolist() == [1, 2]


@pytest.mark.hosts("native", "wasmtime")
def test_no_grad_holds_for_its_own_thread():
    a, seen = leaf(1), []
    with tv.no_grad():
        thread = threading.Thread(target=lambda: seen.append((a * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def overwrite_through_an_older_view(x):
    view = x[1:]
    return lambda: view.__setitem__(0, 9)


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: lambda: x.__iadd__(1),
        lambda x: lambda: tv.exp(x, out=x),
        lambda x: lambda: x.__setitem__(tv.asarray([0]), 5),
        lambda x: lambda: x.detach()[::-1].__imul__(2),
        overwrite_through_an_older_view,
    ],
)
def test_a_saved_tensor_that_was_overwritten_is_an_error(prepare):
    x, w = tv.asarray([1.0, 2.0]), leaf(3, 4)
    overwrite = prepare(x)
    y = (x * w).sum()
    overwrite()
    with pytest.raises(tv.InputError, match=r"multiply.*changed in place"):
        y.backward()
    assert w.grad is None


def test_an_optimizer_step_overwrites_what_was_saved():
    w = leaf(3, 4)
    first, second = (w * w).sum(), (w * w).sum()
    first.backward()
    tv.optim.SGD([w], 0.1).step()
    with pytest.raises(tv.InputError, match="changed in place"):
        second.backward()


def test_overwriting_what_no_rule_reads_is_fine():
    x, w = tv.asarray([[1.0, 2.0], [3.0, 4.0]]), leaf(3, 4)
    y = x[0] * w
    x[1] = 0
    y += 1
    y.sum().backward()
    assert w.grad.tolist() == [1, 2]


def test_a_leaf_is_written_only_without_gradients():
    w = leaf(1, 2)
    for target in (w, w[:1]):
        with pytest.raises(tv.InputError, match="no_grad"):
            target += 1
    assert w.tolist() == [1, 2]
    with tv.no_grad():
        w -= 1
    assert w.is_leaf
    assert w.tolist() == [0, 1]


def test_misuse_has_clear_errors():
    w = leaf(1, 2)
    with pytest.raises(tv.InputError, match="gradient"):
        (w * 2).backward()
    with pytest.raises(tv.InputError, match="none that requires"):
        tv.ones(1).backward()
    with pytest.raises(TypeError, match="int64"):
        tv.asarray([1], requires_grad=True)
    y = (w * w).sum()
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(tv.InputError, match="retain_graph"):
        y.backward()
    assert w.grad.tolist() == [4, 8]


def test_a_long_tape_needs_no_recursion_and_frees_itself():
    w = leaf(1)
    y = middle = w + 1
    counter = tv.zeros(())
    gone = weakref.ref(middle)
    for _ in range(3000):
        y = y + w
        counter += 1
    gc.disable()
    try:
        del middle
        y.backward(retain_graph=True)
        del y
        assert gone() is None
    finally:
        gc.enable()
    assert w.grad.item() == 3001


def test_gradients_have_the_dtype_of_their_leaf():
    w = tv.asarray(np.ones(2, np.float16), requires_grad=True)
    (w * tv.asarray([2.0, 3.0])).sum().backward()
    assert (w.grad.dtype, w.grad.tolist()) == (tv.float16, [2, 3])


def test_each_way_to_turn_gradients_off():
    x = tv.ones(2, requires_grad=True)
    tv.set_grad_enabled(False)
    try:
        assert not (x * 2).requires_grad
    finally:
        tv.set_grad_enabled(True)
    for decorator in (tv.no_grad, tv.no_grad(), tv.set_grad_enabled(False)):
        assert not decorator(lambda: x * 2)().requires_grad

    @tv.no_grad()
    def doubled():
        yield x * 2
        yield x * 2

    assert [(y.requires_grad, tv.is_grad_enabled()) for y in doubled()] == [(False, True)] * 2


def test_gradients_of_computed_tensors():
    x = tv.asarray([1.0, 2.0], requires_grad=True)
    hidden = x * 3
    loss = (hidden * hidden).sum()
    assert [g.tolist() for g in tv.grad(loss, [hidden, x], None, True)] == [[6, 12], [18, 36]]
    assert tv.grad(hidden, x, [1, 2], True)[0].tolist() == [3, 6]
    hidden.retain_grad()
    loss.backward()
    assert hidden.grad.tolist() == [6, 12]


def test_gradients_at_the_origin_are_finite():
    for function in (tv.hypot, tv.atan2, lambda x, y: tv.nn.functional.normalize(x * y, dim=0)):
        x = tv.zeros(2, requires_grad=True)
        assert tv.grad(function(x, x).sum(), x)[0].tolist() == [0, 0]
