"""Deadlines, cancelling and Ctrl-C. Each job here would go on for long if nothing stopped it."""

import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from sard_command import sard as command

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'
LOOP = (
    HEADER
    + """g (int64 trips) => (float y) {
        zero = Constant<value_float = 0.0>()
        y = Loop(trips, , zero) <body = body (int64 i, bool go, float x) => (bool go, float z) {
            one = Constant<value_float = 1.0>()
            z = Add(x, one)
        }>
    }"""
)
FOREVER = {"trips": np.array(2**62)}
# All its inputs are constants, and its output is small enough to be folded.
FOLD = (
    HEADER
    + """g () => (y) <int64[3] size = {1, 1, 200000}> {
        x = ConstantOfShape(size)
        a = LpPool<kernel_shape = [200000], pads = [199999, 0]>(x)
        y = LpPool<kernel_shape = [200000], pads = [199999, 0]>(a)
    }"""
)
LONG_KERNELS = {
    "MatMul": ("y = MatMul(a, b)", (80, 1, 32, 4096), (1, 80, 4096, 32)),
    "Conv": ("y = Conv(a, b)", (1, 1, 1500, 1500), (2, 1, 50, 50)),
    "MaxPool": ("y = MaxPool<kernel_shape = [999, 999]>(a)", (1, 1, 2000, 2000), ()),
    "LRN": ("y = LRN<size = 2000001>(a)", (1, 2_000_000, 1, 1), ()),
    "Det": ("t = EyeLike(a) y = Det(t)", (2000, 2000), ()),
    "RNN": ("y = RNN<hidden_size = 1024>(a, b, b)", (2000, 1, 1024), (1, 1024, 1024)),
}


def model(text):
    return sard.Model.from_text(text)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_deadline_ends_a_loop_and_the_session_goes_on(backend):
    session = sard.Session(model(LOOP), backend=backend)
    with pytest.raises(sard.CancelledError, match=r"Loop.*iteration \d+.*deadline"):
        session.run(None, FOREVER, sard.CancelToken(0.2))
    assert session.run(None, {"trips": np.array(3)}, sard.CancelToken(3600))[0] == 3


def test_another_thread_cancels():
    session, token = sard.Session(model(LOOP)), sard.CancelToken()
    assert not token.cancelled
    threading.Timer(0.05, token.cancel).start()
    with pytest.raises(sard.CancelledError, match="cancelled"):
        session.run(None, FOREVER, cancel=token)
    assert token.cancelled


@pytest.mark.parametrize("backend, threads", [("reference", 1), ("cpu", 1), ("cpu", 2)])
@pytest.mark.parametrize("name", LONG_KERNELS)
def test_a_deadline_ends_one_long_kernel(name, backend, threads):
    nodes, *shapes = LONG_KERNELS[name]
    types = [f"float{list(shape) or ''}" for shape in shapes]
    text = f"{HEADER} g ({types[0]} a, {types[1]} b) => (y) {{ {nodes} }}"
    session = sard.Session(model(text), backend=backend, threads=threads)
    feeds = dict(zip("ab", (np.ones(shape, "f") for shape in shapes), strict=True))
    with pytest.raises(sard.CancelledError):
        session.run(None, feeds, sard.CancelToken(0.05))


def test_a_deadline_ends_constant_folding():
    with pytest.raises(sard.CancelledError, match="deadline"):
        sard.Session(model(FOLD), cancel=sard.CancelToken(0.1))


@pytest.mark.parametrize("timeout", [0, -1, -float("inf")])
def test_a_deadline_that_has_passed_stops_at_once(timeout):
    with pytest.raises(sard.CancelledError):
        sard.Session(model(LOOP)).run(None, {"trips": np.array(0)}, sard.CancelToken(timeout))


def test_wrong_timeouts_are_refused():
    assert not sard.CancelToken(1e300).cancelled
    for timeout in (float("nan"), "1"):
        with pytest.raises(sard.InputError):
            sard.CancelToken(timeout)
    with pytest.raises(sard.InputError, match="CancelToken"):
        sard.Session(model(LOOP)).run(None, FOREVER, 1.5)


INTERRUPTED = """if True:
    import os, signal, sys, threading, sard
    signal.signal(signal.SIGINT, signal.default_int_handler)
    loop, fold = map(sard.Model.from_text, sys.argv[1:])
    session = sard.Session(loop)
    run = lambda: session.run(None, {"trips": 2**62})
    for job in (run, lambda: sard.Session(fold), fold.optimize):
        try:
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            job()
        except KeyboardInterrupt:
            print(session.run(None, {"trips": 2})[0])
"""


def test_ctrl_c_raises_keyboard_interrupt():
    words = [sys.executable, "-c", INTERRUPTED, LOOP, FOLD]
    assert subprocess.check_output(words, text=True, timeout=120).split() == ["2.0"] * 3


def doubling_calls(levels: int) -> str:
    """A short text that takes hours to infer or inline."""
    head = '<domain: "my", opset_import: ["": 17, "my": 1]>'
    callees = [f"my.F{i}" for i in range(1, levels)] + ["Neg"]
    bodies = (f"{head} F{i} (x) => (y) {{ t = {f}(x) y = {f}(t) }}" for i, f in enumerate(callees))
    graph = "g (float x) => (float y) { y = my.F0(x) }"
    return f'<ir_version: 10, opset_import: ["": 17, "my": 1]> {graph} {" ".join(bodies)}'


@pytest.mark.parametrize("job", ["check", "infer", "infer_shapes", "cost", "inline", "optimize"])
def test_ctrl_c_stops_the_toolkit(job: str) -> None:
    script = """if True:
        import signal, sys, sard
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        limits = sard.Limits(max_nodes=2**40)
        model = sard.load(sys.argv[1].encode(), limits=limits)
        before = model.to_bytes()
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            getattr(model, sys.argv[2])(limits=limits)
        except KeyboardInterrupt:
            print(model.to_bytes() == before)
    """
    words = [sys.executable, "-c", script, doubling_calls(32), job]
    assert subprocess.check_output(words, text=True, timeout=60).strip() == "True"


def test_a_signal_handler_that_returns_does_not_cancel():
    token = sard.CancelToken()
    before = signal.signal(signal.SIGUSR1, lambda *_: token.cancel())
    try:
        threading.Timer(0.05, signal.raise_signal, (signal.SIGUSR1,)).start()
        with pytest.raises(sard.CancelledError, match="it was cancelled"):
            sard.Session(model(LOOP)).run(None, FOREVER, token)
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_the_command_has_a_timeout(tmp_path):
    path, output = tmp_path / "fold.onnxtxt", tmp_path / "out.onnx"
    path.write_text(FOLD)
    for words in (["run"], ["run", "--backend", "reference"], ["optimize", "-o", output]):
        assert "deadline" in command(*words, path, "--timeout", "0.1", status=1)
    assert not output.exists()
    assert "--timeout" in command("run", path, "--timeout", "0", status=2)


@pytest.mark.parametrize(
    "words",
    [
        ["check"],
        ["print"],
        ["info"],
        ["infer", "-o", "out.onnx"],
        ["convert", "--opset", "22", "-o", "out.onnx"],
        ["report", "-o", "out.html"],
    ],
    ids=lambda words: words[0],
)
def test_the_timeout_is_no_fault_of_the_model(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(200_000))
    (tmp_path / "long.onnxtxt").write_text(HEADER + f"g (float v0) => (float v9) {{ {nodes} }}")
    assert "CancelledError" in command(*words, "long.onnxtxt", "--timeout", "1e-6", status=1)
    assert [path.name for path in tmp_path.iterdir()] == ["long.onnxtxt"]


def test_ctrl_c_ends_the_command(tmp_path):
    (tmp_path / "fold.onnxtxt").write_text(FOLD)
    with subprocess.Popen(
        ["sard", "run", tmp_path / "fold.onnxtxt"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
