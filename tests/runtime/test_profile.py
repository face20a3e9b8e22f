"""The steps of a profile, inside subgraphs too."""

import time

import numpy as np
import pytest
from model_files import from_text

import sard

# The else branch is first taken after every other step has run.
LOOP = """
g (float[4,4] x, int64 turns) => (float[4,4] y) <int64 two = {2}> {
  [before] start = Tanh(x)
  [loop] end = Loop(turns, , start) <body = b (int64 i, bool go, float[4,4] v) => (bool on, w) {
    [test] early = Less(i, two)
    [choice] u = If(early) <
      then_branch = yes () => (a) { [product] a = MatMul(v, v) },
      else_branch = no () => (b) { [sine] b = Sin(v) }>
    [last] w = Softmax(u)
    [keep] on = Identity(go)
  }>
  [after] y = Neg(end)
}
"""


def profile(turns, backend="reference"):
    session = sard.Session(from_text(LOOP).SerializeToString(), backend=backend, threads=1)
    return session.profile({"x": np.ones((4, 4), np.float32), "turns": np.array(turns)})


@pytest.mark.parametrize("backend", ["reference", "cpu"])
def test_a_step_has_one_row_after_its_parent_however_often_it_ran(backend):
    steps = profile(5000, backend)
    rows = [(s.name, s.parent and steps[s.parent].name, s.subgraph, s.calls) for s in steps]
    assert [row for row in rows if row[0] != "keep"] == [
        ("before", None, "", 1),
        ("loop", None, "", 1),
        ("test", "loop", "body", 5000),
        ("choice", "loop", "body", 5000),
        ("product", "choice", "then_branch", 2),
        ("sine", "choice", "else_branch", 4998),
        ("last", "loop", "body", 5000),
        ("after", None, "", 1),
    ]


def test_work_is_summed_over_calls_and_counted_once():
    work = {step.name: (step.flops, step.bytes) for step in profile(3)}
    assert work["product"] == (2 * (2 * 4**3), 2 * (3 * 64))
    assert work["loop"] == work["choice"] == (0, 0)


def test_no_time_is_counted_twice():
    start = time.monotonic()
    steps = profile(5000)
    elapsed = time.monotonic() - start
    assert min(step.seconds for step in steps) >= 0
    assert sum(step.seconds for step in steps[:-1]) <= steps[-1].start_seconds <= elapsed


def test_a_subgraph_that_never_ran_has_no_steps():
    assert [step.name for step in profile(0)] == ["before", "loop", "after"]


def test_a_scan_calls_its_body_for_each_element():
    model = from_text("""g (float[7,2] x) => (y) { y = Scan(x) <num_scan_inputs = 1,
        body = b (float[2] row) => (out) { out = Sin(row) }> }""")
    steps = sard.Session(model.SerializeToString()).profile({"x": np.ones((7, 2), np.float32)})
    assert [(step.parent, step.calls) for step in steps] == [(None, 1), (0, 7)]
