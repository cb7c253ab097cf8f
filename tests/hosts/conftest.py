import signal
import threading

import pytest


@pytest.fixture
def ctrl_c_after():
    """Schedules a Ctrl-C, which a process started in the background would otherwise ignore."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timers = []

    def schedule(seconds):
        target = [threading.main_thread().ident, signal.SIGINT]
        timers.append(threading.Timer(seconds, signal.pthread_kill, target))
        timers[-1].start()

    yield schedule
    for timer in timers:
        timer.cancel()
    signal.signal(signal.SIGINT, previous)
