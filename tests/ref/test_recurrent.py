import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
# With a linear activation, this RNN gives running sums.
SUMS = [f32([1, 2, 4], 3, 1, 1), ones(1, 1, 1), ones(1, 1, 1)]


@pytest.mark.parametrize(
    ("attrs", "length", "steps", "last"),
    [
        ({}, 3, [1, 3, 7], 7),
        ({}, 2, [1, 3, 0], 3),
        ({}, 0, [0, 0, 0], 0),
        ({"direction": "reverse"}, 2, [3, 2, 0], 3),
        ({"clip": 2.5}, 3, [1, 2.5, 2.5], 2.5),
        (
            {"activations": ["affine"], "activation_alpha": [2.0], "activation_beta": [1.0]},
            2,
            [3, 11, 0],
            11,
        ),
    ],
)
def test_running_sums(attrs, length, steps, last):
    inputs, want = [*SUMS, None, np.int32([length])], [f32(steps, 3, 1, 1, 1), f32([[[last]]])]
    assert_agrees("RNN", 1, inputs, {"activations": ["Relu"]} | attrs, 2, oracle=want)


def test_the_first_gru_runs_forward_by_default():
    inputs = [SUMS[0], ones(1, 3, 1), ones(1, 3, 1)]
    assert_agrees("GRU", 1, inputs, {}, 2, oracle=run_op("GRU", 22, inputs, {}, 2))


@pytest.mark.parametrize(
    ("inputs", "attrs", "message"),
    [
        ([*SUMS, None, np.int32([4])], {}, "sequence_lens holds 4, but X has 3 steps"),
        (SUMS, {"hidden_size": 2}, r"shape \[1, 2, 1\]"),
        (SUMS, {"direction": "bidirectional"}, r"shape \[2, 1, 1\]"),
        (SUMS, {"activations": ["Gelu"]}, 'no activation "Gelu"'),
        (SUMS, {"activations": ["Tanh"] * 3}, "there are 3 activations"),
        (SUMS, {"clip": -1.0}, "clip is -1"),
        (SUMS, {"layout": 2}, "layout is 2"),
    ],
)
def test_refusals(inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op("RNN", 22, inputs, attrs)


def draw_layer(draw, op):
    steps, batch, features, hidden = draw.sizes(4, 1, 4)
    attrs = {"hidden_size": hidden, "direction": draw.pick("forward", "reverse", "bidirectional")}
    directions, rows = 2 if attrs["direction"] == "bidirectional" else 1, GATES[op] * hidden
    inputs = [
        draw.floats(steps, batch, features),
        draw.floats(directions, rows, features) / 2,
        draw.floats(directions, rows, hidden) / 4,
        draw.maybe(draw.floats(directions, 2 * rows)),
        draw.maybe(np.int32(draw.sizes(batch, 1, steps))),
        draw.maybe(draw.floats(directions, batch, hidden)),
    ]
    attrs["clip"] = draw.maybe(1.5)
    if op == "GRU":
        attrs["linear_before_reset"] = draw.size(0, 1)
    if op == "LSTM":
        inputs.append(draw.maybe(draw.floats(directions, batch, hidden)))
        inputs.append(draw.maybe(draw.floats(directions, 3 * hidden)))
        attrs["input_forget"] = draw.size(0, 1)
    return inputs, attrs, 3 if op == "LSTM" else 2


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("op", GATES)
def test_layer_agrees(op, seed):
    draw = Draw(seed)
    dtype, opset = draw_type_and_opset(draw, 7, 14, 22)
    assert_agrees_as(dtype, op, opset, *draw_layer(draw, op))


@pytest.mark.parametrize(
    "name",
    [
        "Relu",
        "Affine",
        "LeakyRelu",
        "ThresholdedRelu",
        "ScaledTanh",
        "HardSigmoid",
        "Elu",
        "Softsign",
        "Softplus",
    ],
)
def test_activation_agrees(name):
    draw = Draw(0)
    inputs = [draw.floats(3, 2, 2), draw.floats(1, 12, 2), draw.floats(1, 12, 3)]
    attrs = {"hidden_size": 3, "activations": ["Sigmoid", name, "LeakyRelu"]}
    attrs |= {"activation_alpha": [0.3, 0.6], "activation_beta": [0.4]}
    assert_agrees("LSTM", 14, inputs, attrs, 3)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", GATES)
def test_layout_only_moves_the_batch_axis(op, seed):
    inputs, attrs, count = draw_layer(Draw(seed), op)
    y, *states = run_op(op, 14, inputs, attrs, count)
    want = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    inputs = [
        x.swapaxes(0, 1) if i in (0, 5, 6) and x is not None else x for i, x in enumerate(inputs)
    ]
    assert_agrees(op, 14, inputs, attrs | {"layout": 1}, count, oracle=want)
