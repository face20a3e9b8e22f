"""Long-lived processes: many threads, forks, and exits in the middle of a run."""

import subprocess
import sys

import pytest
from sard_command import ROOT

PRELUDE = """
import os, signal, threading, time, numpy as np, sard
HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'
def in_background(work):
    started = threading.Event()
    def repeat():
        while True:
            work()
            started.set()
    threading.Thread(target=repeat, daemon=True).start()
    assert started.wait(60)
"""


def python(script):
    words = [sys.executable, "-W", "ignore", "-c", f"{PRELUDE}if True:{script}"]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")


def test_a_short_soak():
    subprocess.run([sys.executable, ROOT / "bench" / "soak.py", "--runs", "2000"], check=True)


def test_a_child_runs_whatever_other_threads_were_doing():
    python("""
    text = (HEADER + "g (float[n, n] x) => (y) { t = Relu(x) y = MatMul(t, x) }").encode()
    session, x = sard.Session(text, threads=2), np.ones((200, 200), "f")
    out = np.zeros_like(x)
    session.attach_output("y", out)
    in_background(lambda: session.run(None, {"x": x}))
    in_background(lambda: sard.Session(text, threads=2).type_of("t"))
    for _ in range(10):
        time.sleep(0.003)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            sessions = [session, session.clone(), sard.Session(text, threads=2)]
            right = all((each.run(None, {"x": 2 * x})[0] == 800).all() for each in sessions)
            right &= (out == 800).all()
            del sessions
            os._exit(0 if right else 1)
        assert os.waitpid(child, 0)[1] == 0
    """)


@pytest.mark.parametrize("busy", ["time.sleep(0.001)", "sum(range(1000))"])
def test_the_interpreter_exits_while_daemon_threads_are_in_a_callback(busy):
    python(f"""
    def kernel(context, x):
        {busy}
        return x
    ports = dict(inputs=[sard.Port("x", "T")], outputs=[sard.Port("y", "T")])
    constraints = [sard.TypeConstraint("T", sard.FLOAT_TYPES)]
    sard.registry.register(
        sard.define_operator("Slow", "my", **ports, constraints=constraints, kernel=kernel))
    session = sard.Session((HEADER + "g (float x) => (y) {{ y = my.Slow(x) }}").encode())
    for _ in range(3):
        in_background(lambda own=session.clone(): own.run(None, {{"x": 1.0}}))
    class SlowToGo:
        def __del__(self, sleep=time.sleep):
            sleep(0.05)
    import sys
    sys.modules["last"] = SlowToGo()
    """)
