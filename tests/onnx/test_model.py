"""What a `Model` takes and gives."""

import asyncio
import copy
import io
import os
import pickle

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_text import parsed

RNG = np.random.default_rng(0)
# Large enough for the reader to give it a buffer of its own.
W = RNG.standard_normal((3, 4000)).astype(np.float32)
X = RNG.standard_normal((2, 3)).astype(np.float32)
FEEDS = {"x": X, "ids": np.int32([1, 0])}
EXPECTED = (X @ W)[[1, 0]]


@pytest.fixture(scope="module")
def data():
    text = """g (float[batch, 3] x, int32[2] ids) => (float[2, 4000] y) {
        p = MatMul(x, w)
        y = Gather(p, ids)
    }"""
    return parsed(text, constants={"w": W})


@pytest.fixture(scope="module")
def model(data):
    return tv.load(data)


def assert_works(model, feeds=FEEDS):
    np.testing.assert_allclose(model.predict(feeds)["y"], EXPECTED, atol=1e-5)


def test_every_kind_of_source(data, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(data)
    with path.open("rb") as file, path.open("rb") as other:
        other.seek(7)
        sources = [path, str(path), bytearray(data), memoryview(data), io.BytesIO(data), file]
        for source in [*sources, other.fileno()]:
            assert_works(tv.load(source))
        assert os.lseek(other.fileno(), 0, os.SEEK_CUR) == 7
    with pytest.raises(FileNotFoundError):
        tv.load(tmp_path / "absent.onnx")
    with path.open(encoding="latin-1") as text:
        for source in (text, None, 1.5):
            with pytest.raises(tv.InputError, match="a model is a path"):
                tv.load(source)


def test_descriptions(model):
    x, ids = model.inputs
    assert (x.name, x.shape, x.dtype, x.element_count, x.byte_size) == (
        "x",
        ("batch", 3),
        tv.float32,
        None,
        None,
    )
    assert (ids.shape, ids.dtype, ids.element_count, ids.byte_size) == ((2,), tv.int32, 2, 8)
    assert [(y.name, y.shape) for y in model.outputs] == [("y", (2, 4000))]
    assert model.metadata["ops"] == {"Gather": 1, "MatMul": 1}


def test_ordinary_inputs_just_work(model):
    frozen = X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(X.shape)
    strided = np.repeat(X[::-1], 2, axis=1)[::-1, ::2]
    for x in (
        X.tolist(),
        X.astype(np.float64),
        X.astype(">f4"),
        X.astype(object),
        np.asfortranarray(X),
        frozen,
        unaligned,
        strided,
        tv.asarray(X),
    ):
        assert_works(model, FEEDS | {"x": x})
    for ids in ([1, 0], (1, 0), np.int64([1, 0]), np.uint8([1, 0]), np.array([1, 0], ">u8")):
        assert_works(model, [X, ids])
    assert model.predict([[[1, 0, 0]], [0, 0]])["y"][0].tolist() == W[0].tolist()


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": X, "idz": [0, 1]}, r"no input 'idz'.*\['x', 'ids'\]"),
        (FEEDS | {"more": X}, "no input 'more'"),
        ({"x": X}, r"missing: \['ids'\]"),
        ([X], "2 inputs"),
        (X, "dict or a list"),
        (FEEDS | {"x": X[0]}, r'"x" has the wrong rank: expected shape \[batch, 3\], got \[3\]'),
        (FEEDS | {"x": X[:, :2]}, '"x" has the wrong size'),
        (FEEDS | {"x": X.astype(np.uint8)}, "'x' has the wrong dtype: expected float32, got uint8"),
        (FEEDS | {"x": X + 1j}, "wrong dtype"),
        (FEEDS | {"x": [["a"] * 3]}, "wrong dtype"),
        (FEEDS | {"x": None}, "wrong dtype: it holds NoneType"),
        (FEEDS | {"x": [[1, 2, 3], [4]]}, "'x' is not an array"),
        (FEEDS | {"ids": [0.5, 1]}, "wrong dtype"),
        (FEEDS | {"ids": np.int64([0, 2**32])}, "4294967296, which does not fit int32"),
        (FEEDS | {"ids": [0, 2]}, r'index 2 is out of range.*\(node "y"\)'),
    ],
)
def test_bad_feeds_are_named_and_the_next_call_works(model, feeds, message):
    with pytest.raises(tv.InputError, match=message):
        model.predict(feeds)
    assert_works(model)


def test_a_list_of_zeros_and_ones_is_a_mask():
    model = tv.load(parsed("g (bool[n] x) => (bool[n] y) { y = Not(x) }"))
    assert model.predict([[1, 0]])["y"].tolist() == [False, True]
    with pytest.raises(tv.InputError, match="holds 2, which does not fit bool"):
        model.predict([[2, 0]])


def test_outputs_share_no_memory_and_inputs_stay_as_they_were():
    text = """g (float[2, 3] x)
        => (float[2, 3] x, float[2, 3] same, float[2, 3] w, float[2, 3] y, float[2, 3] z) {
        same = Identity(x)
        y = Relu(x)
        z = Relu(x)
    }"""
    model, x = tv.load(parsed(text, constants={"w": X})), X.copy()
    for _ in range(2):
        outputs = model.predict([x])
        for output, expected in zip(outputs.values(), [X, X, X, X.clip(0), X.clip(0)], strict=True):
            assert output.tolist() == expected.tolist()
            output[...] = 7
        assert x.tolist() == X.tolist()


def test_an_input_with_an_initializer_may_be_fed():
    text = "g (float[2, 3] x, float[2, 3] k) => (float[2, 3] y) { e = Neg(k) y = Add(x, e) }"
    model = tv.load(parsed(text, constants={"k": X}))
    assert [info.name for info in model.inputs] == ["x"]
    for feeds, expected in [({}, 0 * X), ({"k": -X}, 2 * X), ({}, 0 * X)]:
        assert model.predict({"x": X} | feeds)["y"].tolist() == expected.tolist()


def test_resize():
    text = (
        "g (float[1, 3] x) => (float[1, 4000] y, int64[2, n] z) { y = MatMul(x, w) z = NonZero(x) }"
    )
    model = tv.load(parsed(text, constants={"w": W}))
    model.resize({"x": (2, 3)})
    for shapes, message in [
        ([(2, 5)], "cannot multiply"),
        ([(6,)], "rank"),
        ({"q": (1, 3)}, "'q'"),
        ([(-1, 3)], "negative"),
    ]:
        with pytest.raises(tv.InputError, match=message):
            model.resize(shapes)
    for same in (model, pickle.loads(pickle.dumps(model))):
        assert [info.shape for info in same.inputs + same.outputs] == [(2, 3), (2, 4000), (2, None)]
        np.testing.assert_allclose(same.predict([X])["y"], X @ W, atol=1e-5)
        with pytest.raises(tv.InputError, match="wrong size"):
            same.predict([X[:1]])


def test_a_pickle_needs_no_file_and_keeps_the_limits(data, tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(data)
    model = tv.load(path, memory_limit=8 << 20)
    pickled = pickle.dumps(model)
    assert_works(copy.deepcopy(model))
    path.write_bytes(data + data)
    assert pickle.dumps(model) == pickled
    path.unlink()
    assert_works(model)
    assert_works(revived := pickle.loads(pickled))
    with pytest.raises(tv.MemoryLimitError):
        revived.predict(FEEDS | {"x": np.ones((1000, 3))})


@pytest.mark.hosts("native", "wasmtime")
def test_async_calls_run_side_by_side(data):
    async def main():
        model = await tv.load_async(data, timeout=30)
        return await asyncio.gather(*(model.predict_async([X * k, [1, 0]]) for k in range(8)))

    for k, outputs in enumerate(asyncio.run(main())):
        np.testing.assert_allclose(outputs["y"], EXPECTED * k, atol=1e-4)
