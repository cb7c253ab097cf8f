"""Rich displays, progress and downloads."""

import asyncio
import contextlib
import functools
import re
import sys
import threading
import time
from html.parser import HTMLParser

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT
from support.onnx_text import parsed
from support.oracle import oracle

MARKUP = '<img src=x onerror="alert(1)">&amp;</td>'


class Page(HTMLParser):
    def __init__(self, value):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(value._repr_html_())

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data)


@oracle
def model_named(name):
    from onnx import TensorProto, helper

    x, y = (helper.make_tensor_value_info(name + s, TensorProto.FLOAT, [name]) for s in "xy")
    graph = helper.make_graph([helper.make_node("Relu", [x.name], [y.name], name)], name, [x], [y])
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()


def test_a_models_names_stay_text():
    model = tv.load(model_named(MARKUP))
    page = Page(model)
    assert {f"{MARKUP}x", f"{MARKUP}y", f"float32[{MARKUP}]", "Relu 1"} <= set(page.texts)
    chart = Page(model.profile([np.ones(3)]))
    assert "100.0%" in chart.texts
    assert page.tags | chart.tags == {"table", "caption", "tr", "td", "div"}


def test_a_tensor_shows_its_values():
    odd = Page(tv.asarray([[0.5, np.nan], [-np.inf, 1e308]]))
    assert odd.texts[1:] == ["0.5", "nan", "-inf", "1e+308"]
    assert "the first 12 x 12" in Page(tv.zeros((500, 500), dtype=tv.bfloat16)).texts[0]
    for values in (3, [1j], [[True]], np.ones((0, 2)), np.ones((2, 2, 2))):
        tensor = tv.asarray(values)
        assert Page(tensor).texts[0] == f"{tensor.dtype}{list(tensor.shape)} on {tensor.device}"


def test_a_fraction_never_looks_whole_and_a_sign_has_its_own_colour():
    matrix = tv.asarray([[1.0004, 5], [-5, 1 - 1e-12]])
    assert Page(matrix).texts[1:] == ["1.0004", "5", "-5", "0.999999999999"]
    assert Page(matrix.astype(tv.float32)).texts[1] == "1.0004"
    colours = re.findall(r"rgba\(.*?\)", matrix._repr_html_())
    assert colours[1] != colours[2]


def test_a_sparse_tensor_shows_its_entries():
    page = Page(tv.sparse.asarray(np.diag(np.arange(1.5, 51))))
    assert page.texts[1:5] == ["(0, 0)", "1.5", "(1, 1)", "2.5"]
    assert page.texts[-1] == "and 10 more"
    assert len(Page(tv.sparse.asarray(np.zeros((2, 2)))).texts) == 1


def test_a_model_with_many_inputs_shows_its_outputs():
    names = [f"x{n}" for n in range(50)]
    inputs = ", ".join(f"float[1] {name}" for name in names)
    model = tv.load(
        parsed(f"g ({inputs}) => (float[1] total) {{ total = Sum({', '.join(names)}) }}")
    )
    assert {"x39", "and 10 more", "total"} <= set(Page(model).texts)


def test_nested_bars_share_a_terminals_line_and_a_log_gets_none(monkeypatch, capsys):
    assert list(tv.progress(iter("ab"), "logged")) == ["a", "b"]
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "100")
    monkeypatch.setattr("tenvoy._io.progress._LASTING_SECONDS", 0)
    for _ in tv.progress(range(1), "outer"):
        for _ in tv.progress(range(1), "inner"):
            assert re.search("outer ░+ 0/1.* inner ░+ 0/1", capsys.readouterr().err)
    assert re.search(r"\router █+ 1/1, \d+ s *\n$", capsys.readouterr().err)


def slow_server():
    """The address of a server that sends a byte now and then for /slow, and else nothing."""
    import socketserver

    class Slow(socketserver.StreamRequestHandler):
        def handle(self):
            is_slow = b"/slow" in self.rfile.readline()
            with contextlib.suppress(OSError):
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 9999\r\n\r\n" * is_slow)
                for _ in range(200):
                    time.sleep(0.1)
                    self.wfile.write(b"x" * is_slow)

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Slow)
    server.daemon_threads = True
    threading.Thread(target=server.handle_request, daemon=True).start()
    return f"http://127.0.0.1:{server.server_address[1]}"


@pytest.mark.hosts("native", "wasmtime")
@pytest.mark.parametrize("path", ["silent", "slow"])
@pytest.mark.parametrize("load", ["load_async", "load_train_async"])
def test_a_download_ends_at_the_timeout(monkeypatch, load, path):
    monkeypatch.setenv("no_proxy", "*")
    with pytest.raises(tv.DeadlineError, match=r"timeout of 0\.2 s"):
        asyncio.run(getattr(tv, load)(f"{slow_server()}/{path}", timeout=0.2))


@pytest.mark.hosts("native", "wasmtime")
def test_load_async_fetches_a_url(monkeypatch):
    from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

    from tenvoy._model.download import download

    class Files(SimpleHTTPRequestHandler):
        def copyfile(self, source, out):
            out.write(source.read(1000 if "?dropped" in self.path else -1))

    monkeypatch.setenv("no_proxy", "*")
    handler = functools.partial(Files, directory=ROOT / "examples")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site = f"http://127.0.0.1:{server.server_port}"
        model = asyncio.run(tv.load_async(f"{site}/digits.onnx", timeout=500))
        assert model.inputs == tv.load(ROOT / "examples" / "digits.onnx").inputs
        with pytest.raises(tv.ModelError, match="404"):
            asyncio.run(tv.load_async(f"{site}/absent.onnx"))
        with pytest.raises(tv.ModelError, match="HTML"):
            asyncio.run(tv.load_async(f"{site}/"))
        with pytest.raises(tv.ModelError, match="closed"):
            asyncio.run(tv.load_async(f"{site}/digits.onnx?dropped"))
        with pytest.raises(tv.ModelError, match="limit"):
            asyncio.run(download(f"{site}/digits.onnx", 100))
        server.shutdown()
