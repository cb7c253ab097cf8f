"""How each model would scale to more cores than this machine has.

Each parallel loop is cut up as it would be for `--threads`, but one thread runs and times its
tasks. The serial share is the time outside those loops. The bound is the gain if each task went to
the thread that is free first. It leaves out memory bandwidth and the cost of handing tasks over.
Each node counts with its quickest of five runs.
"""

import json
import re
from collections import defaultdict

import numpy as np

from harness import arguments, on_host, print_table
from models import LARGE
from support.models import feeds, model_path


def rehearse(model, path, threads):
    """For each node: seconds, loops, tasks, their seconds, those on threads, op and shapes."""
    import tenvoy as tv
    from tenvoy._model import profile

    def rehearsal(engine, op, inputs, runs):
        quickest, rehearsed = {}, engine.op("profile", {"rehearse": True})
        for _ in range(runs):
            (text,) = engine.call(rehearsed, op, *inputs)
            for node, _, kind, shapes, _, seconds, _, tally in json.loads(text.tobytes()):
                row = [seconds, *tally, kind, shapes]
                quickest[node] = min(quickest.get(node, row), row)
        return list(quickest.values())

    # `Model.profile` knows how to feed the model, and this process does nothing else.
    profile.profile_call = rehearsal
    return tv.load(path, threads=threads).profile(feeds(model))


def figures(rows, whole):
    seconds, loops, tasks, shared, on_threads = np.sum([row[:5] for row in rows], axis=0)
    left = seconds - shared + on_threads
    each = f"{tasks / loops:.0f}" if loops else ""
    serial, bound = f"{(seconds - shared) / seconds:.1%}", f"{seconds / left:.1f}x"
    return left, [f"{seconds / whole:.1%}", serial, f"{loops:.0f}", each, bound]


def main():
    parser = arguments(__doc__)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument("--layers", type=int, default=0, help="list this many of the worst layers")
    args = parser.parse_args()
    header = ["of the time", "serial", "loops", "tasks in each", f"bound on {args.threads}"]
    for host in args.hosts:
        summary = []
        for model in filter(re.compile(args.filter).search, LARGE):
            rows = on_host(host, rehearse, model, str(model_path(model)), args.threads)
            whole, layers = sum(row[0] for row in rows), defaultdict(list)
            summary.append([model, *figures(rows, whole)[1][1:]])
            for row in filter(lambda row: row[0] > 0, rows):
                layers[" ".join(row[5:])].append(row)
            worst = sorted(((*figures(alike, whole), name) for name, alike in layers.items()))[::-1]
            if args.layers:
                lines = [[name, *cells] for _, cells, name in worst[: args.layers]]
                print_table(f"{model} on {host}", ["layer", *header], lines)
        print_table(host, ["model", *header[1:]], summary)


if __name__ == "__main__":
    main()
