"""ONNX Runtime's Attention, MultiHeadAttention and RotaryEmbedding, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import sard
from support.contrib_case import DOMAIN, assert_contrib, contrib_model, floats, run_onnxruntime
from support.op_case import assert_close, make_feeds, run_op, run_oracle

# 2 samples, 3 queries, and 2 heads of 4 elements.
Q, K, V = floats(3, 2, 3, 8)
PAST = floats(2, 2, 2, 2, 4)
WEIGHTS, BIAS = floats(8, 24) / 3, floats(24)
HEADS = {"num_heads": 2}


def masks(keys):
    keep = np.arange(keys) < np.int32([[keys], [keys - 1]])
    return {
        "none": None,
        "ends": np.int32([keys, keys - 1]),
        "ends and starts": np.int32([keys, keys - 1, 1, 0]),
        "keys": keep.astype("i4"),
        "pairs": (keep[:, None] & (np.arange(keys) != np.int32([[1], [2], [0]]))).astype("i4"),
    }


@pytest.mark.parametrize("mask", masks(3))
def test_attention_masks(mask):
    assert_contrib("Attention", [Q, WEIGHTS, BIAS, masks(3)[mask]], HEADS)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("mask", [[[1], [1]], [[1], [0]], [[0]]])
def test_a_mask_of_one_column_hides_nothing(mask, unidirectional):
    attrs = HEADS | {"unidirectional": unidirectional}
    got = assert_contrib("Attention", [Q, WEIGHTS, BIAS, np.int32(mask)], attrs)
    assert_close(got, run_onnxruntime("Attention", [Q, WEIGHTS, BIAS], attrs))


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Attention", [Q, WEIGHTS, BIAS, np.ones((2, 2), "i4")], {}),
        ("Attention", [Q, WEIGHTS, BIAS, np.ones((2, 3, 2), "i4")], {}),
        ("Attention", [Q, WEIGHTS, BIAS, None, None, floats(2, 2, 3, 2)], {}),
        ("MultiHeadAttention", [Q, *floats(2, 2, 5, 8)], {"unidirectional": 1}),
        ("MultiHeadAttention", [Q, K, V, None, None, None, *PAST], {}),
        ("RotaryEmbedding", [Q, np.int64([[1], [2]]), *floats(2, 7, 2)], {}),
    ],
)
def test_what_would_be_padded_or_misread_is_refused(op_type, inputs, attrs, symbolic):
    model = contrib_model(op_type, inputs, HEADS | attrs, symbolic=symbolic)
    with pytest.raises(sard.Error, match=op_type):
        sard.Session(model.SerializeToString()).run(None, make_feeds(model, inputs))


def test_only_the_value_1_sets_a_flag():
    assert_contrib("Attention", [Q, WEIGHTS, BIAS], HEADS | {"unidirectional": 2})
    assert_contrib("RotaryEmbedding", [Q, np.int64([1]), *floats(2, 7, 2)], {"interleaved": 2})


@pytest.mark.parametrize("mask", ["none", "keys"])
def test_attention_with_a_past(mask):
    inputs = [Q, WEIGHTS, BIAS, masks(5)[mask], PAST]
    assert_contrib("Attention", inputs, HEADS | {"unidirectional": 1}, 2)


def test_onnxruntime_runs_the_rewrite_and_sard_keeps_the_mask_small():
    inputs = [Q, WEIGHTS, BIAS, masks(3)["keys"]]
    model = contrib_model("Attention", inputs, HEADS, constants=(1, 2))
    feeds = make_feeds(model, inputs)
    rewritten = sard.load(model.SerializeToString())
    rewritten.convert(23, standard=True)
    got = run_oracle(onnx.load_from_string(rewritten.to_bytes()), feeds)
    assert_close(got, run_oracle(model, feeds))
    steps = sard.Session(model.SerializeToString()).profile(feeds)
    assert "Expand" not in [step.op_type for step in steps]
    assert [step.tuned for step in steps if step.op_type == "Attention"] == [True]


def test_attention_with_uneven_sizes_and_a_bias():
    inputs = [Q, WEIGHTS, BIAS, masks(3)["keys"], None, floats(1, 2, 3, 3)]
    attrs = {"qkv_hidden_sizes": [6, 6, 12], "scale": 0.7, "mask_filter_value": -2.0}
    assert_contrib("Attention", inputs, HEADS | attrs)


@pytest.mark.parametrize("scale", [np.float32(0.02), np.abs(floats(24)) / 50])
def test_quantized_attention(scale):
    x, weights = (Q * 30 + 128).astype("u1"), (WEIGHTS * 50).astype("i1")
    zeros = [np.uint8(120), np.zeros(scale.shape, "i1")]
    inputs = [x, weights, BIAS, np.float32(0.01), scale, masks(5)["ends"], *zeros, PAST]
    assert_contrib("QAttention", inputs, HEADS | {"unidirectional": 1}, 2)


@pytest.mark.parametrize("mask", ["none", "ends", "keys", "pairs"])
def test_cross_attention(mask):
    inputs = [Q, floats(2, 5, 8), floats(2, 5, 12), floats(28), masks(5)[mask], floats(2, 1, 3, 5)]
    assert_contrib("MultiHeadAttention", inputs, HEADS | {"scale": 0.3})


@pytest.mark.parametrize("length", [1, 3])
@pytest.mark.parametrize("unidirectional", [0, 1])
def test_heads_with_a_past(length, unidirectional):
    new = [x[:, :length].copy() for x in (Q, K, V)]
    inputs = [*new, BIAS, masks(2 + length)["keys"], None, *PAST]
    assert_contrib("MultiHeadAttention", inputs, HEADS | {"unidirectional": unidirectional}, 3)


def test_heads_start_a_cache():
    assert_contrib("MultiHeadAttention", [Q, K, V], HEADS | {"unidirectional": 1}, 3)


def test_heads_from_a_cache_have_had_their_bias():
    assert_contrib("MultiHeadAttention", [Q, *PAST, BIAS], HEADS)


def test_packed_heads():
    want = run_onnxruntime("MultiHeadAttention", [Q, K, V], HEADS)
    packed = np.stack([x.reshape(2, 3, 2, 4) for x in (Q, K, V)], 3)
    assert_contrib("MultiHeadAttention", [packed], HEADS, oracle=want)
    assert_contrib("MultiHeadAttention", [Q, packed[:, :, :, 1:].copy()], HEADS, oracle=want)


@pytest.mark.parametrize("positions", [np.int64([4]), np.int64([[0, 1, 2], [6, 2, 5]])])
@pytest.mark.parametrize(
    ("x", "pairs", "attrs"),
    [
        (Q, 2, {}),
        (Q, 2, {"interleaved": 1, "num_heads": 2}),
        (floats(2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        (floats(2, 5, 3, 8), 4, {"scale": 1.0}),
    ],
)
def test_rotary_embedding(positions, x, pairs, attrs):
    angles = floats(7, pairs)
    assert_contrib("RotaryEmbedding", [x, positions, np.cos(angles), np.sin(angles)], attrs)


@pytest.mark.parametrize("layout", [0, 1])
@pytest.mark.parametrize(
    ("x", "attrs"),
    [
        (floats(2, 3, 32), {"num_heads": 2, "mrope_section": [3, 3, 2]}),
        (floats(2, 3, 32), {"num_heads": 2, "mrope_section": [1, 2, 5], "scale": 0.5}),
        (floats(2, 2, 3, 16), {"mrope_section": [8, 0, 0], "interleaved": 1}),
        (
            floats(2, 3, 48),
            {"num_heads": 2, "mrope_section": [5, 2, 1], "rotary_embedding_dim": 16},
        ),
    ],
)
def test_rotary_embedding_with_three_positions(x, attrs, layout):
    positions, angles = np.random.default_rng(0).integers(0, 7, (3, 2, 3)), floats(7, 8)
    inputs = [x, positions, np.cos(angles), np.sin(angles)]
    assert_contrib("MRotaryEmbedding", inputs, attrs | {"mrope_layout": layout})


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("Attention", [Q, WEIGHTS, BIAS], {"do_rotary": 1}, "uses do_rotary"),
        ("Attention", [Q, WEIGHTS, BIAS, np.ones((2, 1, 3, 3), "i4")], {}, "1, 2 or 3 axes"),
        ("Attention", [Q, WEIGHTS, BIAS, np.ones(8, "i4")], {}, "Attention"),
        ("Attention", [Q, WEIGHTS, BIAS], {"num_heads": 3}, "3 equal"),
        ("MultiHeadAttention", [Q, K, V, None, None, None, *PAST, np.int32([1])], {}, "uses past_"),
        ("MultiHeadAttention", [Q, None, V], {}, "a value but no key"),
        ("MultiHeadAttention", [Q, *PAST], {"unidirectional": 1}, "3 queries and 2 new keys"),
        ("RotaryEmbedding", [Q, np.int64([0]), *floats(2, 7, 2)], {"scale": 2.0}, "scale is 2"),
        ("RotaryEmbedding", [Q, np.int64([5]), *floats(2, 7, 2)], {}, "position_ids holds 7"),
        (
            "MRotaryEmbedding",
            [Q, np.zeros((3, 2, 3), "i8"), *floats(2, 7, 2)],
            {"mrope_section": [1, 1, 1]},
            "the size 3",
        ),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op_type, 1, inputs, HEADS | attrs, 1, DOMAIN)
