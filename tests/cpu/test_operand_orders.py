"""A fusion fires whichever way round an Add, a Mul or a Max has its operands, but no other node."""

import numpy as np
import pytest
from op_case import assert_close
from operand_orders import every_order
from quantize_case import build, draw

import sard

CONSTANTS = {
    "m": draw(8, 8),
    "row": draw(8),
    "w": draw(8, 8, 1, 1),
    "codes": (draw(8, 8) * 20).astype(np.int8),
    "kernel": (draw(8, 8, 1, 1) * 20).astype(np.int8),
    "step": np.array(2**-4, np.float32),
    "zero": np.array(128, np.uint8),
}


def through_bytes(result, source):
    return (
        f"{result}_q = QuantizeLinear({source}, step, zero) "
        f"{result} = DequantizeLinear({result}_q, step, zero) "
    )


def attention(scores):
    return f"s = MatMul(x, z) {scores} p = Softmax(t) y = MatMul(p, x)"


# The nodes from x and z to y, and the steps that they become.
CASES = {
    "epilogue": ("a = MatMul(x, m) b = Add(a, row) c = Add(b, z) y = Relu(c)", "Gemm"),
    "residual": (
        "a = Conv(x, w) b = Conv(a, w) y = Add(b, a)",
        "Transpose Conv Conv ChannelsFirst",
    ),
    "gate": (
        "a = Conv(x, w) g = GlobalAveragePool(a) b = Mul(a, g) y = Conv(b, w)",
        "Transpose Conv Reduce Conv ChannelsFirst",
    ),
    "attention": (attention("a = Mul(s, step) b = Add(a, z) t = Max(b, m)"), "Transpose Attention"),
    "rotary": (
        "a, b = Split<axis = -1, num_outputs = 2>(x) n = Neg(b) t = Concat<axis = -1>(n, a) "
        "c = Mul(x, m) s = Mul(t, z) y = Add(c, s)",
        "RotaryEmbedding",
    ),
    "dynamic int8": (
        "q, s, o = DynamicQuantizeLinear(x) k = Mul(s, step) i = MatMulInteger(q, codes, o) "
        "f = Cast<to = 1>(i) a = Mul(f, k) b = Add(a, row) y = Add(b, z)",
        "DynamicQuantizeLinear Int8Gemm",
    ),
    "int8 residual": (
        through_bytes("a", "x")
        + "k = DequantizeLinear(kernel, step) b = Conv(a, k) "
        + through_bytes("c", "b")
        + "d = Add(c, a) "
        + through_bytes("y", "d"),
        "Transpose QuantizeLinear Int8Conv DequantizeLinear ChannelsFirst",
    ),
}


def model_of(nodes):
    return build(
        f"(float[2, 8, 8, 8] x, float[2, 8, 8, 8] z) => (y) {{ {nodes} }}", 20, **CONSTANTS
    )


def checked_steps(model):
    feeds = {"x": draw(2, 8, 8, 8), "z": draw(2, 8, 8, 8, seed=1)}
    want = sard.Session(model, backend="reference").run(None, feeds)
    session = sard.Session(model, threads=1)
    assert_close(session.run(None, feeds), want, 1e-4, 2e-5)
    return [step.op_type for step in session.profile(feeds) if step.kernel != "view"]


@pytest.mark.parametrize("name", CASES)
def test_a_fusion_fires_in_every_order(name):
    nodes, steps = CASES[name]
    found = [checked_steps(model) for model in every_order(model_of(nodes))]
    assert len(found) > 1
    assert found == [steps.split()] * len(found)


@pytest.mark.parametrize("op_type", ["Sub", "Div"])
def test_other_nodes_are_read_only_as_written(op_type):
    assert checked_steps(model_of(attention(f"t = {op_type}(s, step)")))[-1] == "Attention"
    assert "Attention" not in checked_steps(model_of(attention(f"t = {op_type}(step, s)")))
