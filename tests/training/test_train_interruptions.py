"""A step is whole or nothing, whatever interrupts it."""

import io
import os
import signal
import sys
import threading

import pytest

import tenvoy as tv
from training.test_train_model import assert_close, batch, load, with_modes


def fresh():
    model = load(with_modes(), seed=3, learning_rate=0.01)
    model.setup_virtual_batch(2)
    return model


def assert_is_an_unbroken_run(model):
    """Also takes two more steps, which show the count that seeds and virtual batches go by."""
    unbroken = fresh()
    for _ in range(2):
        model.run_step(*batch(0))
    for _ in range(model.steps):
        unbroken.run_step(*batch(0))
    assert_close(*(m.get_weights(optimizer_state=True) for m in (model, unbroken)), 1e-3)


def test_ctrl_c_at_any_line_of_the_trainer_leaves_whole_steps():
    model, interrupted = fresh(), 0

    def interrupting(frame, event, _):
        nonlocal lines
        if frame.f_code.co_name != "step":
            return None
        lines -= event in ("line", "return")
        if lines < 0:
            raise KeyboardInterrupt
        return interrupting

    for first in range(12):
        lines = first
        sys.settrace(interrupting)
        try:
            model.run_step(*batch(0))
        except KeyboardInterrupt:
            interrupted += 1
        finally:
            sys.settrace(None)
    assert 12 - interrupted < model.steps < 12
    assert_is_an_unbroken_run(model)


@pytest.mark.hosts("native", "wasmtime")
def test_a_signal_handler_saves_whole_steps():
    model, saved, wanted = fresh(), [], threading.Semaphore()

    def save(*_):
        model.export_model(file := io.BytesIO(), inference_only=False)
        saved.append(file.getvalue())
        wanted.release()

    def send():
        for _ in range(12):
            wanted.acquire()
            threading.Event().wait(0.002)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    previous = signal.signal(signal.SIGTERM, save)
    try:
        threading.Thread(target=send, daemon=True).start()
        while len(saved) < 12:
            model.run_step(*batch(0))
    finally:
        signal.signal(signal.SIGTERM, previous)
    for data in saved[::4]:
        assert_is_an_unbroken_run(tv.load_train(data))


@pytest.mark.hosts("native", "wasmtime")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_trains_has_whole_steps():
    model, stop = fresh(), threading.Event()

    def train():
        while not stop.is_set():
            model.run_step(*batch(0))

    thread = threading.Thread(target=train)
    thread.start()
    children = []
    for _ in range(3):
        stop.wait(0.01)
        if not (child := os.fork()):
            signal.alarm(60)
            try:
                assert_is_an_unbroken_run(model)
                os._exit(0)
            finally:
                os._exit(1)
        children.append(child)
    stop.set()
    thread.join()
    assert [os.waitpid(child, 0)[1] for child in children] == [0, 0, 0]
