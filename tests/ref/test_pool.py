import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

LINE = f32([1, 2, 3, 4], 1, 1, 4)
CEIL = {"strides": [2], "ceil_mode": 1}
HUGE = 2**31 - 1


@pytest.mark.parametrize(
    ("op", "opset", "attrs", "want"),
    [
        ("MaxPool", 22, {"kernel_shape": [3], **CEIL}, [3, 4]),
        ("MaxPool", 22, {"kernel_shape": [5], **CEIL}, [4]),
        # No window starts in the padding at the end.
        ("MaxPool", 22, {"kernel_shape": [2], "pads": [0, 1], **CEIL}, [2, 4]),
        # The standard's formulas for VALID are the same in both modes.
        ("MaxPool", 22, {"kernel_shape": [3], "auto_pad": "VALID", **CEIL}, [3]),
        ("MaxPool", 22, {"kernel_shape": [HUGE], "pads": [HUGE - 4, 0]}, [4]),
        (
            "MaxPool",
            22,
            {"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_UPPER"},
            [2, 3, 4, 3],
        ),
        ("AveragePool", 1, {"kernel_shape": [2], "pads": [1, 0]}, [1, 1.5, 2.5, 3.5]),
        ("AveragePool", 22, {"kernel_shape": [3], "count_include_pad": 1, **CEIL}, [2, 3.5]),
        (
            "AveragePool",
            22,
            {"kernel_shape": [4], "pads": [1, 0], "count_include_pad": 1, **CEIL},
            [1.5, 3],
        ),
        ("LpPool", 1, {"kernel_shape": [2], "strides": [2], "p": 1.0}, [3, 7]),
        ("GlobalLpPool", 1, {"p": 0.5}, [(3 + 2**0.5 + 3**0.5) ** 2]),
    ],
)
def test_windows(op, opset, attrs, want):
    assert_agrees(op, opset, [LINE], attrs, oracle=[f32([[want]])])


def test_first_maximum_wins_and_nan_spreads():
    x = f32([5, 5, -np.inf, -np.inf, 1, np.nan], 1, 1, 6)
    want = [f32([[[5, -np.inf, np.nan]]]), np.array([[[0, 2, 5]]])]
    assert_agrees("MaxPool", 22, [x], {"kernel_shape": [2], "strides": [2]}, 2, oracle=want)


@pytest.mark.parametrize("size", [(4, 6), (5, 7)])
def test_unpooling_puts_maxima_back(size):
    x = np.random.default_rng(0).permutation(4 * np.prod(size)).reshape(2, 2, *size)
    attrs = {"kernel_shape": [2, 2], "strides": [2, 2]}
    peaks, indices = run_op("MaxPool", 22, [f32(x)], attrs, 2)
    want = f32(np.where(np.isin(x, peaks), x, 0))
    assert_agrees("MaxUnpool", 22, [peaks, indices, np.array(x.shape)], attrs, oracle=[want])


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize(
    "attrs",
    [
        {"kernel_shape": [2, 2], "strides": [2, 2]},
        {"kernel_shape": [2, 3], "auto_pad": "VALID"},
        {"kernel_shape": [2, 2], "strides": [2, 2], "dilations": [2, 1], "ceil_mode": 1},
    ],
)
def test_a_window_just_past_the_input_gives_no_output(op, attrs):
    assert_agrees(op, 22, [ones(2, 3, 1, 4)], attrs, oracle=[ones(2, 3, 0, 2)])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("MaxPool", [LINE], {"kernel_shape": []}, "kernel_shape is missing or empty"),
        ("MaxPool", [LINE], {"kernel_shape": [6]}, "spans 6"),
        ("MaxPool", [ones(1, 4)], {"kernel_shape": [1]}, "no spatial axis"),
        ("LpPool", [LINE], {"kernel_shape": [1], "p": 0}, "p is 0"),
        ("GlobalMaxPool", [ones(4)], {}, "too few axes"),
        ("MaxUnpool", [ones(1, 1, 1), np.array([[[2]]])], {"kernel_shape": [2]}, "an index is 2"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 22, inputs, attrs)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pool_agrees(op, seed):
    draw = Draw(seed)
    rank = draw.pick(1, 2, 2, 3)
    kernel = draw.sizes(rank, 1, 3)
    dtype, opset = draw_type_and_opset(draw, 11, 19, 22)
    attrs = {"kernel_shape": kernel, "strides": [draw.size(1, size) for size in kernel]}
    if mode := draw.pick(None, None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        attrs["auto_pad"] = mode
    else:
        attrs["pads"] = [draw.size(0, size - 1) for size in kernel * 2]
        if opset >= 19:
            attrs |= {"ceil_mode": draw.size(0, 1), "dilations": draw.sizes(rank, 1, 2)}
    own = {"MaxPool": "storage_order", "AveragePool": "count_include_pad", "LpPool": "p"}[op]
    attrs[own] = draw.size(1, 3) if op == "LpPool" else draw.size(0, 1)
    x = draw.floats(2, 3, *draw.sizes(rank, 5, 8))
    assert_agrees_as(dtype, op, opset, [x], attrs, draw.size(1, 2) if op == "MaxPool" else 1)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_max_pool_of_bytes_agrees(dtype):
    attrs = {"kernel_shape": [2, 3], "pads": [1, 1, 1, 2]}
    assert_agrees("MaxPool", 12, [Draw(0).integers(dtype, 1, 2, 4, 5)], attrs)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("op", ["GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool"])
def test_global_pool_agrees(op, seed):
    draw = Draw(seed)
    x = draw.floats(*draw.sizes(draw.size(3, 5), 1, 4))
    assert_agrees_as(draw.pick(np.float16, np.float32, np.float64), op, 11, [x])
