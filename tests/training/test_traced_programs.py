"""Random programs give the same compiled, and exported, as they do plain."""

import collections
import io
import random

import numpy as np
import pytest

import tenvoy as tv
from training.oracles import tried_in_onnxruntime
from training.programs import random_program

SEEDS = range(60)
# How a program refuses a size.
FAILURES = (tv.TenvoyError, ZeroDivisionError)


def matrices(rows, seed):
    return np.random.default_rng([rows, seed]).standard_normal((2, rows, 4), np.float32)


def assert_same(found, expected, label):
    for a, b in zip(found, expected, strict=True):
        scale = np.abs(np.nan_to_num(b)).max(initial=1)
        np.testing.assert_allclose(a, b, 1e-4, 1e-4 * scale, err_msg=label, strict=True)


def plain_results(program, arrays):
    try:
        return [np.array(result) for result in program(*map(tv.array, arrays))]
    except FAILURES:
        return None


def test_an_exported_program_is_right_or_fails_at_each_size():
    counts = collections.Counter()
    for seed in SEEDS:
        (source, program), rng, file = random_program(seed), random.Random(seed), io.BytesIO()
        example = rng.choice([1, 2, 4, 6, 7, 12])
        if plain_results(program, matrices(example, 0)) is None:
            continue
        axes = {name: {0: "n"} for name in "xy"}
        try:
            tv.export(program, tuple(matrices(example, 0)), file, dynamic_axes=axes)
        except tv.UnsupportedError as error:
            assert f"of program_{seed} " in str(error), source  # noqa: PT017
            counts["refused"] += 1
            continue
        sizes = [example, 1, 2, 3, 5, 8, rng.randint(9, 200), rng.randint(200, 4999), 5000]
        feeds = [dict(zip("xy", matrices(rows, 1), strict=True)) for rows in sizes]
        ours = tv.load(file.getvalue())
        runs = zip(sizes, feeds, tried_in_onnxruntime(file.getvalue(), *feeds), strict=True)
        for rows, feed, found in runs:
            label = f"seed {seed}, from {example} rows at {rows}:\n{source}"
            expected = plain_results(program, feed.values())
            if isinstance(found, str):
                assert rows != example, label + found
                counts["failed"] += expected is not None
                continue
            assert expected is not None, label
            assert_same(found, expected, label)
            assert_same(ours.predict(feed).values(), expected, label)
            counts["right"] += 1
    # Refusing everything would be sound, but of no use.
    assert counts["right"] > 3 * (counts["failed"] + 9 * counts["refused"]) > 0


def laid_out(layout, arrays):
    """Two arguments with these elements, if they do not overlap, and the memory under them."""
    if layout == "through numpy":
        under = arrays.copy()
        return tv.asarray(under[0]), tv.asarray(under[0, ::-1]), under
    if layout == "apart":
        x, y = map(tv.array, arrays)
        return x, y, x
    if layout == "columns first":
        x, y = (tv.array(array.T.copy()).T for array in arrays)
        return x, y, x
    under = tv.array(arrays)
    return under[0], under[0] if layout == "one memory" else under[1], under


@pytest.mark.filterwarnings("error")
def test_a_compiled_program_equals_the_plain_one():
    replays = 0
    for seed in SEEDS:
        (source, program), rng = random_program(seed), random.Random(seed)
        compiled, rows = tv.compile(program), rng.choice([1, 4, 7])
        if plain_results(program, matrices(rows, 0)) is None:
            continue
        usual, other = rng.sample(["apart", "columns first"], 2)
        unusual = ["through numpy", "one memory", "halves"]
        for call, layout in enumerate([usual] * 3 + unusual + [other] * 3 + [usual]):
            observed = []
            for function in (program, compiled):
                x, y, under = laid_out(layout, matrices(rows, call))
                results = function(x, y)
                seen = [np.array(part) for part in (*results, x, y, under)]
                # A later write shows which results are views of the arguments.
                x += 1
                observed.append(seen + [np.array(part) for part in results])
            assert_same(*observed[::-1], f"seed {seed}, call {call}, {layout}:\n{source}")
        replays += compiled.replays
    assert replays > 2 * len(SEEDS)
