"""Graphs of float16, which the cpu back end computes in float."""

import numpy as np
import onnx.parser
import pytest
from onnx import numpy_helper

import sard
from support.op_case import assert_close

RNG = np.random.default_rng(0)
X = RNG.standard_normal((3, 160)).astype(np.float16)
WEIGHTS = {
    "w": (RNG.standard_normal((160, 160)) / 13).astype(np.float16),
    "b": RNG.standard_normal(160).astype(np.float16),
    "codes": RNG.integers(-128, 128, (160, 24), np.int8),
    "scale": np.float16(2**-10),
    "two": np.int64(2),
}


@pytest.mark.parametrize(
    "nodes",
    [
        "t = MatMul(x, w) y = Add(t, b) z = Identity(t)",
        "y = Gemm<alpha = 0.5, transB = 1>(x, w, b) z = Add(w, b)",
        "d = DequantizeLinear(codes, scale) y = MatMul(x, d) z = QuantizeLinear(x, scale)",
        "y, , z = LayerNormalization(x, b)",
        "t = Neg(x) k = Constant<value_ints = [2]>() y, z = TopK<axis = 0>(t, k)",
        "t = Abs(x) s = SequenceConstruct(t, x) y = ConcatFromSequence<axis = 0>(s) z = Shape(t)",
        "t = Abs(x) z = BitCast<to = 4>(t) y = Cast<to = 11>(t)",
        """t = Tanh(x) y, z = Loop(two, , t) <body = step (int64 i, bool go, float16 v) =>
           (bool more, float16 next, float16 seen) {
             more = Identity(go) p = MatMul(v, w) next = Add(p, t) seen = Relu(next) }>""",
        """m = ReduceMax<keepdims = 0>(x) c = Greater(m, scale) z = Sigmoid(x) y = If(c) <
           then_branch = a () => (p) { p = MatMul(z, w) },
           else_branch = o () => (q) { q = Neg(z) }>""",
    ],
)
def test_types_stay_and_values_agree(nodes):
    header = '<ir_version: 13, opset_import: ["" : 26]> g (float16[3, 160] x) => (y, z)'
    model = onnx.parser.parse_model(f"{header} {{ {nodes} }}")
    model.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in WEIGHTS.items())
    got, want = (
        sard.Session(model.SerializeToString(), backend=backend).run(None, {"x": X})
        for backend in ("cpu", "reference")
    )
    assert_close(got, want)
