"""SmolLM2-135M-Instruct at 4 bits: reading a prompt and decoding, beside the native peers.

The peers are onnxruntime-genai on the same file, and llama.cpp on the same weights in Q4_0, with
and without its fused attention. Every host is compared with the fastest of them, on equal threads.
This installs them, and builds llama.cpp for this processor:

    pip install onnxruntime-genai==0.18.0 llama-cpp-python==0.3.38 gguf==0.19.0

The prompt repeats a passage, and every runtime must go on with it token for token. The prompt's
time runs to the first token, and decoding's is the median of the next 32. Memory bandwidth counts
the weights, their scales and the cache once for each token; the machine's is that of NumPy's `max`.
"""

import functools
import itertools
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from generation_peers import PEERS
from harness import arguments, median_time, on_host, print_table
from support.models import model_path

PASSAGE = [504, 2365, 6354, 16438, 27003, 690, 260, 23790, 2767, 28, 284, 965, 357, 7313, 618, 260]
PASSAGE += [5432, 288, 1042, 1114, 30]
STEPS = 32
# A weight takes 4 bits, and 32 of them share a scale of 16.
WEIGHT_BYTES = 134_479_872 * (4 + 16 / 32) / 8
CACHE_BYTES_PER_TOKEN = 30 * 2 * 3 * 64 * 4


def tenvoy(path, threads):
    import tenvoy as tv

    return functools.partial(tv.load(path, threads=threads).generate, max_new_tokens=None)


def time_runtime(name, path, threads, lengths):
    """Tokens a second of the prompt and of decoding, for each length of prompt."""
    stream, speeds = PEERS.get(name, tenvoy)(path, threads), []

    def once(length, steps):
        text = list(itertools.islice(itertools.cycle(PASSAGE), length + steps + 1))
        tokens, times = stream(text[:length]), []
        for expected in text[length:]:
            start = time.perf_counter()
            token = next(tokens)
            times.append(time.perf_counter() - start)
            assert token == expected, f"{name} does not go on with the passage"
        return length / times[0], 1 / statistics.median(times[1:])

    once(100, 8)
    for length in lengths:
        runs = [once(length, STEPS) for _ in range(3 if length < 500 else 1)]
        speeds.append(np.median(runs, axis=0).tolist())
    return speeds


def machine_bandwidth(threads):
    parts = np.ones((threads, (64 << 20) // threads), np.int32)
    with ThreadPoolExecutor(threads) as pool:
        return parts.nbytes / median_time(lambda: list(pool.map(np.max, parts)))


def main():
    parser = arguments(__doc__)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=list(PEERS))
    args, path = parser.parse_args(), str(model_path("smollm2_4bit"))
    cells, traffic = [], []
    for threads in (1, 2):
        labels = {length: f"threads {threads}, {length} tokens" for length in (100, 2000)}
        if not (lengths := [n for n, label in labels.items() if re.search(args.filter, label)]):
            continue
        speeds = {}
        for name in (*args.peers, *args.hosts):
            host = "native" if name in PEERS else name
            speeds[name] = on_host(
                host, time_runtime, name, path, threads, lengths, threads=threads
            )
        machine = machine_bandwidth(threads)
        for at, length in enumerate(lengths):
            for part, title in enumerate(["prompt", "decoding"]):
                cell = {name: speeds[name][at][part] for name in speeds}
                cells.append((f"{labels[length]}, {title}", cell))
            size = WEIGHT_BYTES + CACHE_BYTES_PER_TOKEN * (length + STEPS / 2)
            rates = [size * speeds[host][at][1] for host in args.hosts]
            traffic.append([labels[length], *(f"{rate / 1e9:.1f}" for rate in (*rates, machine))])

    names, hosts = [*args.peers, *args.hosts], args.hosts if args.peers else []
    ratios = [[cell[host] / max(map(cell.get, args.peers)) for host in hosts] for _, cell in cells]
    rows = [
        [label, *(f"{cell[name]:.0f}" for name in names), *(f"{ratio:.2f}x" for ratio in own)]
        for (label, cell), own in zip(cells, ratios, strict=True)
    ]
    means = [f"{statistics.geometric_mean(column):.2f}x" for column in zip(*ratios, strict=True)]
    rows.append(["geometric mean", *[""] * len(names), *means])
    print_table(
        "Tokens a second", ["case", *names, *(f"{host} vs fastest" for host in hosts)], rows
    )
    print_table("GB/s while decoding", ["case", *args.hosts, "machine"], traffic)


if __name__ == "__main__":
    main()
