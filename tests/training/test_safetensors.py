import io
import json

import numpy as np
import pytest

import tenvoy as tv
from support.oracle import oracle

ARRAYS = {
    **{
        name: np.arange(6).astype(name).reshape(2, 3)
        for name in ["bool", "uint8", "int16", "uint32", "int64", "float16", "float32", "float64"]
    },
    "strided": np.arange(12.0).reshape(3, 4).T[::2],
    "scalar": np.array(3, np.float32),
    "empty é": np.zeros((0, 2), np.int8),
}


@oracle
def round_trip(data):
    import safetensors.numpy

    arrays = safetensors.numpy.load(data)
    return arrays, safetensors.numpy.save(arrays, {"by": "safetensors"})


def test_files_go_both_ways_with_the_safetensors_library(tmp_path):
    path = tmp_path / "weights.safetensors"
    tv.safetensors.save(ARRAYS, path, {"note": "ours"})
    assert tv.safetensors.metadata(path) == {"note": "ours"}
    theirs, data = round_trip(path.read_bytes())
    for loaded in (theirs, *map(tv.safetensors.load, (path, data, io.BytesIO(data)))):
        assert loaded.keys() == ARRAYS.keys()
        for name, array in ARRAYS.items():
            np.testing.assert_array_equal(np.asarray(loaded[name]), array, strict=True)


def test_bfloat16_weights_load_into_a_module():
    model, file = tv.nn.Linear(2, 1), io.BytesIO()
    tv.safetensors.save({"weight": tv.asarray([[1.5, -2]], tv.bfloat16), "bias": [0.25]}, file)
    model.load_state_dict(tv.safetensors.load(file.getvalue()))
    assert model([2, 1]).tolist() == [1.25]


def file_of(header, data=b"\0" * 8):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}


def test_damaged_files_are_model_errors():
    whole = file_of({"a": entry()})
    damaged = [whole[:cut] for cut in range(len(whole))] + [whole + b"\0", b"\xff" * 16]
    damaged += map(
        file_of,
        [
            [],
            b"[" * 100_000,
            b"\xff",
            {"a": 1},
            {"a": entry(), "b": entry()},
            {"a": entry(), "__metadata__": {"k": 1}},
        ],
    )
    for changes in (
        {"shape": [3]},
        {"shape": [-2]},
        {"shape": [2.0]},
        {"shape": [2**40], "data_offsets": [0, 2**42]},
        {"data_offsets": [8, 0]},
        {"dtype": 4},
    ):
        damaged.append(file_of({"a": entry(**changes)}))
    damaged.append(file_of({"a": entry(shape=[0, 2**62, 4], data_offsets=[0, 0])}, b""))
    damaged.append(file_of({"a": entry(dtype="BOOL", shape=[8])}, b"\2" * 8))
    for data in damaged:
        with pytest.raises(tv.ModelError):
            tv.safetensors.load(data)
    with pytest.raises(tv.UnsupportedError, match="F4"):
        tv.safetensors.load(file_of({"a": entry(dtype="F4")}))
    assert tv.safetensors.load(whole)["a"].tolist() == [0, 0]
