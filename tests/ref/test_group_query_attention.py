"""com.microsoft's GroupQueryAttention, against ONNX Runtime."""

import numpy as np
import pytest

import sard
from support.contrib_case import (
    assert_contrib,
    assert_rewrites,
    contrib_model,
    floats,
    run_onnxruntime,
)
from support.op_case import assert_agrees, assert_close, make_feeds, run_op

HEADS, KEY_HEADS, SIZE = 4, 2, 32
SLIDING = {"sliding_window_cache": 1, "local_window_size": 3}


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


@pytest.mark.parametrize("feature", ["plain", "cap and bias", "window", "sinks", "smooth"])
@pytest.mark.parametrize("step", [(1, [300, 130], 400), (3, [514], 511), (2, [129], 700)])
def test_a_long_cache_is_taken_in_chunks(step, feature):
    assert_agrees(*make_case(*step, **FEATURES[feature]))


@pytest.mark.parametrize("step", ["prompt into a large cache", "token into a large cache"])
def test_one_buffer_as_past_and_present_is_updated_where_it_lies(step):
    op_type, _, inputs, attrs, *_ = make_case(*STEPS[step], pairs=16)
    model = contrib_model(op_type, inputs, attrs, 3)
    feeds, node = make_feeds(model, inputs), model.graph.node[0]
    want = sard.Session(model.SerializeToString(), backend="reference").run(None, feeds)
    session, used = sard.Session(model.SerializeToString()), STEPS[step][1]
    for past, present in zip(node.input[3:5], node.output[1:], strict=True):
        for sample, total in enumerate(used):
            feeds[past][sample, :, total:] = np.nan
        session.attach_output(present, feeds[past])
    assert_close(session.run(None, feeds)[0], want[0], 1e-4, 1e-5, "y")
    for past, present in zip(node.input[3:5], want[1:], strict=True):
        for sample, total in enumerate(used):
            assert_close(
                feeds[past][sample, :, :total], present[sample, :, :total], 1e-4, 1e-5, past
            )
            assert np.isnan(feeds[past][sample, :, total:]).all()


def with_inputs(inputs, first, *more):
    return [*inputs, *[None] * (first - len(inputs)), *more]


def assert_step(inputs, attrs, num_outputs=3, **options):
    return assert_contrib("GroupQueryAttention", inputs, attrs, num_outputs, opsets=[23], **options)


@pytest.mark.parametrize("num_outputs", [1, 3])
@pytest.mark.parametrize("feature", ["plain", "rotary", "window"])
@pytest.mark.parametrize("step", [(1, [6, 4], 6), (3, [6], 9), (6, [6], 6)])
def test_reads_the_cache_of_another_layer(step, feature, num_outputs):
    _, _, inputs, attrs, *_ = make_case(*step, **FEATURES[feature])
    inputs[1:3] = [x[:, :0] for x in inputs[1:3]]
    assert_step(inputs, attrs, num_outputs)


def quantize_caches(inputs, attrs, bits, mode):
    rng = np.random.default_rng(bits)
    shape = (*inputs[3].shape[:3], SIZE * bits // 8)
    inputs[3:5] = rng.integers(0, 256, (2, *shape), "u1").view("i1" if bits == 8 else "u1")
    count = KEY_HEADS * SIZE if mode == "PER_CHANNEL" else 1
    scales = rng.uniform(3, 6, (2, count)).astype("f4") / 2**bits
    attrs |= {"k_quant_type": mode, "v_quant_type": mode, "kv_cache_bit_width": bits}
    return with_inputs(inputs, 12, *scales)


@pytest.mark.parametrize("mode", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("step", [(5, [5], 0), (1, [4, 7], 6), (3, [7], 9)])
def test_quantized_caches(step, bits, mode):
    _, _, inputs, attrs, *_ = make_case(*step, pairs=16)
    assert_step(quantize_caches(inputs, attrs, bits, mode), attrs)


def resident(total, capacity):
    """How many rows of a sliding cache are in use. ONNX Runtime leaves the rest unspecified."""
    step = capacity - SLIDING["local_window_size"] + 1
    return total if total <= capacity else total + (capacity - total) // step * step


def sliding_oracle(inputs, attrs):
    y, *caches = run_onnxruntime("GroupQueryAttention", inputs, attrs, 3)
    for cache in caches:
        for sample, last in enumerate(inputs[5]):
            cache[sample, :, resident(last + 1, cache.shape[2]) :] = 0
    return [y, *caches]


@pytest.mark.parametrize("feature", ["plain", "packed, partly rotary", "cap and bias", "int4"])
@pytest.mark.parametrize(
    "step", [(2, [2], 5), (7, [7], 5), (1, [6, 3, 11], 5), (4, [9], 5), (6, [11], 5), (1, [7], 3)]
)
def test_sliding_cache(step, feature):
    _, _, inputs, attrs, *_ = make_case(*step, **FEATURES.get(feature, {}), **SLIDING)
    if feature == "int4":
        inputs = quantize_caches(inputs, attrs, 4, "PER_CHANNEL")
    assert_step(inputs, attrs, oracle=sliding_oracle(inputs, attrs))


def test_an_empty_sliding_cache_grows_to_the_window():
    _, _, inputs, attrs, *_ = make_case(5, [5], 3, **SLIDING)
    want = sliding_oracle(inputs, attrs)
    inputs[3:5] = [x[:, :, :0] for x in inputs[3:5]]
    assert_step(inputs, attrs, oracle=want)


@pytest.mark.parametrize("is_open", [False, True])
def test_a_sliding_cache_as_state_decodes_as_one_long_prompt(is_open):
    _, _, inputs, attrs, *_ = make_case(12, [12], 5, pairs=16, **SLIDING)
    want = run_onnxruntime("GroupQueryAttention", inputs, attrs, 3)[0]
    model = contrib_model("GroupQueryAttention", inputs, attrs, 3, constants=(7, 8))
    for value in model.graph.input[:3]:
        value.type.tensor_type.shape.dim[1].dim_param = "length"
    for value in model.graph.input[3:5] if is_open else []:
        value.type.tensor_type.shape.dim[2].dim_param = "capacity"
    session = sard.Session(model.SerializeToString(), state={"x3": "y1", "x4": "y2"})
    for start, end in [(0, 4), (4, 5), (5, 6), (6, 7), (7, 11), (11, 12)]:
        feeds = {f"x{i}": inputs[i][:, start:end] for i in range(3)}
        feeds |= {"x5": np.int32([end - 1]), "x6": np.array(end, "i4")}
        assert_close(session.run(["y0"], feeds), [want[:, start:end]])


@pytest.mark.parametrize("slides", [False, True])
def test_padded_chunks(slides):
    _, _, inputs, attrs, *_ = make_case(
        4, [7, 2, 9], 5 if slides else 12, pairs=16, **(SLIDING if slides else {})
    )
    inputs = with_inputs(inputs, 16, np.int32([3, 2, 4]))
    want = (
        sliding_oracle(inputs, attrs)
        if slides
        else run_onnxruntime("GroupQueryAttention", inputs, attrs, 3)
    )
    want[0][np.arange(4) >= inputs[16][:, None]] = 0
    assert_step(inputs, attrs, oracle=want)


@pytest.mark.parametrize("pairs", [0, 8])
def test_queries_and_keys_are_normalized_before_they_turn(pairs):
    """ONNX Runtime has this only on GPUs, so it gets heads that are normalised already."""
    _, _, inputs, attrs, *_ = make_case(3, [7], 4, pairs=pairs)
    weights, normalized = floats(2, SIZE), list(inputs)
    for i, epsilon in enumerate([0.5, 0.25]):
        heads = inputs[i].reshape(1, 3, -1, SIZE)
        heads = heads / np.sqrt((heads**2).mean(3, keepdims=True) + epsilon) * weights[i]
        normalized[i] = heads.reshape(inputs[i].shape)
    want = run_onnxruntime("GroupQueryAttention", normalized, attrs, 3)
    attrs |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.25}
    assert_step(with_inputs(inputs, 14, *weights), attrs, oracle=want)


@pytest.mark.parametrize("bits", [0, 8])
def test_sliding_and_quantized_caches_have_the_tuned_kernel(bits):
    _, _, inputs, attrs, *_ = make_case(1, [9], 5, **SLIDING)
    inputs = quantize_caches(inputs, attrs, bits, "PER_TENSOR") if bits else inputs
    model = contrib_model("GroupQueryAttention", inputs, attrs, 3)
    steps = sard.Session(model.SerializeToString()).profile(make_feeds(model, inputs))
    assert [step.tuned for step in steps] == [True]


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
        ((1, [7], 6), {}, {"sliding_window_cache": 1}, "Give local_window_size"),
        ((1, [7], 2), {}, SLIDING, "cannot hold the window"),
        ((1, [7], 6), {1: np.zeros((1, 2, 64), "f4")}, {}, r"the shape \[1, 1, 64\]"),
        (
            (1, [7], 6),
            {3: np.zeros((1, 2, 6, 32), "i1"), 4: np.zeros((1, 2, 6, 32), "i1")},
            {},
            "a cache of float",
        ),
        ((1, [7], 6), {}, {"qk_output": 1}, "uses qk_output"),
        ((1, [7], 6), {}, {"k_quant_type": "PER_TENSOR"}, "k_quant_type"),
    ],
)
def test_refusals(step, changes, attrs, message):
    case = make_case(*step, pairs=16, **attrs)
    for index, value in changes.items():
        case[2][index] = value
    with pytest.raises(sard.Error, match=message):
        run_op(*case)
