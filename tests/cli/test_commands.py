"""The command line, as a user types it."""

import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.onnx_text import parsed
from tenvoy.cli import inputs, main

pytestmark = pytest.mark.hosts("native", "wasmtime")

DIGITS = ROOT / "examples" / "digits.onnx"
A, B = np.float32([[1, 2], [3, 4]]), np.float32([[2, 2], [4, 8]])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    import onnx.parser

    monkeypatch.chdir(tmp_path)
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["" : 18]>
        ratio (float[batch, 2] a, float[batch, 2] b) => (float[batch, 2] file) { file = Div (a, b) }
    """)
    onnx.save(model, "ratio.onnx")
    model.producer_name = model.graph.input[0].name = "a\x1b[2J\n\u202e"
    model.graph.node[0].input[0] = model.producer_name
    onnx.save(model, "sly.onnx")
    np.save("a.npy", A)
    np.save("b.npy", B.astype(">f8"))
    np.savez("both.npz", a=A, b=B)
    np.save("pickled.npy", np.array([{}]))
    texts = {
        "both.json": json.dumps({"a": A.tolist(), "b": B.tolist()}),
        "b.json": json.dumps(B.tolist()),
        "odd.json": '{"a": [[0, -1]], "b": [[0, 0]]}',
        "twice.json": '{"a": [[1, 2]], "a": [[3, 4]]}',
        "ragged.json": '{"a": [[1, 2], [3]], "b": [[1, 2]]}',
        "null.json": '{"a": [[1, null]], "b": [[1, 2]]}',
        "cut.json": '{"a": [[1,',
        "deep.json": "[" * 100_000,
        "empty.npy": "",
        "page.onnx": "<!DOCTYPE html><html></html>",
    }
    for name, text in texts.items():
        Path(name).write_text(text)
    Path("windows.JSON").write_text(texts["both.json"], encoding="utf-16")


@pytest.fixture
def tenvoy(capsys):
    def type_in(line, status=0):
        try:
            assert main(line.split()) == status
        except SystemExit as stop:
            assert stop.code == status  # noqa: PT017
        out, err = capsys.readouterr()
        if status:
            assert (out, err.count("\n")) == ("", 1)
        return err if status else json.loads(out) if "--json" in line else out

    return type_in


@pytest.mark.parametrize(
    "given",
    ["a.npy b.npy", "b=b.npy --timeout 500 a.npy", "both.npz", "windows.JSON", "a.npy b.json", "-"],
)
def test_run_takes_each_kind_of_input(tenvoy, monkeypatch, given):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(Path("both.json").read_bytes())))
    assert tenvoy(f"run ratio.onnx {given} --json") == {"file": (A / B).tolist()}


def test_run_prints_and_saves(tenvoy):
    assert tenvoy("run ratio.onnx both.npz -o out.npz").startswith("file: float32[2, 2]\n[[0.5 ")
    np.testing.assert_array_equal(np.load("out.npz")["file"], A / B, strict=True)
    assert tenvoy("run ratio.onnx odd.json --json") == {"file": [["nan", "-inf"]]}


def test_json_values_take_their_inputs_types(tenvoy):
    Path("mixed.onnx").write_bytes(
        parsed("""mixed (float[2] x, int64[2] n, bool flag, string[1] text)
            => (float[2] y, int64[2] m, bool other, string[1] same) {
            y = Neg (x)  m = Neg (n)  other = Not (flag)  same = Identity (text)
        }""")
    )
    Path("a=b.json").write_text('["nan", "inf"]')
    Path("rest.json").write_text('{"n": [2.0, 9007199254740993], "flag": 1, "text": ["nan"]}')
    outputs = tenvoy("run mixed.onnx x=a=b.json rest.json --memory-limit 64MiB --json")
    assert list(outputs.values()) == [["nan", "-inf"], [-2, -(2**53) - 1], False, ["nan"]]
    Path("rest.json").write_text('{"n": [2.5, 1], "flag": true, "text": ["a"]}')
    assert "'n'" in tenvoy("run mixed.onnx a=b.json rest.json", 1)
    assert "median" in tenvoy("bench mixed.onnx --seconds 0")


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("", 2, "COMMAND"),
        ("run", 2, "model"),
        ("run ratio.onnx --device gpu", 2, "gpu"),
        ("bench ratio.onnx --size 8", 2, "NAME=SIZE"),
        ("run absent.onnx", 1, "absent.onnx"),
        ("run page.onnx", 1, "HTML"),
        ("run ratio.onnx", 1, "missing"),
        ("run ratio.onnx absent.npy", 1, "absent.npy"),
        ("run ratio.onnx a.npy a.npy a.npy", 1, "more values"),
        ("run ratio.onnx a=a.npy both.npz", 1, "twice"),
        ("run ratio.onnx a=both.npz", 1, "names its own"),
        ("run ratio.onnx twice.json", 1, "twice"),
        ("run ratio.onnx ragged.json", 1, "'a'"),
        ("run ratio.onnx null.json", 1, "'a' holds null"),
        ("run ratio.onnx cut.json", 1, "line 1"),
        ("run ratio.onnx deep.json", 1, "deep.json"),
        ("run ratio.onnx empty.npy", 1, "empty.npy"),
        ("run ratio.onnx pickled.npy", 1, "pickled.npy"),
        ("run ratio.onnx both.npz --timeout 0", 1, "timeout"),
        ("run ratio.onnx both.npz --memory-limit lots", 2, "256M"),
        ("run ratio.onnx both.npz -o absent/out.npz", 1, "no such folder"),
        ("bench ratio.onnx --size length=3", 1, "batch"),
        ("bench ratio.onnx --size batch=9000000 --memory-limit 8e6", 1, "memory limit"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(tenvoy, line, status, cause):
    assert cause in tenvoy(line, status)


def test_inspect_describes_a_model(tenvoy):
    assert "  a: float32[batch, 2]\n" in tenvoy("inspect ratio.onnx")
    about = tenvoy("inspect ratio.onnx --json")
    assert (about["ops"], about["outputs"][0]["shape"]) == ({"Div": 1}, ["batch", 2])


def test_a_models_names_cannot_act_on_the_terminal(tenvoy):
    for printed in (tenvoy("inspect sly.onnx"), tenvoy("run sly.onnx", 1)):
        assert "a\\x1b[2J\\n\\u202e" in printed
        assert printed.replace("\n", "").isprintable()


def test_bench_times_and_profiles(tenvoy):
    timing = tenvoy("bench ratio.onnx --size batch=500 --seconds 0.05 --profile --json")
    assert 0 < timing["min_seconds"] <= timing["median_seconds"]
    assert len(timing["ops"]) == 1
    assert "median" in tenvoy("bench ratio.onnx both.json --seconds 0")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_archive_is_one_line(save):
    save("whole.npz", a=A, b=B)
    whole, rng = Path("whole.npz").read_bytes(), np.random.default_rng(0)
    infos = tv.load("ratio.onnx").inputs
    refused = 0
    for at in range(0, len(whole), 2):
        Path("damaged.npz").write_bytes(whole[:at] + rng.bytes(1) + whole[at + 1 :])
        try:
            inputs.read(["damaged.npz"], infos)
        except tv.InputError:
            refused += 1
    assert refused > len(whole) / 5


STRINGS = f"""g () => (string[a] y) {{
    text = Constant<value = string[1] {{"{"a" * 4000}"}}>()
    count = Constant<value = int64[1] {{200000}}>()  y = Expand(text, count)
}}"""


def test_written_outputs_keep_to_the_memory_limit(tenvoy):
    Path("strings.onnx").write_bytes(parsed(STRINGS))
    for option in ("-o out.npz", "--json"):
        assert "memory limit" in tenvoy(f"run strings.onnx --memory-limit 64M {option}", 1)
    assert not Path("out.npz").exists()
    assert len(tenvoy("run strings.onnx --memory-limit 64M")) < 10_000


def test_text_is_short_and_json_whole_for_any_shape(tenvoy):
    for shape in ([2] * 14, [9000], [2, 5000], [3000, 3]):
        sizes = ", ".join(map(str, shape))
        np.save("x.npy", x := np.arange(np.prod(shape), dtype=np.float32).reshape(shape))
        graph = f"""g (float[{sizes}] x) => (float[{sizes}] y, seq(float[]) parts) {{
            y = Identity(x)  parts = SplitToSequence(x)
        }}"""
        Path("shaped.onnx").write_bytes(parsed(graph))
        assert len(tenvoy("run shaped.onnx x.npy")) < 3000
        outputs = tenvoy("run shaped.onnx x.npy --json")
        assert outputs == {"y": x.tolist(), "parts": x[:, None].tolist()}


@pytest.mark.parametrize(
    "calibration", ["", "--calibration images.npy images.npy", "--scheme dynamic", "--scheme int4"]
)
def test_quantize_writes_a_smaller_model_that_agrees(tenvoy, calibration):
    import onnxruntime

    images = np.random.default_rng(0).random((64, 64), np.float32) * 16
    np.save("images.npy", images)
    Path("digits.onnx").write_bytes(DIGITS.read_bytes())
    sizes = tenvoy(f"quantize digits.onnx small.onnx --json {calibration}")
    assert sizes["bytes_after"] == Path("small.onnx").stat().st_size < sizes["bytes_before"] * 0.7
    assert sizes["quantized"] or sizes["kept_float"]
    sessions = [onnxruntime.InferenceSession(name) for name in ("digits.onnx", "small.onnx")]
    full, small = (s.run(None, {s.get_inputs()[0].name: images})[0].ravel() for s in sessions)
    assert np.corrcoef(full, small)[0, 1] > 0.99


def test_devices_lists_both():
    command = [sys.executable, "-m", "tenvoy", "devices", "--json"]
    devices = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    assert [device["name"] for device in devices] == ["native", "wasm"]
    assert sum(device["default"] for device in devices) == 1
