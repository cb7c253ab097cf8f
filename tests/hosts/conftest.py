import signal
import threading

import pytest


@pytest.fixture
def ctrl_c_after():
    """Schedules a Ctrl-C, which a process started in the background would otherwise ignore."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timers = []

    def schedule(seconds):
        timers.append(threading.Timer(seconds, signal.raise_signal, [signal.SIGINT]))
        timers[-1].start()

    yield schedule
    for timer in timers:
        timer.cancel()
    signal.signal(signal.SIGINT, previous)
