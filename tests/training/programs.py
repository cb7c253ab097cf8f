"""Random small programs of views, writes, size arithmetic and branches on sizes, as source text."""

import math
import random

import tenvoy as tv

# `n` is the length of the dynamic axis, and `m` that of the first axis of `a`.
SIZES = [
    "n // 2", "n - 1", "n % 3", "-n % 8", "(n + 2) // 3", "m // 2", "m - n // 4", "n - 3", "1", "2",
    "-1", "-2", "n * 2 // 3", "math.ceil(n / 4)", "-(n // 3)", "min(n, 100)", "max(m - 5, 1)",
    "n & 3", "round(n**0.5)", "abs(n - 9)",
]  # fmt: skip
CONDITIONS = ["n > 3", "n % 2", "n - 1", "m == n", "m < 1000", "n * m >= 12", "n / 2 < 40", "m"]

# Each takes matrices of four columns, and gives one.
VIEWS = [
    "{a}[{s} :]", "{a}[: {s}]", "{a}[{s} : {t}]", "{a}[::2]", "{a}[1::3]", "{a}[::-1]",
    "{a}[:, ::-1]", "{a}.T.T", "{a}[None][0]", "{a}.reshape(-1).reshape(m, 4)", "{a}.detach()",
    "{a}.T.reshape(m, 4)", "{a}.reshape(m, 2, 2).mT.reshape(m, 4)", "{a}.chunk(2)[-1]",
    "tv.flip({a}, 0)", "{a}[{s} :: -1]", "{a}[:, None].squeeze(1)", "tv.split({a}, [{s}])[1]",
]  # fmt: skip
FRESH = [
    "{a} * 2", "{a} + {s}", "{a} / n", "{a} - {b}.sum(axis=0) / (n + 1)", "{a} + {a}[:1]",
    "tv.roll({a}, {s}, 0)", "tv.roll({a}, 3)", "tv.concat([{a}, {b}])", "tv.tanh({a}.T).T",
    "tv.pad({a}, ((0, -m % 8), (0, 0)))", "{a} * tv.arange(m, dtype=tv.float32)[:, None] / n",
    "{a}.copy()", "{a} @ {b}[:4].T @ {b}[:4] / 64", "tv.tile({a}[:3], (n % 3, 1))",
    "{a}.squeeze().sum(axis=0) + {b}", "{a} * n**-0.5", "tv.zeros((n // 2, 4), tv.float32) + 1",
    "{a} + {b}[{s}]", "tv.where({a} > 0, {a}, {a}[::-1])", "tv.repeat({a}[: {s}], 2, axis=0)",
    "{a} - {a}.max(axis=0)", "{a} + {a}.mean(axis=0)",
]  # fmt: skip
WRITES = [
    "{a} *= 2", "{a} += {s}", "{a}[{s} :] = 1.5", "{a}[: {s}] -= 1", "{a}[{s}] = {b}[0]",
    "{a}[:, 1] = {a}[:, 2]", "{a}[...] = {a}[::-1] * 0.5", "{a}.reshape(-1)[0] = 9",
    "{a}.T[0] += 3", "{a}[{a} > 1] = 0", "tv.diagonal({a})[...] = 7", "{a}[[0, -1], 3] = -4",
    "{a}[1:] += {a}[:-1] * 0.25",
]  # fmt: skip


def random_program(seed):
    """The source of a function of two matrices with `n` rows, and that function."""
    rng, names = random.Random(seed), ["x", "y"]
    lines = ["def program(x, y):", "    n = x.shape[0]"]
    for number in range(rng.randint(2, 6)):
        parts = {"a": rng.choice(names[-3:]), "b": rng.choice(names)}
        parts |= {"s": f"({rng.choice(SIZES)})", "t": f"({rng.choice(SIZES)})"}
        kind = rng.choice([VIEWS, VIEWS, FRESH, FRESH, WRITES, WRITES])
        line = rng.choice(kind).format(**parts)
        branch = f" if {rng.choice(CONDITIONS)} else " if rng.random() < 0.15 else None
        if kind is not WRITES:
            names.append(f"v{number}")
            line = f"{names[-1]} = {line}{branch + parts['b'] if branch else ''}"
        elif branch:
            line = f"if {rng.choice(CONDITIONS)}: {line}"
        lines += [f"    m = {parts['a']}.shape[0]", f"    {line}"]
    source = "\n".join([*lines, f"    return {names[-1]}, {rng.choice(names)}, x + y"])
    scope = {"tv": tv, "math": math}
    exec(compile(source, f"program_{seed}", "exec"), scope)
    return source, scope["program"]
