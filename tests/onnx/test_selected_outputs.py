"""`predict(outputs=)` gives, and computes, only those."""

import random

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_text import parsed

TWO_BRANCHES = """g (int64 n, float[2] x) => (int64[?] huge, float[2] small) {
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    huge = Range (zero, n, one)
    small = Neg (x)
}"""


@pytest.mark.parametrize("optimize", [True, False])
def test_what_only_other_outputs_need_is_not_computed(optimize):
    model = tv.load(parsed(TWO_BRANCHES), memory_limit=16 << 20, optimize=optimize)
    feeds = {"n": 2**40, "x": [1, 2]}
    assert model.predict(feeds, outputs=["small"])["small"].tolist() == [-1, -2]
    assert model.predict(feeds, outputs=[]) == {}
    with pytest.raises(tv.MemoryLimitError):
        model.predict(feeds)
    assert list(model.predict([3, [1, 2]], outputs=("small", "huge"))) == ["small", "huge"]
    session = tv.ort.InferenceSession(parsed(TWO_BRANCHES), memory_limit=16 << 20)
    assert session.run(["small"], feeds)[0].tolist() == [-1, -2]


@pytest.mark.parametrize(("outputs", "message"), [(["big"], "no output 'big'"), (1, "list")])
def test_bad_selections(outputs, message):
    with pytest.raises(tv.InputError, match=message):
        tv.load(parsed(TWO_BRANCHES)).predict([1, [1, 2]], outputs=outputs)


def test_strings_and_overridden_initializers():
    text = """g (string[?] s, float[1] w) => (string[?] twice, float[1] y, string[?] same)
        <float[1] w = {2}> {
        twice = StringConcat (s, s)
        y = Neg (w)
        same = Identity (s)
    }"""
    model = tv.load(parsed(text))
    assert model.predict([["a"]], outputs=["twice"])["twice"].tolist() == ["aa"]
    assert model.predict([["a"]], outputs=["same"])["same"].tolist() == ["a"]
    assert model.predict([["a"]], outputs=["y"]) == {"y": -2}
    assert model.predict({"s": ["a"], "w": [5]}, outputs=["y"]) == {"y": -5}


@pytest.mark.parametrize("seed", range(8))
def test_any_selection_of_a_random_graph_equals_the_whole_run(seed):
    rng, names, lines = random.Random(seed), ["x"], []
    forms = ["{y} = Add ({a}, {b})", "{y} = Tanh ({a})", "{y} = MatMul ({a}, {b})"]
    forms += ["{y} = Transpose ({a})", "{y}s = Shape ({b}) {y} = Reshape ({a}, {y}s)"]
    forms += ["{y}s = Shape ({a}) {y} = ConstantOfShape ({y}s)", "{y} = Identity ({a})"]
    for index in range(25):
        a, b = rng.choices(names, k=2)
        names.append(f"v{index}")
        lines.append(rng.choice(forms).format(y=names[-1], a=a, b=b))
    outputs = rng.sample(names[1:], 8)
    declared = ", ".join(f"float[n, n] {name}" for name in outputs)
    model = tv.load(parsed(f"g (float[n, n] x) => ({declared}) {{ {' '.join(lines)} }}"))
    selections = [rng.sample(outputs, rng.randint(1, 7)) for _ in range(20)]
    for chosen in selections[:4] * 3 + selections:
        x = np.random.default_rng(rng.randrange(99)).random((rng.choice([2, 3]),) * 2, np.float32)
        whole = model.predict({"x": x})
        part = model.predict({"x": x}, outputs=chosen)
        np.testing.assert_equal(part, {name: whole[name] for name in chosen})
