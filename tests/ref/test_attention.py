import numpy as np
import onnx.parser
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

PREVIEW = "ai.onnx.preview"
# All scores are equal, so each query gets the mean of the values that it sees.
EVEN = [ones(1, 1, 2, 1), ones(1, 1, 3, 1), f32([2, 4, 9], 1, 1, 3, 1)]


@pytest.mark.parametrize(
    ("opset", "rest", "attrs", "want"),
    [
        (23, [], {}, [5, 5]),
        (23, [], {"is_causal": 1}, [2, 3]),
        (23, [None, ones(1, 1, 1, 1), f32([[[[6]]]])], {"is_causal": 1}, [4, 4]),
        (23, [np.array([False, True, True])], {}, [6.5, 6.5]),
        (23, [np.array([[True, False, True]])], {"is_causal": 1}, [2, 2]),
        (23, [np.array([[True], [False]])], {}, [5, 0]),
        (23, [np.int32([-1000, 0, 0])], {}, [6.5, 6.5]),
        (24, [f32([0, 0])], {}, [3, 3]),
        (24, [None, None, None, np.array([2])], {}, [3, 3]),
        (24, [f32([0])], {}, [2, 2]),
        (24, [None, None, None, np.array([3])], {"is_causal": 1}, [3, 5]),
        (24, [None, None, None, np.array([1])], {"is_causal": 1}, [0, 2]),
        (25, [], {"left_window_size": 0}, [5, 6.5]),
        (25, [], {"left_window_size": 0, "right_window_size": 1}, [3, 6.5]),
        (25, [], {"is_causal": 1, "right_window_size": 2}, [2, 3]),
        (25, [None, None, None, np.array([3])], {"left_window_size": 0, "is_causal": 1}, [4, 9]),
    ],
)
def test_masks(opset, rest, attrs, want):
    assert_agrees("Attention", opset, EVEN + rest, attrs, oracle=[f32(want, 1, 1, 2, 1)])


@pytest.mark.parametrize(("stage", "want"), [(0, 3), (1, np.tanh(3)), (2, np.tanh(3) + 1), (3, 1)])
def test_each_stage_of_the_scores(stage, want):
    inputs = [ones(1, 1, 1, 1)] * 3 + [ones(1)]
    attrs = {"scale": 3.0, "softcap": 1.0, "qk_matmul_output_mode": stage}
    assert_agrees("Attention", 23, inputs, attrs, 4, oracle=[*inputs[:3], f32([[[[want]]]])])


def test_no_keys_give_zeros():
    inputs = [ones(1, 1, 1, 2), ones(1, 1, 0, 2), ones(1, 1, 0, 2)]
    assert_agrees("Attention", 23, inputs, oracle=[f32([[[[0, 0]]]])])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Attention", [ones(1, 2, 4)] * 3, {}, "set q_num_heads"),
        ("Attention", [ones(1, 2, 4)] * 3, {"q_num_heads": 3, "kv_num_heads": 3}, "4 elements"),
        ("Attention", [ones(1, 3, 1, 1), *[ones(1, 2, 1, 1)] * 2], {}, "3 query heads"),
        ("Attention", [*EVEN[:2], ones(1, 1, 2, 1)], {}, "the key's and the value's lengths"),
        ("Attention", [*EVEN, ones(4)], {}, "does not broadcast"),
        ("Attention", [*EVEN, None, EVEN[1]], {}, "both or neither"),
        ("RotaryEmbedding", [ones(1, 1, 1, 3), ones(1, 1, 1), ones(1, 1, 1)], {}, "3 turned"),
        (
            "RotaryEmbedding",
            [ones(1, 1, 1, 2), ones(1, 1, 2), ones(1, 1, 2)],
            {"rotary_embedding_dim": 4},
            "a head has 2",
        ),
        (
            "RotaryEmbedding",
            [ones(1, 1, 1, 2), ones(2, 1), ones(2, 1), np.array([[2]])],
            {},
            "holds 2, but the caches have 2 rows",
        ),
        (
            "LinearAttention",
            [ones(1, 1, 1)] * 3,
            {"q_num_heads": 1, "kv_num_heads": 1},
            "needs the input decay",
        ),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 27, inputs, attrs, 2 if op == "LinearAttention" else 1)


def test_flex_attention_refuses_a_subgraph_that_changes_the_shape():
    graph = onnx.parser.parse_graph("g (float[?,?,?,?] s) => (t) { t = Transpose(s) }")
    with pytest.raises(sard.ShapeError, match="score_mod turns"):
        run_op("FlexAttention", 1, EVEN, {"score_mod": graph}, domain=PREVIEW)


def draw_heads(draw):
    batch, heads, sharing, queries, keys, size, value_size = draw.sizes(7, 1, 3)
    query = draw.floats(batch, heads * sharing, queries, size)
    return query, draw.floats(batch, heads, keys, size), draw.floats(batch, heads, keys, value_size)


def packed(x):
    return x.swapaxes(1, 2).reshape(x.shape[0], x.shape[2], -1)


@pytest.mark.parametrize("seed", range(30))
def test_attention_agrees(seed):
    draw = Draw(seed)
    query, key, value = inputs = draw_heads(draw)
    attrs = {"is_causal": draw.size(0, 1), "scale": draw.maybe(0.25), "softcap": draw.maybe(2.0)}
    attrs["qk_matmul_output_mode"] = draw.size(1, 3)
    if draw.pick(True, False):
        inputs = [packed(x) for x in inputs]
        attrs |= {"q_num_heads": query.shape[1], "kv_num_heads": key.shape[1]}
    past = draw.size(0, 2)
    cache = [draw.floats(*x.shape[:2], past, x.shape[3]) if past else None for x in (key, value)]
    leading = [draw.pick(1, size) for size in query.shape[:2]][draw.size(0, 2) :]
    mask = draw.maybe(draw.floats(*leading, query.shape[2], past + key.shape[2]))
    dtype, opset = draw_type_and_opset(draw, 23, 24)
    assert_agrees_as(
        dtype, "Attention", opset, [*inputs, mask, *cache], attrs, 4, oracle="reference"
    )


@pytest.mark.parametrize("seed", range(8))
def test_flex_attention_agrees(seed):
    draw = Draw(seed)
    attrs = {"scale": draw.maybe(0.25)}
    for name, op in (("score_mod", "Tanh"), ("prob_mod", "Sqrt")):
        text = f"g (float[?,?,?,?] s) => (float[?,?,?,?] t) {{ t = {op}(s) }}"
        attrs[name] = draw.maybe(onnx.parser.parse_graph(text))
    dtype, inputs = draw.pick(np.float32, np.float16), draw_heads(draw)
    assert_agrees_as(dtype, "FlexAttention", 1, inputs, attrs, domain=PREVIEW, oracle="reference")


@pytest.mark.parametrize("seed", range(12))
def test_rotary_embedding_agrees(seed):
    draw = Draw(seed)
    batch, heads, length = draw.sizes(3, 1, 3)
    x, turned = draw.floats(batch, heads, length, 6), draw.pick(0, 2, 4)
    attrs = {"interleaved": draw.size(0, 1), "rotary_embedding_dim": turned}
    if draw.pick(True, False):
        x, attrs["num_heads"] = packed(x), heads
    tokens = (draw.pick(1, batch), length)
    ids = draw.maybe(draw.rng.integers(0, 5, tokens))
    caches = draw.floats(2, *(tokens if ids is None else [5]), (turned or 6) // 2)
    dtype = draw.pick(np.float32, np.float16)
    assert_agrees_as(dtype, "RotaryEmbedding", 23, [x, *caches, ids], attrs, oracle="reference")


@pytest.mark.parametrize("seed", range(16))
def test_linear_attention_agrees(seed):
    draw = Draw(seed)
    batch, length, heads, sharing, size, value_size = draw.sizes(6, 1, 3)
    rule = draw.pick("linear", "gated", "delta", "gated_delta")
    inputs = [draw.floats(batch, length, heads * n) / 2 for n in (sharing * size, size, value_size)]
    decay = -abs(draw.floats(batch, length, draw.pick(heads, heads * size)))
    beta = abs(draw.floats(batch, length, draw.pick(1, heads))) / 2
    inputs.append(draw.maybe(draw.floats(batch, heads, size, value_size)))
    inputs += [decay if "gated" in rule else None, beta if "delta" in rule else None]
    attrs = {"q_num_heads": heads * sharing, "kv_num_heads": heads, "update_rule": rule}
    attrs["scale"] = draw.maybe(0.5)
    dtype = draw.pick(np.float32, np.float16)
    assert_agrees_as(dtype, "LinearAttention", 27, inputs, attrs, 2, oracle="reference")
