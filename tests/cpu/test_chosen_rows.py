"""Products compute only the rows that are read, and the answer is that of the graph as written."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import sard

RNG = np.random.default_rng(0)
CONSTANTS = {
    "w": RNG.standard_normal((8, 8), np.float32),
    "wide": RNG.standard_normal((8, 16), np.float32),
    "scale": RNG.standard_normal(8, np.float32),
    "by_row": RNG.standard_normal((5, 8), np.float32),
    "codes": RNG.integers(256, size=(8, 1, 8), dtype=np.uint8),
    "scales": RNG.random(8, np.float32),
    "last": np.int64(-1),
    "minus": np.int64([-1]),
    "end": np.int64([99]),
    "one": np.int64([1]),
    "two": np.int64([2]),
    "ends": np.int64([4, 0]),
}
LAST = "y = Gather<axis = 1>(z, last)"
BLOCK = """n = LayerNormalization(x, scale) both = MatMul(n, wide)
    gate, up = Split<axis = -1, num_outputs = 2>(both) open = Sigmoid(gate) m = Mul(open, up)
    down = MatMul(m, w) sum = Add(x, down) normal = RMSNormalization(sum, scale)
    z = MatMul(normal, w)"""
# The nodes, and how many of x's 3 * 5 rows each product has.
CASES = {
    "a residual block": (f"{BLOCK} {LAST}", [3, 3, 3]),
    "a slice": (f"{BLOCK} y = Slice(z, minus, end, one)", [3, 3, 3]),
    "every other row": (f"{BLOCK} y = Slice(z, one, end, one, two)", [6, 6, 6]),
    "one sample": ("z = MatMul(x, w) y = Slice(z, one, two)", [5]),
    "a row that a run chooses": (f"{BLOCK} y = Gather<axis = -2>(z, at)", [3, 3, 3]),
    "no rows": (f"{BLOCK} y = Slice(z, two, one, one)", [0, 0, 0]),
    "two rows": ("p = MatMul(f, w) z = Add(p, by_row) y = Gather<axis = 1>(z, ends)", [6]),
    "rows on another axis": (
        "p = MatMul(x, w) z = Transpose<perm = [2, 0, 1]>(p) y = Gather<axis = 2>(z, last)",
        [3],
    ),
    "4 bits": (
        f"""a = Concat<axis = 2>(x, x)
        z = com.microsoft.MatMulNBits<K = 16, N = 8, block_size = 16>(a, codes, scales) {LAST}""",
        [3],
    ),
    "columns": ("z = MatMul(x, w) y = Gather<axis = 2>(z, last)", [15]),
    "rows that mix": (
        f"p = MatMul(x, w) s = Softmax<axis = 1>(p) z = MatMul(s, w) {LAST}",
        [15, 3],
    ),
    "a mean of rows": (f"p = MatMul(x, w) m = ReduceMean(p, one) z = Sub(p, m) {LAST}", [15]),
    "a scale for each row": (f"p = MatMul(f, w) z = LayerNormalization(p, by_row) {LAST}", [15]),
    "rows that a run broadcasts": (f"p = MatMul(x, w) z = Add(p, other) {LAST}", [15]),
    "rows that are read twice": (
        "z = MatMul(x, w) a = Gather<axis = 1>(z, last) b = Gather<axis = 1>(z, at) y = Add(a, b)",
        [15],
    ),
    "a half that is read whole": (
        """p = MatMul(x, wide) z, r = Split<axis = 2, num_outputs = 2>(p)
        a = Gather<axis = 1>(z, last) b = ReduceMax<keepdims = 0>(r, one) y = Add(a, b)""",
        [15],
    ),
}


def build(nodes):
    model = onnx.parser.parse_model(
        f"""<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>
        g (float[b, s, 8] x, float[3, 5, 8] f, float[b, t, 8] other, int64 at)
        => (y) {{ {nodes} }}"""
    )
    arrays = CONSTANTS.items()
    model.graph.initializer.extend(numpy_helper.from_array(np.array(x), name) for name, x in arrays)
    return model.SerializeToString()


def rows_of_products(session, feeds):
    steps = [step for step in session.profile(feeds) if step.op_type == "Gemm"]
    return [int(np.prod(step.output_type.dims[:-1])) for step in steps]


X = RNG.standard_normal((3, 5, 8), np.float32)
FEEDS = {"x": X, "f": X, "other": X[:, :1], "at": np.array(2)}


@pytest.mark.parametrize("case", CASES)
def test_only_the_rows_that_are_read(case):
    nodes, rows = CASES[case]
    session = sard.Session(build(nodes))
    (want,) = sard.Session(build(nodes), backend="reference").run(None, FEEDS)
    np.testing.assert_allclose(session.run(None, FEEDS)[0], want, rtol=1e-5, atol=1e-5, strict=True)
    assert rows_of_products(session, FEEDS) == rows


def test_a_value_that_the_caller_asks_for_stays_whole():
    session = sard.Session(build(f"{BLOCK} {LAST}"), outputs=["y", "sum"])
    assert rows_of_products(session, FEEDS) == [15, 15, 3]


def test_a_row_that_is_not_there_is_still_an_error():
    session = sard.Session(build(f"{BLOCK} y = Gather<axis = 1>(z, at)"))
    with pytest.raises(sard.Error, match="out of range"):
        session.run(None, FEEDS | {"at": np.array(5)})
