"""Loads examples/plugin_host.py with fifty models, first without and then with five bad ones.

    python benchmarks/tenants.py [--seconds 300]

The 45 good tenants are two-layer networks of 0.3 to 9 MB, whose answers are checked against NumPy.
Their requests come at random times, whatever the service's delays, and a few tenants get most of
them. Two bad tenants loop, two take all the memory that they can, and one uploads damaged files.
It fails if a good tenant gets an error or a wrong answer, or the service passes its budget.
"""

import argparse
import asyncio
import collections
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import numpy as np
import psutil

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.onnx_text import parsed  # noqa: E402
from support.unruly_models import unruly  # noqa: E402

GOOD_TENANTS = 45
BUDGET_MIB, MEMORY_LIMIT_MIB = 608, 32
NETWORK = """network (float[rows, 64] x) => (float[rows, 8] y) {
    first = MatMul (x, a)
    hidden = Relu (first)
    y = MatMul (hidden, b)
}"""
# Each has a model and its feeds. "range" asks for more than its limit at once, "crumbs" bit by bit.
BAD_CALLERS = {
    "loop-1": ("count", 2**62),
    "loop-2": ("count", 2**62),
    "greedy-1": ("range", 2**40),
    "greedy-2": ("crumbs", 2**62),
}
# Each bad tenant keeps this many requests in hand, which is more than its queue takes.
BAD_CONNECTIONS = 20


class GoodTenant:
    def __init__(self, number, rng):
        self.name = f"good-{number}"
        width = 1024 << number % 6
        a, b = (rng.standard_normal(shape, np.float32) for shape in [(64, width), (width, 8)])
        b /= np.float32(width**0.5)
        self.file = parsed(NETWORK, constants={"a": a, "b": b})
        self.rows = rng.standard_normal((16, 1, 64), np.float32)
        self.expected = np.maximum(self.rows @ a, 0) @ b

    async def ask(self, client, row, results):
        start = time.perf_counter()
        async with client.post(f"/{self.name}", json={"x": self.rows[row].tolist()}) as response:
            answer = await response.json()
        results.latencies.append(time.perf_counter() - start)
        if response.status != 200:
            results.errors.append(answer)
        elif not np.allclose(answer["y"], self.expected[row], atol=1e-3):
            results.wrong += 1


class Results:
    def __init__(self):
        self.latencies, self.errors, self.wrong, self.peak = [], [], 0, 0
        self.bad_answers = collections.Counter()


async def good_traffic(client, tenants, rate, seconds, results):
    rng = np.random.default_rng(1)
    shares = 1 / np.arange(1, len(tenants) + 1)
    due = start = time.perf_counter()
    async with asyncio.TaskGroup() as requests:
        while (due := due + rng.exponential(1 / rate)) < start + seconds:
            await asyncio.sleep(due - time.perf_counter())
            tenant = tenants[rng.choice(len(tenants), p=shares / shares.sum())]
            requests.create_task(tenant.ask(client, rng.integers(16), results))


async def pester(send, results):
    while True:
        async with send() as response:
            answer = await response.json()
        results.bad_answers[answer.get("kind", response.status)] += 1
        await asyncio.sleep(0.25)


def bad_traffic(client, intact, results):
    rng = np.random.default_rng(2)

    def damaged():
        data = bytearray(intact[: rng.integers(1, len(intact))])
        data[rng.integers(min(len(data), 200))] = rng.integers(256)
        return client.put("/damaged", data=bytes(data))

    senders = [damaged]
    for name, (_, n) in BAD_CALLERS.items():
        senders += [lambda name=name, n=n: client.post(f"/{name}", json={"n": n})] * BAD_CONNECTIONS
    return [pester(send, results) for send in senders]


async def watch_memory(process, results):
    while True:
        results.peak = max(results.peak, process.memory_info().rss)
        await asyncio.sleep(0.02)


async def phase(client, process, tenants, options, seconds, with_bad):
    results = Results()
    jobs = [watch_memory(process, results)]
    jobs += bad_traffic(client, tenants[0].file, results) if with_bad else []
    async with asyncio.TaskGroup() as group:
        background = [group.create_task(job) for job in jobs]
        await good_traffic(client, tenants, options.rate, seconds, results)
        for task in background:
            task.cancel()
    return results


async def measure(address, process, options):
    rng = np.random.default_rng(0)
    tenants = [GoodTenant(number, rng) for number in range(GOOD_TENANTS)]
    files = {tenant.name: tenant.file for tenant in tenants}
    files |= {name: unruly(model) for name, (model, _) in BAD_CALLERS.items()}
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"http://{address}", connector=connector) as client:
        for name, file in files.items():
            async with client.put(f"/{name}", data=file) as response:
                assert response.status == 200, await response.text()
        print("| Tenants | Requests | Errors | Wrong | Median | 99% | Worst | Peak memory |")
        print("|---|---|---|---|---|---|---|---|")
        passed = True
        for title, seconds in [("45 good", options.seconds / 5), ("and 5 bad", options.seconds)]:
            results = await phase(client, process, tenants, options, seconds, "bad" in title)
            times = np.percentile(results.latencies, [50, 99, 100]) * 1e3
            cells = [title, len(results.latencies), len(results.errors), results.wrong]
            cells += [*(f"{ms:.1f} ms" for ms in times), f"{results.peak >> 20} MiB"]
            print(f"| {' | '.join(map(str, cells))} |", *results.errors[:3])
            passed &= not (results.errors or results.wrong) and results.peak < BUDGET_MIB << 20
        async with client.get("/") as response:
            evictions = (await response.json())["counts"].get("evictions", 0)
    print(f"\nBudget {BUDGET_MIB} MiB, {evictions} evictions.")
    print(f"The bad tenants got {dict(results.bad_answers)}.")
    return passed


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=300, help="with the bad tenants")
    parser.add_argument("--rate", type=float, default=100, help="good requests a second, in all")
    options = parser.parse_args()
    limits = ["--budget", str(BUDGET_MIB), "--memory-limit", str(MEMORY_LIMIT_MIB)]
    command = [sys.executable, ROOT / "examples" / "plugin_host.py", "0", *limits]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            return asyncio.run(measure(address, psutil.Process(server.pid), options))
        finally:
            server.terminate()


if __name__ == "__main__":
    sys.exit(0 if main() else "A good tenant was failed, or the budget was passed.")
