"""Damaged, hostile and oversized model files, and the ways that tensors are stored."""

import asyncio
import functools
import io
import pickle
import tempfile
import threading

import numpy as np
import pytest

import tenvoy as tv
from support.graphs import model_of, node
from support.onnx_text import field, function, parsed
from support.oracle import oracle

X = np.arange(6, dtype=np.float32).reshape(2, 3)
W = np.arange(30_000, dtype=np.float32).reshape(3, -1)
PRODUCT = "g (float[2, 3] x) => (float[2, 10000] y) { y = MatMul(x, w) }"


def raw_model(graph):
    return field(1, 10) + field(7, graph) + field(8, field(2, 21))


def raw_node(op, source, target, more=b""):
    return field(1, field(1, source) + field(2, target) + field(4, op) + more)


def raw_chain(count):
    nodes = b"".join(raw_node("Neg", f"v{i}", f"v{i + 1}") for i in range(count))
    return raw_model(nodes + field(11, field(1, "v0")) + field(12, field(1, f"v{count}")))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 90\n",
            "Git LFS pointer",
        ),
        (b"\n<!DOCTYPE html>\n<html><body>Sign in</body></html>", "HTML page"),
        (b'{"error": "not found"}', "JSON"),
        (b"PK\x03\x04" + bytes(40), "zip archive"),
        (b"\x1c\0\0\0TFL3" + bytes(40), "TensorFlow Lite"),
        (b"\x14\0\0\0ORTM" + bytes(40), "onnxruntime's own format"),
        (b'\x08\0\0\0\0\0\0\0{"a":{}}', "safetensors"),
        (b"\x80\x04K\x01.", "pickle"),
        (b"Entry not found", "not an ONNX model"),
        (bytes(100), "not an ONNX model"),
    ],
)
def test_other_files_are_named(data, message):
    with pytest.raises(tv.ModelError, match=message):
        tv.load(data)


def test_a_url_is_sent_to_load_async():
    with pytest.raises(tv.InputError, match="load_async"):
        tv.load("https://example.invalid/model.onnx")


def test_a_file_cut_off_anywhere():
    data = parsed(PRODUCT, constants={"w": W})
    last_needed = data.rindex(b"\x10\x15") + 1
    for size in [
        *range(1, 80),
        *range(80, len(data), 9973),
        *range(last_needed - 70, last_needed + 1),
    ]:
        with pytest.raises(tv.ModelError, match=r"cut off|damaged"):
            tv.load(data[:size])
    with pytest.raises(tv.ModelError, match="cut off: it has 5000 bytes"):
        tv.load(data[:5000])


def test_changed_bytes_give_a_result_or_a_typed_error():
    text = """g (float[2, 3] x) => (float[] y)
        <int64[4] s = {1, 1, 2, 3}, float[1, 1, 2, 2] k = {1, 2, 3, 4}> {
        r = Reshape(x, s)
        c = Conv<pads = [1, 0, 1, 0], strides = [1, 1]>(r, k)
        p, i = MaxPool<kernel_shape = [2, 2]>(c)
        a, b = Split<axis = 2, num_outputs = 2>(p)
        y = Softmax<axis = 2>(a)
    }"""
    data, rng, results = parsed(text), np.random.default_rng(0), 0
    for _ in range(400):
        changed = bytearray(data)
        changed[rng.integers(len(data))] = rng.choice([0, 1, 2, 127, 255, rng.integers(256)])
        try:
            results += len(tv.load(changed, memory_limit=64 << 20).predict([X]))
        except tv.TenvoyError as error:
            assert "panic" not in str(error)  # noqa: PT017
    assert 10 < results < 400


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("Relu", "x", slope=1)], 'Relu: unknown attribute "slope"'),
        ([node("Pad", "x x", mode="mirror")], "mode must be one of"),
        ([node("Conv", "x x", auto_pad="SAME")], "auto_pad must be one of"),
        ([node("Concat", "x x")], "axis"),
        ([node("Softmax", "x", axis="last")], "expected an integer"),
        ([node("Add", "x")], "input 1 is missing"),
        ([node("Relu", "x", "y z")], "has no output 1"),
        ([node("Relu", "ghost")], '"ghost" is not an input'),
        ([node("Relu", "y", "z"), node("Relu", "z")], "is not an input"),
    ],
)
def test_invalid_nodes(nodes, message):
    with pytest.raises(tv.ModelError, match=message):
        tv.load(model_of(nodes, {"x": X}))


NESTED = """g (bool c, float[2, 3] x) => (float[2, 3] y) {{
    a = {0}(x)
    y = If(c) <then_branch = t () => (float[2, 3] p) {{ p = {1}(a) }},
               else_branch = e () => (float[2, 3] q) {{ q = local.F(a) }}>
}}"""


def nested(outer, branch, called):
    functions = function(f"F (x) => (y) {{ y = {called}(x) }}") + function(
        "G (x) => (y) { y = Unused(x) }"
    )
    return parsed(NESTED.format(outer, branch) + functions)


def test_unsupported_ops_are_listed_all_at_once():
    with pytest.raises(tv.UnsupportedError, match=r"not supported: Bar, Foo, com\.microsoft\.Baz$"):
        tv.load(nested("Foo", "com.microsoft.Baz", "Bar"))
    with pytest.raises(tv.UnsupportedError, match="opset 99 is newer"):
        tv.load(parsed(PRODUCT, 99, {"w": W}))


def test_allowed_ops_reach_subgraphs_and_functions():
    data, used = (
        nested("Neg", "com.microsoft.Gelu", "Abs"),
        {"If", "Neg", "com.microsoft.Gelu", "Abs"},
    )
    assert tv.load(data, allowed_ops=used).predict([False, X])["y"].tolist() == X.tolist()
    for op in used:
        with pytest.raises(tv.UnsupportedError, match=f"not in allowed_ops: {op}$"):
            tv.load(data, allowed_ops=used - {op})
    with pytest.raises(tv.UnsupportedError, match="allowed_ops"):
        tv.load(data, allowed_ops=[])


def nested_branches(depth):
    def branch(name, graph):
        return field(5, field(1, name) + field(6, graph))

    graph = leaf = field(12, field(1, "c"))
    for _ in range(depth):
        branches = branch("then_branch", graph) + branch("else_branch", leaf)
        graph = raw_node("If", "c", "y", branches) + field(12, field(1, "y"))
    return raw_model(graph + field(11, field(1, "c")))


def test_limit_on_nesting():
    assert tv.load(nested_branches(30)).predict([True])["y"]
    recursive = parsed(
        "g (float x) => (float y) { y = local.F(x) }" + function("F (x) => (y) { y = local.F(x) }")
    )
    for data in (nested_branches(31), nested_branches(2000), recursive):
        with pytest.raises(tv.ModelError, match="deeper than the limit of 30"):
            tv.load(data)


def test_limit_on_nodes():
    text = "g (float x) => (float y) { y = local.F0(x) }" + function(
        "F28 (x) => (y) { y = Neg(x) }"
    )
    for level in range(28):
        text += function(
            f"F{level} (x) => (y) {{ a = local.F{level + 1}(x) y = local.F{level + 1}(a) }}"
        )
    for data in (parsed(text), raw_model(field(1, b"") * 1_000_001)):
        with pytest.raises(tv.ModelError, match="more nodes than the limit of 1000000"):
            tv.load(data)


def test_limit_on_rank():
    with pytest.raises(tv.ModelError, match="limit of 64"):
        tv.load(parsed(f"g (float[{', '.join('1' * 65)}] x) => (float y) {{ y = Neg(x) }}"))
    with pytest.raises(tv.ModelError, match="limit of 64"):
        tv.load(raw_model(field(5, field(1, 1) * 65 + field(2, 1))))


@pytest.mark.hosts("native", "wasmtime")
def test_limit_on_file_size(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(2**31 + 1)
    with pytest.raises(tv.ModelError, match="limit of 2147483648"):
        tv.load(tmp_path / "large.onnx")


def test_small_files_cannot_claim_much_memory():
    with pytest.raises(tv.ModelError, match="needs 400000000 bytes, not 0"):
        tv.load(raw_model(field(5, field(1, 10**8) + field(2, 1))))
    with pytest.raises(tv.MemoryLimitError):
        tv.load(raw_model(field(1, field(5, b"") * 1_000_000)), memory_limit=32 << 20)


def test_calls_cannot_multiply_a_large_attribute_past_the_memory_limit():
    text = "g (float x) => (float y) { y = local.F0(x) }"
    text += function(f'F12 (x) => (y) {{ y = Einsum<equation = "{" " * 100_000}->">(x) }}')
    for level in range(12):
        callee = f"local.F{level + 1}"
        text += function(f"F{level} (x) => (y) {{ a = {callee}(x) y = {callee}(a) }}")
    with pytest.raises(tv.MemoryLimitError):
        tv.load(parsed(text), memory_limit=32 << 20)


@oracle
def stored_in_fields():
    """A model of initializers in each typed field and of sparse ones, and their values."""
    from onnx import TensorProto, helper, numpy_helper

    dtypes = "?bBhHiIqQefdFD"
    values = {dtype: np.array([-3, 0, 100]).astype(dtype) for dtype in dtypes}
    tensors = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(v.dtype), [3], v)
        for name, v in values.items()
    ]
    nodes, sparse = [], []
    for name, items in [
        ("INT4", [-8, 7, -1]),
        ("UINT2", [3, 0, 1, 2, 3]),
        ("BFLOAT16", [-2, 96, 0]),
    ]:
        tensors.append(helper.make_tensor(name, getattr(TensorProto, name), [len(items)], items))
        nodes.append(helper.make_node("Cast", [name], [f"{name} cast"], to=TensorProto.FLOAT))
        values[f"{name} cast"] = np.float32(items)
    for name, places in [("flat", [1, 5]), ("pairs", [[0, 1], [1, 2]])]:
        parts = (
            numpy_helper.from_array(np.float32([4, 5]), name),
            numpy_helper.from_array(np.int64(places)),
        )
        sparse.append(helper.make_sparse_tensor(*parts, [2, 3]))
        values[name] = np.float32([[0, 4, 0], [0, 0, 5]])
    outputs = [helper.make_empty_tensor_value_info(name) for name in values]
    graph = helper.make_graph(nodes, "g", [], outputs, tensors, sparse_initializer=sparse)
    return helper.make_model(graph).SerializeToString(), values


def test_typed_fields_and_sparse_initializers():
    data, expected = stored_in_fields()
    for name, actual in tv.load(data).predict({}).items():
        assert (actual.dtype, actual.tolist()) == (expected[name].dtype, expected[name].tolist())


@oracle
def with_external_weights(**entries):
    import onnx

    model = onnx.load_from_string(parsed(PRODUCT, constants={"w": W}))
    weights = model.graph.initializer[0]
    weights.ClearField("raw_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, value in entries.items():
        weights.external_data.add(key=key, value=str(value))
    return model.SerializeToString()


def saved(folder, **entries):
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(with_external_weights(**entries))
    return folder / "model.onnx"


def assert_multiplies(model):
    np.testing.assert_allclose(model.predict([X])["y"], X @ W)


def test_external_data(tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "w.bin").write_bytes(b"abc" + W.tobytes() + b"def")
    path = saved(tmp_path, location="./parts/w.bin", offset=3, length=W.nbytes)
    monkeypatch.chdir(tmp_path)
    assert_multiplies(model := tv.load("model.onnx"))
    with pytest.raises(tv.ModelError, match="must be loaded by its path"):
        tv.load(path.read_bytes())
    pickled = pickle.dumps(model)
    (tmp_path / "parts" / "w.bin").write_bytes(W.tobytes())
    assert_multiplies(pickle.loads(pickled))
    assert_multiplies(tv.load(saved(tmp_path, location="parts/w.bin")))
    for entries, message in [
        ({"location": "parts/w.bin", "offset": 1}, "cut off"),
        ({"location": "parts/w.bin", "offset": -1}, "bad offset"),
        ({"location": "parts/w.bin", "length": 8}, "needs 120000 bytes"),
        ({"location": "absent.bin"}, "'absent.bin' is not a file"),
        ({"location": "parts"}, "is not a file"),
        ({"offset": 0}, "names no file"),
    ]:
        with pytest.raises(tv.ModelError, match=message):
            tv.load(saved(tmp_path, **entries))


def test_external_data_cannot_leave_the_folder(tmp_path):
    secret, folder = tmp_path / "secret.bin", tmp_path / "upload"
    secret.write_bytes(W.tobytes())
    folder.mkdir()
    (folder / "link.bin").symlink_to(secret)
    (folder / "up").symlink_to(tmp_path)
    for location in [
        secret,
        "../secret.bin",
        "a/../../secret.bin",
        "..\\secret.bin",
        "link.bin",
        "up/secret.bin",
        "a\0b",
    ]:
        with pytest.raises(tv.ModelError, match="outside the model's folder"):
            tv.load(saved(folder, location=location))


def test_external_data_in_a_cache_of_symlinks(tmp_path):
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshots" / "1234" / "onnx"
    snapshot.mkdir(parents=True)
    saved(blobs, location="model.onnx_data").rename(blobs / "aa")
    (blobs / "bb").write_bytes(W.tobytes())
    (snapshot / "model.onnx").symlink_to("../../../blobs/aa")
    (snapshot / "model.onnx_data").symlink_to("../../../blobs/bb")
    assert_multiplies(tv.load(snapshot / "model.onnx"))


@pytest.mark.parametrize("shared", [["data"], ["model"], ["model", "data"]])
def test_external_data_in_a_cache_whose_repositories_share_blobs(tmp_path, shared):
    cache = tmp_path / "hub"
    repository = cache / "models--someone--something"
    snapshot = repository / "snapshots" / "1234" / "onnx"
    for folder in (snapshot, repository / "blobs", cache / "blobs" / "mo", cache / "blobs" / "da"):
        folder.mkdir(parents=True)
    contents = {"model": with_external_weights(location="data"), "data": W.tobytes()}
    for name, data in contents.items():
        (snapshot / name).symlink_to(f"../../../blobs/{name}")
        if name in shared:
            (repository / "blobs" / name).symlink_to(f"../../blobs/{name[:2]}/{name}")
        (repository / "blobs" / name).write_bytes(data)
    assert_multiplies(tv.load(snapshot / "model"))
    for secret in (tmp_path / "secret", cache / "token", repository / "refs"):
        secret.write_bytes(W.tobytes())
        (repository / "blobs" / "data").unlink()
        (repository / "blobs" / "data").symlink_to(secret)
        with pytest.raises(tv.ModelError, match="outside the model's folder"):
            tv.load(snapshot / "model")


def test_external_data_as_bytes_or_files(tmp_path):
    model, data = with_external_weights(location="./parts/w.bin", offset=3), b"abc" + W.tobytes()
    (tmp_path / "other").write_bytes(data)
    for given in (data, bytearray(data), io.BytesIO(data), tmp_path / "other"):
        loaded = tv.load(model, external_data={"parts/w.bin": given})
        assert_multiplies(loaded)
        assert_multiplies(pickle.loads(pickle.dumps(loaded)))
    path = saved(tmp_path, location="other")
    assert_multiplies(tv.load(path, external_data={"other": W}))
    options = tv.ort.SessionOptions()
    options.add_external_initializers_from_files_in_memory(["parts/w.bin"], [data], [len(data)])
    assert_multiplies(tv.ort.InferenceSession(model, options).model)
    for given, error, message in [
        ({"w.bin": data}, tv.ModelError, r"'./parts/w.bin'.*external_data"),
        ({"parts/w.bin": data[:-1]}, tv.ModelError, "cut off"),
        ({"parts/w.bin": 1.5}, tv.InputError, "not float"),
        ([data], tv.InputError, "dict"),
    ]:
        with pytest.raises(error, match=message):
            tv.load(model, external_data=given)


@pytest.mark.hosts("native", "wasmtime")
def test_external_data_is_fetched_from_the_folder_of_a_url_only(tmp_path, monkeypatch):
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    asked = []

    class Files(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    def fetch(location, **options):
        asked.clear()
        saved(tmp_path / "m", location=location)
        return asyncio.run(tv.load_async(f"{site}/m/model.onnx?download=true", **options))

    (tmp_path / "m" / "sub").mkdir(parents=True)
    for name in ("secret", "m/sub/w #1.bin"):
        (tmp_path / name).write_bytes(W.tobytes())
    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(Files, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        # A download that is refused hangs up, which the server would print as a traceback.
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        assert_multiplies(fetch("sub/w #1.bin"))
        assert asked[1:] == ["/m/sub/w%20%231.bin"]
        assert_multiplies(fetch("w", external_data={"w": f"{site}/secret"}))
        for location in (
            "../secret",
            "/secret",
            "sub/../../secret",
            "%2e%2e/secret",
            f"{site}/secret",
        ):
            with pytest.raises(tv.ModelError, match=r"outside the model's folder|404"):
                fetch(location)
            assert all(path.startswith("/m/") for path in asked)
        (tmp_path / "m" / "large").write_bytes(bytes(9 << 20))
        with pytest.raises(tv.ModelError, match="limit"):
            fetch("large", memory_limit=8 << 20)
        server.shutdown()


@pytest.mark.parametrize("has_room", [True, False])
def test_a_loaded_model_never_reads_its_files_again(tmp_path, monkeypatch, has_room):
    if not has_room:
        monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    text = "g (float[1] b) => (float[300000] y) <float[1] b = {0}> { y = Add (w, b) }"
    weights = np.arange(300_000, dtype=np.float32)
    path = tmp_path / "model.onnx"
    path.write_bytes(parsed(text, constants={"w": weights}))
    model = tv.load(path)
    path.write_bytes(parsed(text, constants={"w": -weights}))
    for same in (model, pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict({"b": [1]})["y"], weights + 1)


def test_a_pickle_names_public_paths_only():
    pickled = pickle.dumps(tv.load(parsed(PRODUCT, constants={"w": W}), tv.devices()[-1]))
    assert b"tenvoy._" not in pickled
    assert_multiplies(pickle.loads(pickled))
