"""com.microsoft's GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import pytest

import sard
from support.contrib_case import assert_rewrites, contrib_model
from support.op_case import assert_agrees, make_feeds, run_op

HEADS, KEY_HEADS, SIZE = 4, 2, 32


def make_case(length, totals, capacity, *, packed=False, pairs=0, extras=(), dtype="f4", **attrs):
    """`totals` counts each sample's past and new tokens. A capacity of None means no past."""
    rng = np.random.default_rng(length)
    batch, total = len(totals), max(totals)

    def floats(*shape):
        return rng.standard_normal(shape).astype(dtype)

    new = [floats(batch, length, heads * SIZE) for heads in (HEADS, KEY_HEADS, KEY_HEADS)]
    inputs = [np.concatenate(new, 2), None, None] if packed else new
    inputs += [None if capacity is None else floats(batch, KEY_HEADS, capacity, SIZE) for _ in "kv"]
    inputs += [np.int32(totals) - 1, np.array(total, np.int32)]
    angles = floats(24, pairs)
    inputs += [np.cos(angles), np.sin(angles)] if pairs else [None, None]
    optional = {
        "positions": rng.integers(0, 12, (batch, length)),
        "bias": floats(batch, 1, length, total),
        "sinks": floats(HEADS),
    }
    inputs += [value if name in extras else None for name, value in optional.items()]
    while inputs[-1] is None:
        inputs.pop()
    attrs |= {"num_heads": HEADS, "kv_num_heads": KEY_HEADS, "do_rotary": int(pairs > 0)}
    return "GroupQueryAttention", 1, inputs, attrs, 3, "com.microsoft"


STEPS = {
    "prompt": (5, [5, 5], None),
    "prompt with an empty past": (5, [5], 0),
    "prompt into a large cache": (5, [5], 9),
    "token": (1, [7, 7], 6),
    "tokens of uneven samples": (1, [4, 7], 6),
    "token into a large cache": (1, [3, 6], 11),
    "later prompt": (3, [7], 4),
}
FEATURES = {
    "plain": {},
    "packed": {"packed": True, "scale": 0.3},
    "rotary": {"pairs": 16},
    "packed, partly rotary": {"packed": True, "pairs": 8, "rotary_interleaved": 1},
    "positions": {"pairs": 16, "extras": ["positions"]},
    "window": {"local_window_size": 2},
    "cap and bias": {"softcap": 1.5, "extras": ["bias"]},
    "sinks": {"extras": ["sinks"], "local_window_size": 3},
    "smooth": {"smooth_softmax": 1},
    "not causal": {"causal": 0},
    "half": {"dtype": "f2", "pairs": 16},
}


@pytest.mark.parametrize("feature", FEATURES)
@pytest.mark.parametrize("step", STEPS)
def test_agrees(step, feature):
    op_type, _, inputs, attrs, *_ = case = make_case(*STEPS[step], **FEATURES[feature])
    want = assert_agrees(*case)
    if "half" not in feature:
        model = contrib_model(op_type, inputs, attrs, 3)
        assert_rewrites(model, make_feeds(model, inputs), want, [17 if "token" in step else 23])


def test_padding_does_not_reach_a_short_prompt():
    case = make_case(5, [3, 5], None, pairs=16)
    padded = run_op(*case)[0]
    inputs = [x[:1, :3] for x in case[2][:3]] + [None, None, np.int32([2]), np.int32([3])]
    alone = run_op(*case[:2], inputs + case[2][7:], *case[3:])[0]
    np.testing.assert_allclose(padded[:1, :3], alone, atol=1e-6)


@pytest.mark.parametrize(
    ("step", "changes", "attrs", "message"),
    [
        ((1, [7], 6), {5: np.int32([7])}, {}, "seqlens_k holds 7"),
        ((1, [7], 6), {5: np.int32([-1])}, {}, "seqlens_k holds -1"),
        ((1, [7], 2), {}, {}, "a cache of 2"),
        ((3, [7], 4), {6: np.int32([2])}, {}, "total_sequence_length is 2"),
        ((1, [30], 29), {}, {}, "position 29, but cos_cache has 24 rows"),
        ((1, [7], 6), {2: None}, {}, "only one of key and value"),
        ((1, [7], 6), {}, {"sliding_window_cache": 1}, "uses sliding_window_cache"),
        ((1, [7], 6), {}, {"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
    ],
)
def test_refusals(step, changes, attrs, message):
    case = make_case(*step, pairs=16, **attrs)
    for index, value in changes.items():
        case[2][index] = value
    with pytest.raises(sard.Error, match=message):
        run_op(*case)
