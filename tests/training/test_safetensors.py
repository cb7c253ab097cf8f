import io
import json
import subprocess
import sys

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


def test_a_sharded_index_loads(tmp_path):
    names = list(ARRAYS)
    shards = {name: f"part-{at % 3}.safetensors" for at, name in enumerate(names)}
    for part in range(3):
        data = saved_by_the_library({name: ARRAYS[name] for name in names[part::3]})
        (tmp_path / f"part-{part}.safetensors").write_bytes(data)
    index = tmp_path / "model.safetensors.index.json"

    def load(shards):
        text = json.dumps({"metadata": {"total_size": 5}, "weight_map": shards})
        index.write_text(text, encoding="utf-8-sig")
        return tv.safetensors.load(index)

    loaded = load(shards)
    assert list(loaded) == names
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(np.asarray(loaded[name]), array, strict=True)
    assert tv.safetensors.metadata(index) == {"total_size": "5"}
    causes = {"../x": "outside", "/x": "outside", "C:x": "outside", 1: "outside", "x": "not a file"}
    for shard, cause in (causes | {"part-1.safetensors": "lacks 'bool'"}).items():
        with pytest.raises(tv.ModelError, match=cause):
            load({"bool": shard})
    with pytest.raises(tv.ModelError, match="weight_map"):
        load([])


@oracle
def saved_by_the_library(arrays):
    import safetensors.numpy

    return safetensors.numpy.save({name: array.copy() for name, array in arrays.items()})


def test_a_save_removes_what_a_killed_one_left(tmp_path):
    for name in (".0123456789abcdef.partial", ".notes.partial"):
        (tmp_path / name).write_bytes(b"half")
    tv.safetensors.save(ARRAYS, tmp_path / "next")
    assert sorted(path.name for path in tmp_path.iterdir()) == [".notes.partial", "next"]


@pytest.mark.hosts("native")
def test_a_save_spares_one_that_is_running_until_it_is_killed(tmp_path):
    script = (
        "import sys; from tenvoy._io.files import replacing\n"
        "with replacing(sys.argv[1]): print(flush=True); input()"
    )
    command = [sys.executable, "-c", script, tmp_path / "first"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        tv.safetensors.save(ARRAYS, tmp_path / "second")
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        writer.kill()
    tv.safetensors.save(ARRAYS, tmp_path / "second")
    assert [path.name for path in tmp_path.iterdir()] == ["second"]
