"""Runs each example as its reader would. tests/browser runs the notebooks."""

import json
import os
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from support import ROOT, unavailable
from support.onnx_text import parsed
from support.unruly_models import unruly

EXAMPLES = ROOT / "examples"
DIGITS = EXAMPLES / "digits.onnx"

pytestmark = pytest.mark.hosts("native")


def printed_by(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def scores(images):
    [output] = tv.load(DIGITS).predict([images]).values()
    return output


def test_the_demo_reads_its_digits_on_both_devices():
    lines = printed_by(sys.executable, EXAMPLES / "classify_digits.py").splitlines()
    assert [line.split()[0] for line in lines if "[0 1 2 4 5 7]" in line] == ["native", "wasm"]


def test_semantic_search_ranks_by_meaning():
    from huggingface_hub import hf_hub_download

    try:
        hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    except OSError as error:
        unavailable(f"the model hub cannot be reached: {error}")
    lines = printed_by(sys.executable, EXAMPLES / "semantic_search.py", "my dog").splitlines()
    assert "puppy" in lines[1]


def test_plain_javascript_runs_a_model():
    path = ROOT / "python" / "tenvoy" / "_hosts" / "module.wasm"
    answer = json.loads(printed_by("node", EXAMPLES / "run_model.mjs", path, DIGITS))
    image = np.isin(np.arange(64) % 8, [3, 4])[None] * np.float32(16)
    np.testing.assert_allclose(answer["scores"], scores(image)[0], atol=1e-4)


@pytest.fixture
def plugin_host():
    limits = ["--budget", "96", "--memory-limit", "16", "--tenant-queue", "2"]
    command = [sys.executable, EXAMPLES / "plugin_host.py", "0", *limits]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        address = server.stdout.readline().split()[-1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def ask(method, name, body):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            request = urllib.request.Request(f"http://{address}/{name}", data, method=method)
            try:
                response = direct.open(request, timeout=120)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                return response.status, json.load(response)

        yield ask
        server.terminate()


def test_the_plugin_host_answers_while_a_model_runs_away(plugin_host):
    ask = plugin_host
    [name] = ask("PUT", "digits", DIGITS.read_bytes())[1]["inputs"]
    assert ask("PUT", "runaway", unruly("count"))[0] == 200
    assert ask("PUT", "junk", b"<html>")[1]["kind"] == "ModelError"
    assert ask("POST", "junk", {})[0] == 404
    assert ask("POST", "digits", {name: [1, 2]})[1]["kind"] == "InputError"
    image = np.full((1, 64), 0.5, np.float32)

    def answers_during_a_runaway():
        with ThreadPoolExecutor(1) as pool:
            runaway, answered = pool.submit(ask, "POST", "runaway", {"n": 2**62}), 0
            while not runaway.done():
                [output] = ask("POST", "digits", {name: image.tolist()})[1].values()
                np.testing.assert_allclose(output, scores(image), atol=1e-4)
                answered += 1
                time.sleep(0.05)
        assert runaway.result()[1]["kind"] == "DeadlineError"
        return answered

    assert any(answers_during_a_runaway() >= 5 for _ in range(10))
    assert ask("POST", "runaway", {"n": 3}) == (200, {"y": 3})


def test_the_plugin_host_keeps_to_its_budget_and_its_queue(plugin_host):
    ask, text = plugin_host, "g (int64 n) => (float y) { y = Gather (w, n) }"
    for number in range(12):
        model = parsed(text, constants={"w": np.full(1_500_000, number, np.float32)})
        assert ask("PUT", f"m{number}", model)[0] == 200
    assert ask("PUT", "m0", b"damaged")[0] == 422
    assert ask("PUT", "large", bytes(17 << 20))[0] == 413
    for number in range(12):
        assert ask("POST", f"m{number}", {"n": 7}) == (200, {"y": number})
    figures = ask("GET", "", None)[1]
    assert figures["memory"] <= figures["budget"] == 96 << 20
    assert figures["counts"]["evictions"] > 0
    assert len(figures["loaded"]) < figures["stored"] == 12
    assert figures["loaded"]["m11"]["calls"] == 1
    assert ask("DELETE", "m11", None)[0] == 200
    assert ask("POST", "m11", {"n": 7})[0] == 404
    ask("PUT", "runaway", unruly("count"))
    with ThreadPoolExecutor(3) as pool:
        answers = pool.map(lambda _: ask("POST", "runaway", {"n": 2**62})[0], range(3))
        assert sorted(answers) == [422, 422, 429]


def test_batch_inference_loses_no_rows_when_a_worker_dies(monkeypatch, tmp_path):
    from distributed import Client

    monkeypatch.syspath_prepend(EXAMPLES)
    from batch_inference import local_cluster, predict_all, predict_batch

    def die_once(model, rows):
        # A mark on the object tells each loaded copy apart.
        mark = vars(model).setdefault("mark", f"{os.getpid()}-{time.monotonic_ns()}")
        (tmp_path / f"model-{mark}").touch()
        if rows[0, 0] == -1 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        return predict_batch(model, rows)

    images = np.random.default_rng(0).random((6000, 64), np.float32)
    images[3000, 0] = -1
    with local_cluster() as cluster, Client(cluster) as client:
        outputs = predict_all(client, DIGITS.read_bytes(), images, 100, die_once)
    np.testing.assert_allclose(outputs, scores(images), atol=1e-4)
    assert (tmp_path / "died").exists()
    processes = [path.name.split("-")[1] for path in tmp_path.glob("model-*")]
    assert len(processes) == len(set(processes)) >= 2
