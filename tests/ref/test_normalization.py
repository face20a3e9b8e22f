import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

EXACT = {"epsilon": 0.0}
PAIR = f32([1, 5], 1, 1, 2)
STORED = [PAIR, f32([3]), f32([1]), f32([1]), f32([16])]


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        ("BatchNormalization", 1, STORED, EXACT | {"consumed_inputs": [0]}, [[[[1, 4]]]]),
        ("BatchNormalization", 15, [f32([1, 5]), *STORED[1:]], EXACT, [[1, 4]]),
        (
            "BatchNormalization",
            7,
            [PAIR, *[f32([[1, 4]])] * 4],
            EXACT | {"spatial": 0},
            [[[[1, 6]]]],
        ),
        (
            "BatchNormalization",
            9,
            STORED,
            EXACT | {"momentum": 0.5},
            [[[[-2, 4]]], [2], [10], [3], [4]],
        ),
        (
            "BatchNormalization",
            15,
            STORED,
            EXACT | {"momentum": 0.5, "training_mode": 1},
            [[[[-2, 4]]], [2], [10]],
        ),
        (
            "LayerNormalization",
            17,
            [PAIR + 1e6, ones(2)],
            EXACT,
            [[[[-1, 1]]], [[[1e6 + 3]]], [[[0.5]]]],
        ),
        ("LayerNormalization", 17, [ones(1, 0), ones(0)], {}, [[[]], [[np.nan]]]),
        (
            "GroupNormalization",
            18,
            [f32([[1, 5]]), f32([3]), f32([1])],
            EXACT | {"num_groups": 1},
            [[[-2, 4]]],
        ),
        (
            "GroupNormalization",
            21,
            [f32([[1, 5]]), f32([3, 2]), ones(2)],
            EXACT | {"num_groups": 1},
            [[[-2, 3]]],
        ),
        ("LpNormalization", 1, [f32([[0, 0], [-3, 4]])], {}, [[[0, 0], [-0.6, 0.8]]]),
        (
            "MeanVarianceNormalization",
            13,
            [f32([[2, 2], [1, 5]])],
            {"axes": [-1]},
            [[[0, 0], [-1, 1]]],
        ),
        # An even window reaches further up than down.
        (
            "LRN",
            1,
            [f32([1, 2], 1, 2, 1)],
            {"size": 2, "alpha": 2.0, "beta": 1.0, "bias": 0.0},
            [[[[0.2], [0.5]]]],
        ),
    ],
)
def test_corner_cases(op, opset, inputs, attrs, want):
    assert_agrees(op, opset, inputs, attrs, len(want), oracle=[f32(y) for y in want])


def test_rms_output_has_the_type_of_the_scale():
    inputs = [f32([-2, 2]), np.float16([1, 3])]
    assert_agrees("RMSNormalization", 23, inputs, EXACT, oracle=[np.float16([-1, 3])])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("BatchNormalization", [*STORED[:4], ones(2)], {}, r"shape \[1\]"),
        ("InstanceNormalization", [ones(2), ones(1), ones(1)], {}, "too few axes"),
        ("LayerNormalization", [PAIR, ones(3)], {}, "does not broadcast"),
        ("RMSNormalization", [PAIR, ones(2)], {"axis": 3}, "axis is 3"),
        ("GroupNormalization", [ones(1, 3), ones(3), ones(3)], {"num_groups": 2}, "3 channels"),
        ("LpNormalization", [PAIR], {"p": 3}, "p is 3"),
        ("MeanVarianceNormalization", [PAIR], {}, "axes is 3"),
        ("LRN", [PAIR], {"size": 0}, "size is 0"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 23, inputs, attrs)


@pytest.mark.parametrize("seed", range(8))
def test_normalization_over_channels_agrees(seed):
    draw = Draw(seed)
    x = draw.floats(draw.size(1, 3), 6, *draw.sizes(draw.size(1, 3), 2, 4))
    scale, bias, mean, variance = draw.floats(4, 6)
    attrs = {"epsilon": draw.maybe(0.25)}
    dtype, opset = draw_type_and_opset(draw, 7, 9, 14, 22)
    stored = [x, scale, bias, mean, np.maximum(variance, 0.5)]
    assert_agrees_as(dtype, "BatchNormalization", opset, stored, attrs)
    assert_agrees_as(dtype, "BatchNormalization", 15, stored, attrs | {"training_mode": 1}, 3)
    assert_agrees_as(dtype, "InstanceNormalization", opset, [x, scale, bias], attrs)
    attrs["num_groups"] = draw.pick(1, 2, 3)
    assert_agrees_as(dtype, "GroupNormalization", 21, [x, scale, bias], attrs)
    attrs = {"size": draw.pick(1, 3, 5, 13), "alpha": 0.5, "beta": draw.maybe(0.5)}
    assert_agrees_as(dtype, "LRN", opset, [draw.floats(2, 7, 3, 2)], attrs)


@pytest.mark.parametrize("seed", range(12))
def test_normalization_over_axes_agrees(seed):
    draw = Draw(seed)
    x = draw.floats(*draw.sizes(draw.size(1, 4), 3, 5))
    axis = draw.size(-x.ndim, x.ndim - 1)
    scale, bias = (draw.floats(*x.shape[draw.pick(axis, -1, 0) :]) for _ in range(2))
    attrs = {"axis": axis, "epsilon": draw.maybe(0.25)}
    dtype, opset = draw_type_and_opset(draw, 13, 22)
    inputs = [x, scale, draw.maybe(bias)]
    assert_agrees_as(dtype, "LayerNormalization", 17, inputs, attrs, oracle="reference")
    assert_agrees("LayerNormalization", 17, inputs, attrs, 3, oracle="reference")
    assert_agrees_as(dtype, "RMSNormalization", 23, [x, scale], attrs, oracle="reference")
    assert_agrees_as(dtype, "LpNormalization", opset, [x], {"axis": axis, "p": draw.size(1, 2)})
    attrs = {"axes": sorted({0, axis % x.ndim})}
    assert_agrees_as(dtype, "MeanVarianceNormalization", opset, [x], attrs, oracle="reference")
