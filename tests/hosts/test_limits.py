"""Deadlines, memory limits and Ctrl-C stop a call, and the same model then works again."""

import contextlib
import math
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenvoy as tv
from support.onnx_text import field, parsed
from support.unruly_models import unruly

FOREVER = 2**62


def result(model, n):
    return model.predict({"n": np.array(n, np.int64)})["y"]


def patiently(job, *arguments, **options):
    """For a short job under a short timeout, which a busy machine may stall."""
    for _ in range(50):
        with contextlib.suppress(tv.DeadlineError):
            return job(*arguments, **options)
    raise AssertionError("a short job passed its deadline every time")


def seconds_to_deadline(model, n):
    start = time.monotonic()
    with pytest.raises(tv.DeadlineError):
        result(model, n)
    return time.monotonic() - start


@pytest.mark.parametrize(
    ("name", "n"), [("count", FOREVER), ("product", 7000), ("spectrum", 12_000_017)]
)
def test_a_deadline_stops_a_loop_and_a_single_long_op(name, n):
    model = patiently(tv.load, unruly(name), timeout=0.1, threads=1)
    assert seconds_to_deadline(model, n) >= 0.1
    assert patiently(result, model, 5) == 5
    # One prompt stop shows that the op looks at the deadline; benchmarks/overhead.py times it.
    assert any(seconds_to_deadline(model, n) < 1 for _ in range(20))


@pytest.mark.parametrize("op", ["conv", "conv_transpose", "max_pool"])
def test_a_deadline_stops_a_long_window_on_a_long_line(op):
    engine = tv._hosts.open_engine(None, timeout=0.1, threads=1)
    x, w = (patiently(engine.from_numpy, np.ones((1, 1, n), np.float32)) for n in (10**6, 250_000))
    inputs, attrs = ([x], {"kernel_shape": [250_000]}) if op == "max_pool" else ([x, w], {})

    def is_prompt():
        start, engine.has_trapped = time.monotonic(), False
        with pytest.raises(tv.DeadlineError):
            engine.run(op, *inputs, **attrs)
        return time.monotonic() - start < 1 and not engine.has_trapped

    assert any(is_prompt() for _ in range(20))


def test_each_call_has_its_own_deadline():
    model = patiently(tv.load, unruly("count"), timeout=0.3)
    for _ in range(2):
        time.sleep(0.3)
        assert patiently(result, model, 30_000) == 30_000


@pytest.mark.parametrize(
    ("name", "n"), [("range", 10**7), ("range", 2**40), ("product", 3000), ("crumbs", FOREVER)]
)
def test_running_out_of_memory_loses_none(name, n):
    model = tv.load(unruly(name), memory_limit=8 << 20, timeout=600)
    for _ in range(5):
        with pytest.raises(tv.MemoryLimitError):
            result(model, n)
        assert result(model, 500) == 500


def test_the_memory_limit_covers_outputs_but_not_those_already_given():
    model = tv.load(unruly("echoes"), memory_limit=16 << 20)
    with pytest.raises(tv.MemoryLimitError):
        result(model, 100)
    kept = [result(model, 4) for _ in range(10)]
    assert all(item[-1] == 131071 for items in kept for item in items)


def test_the_memory_limit_covers_outputs_that_become_dicts():
    text = """maps (int64[2] shape) => (seq(map(int64, float)) y) {
        scores = ConstantOfShape (shape)
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [7]> (scores)
    }"""
    model = tv.load(parsed(text), memory_limit=16 << 20)
    assert model.predict([[2, 1]])["y"] == [{7: 0.0}, {7: 0.0}]
    with pytest.raises(tv.MemoryLimitError):
        model.predict([[1_000_000, 1]])


@pytest.mark.parametrize(
    "declared", ["map(int64, float)", "seq(map(string, float))", "seq(string)"]
)
def test_an_output_of_another_type_than_declared_is_refused(declared):
    text = f"liar (int64[2] shape) => ({declared} y) {{ y = ConstantOfShape (shape) }}"
    with pytest.raises(tv.ModelError):
        tv.load(parsed(text)).predict([[2**28, 0]])


def test_the_memory_limit_covers_widened_outputs_together(monkeypatch):
    monkeypatch.setattr("tenvoy._model.narrow._numpy_has", lambda _: False)
    names = [f"y{n}" for n in range(20)]
    text = f"""narrow (int64[1] shape) => ({", ".join(f"bfloat16[?] {y}" for y in names)}) {{
        zeros = ConstantOfShape (shape)
        narrow = Cast <to = 16> (zeros)
        {" ".join(f"{y} = Identity (narrow)" for y in names)}
    }}"""
    model = tv.load(parsed(text), memory_limit=16 << 20)
    assert [y.dtype for y in model.predict([[3]]).values()] == [np.float32] * 20
    with pytest.raises(tv.MemoryLimitError):
        model.predict([[500_000]])


@pytest.mark.parametrize(("op", "attrs"), [("unstack", {}), ("split", {"count": 1 << 20})])
def test_the_memory_limit_covers_many_views(op, attrs):
    engine = tv._hosts.open_engine(None, memory_limit=16 << 20)
    with pytest.raises(tv.MemoryLimitError):
        engine.run(op, engine.from_numpy(np.zeros(1 << 20, np.uint8)), **attrs)
    assert not engine.has_trapped


@pytest.mark.hosts("native")
def test_the_memory_limit_covers_the_phases_of_a_transposed_convolution():
    engine = tv._hosts.open_engine(None, memory_limit=16 << 20)
    x, w = (engine.from_numpy(np.ones((1, 1, n), np.float32)) for n in (1, 50_001))
    with pytest.raises(tv.MemoryLimitError):
        engine.run("conv_transpose", x, w, strides=[50_000])


def test_a_long_tensor_for_a_list_attribute_takes_little_memory():
    text = "sliced (float[1] x, int64[?] ends) => (float[?] y) { y = Slice (x, ends, ends) }"
    model = tv.load(parsed(text), memory_limit=64 << 20)
    with pytest.raises(tv.InputError) as refusal:
        model.predict([[0.0], np.arange(1_000_000, dtype=np.int64)])
    assert len(str(refusal.value)) < 20_000


@pytest.mark.hosts("wasmtime", "pyodide")
def test_the_sandbox_has_limits_by_default():
    model = tv.load(unruly("range"))
    assert model._engine.timeout == 60
    with pytest.raises(tv.MemoryLimitError):
        result(model, 2**28)


@pytest.mark.hosts("wasmtime", "pyodide")
def test_an_input_past_the_limit_is_refused_before_it_is_copied():
    engine = tv._hosts.open_engine("wasm", memory_limit=8 << 20)
    with pytest.raises(tv.MemoryLimitError):
        engine.from_numpy(np.broadcast_to(np.float32(0), (20_000, 20_000)))


@pytest.mark.hosts("native", "wasmtime")
@pytest.mark.parametrize(
    "options", [{}, pytest.param({"performance": "low"}, marks=pytest.mark.hosts("native"))]
)
def test_ctrl_c_stops_a_call(ctrl_c_after, options):
    # Without a deadline, so that this also runs the module that has no epoch checks.
    model = tv.load(unruly("count"), timeout=math.inf, **options)
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        ctrl_c_after(0.2)
        result(model, FOREVER)
    assert result(model, 5) == 5


@pytest.mark.hosts("pyodide")
def test_a_notebooks_stop_button_stops_a_call():
    import pyodide_js
    from pyodide.code import run_js

    model = tv.load(unruly("count"))
    # An interrupt buffer that reads as SIGINT once, as if another thread had written it.
    button = run_js("""(() => {
        let due = performance.now() + 200;
        return {
            get 0() {
                if (performance.now() < due) return 0;
                due = Infinity;
                return 2;
            },
            set 0(_) {},
        };
    })()""")
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            pyodide_js.setInterruptBuffer(button)
            result(model, FOREVER)
    finally:
        pyodide_js.setInterruptBuffer(None)
    assert result(model, 5) == 5


@pytest.mark.hosts("native", "wasmtime")
def test_one_models_deadline_does_not_stop_another():
    patient, hasty = (patiently(tv.load, unruly("count"), timeout=t) for t in (1.0, 0.1))
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(seconds_to_deadline, patient, FOREVER)
        while not waiting.done():
            seconds_to_deadline(hasty, FOREVER)
    assert waiting.result() >= 1.0


def test_the_deadline_covers_turning_outputs_into_python_objects():
    text = """maps (int64[2] shape) => (seq(map(int64, float)) y) {
        scores = ConstantOfShape (shape)
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [7]> (scores)
    }"""
    with pytest.raises(tv.DeadlineError):
        tv.load(parsed(text)).predict([[4_000_000, 1]], timeout=0.1)


def test_the_deadline_reaches_inside_one_large_field():
    numbers = field(5, field(2, 7) + field(7, bytes(20_000_000)))
    engine = tv._hosts.open_engine(None)
    data = field(1, 10) + field(7, field(1, field(5, numbers)))
    advance, [reader] = engine.op("read_onnx", {}), engine.run("open_onnx", size=len(data))
    chunk = None
    for _ in range(2):
        _, offset, length = engine.to_json(engine.apply(advance, reader, chunk)[0])
        chunk = engine.from_bytes(data[offset : offset + length])
    engine.set_deadline(time.monotonic() + 0.03)
    with pytest.raises(tv.DeadlineError):
        engine.apply(advance, reader, chunk)
    assert not engine.has_trapped
