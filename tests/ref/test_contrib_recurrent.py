"""ONNX Runtime's layers of linear attention, against ONNX Runtime."""

import numpy as np
import pytest

import sard
from support.contrib_case import DOMAIN, assert_contrib, floats
from support.op_case import assert_close, make_feeds, make_model, run_op

RULES = ["linear", "gated", "delta", "gated_delta"]


def gates(rule, decay_shape, beta_shape):
    decay = -np.abs(floats(*decay_shape)) if "gated" in rule else None
    return [decay, np.abs(floats(2, *beta_shape)[1]) / 3 if "delta" in rule else None]


def linear_inputs(rule, queries, keys, heads, decays=1):
    """Heads of 4 for queries and keys, and of 5 for values."""
    qkv = [floats(2, 3, queries * 4), floats(2, 2, 3, keys * 4)[1] / 2, floats(2, 3, heads * 5)]
    inputs = [*qkv, floats(2, heads, 4, 5), *gates(rule, (2, 3, heads * decays), (2, 3, heads))]
    return inputs, {"q_num_heads": queries, "kv_num_heads": heads, "update_rule": rule}


@pytest.mark.parametrize("rule", RULES)
def test_linear_attention_rules(rule):
    inputs, attrs = linear_inputs(rule, 2, 2, 2, decays=4)
    assert_contrib("LinearAttention", inputs, attrs | {"scale": 0.7}, 2)


@pytest.mark.parametrize("heads", [(2, 2, 4), (2, 4, 4), (4, 2, 2), (4, 1, 2), (1, 2, 4)])
def test_linear_attention_shares_heads(heads):
    assert_contrib("LinearAttention", *linear_inputs("gated_delta", *heads), 2, opsets=[23])


def test_linear_attention_ignores_gates_that_its_rule_lacks():
    inputs, attrs = linear_inputs("gated_delta", 2, 2, 2)
    inputs[3] = None
    assert_contrib("LinearAttention", inputs, attrs | {"update_rule": "linear"}, 2, opsets=[23])


@pytest.mark.parametrize("heads", [(4, 2, 0), (2, 2, 6)])
def test_the_tuned_kernel_gives_the_same_bits_on_any_threads(heads):
    queries, keys, values = heads
    states = values or keys
    inputs = [
        floats(2, 9, queries * 19),
        floats(2, 2, 9, keys * 19)[1] / 5,
        floats(2, 9, states * 77),
    ]
    inputs += [None, *gates("gated_delta", (2, 9, states), (2, 9, 1))]
    attrs = {"q_num_heads": queries, "kv_num_heads": keys, "v_num_heads": values}
    want = run_op("LinearAttention", 29, inputs, attrs, 2)
    model = make_model("LinearAttention", 29, inputs, attrs, 2)
    feeds = make_feeds(model, inputs)
    one, three = (sard.Session(model.SerializeToString(), threads=n) for n in (1, 3))
    assert [step.kernel for step in one.profile(feeds)] == ["linear attention"]
    assert_close(one.run(None, feeds), want)
    assert_close(three.run(None, feeds), one.run(None, feeds), rtol=0, atol=0)


def delta_inputs(rule="gated_delta", tokens=(2, 3), batch=2, decays=()):
    query, key = floats(2, *tokens, 2, 4) / 2
    inputs = [query, key, floats(*tokens, 6, 5), None]
    return [*inputs, *gates(rule, (*tokens, 6, *decays), (*tokens, 6)), floats(batch, 6, 5, 4)]


@pytest.mark.parametrize("rule", RULES)
def test_delta_net_rules(rule):
    assert_contrib("GatedDeltaNet", delta_inputs(rule), {"update_rule": rule, "scale": 0.7}, 2)


@pytest.mark.parametrize("gate", ["qwen", "kda"])
@pytest.mark.parametrize(("decays", "bias"), [((), (6,)), ((4,), (6,)), ((4,), (24,))])
def test_delta_net_activates_its_gates(gate, decays, bias):
    inputs = [*delta_inputs(decays=decays), floats(2, 6)[0], floats(*bias)]
    attrs = {"gate_activation": gate, "beta_activation": "sigmoid", "qk_l2_norm": 1}
    assert_contrib("GatedDeltaNet", inputs, attrs | {"gate_lower_bound": -2.0}, 2, opsets=[23])


@pytest.mark.parametrize("tokens", [(6,), (2, 3)])
def test_delta_net_of_packed_operands(tokens):
    inputs = delta_inputs(tokens=tokens)
    packed = np.concatenate([x.reshape(*tokens, -1) for x in inputs[:3]], -1)
    assert_contrib("GatedDeltaNet", [packed, None, None, *inputs[3:]], {}, 3, opsets=[23])


@pytest.mark.parametrize("has_state", [False, True])
def test_delta_net_of_uneven_samples(has_state):
    inputs = delta_inputs(tokens=(6,), batch=3)
    inputs[3] = np.int32([0, 4, 4, 6])
    assert_contrib("GatedDeltaNet", inputs[: 6 + has_state], {}, 2, opsets=[23])


@pytest.mark.parametrize("bounds", [[0, 2, 9], [-1, 2, 5], [0, 9, 6], [1, 2, 6]])
def test_delta_net_refuses_bounds_that_do_not_cover_the_tokens(bounds):
    inputs = delta_inputs(tokens=(6,))
    inputs[3] = np.int32(bounds)
    with pytest.raises(sard.Error, match="GatedDeltaNet"):
        run_op("GatedDeltaNet", 1, inputs, {}, 2, DOMAIN)


def test_delta_net_keeps_its_state_in_float():
    inputs = delta_inputs()
    inputs[:3] = [x.astype("f2") for x in inputs[:3]]
    assert_contrib("GatedDeltaNet", inputs, {"qk_l2_norm": 1}, 2, opsets=[23])


@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("activation", ["none", "silu"])
@pytest.mark.parametrize("length", [1, 7])
def test_causal_convolution(length, activation, dilation):
    inputs = [floats(2, 6, length), floats(6, 1, 3), floats(6), floats(2, 6, 2 * dilation)]
    attrs = {"activation": activation, "dilation": dilation}
    assert_contrib("CausalConvWithState", inputs, attrs, 2, opsets=[13])


@pytest.mark.parametrize("state", [None, floats(2, 3, 2, 3)])
def test_causal_convolution_with_the_channels_last(state):
    inputs = [floats(2, 5, 2, 3), floats(6, 1, 4), None, state]
    assert_contrib("CausalConvWithState", inputs, {"channels_last": 1}, 2, opsets=[23])


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_gates(dtype):
    x, y = floats(2, 2, 3, 8, dtype=dtype)
    assert_contrib("GatedAdd", [x, y, floats(2, 3, 1, dtype=dtype)])
    assert_contrib("LinearAttentionGate", [x * 50, *floats(2, 8), y], {}, 2)
    assert_contrib("LinearAttentionGate", [x, *floats(2, 8)])
    for attrs in ({}, {"activation": "sigmoid", "epsilon": 0.5}):
        assert_contrib("GatedRMSNorm", [x, floats(4, dtype=dtype), y], attrs)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("LinearAttention", *linear_inputs("linear", 3, 2, 2), "3"),
        ("LinearAttention", *linear_inputs("linear", 2, 3, 4), "LinearAttention"),
        ("GatedDeltaNet", delta_inputs(), {"state_update_capacity": 2}, "uses state_update_"),
        ("GatedDeltaNet", delta_inputs(), {"gate_activation": "qwen"}, "a_log and dt_bias"),
        ("GatedDeltaNet", delta_inputs(tokens=(6,))[:6], {}, "initial_state"),
        ("CausalConvWithState", [floats(2, 6, 3), floats(6, 1, 3)], {"state_window": 2}, "uses st"),
        ("CausalConvWithState", [floats(2, 6, 3), floats(6, 1, 3)], {"ndim": 2}, "ndim is 2"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op_type, 1, inputs, attrs, 2, DOMAIN)
