"""The passes keep each read on its own side of every write, in random compiled functions."""

import warnings

import numpy as np

import tenvoy as tv


def random_program(seed):
    """A function of a namespace and two square matrices, full of repeats, views and writes."""

    def program(xp, a, b, choices):
        values = [a, b, a * 1.0, xp.ones((3, 3), dtype=xp.float32)]
        for kind, first, second in choices:
            x, y = values[-1 - first % len(values)], values[second % len(values)]
            if kind == 0:
                y[...] = x * 0.5
            elif kind == 1:
                y[0] = xp.tanh(x[1])
            else:
                made = [
                    lambda x, y: x + y,
                    lambda x, y: x * 1.0,
                    lambda x, y: x.mT,
                    lambda x, y: xp.tanh(y),
                    lambda x, y: y @ b / 3.0,
                    lambda x, y: xp.maximum(x, 0.0),
                ]
                values.append(made[kind - 2](x, y))
        return [*values[-2:], values[2] + values[3]]

    choices = np.random.default_rng(seed).integers(0, [8, 3, 6], (14, 3)).tolist()
    return lambda xp, a, b: program(xp, a, b, choices)


def test_compiled_functions_with_writes_match_numpy():
    rng = np.random.default_rng(0)
    for seed in range(150):
        program = random_program(seed)
        compiled = tv.compile(lambda a, b, program=program: program(tv, a, b))
        for _ in range(4):
            arrays = list(rng.standard_normal((2, 3, 3), np.float32))
            tensors = [tv.asarray(array.copy()) for array in arrays]
            with warnings.catch_warnings(action="error"):
                actual = [*compiled(*tensors), *tensors]
            for ours, expected in zip(actual, [*program(np, *arrays), *arrays], strict=True):
                np.testing.assert_allclose(ours, expected, 1e-4, 1e-5, err_msg=f"seed {seed}")
