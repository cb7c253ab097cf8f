"""What a server sees of one model, on each device.

Scaling is the rate of four callers with `concurrency=2` over that with `concurrency=1`, each call
being a product of 512 x 512 matrices on one thread. Stopping is the worst of ten delays, from
cancelling a looping `predict_async` to the answer of the next call. Memory is the growth of the
process after each of ten small models has made one call of 200 MB: at once, and 10 s later.
"""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

import tenvoy as tv
from support.unruly_models import unruly


def rate(device, concurrency):
    def calls(seconds):
        count, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            assert model.predict([512])["y"] == 512
            count += 1
        return count

    model = tv.load(unruly("product"), device, threads=1, concurrency=concurrency)
    with model, ThreadPoolExecutor(4) as pool:
        sum(pool.map(calls, [0.3] * 4))
        start = time.perf_counter()
        return sum(pool.map(calls, [1.0] * 4)) / (time.perf_counter() - start)


async def stopping(device):
    model, delays = tv.load(unruly("count"), device, concurrency=1), []
    for _ in range(10):
        call = asyncio.create_task(model.predict_async([2**62]))
        await asyncio.sleep(0.033)
        start = time.perf_counter()
        call.cancel()
        await model.predict_async([1])
        delays.append(time.perf_counter() - start)
    return max(delays)


def resident():
    return psutil.Process().memory_info().rss >> 20


if __name__ == "__main__":
    for device in tv.devices():
        one, two = rate(device, 1), rate(device, 2)
        delay = asyncio.run(stopping(device))
        print(f"{device.name}: scaling {two / one:.2f}x, stopping {delay * 1e3:.0f} ms")
    models = [tv.load(unruly("range"), device) for device in tv.devices() for _ in range(5)]
    before = resident()
    assert all(model.predict([25_000_000])["y"] == 25_000_000 for model in models)
    peak = resident()
    time.sleep(10)
    print(f"memory: {peak - before:+} MiB, then {resident() - before:+} MiB")
