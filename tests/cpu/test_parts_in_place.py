"""Slice, Split and Concat copy nothing where a part is one run of the whole's memory."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import sard

RNG = np.random.default_rng(0)
CONSTANTS = {
    "zero": np.int64([0]),
    "one": np.int64([1]),
    "two": np.int64([2]),
    "end": np.int64([99]),
    "back": np.int64([-1]),
    "before": np.int64([-99]),
    "sizes": np.int64([1, 3]),
}
LONG_WAY = " ".join(f"p{i + 1} = Softmax<axis = {i % 2}>(p{i})" for i in range(20))
TWO = "a = Softmax(f) b = Softmax<axis = 1>(f)"
# The nodes, and whether each of their Slices, Splits and Concats is a view.
CASES = {
    "the first axis": ("p = Softmax(x) s = Slice(p, one, end) y = Sigmoid(s)", [True]),
    "of an input": ("s = Slice(x, one, end) y = Sigmoid(s)", [True]),
    "a place that a run chooses": ("s = Slice(x, at, end) y = Sigmoid(s)", [True]),
    "nothing": ("s = Slice(x, end, end) y = Sigmoid(s)", [True]),
    "after an axis of 1": ("p = Softmax(f) s = Slice(p, one, end, one) y = Sigmoid(s)", [True]),
    "an inner axis": ("s = Slice(x, one, end, one) y = Sigmoid(s)", [False]),
    "every other one": ("s = Slice(x, zero, end, zero, two) y = Sigmoid(s)", [False]),
    "backwards": ("s = Slice(x, back, before, zero, back) y = Sigmoid(s)", [False]),
    "a slice that is an output": ("p = Softmax(x) y = Slice(p, one, end)", [False]),
    "a slice that lives long": (
        f"p0 = Softmax(x) s = Slice(p0, one, two) {LONG_WAY} y = Add(p20, s)",
        [False],
    ),
    "a slice beside its whole": (
        "p = Softmax(x) s = Slice(p, one, two) q = Sigmoid(p) r = Softmax(q) y = Add(r, s)",
        [True],
    ),
    "a split": (
        "p = Softmax(f) a, b = Split<axis = 1>(p, sizes) c = Softmax(b) y = Mul(c, a)",
        [True],
    ),
    "a split of the last axis": (
        "p = Softmax(x) a, b = Split<axis = 1, num_outputs = 2>(p) y = Mul(a, b)",
        [False],
    ),
    "a join": (f"{TWO} c = Concat<axis = 1>(a, b) y = Softmax(c)", [True]),
    "a join that is an output": (f"{TWO} y = Concat<axis = 0>(a, b)", [True]),
    "a stack": (
        f"{TWO} c = Unsqueeze(a, zero) d = Unsqueeze(b, zero) y = Concat<axis = 0>(c, d)",
        [True],
    ),
    "joins within joins": (
        f"{TWO} c = Concat<axis = 1>(a, b) d = Softmax<axis = 1>(c) y = Concat<axis = 1>(d, c)",
        [True, True],
    ),
    "a part that is read again": (
        f"{TWO} c = Concat<axis = 0>(a, b) d = Sigmoid(b) e = Softmax(d) y = Add(c, e)",
        [True],
    ),
    "a part that outlives the whole": (
        f"{TWO} c = Concat<axis = 0>(a, b) d = Softmax(c) y = Add(d, a)",
        [False],
    ),
    "a part twice": ("a = Softmax(f) y = Concat<axis = 0>(a, a)", [False]),
    "a join with an input": ("a = Softmax(f) y = Concat<axis = 0>(a, f)", [False]),
    "a join of the last axis": (f"{TWO} y = Concat<axis = 2>(a, b)", [False]),
    "a join of open sizes": ("a = Softmax(x) b = Sigmoid(x) y = Concat<axis = 0>(a, b)", [False]),
}


def build(nodes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 11, opset_import: ["" : 23]>
        g (float[n, 4, 7] x, float[1, 4, 7] f, int64[1] at) => (y) {{ {nodes} }}"""
    )
    model.graph.initializer.extend(numpy_helper.from_array(x, k) for k, x in CONSTANTS.items())
    return model.SerializeToString()


def feeds_of(n):
    x = RNG.standard_normal((n, 4, 7), np.float32)
    return {"x": x, "f": x[:1] * 2, "at": np.int64([n - 2])}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("case", CASES)
def test_views_give_the_answers_of_copies(case, threads):
    nodes, views = CASES[case]
    session = sard.Session(build(nodes), threads=threads)
    reference = sard.Session(build(nodes), backend="reference")
    runs = [(feeds, session.run(None, feeds)[0]) for feeds in map(feeds_of, (3, 3, 5, 2))]
    for feeds, got in runs:
        np.testing.assert_allclose(got, reference.run(None, feeds)[0], atol=1e-6, strict=True)
    steps = [s for s in session.profile(feeds) if s.op_type in ("Slice", "Split", "Concat")]
    assert [step.kernel == "view" for step in steps] == views
