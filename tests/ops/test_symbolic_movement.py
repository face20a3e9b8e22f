"""The shapes that data movement gets from symbols, and from lists computed out of shapes."""

import itertools

import numpy as np
import onnx.parser
import pytest

import sard

MAX = 2**63 - 1
PRELUDE = f"""
    zero = Constant<value_ints = [0]>()
    one = Constant<value_ints = [1]>()
    two = Constant<value_ints = [2]>()
    back = Constant<value_ints = [-1]>()
    far = Constant<value_ints = [{MAX}]>()
    far_back = Constant<value_ints = [{-MAX}]>()
    n = Shape<end = 1>(x)
    m = Shape<start = 1>(x)
    k = Shape(w)
"""


def open_session(nodes):
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        main (float[n, m] x, float[k] w, int64[1] fed) => (y) {{ {PRELUDE} {nodes} }}
    """)
    return sard.Session(model.SerializeToString())


def assert_exact(session, sizes):
    dims = session.type_of("y").dims
    for n, m, k in sizes:
        feeds = {"x": np.zeros((n, m), np.float32), "w": np.zeros(k, np.float32)}
        (y,) = session.run(None, feeds | {"fed": np.int64([-1])})
        known = {"n": n, "m": m, "k": k}
        assert [d.substitute(known) if isinstance(d, sard.Dim) else d for d in dims] == [*y.shape]


@pytest.mark.parametrize(
    ("nodes", "want"),
    [
        ("s = Concat<axis = 0>(m, back) y = Reshape(x, s)", ["m", "n"]),
        ("s = Concat<axis = 0>(zero, one, back) y = Reshape(x, s)", ["n", "1", "m"]),
        ("s = Concat<axis = 0>(fed, n) y = Reshape(x, s)", ["m", "n"]),
        ("c = Size(x) s = Unsqueeze(c, zero) y = Reshape(x, s)", ["m*n"]),
        ("s = Shape(x) t = Slice(s, back, far_back, zero, back) y = Reshape(x, t)", ["m", "n"]),
        ("s = Shape(x) a, b = Split<num_outputs = 2>(s) y = Expand(one, b)", ["m"]),
        ("s = Shape(x) g = Gather(s, back) t = Tile(g, two) y = Expand(one, t)", ["m", "m"]),
        ("y = Slice(x, zero, far)", ["n", "m"]),
        ("y = Slice(x, zero, n)", ["n", "m"]),
        ("y = Slice(x, back, far_back, one, back)", ["n", "m"]),
        ("y = Slice(x, back, far)", ["min(n, 1)", "m"]),
        ("c = Concat<axis = 0>(x, x) y = Slice(c, n, far)", ["n", "m"]),
        ("r = Concat<axis = 0>(k, two) y = Tile(x, r)", ["k*n", "2*m"]),
        (
            """p = Concat<axis = 0>(one, k, zero, two)
               s = Concat<axis = 0>(back, two)
               pairs = Reshape(p, s)
               flipped = Slice(pairs, back, far_back, zero, back)
               columns = Transpose(flipped)
               pads = Reshape(columns, back)
               y = Pad(x, pads)""",
            ["n + 2", "k + m + 1"],
        ),
    ],
)
def test_shape_is_exact_and_short(nodes, want):
    session = open_session(nodes)
    assert [str(d) for d in session.type_of("y").dims] == [str(sard.parse_dim(d)) for d in want]
    assert_exact(session, [(2, 3, 4), (1, 5, 1)])


BOUNDS = ["zero", "two", "back", "far", "far_back", "n", "k", "minus_k", "k_less_two"]


@pytest.mark.parametrize("step", [1, 2, -1, -3])
@pytest.mark.parametrize("start", BOUNDS)
def test_slice_is_exact_for_bounds_of_either_sign(start, step):
    for end in BOUNDS:
        session = open_session(f"""
            minus_k = Neg(k)
            k_less_two = Sub(k, two)
            step = Constant<value_ints = [{step}]>()
            y = Slice(x, {start}, {end}, zero, step)
        """)
        assert_exact(session, itertools.product([0, 1, 4], [1], [0, 1, 3, 6]))
