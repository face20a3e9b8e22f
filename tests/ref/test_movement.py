"""Constants, and the operators that reshape, move and rearrange elements."""

import numpy as np
import pytest
from onnx import helper, numpy_helper

import sard
from support.draws import counting, draw_axes, draw_axis, draw_shape, draw_tensor, ints
from support.op_case import assert_agrees, assert_close, run_op

MAX, MIN = 2**63 - 1, -(2**63)
ROW = counting(4)
GRID = counting(2, 3)
SPARSE = helper.make_sparse_tensor(
    numpy_helper.from_array(np.float32([5, 7])), numpy_helper.from_array(ints(1, 2)), [2, 2]
)

CASES = [
    ("Constant", 13, [], {"sparse_value": SPARSE}, [[0, 5], [7, 0]]),
    ("Constant", 13, [], {"value_float": 1.5}, 1.5),
    ("Reshape", 1, [GRID], {"shape": [-1]}, [0, 1, 2, 3, 4, 5]),
    ("Reshape", 14, [counting(1, 1), ints()], {}, 0),
    ("Reshape", 14, [counting(0, 3), ints(3, 0)], {"allowzero": 1}, [[], [], []]),
    ("Flatten", 13, [counting(2)], {"axis": 1}, [[0], [1]]),
    ("Flatten", 13, [counting()], {"axis": 0}, [[0]]),
    ("Squeeze", 13, [counting(1, 2, 1)], {}, [0, 1]),
    ("Squeeze", 13, [counting(1, 2), ints()], {}, [[0, 1]]),
    ("Concat", 1, [counting(1, 1), counting(1, 2)], {}, [[0, 0, 1]]),
    ("Slice", 1, [ROW], {"starts": [1], "ends": [-1]}, [1, 2]),
    ("Slice", 13, [ROW, ints(MAX), ints(MIN), None, ints(-1)], {}, [3, 2, 1, 0]),
    ("Slice", 13, [ROW, ints(MAX), ints(MIN), None, ints(MIN)], {}, [3]),
    ("Slice", 13, [ROW, ints(MIN), ints(MAX), None, ints(MAX)], {}, [0]),
    # Unlike NumPy, ONNX clamps the start of a backward slice to 0.
    ("Slice", 13, [ROW, ints(-9), ints(-9), None, ints(-1)], {}, [0]),
    ("Tile", 1, [counting(1, 2), np.float32(2), np.float32(1)], {}, [[0, 1, 0, 1]]),
    ("Pad", 1, [counting(2)], {"paddings": [1, 0], "value": 9.0}, [9, 0, 1]),
    ("Pad", 19, [ROW, ints(-5, 3), np.float32(9)], {}, [9, 9]),
    ("Pad", 19, [ROW, ints(-1, 2)], {"mode": "wrap"}, [1, 2, 3, 1, 2]),
    ("Pad", 19, [ROW, ints(3, -2)], {"mode": "reflect"}, [1, 0, 1, 0, 1]),
    ("Pad", 19, [counting(0), ints(1, 1)], {}, [0, 0]),
    ("Trilu", 14, [GRID, np.int64(MIN)], {}, GRID),
    ("Trilu", 14, [GRID, np.int64(MAX)], {"upper": 0}, GRID),
    ("CenterCropPad", 18, [GRID + 1, ints(3, 2)], {}, [[1, 2], [4, 5], [0, 0]]),
]


@pytest.mark.parametrize(("op", "opset", "inputs", "attrs", "want"), CASES)
def test_corner_case(op, opset, inputs, attrs, want):
    assert_agrees(op, opset, inputs, attrs, oracle=[np.array(want, np.float32)])


REFUSALS = [
    ("Constant", [], {"value_int": 1, "value_float": 1.0}, "2 value attributes"),
    ("Reshape", [GRID, ints(4, -1)], {}, "6 elements"),
    ("Reshape", [GRID, ints(-1, -1)], {}, "-1 at most once"),
    ("Reshape", [GRID, ints(2, 3, 0)], {}, "no such axis"),
    ("Reshape", [counting(0, 3), ints(0, -1)], {}, "could be any size"),
    ("Reshape", [GRID, ints(2**62, 2**62)], {}, "too large"),
    ("Flatten", [GRID], {"axis": 3}, "from -2 to 2"),
    ("Squeeze", [GRID, ints(1)], {}, "has size 3"),
    ("Unsqueeze", [GRID, ints(0, -4)], {}, "twice"),
    ("Transpose", [GRID], {"perm": [0, 0]}, "once"),
    ("Transpose", [GRID], {"perm": [0]}, "has rank 2"),
    ("Concat", [GRID, counting(3, 2)], {"axis": 0}, "differ on axis 1"),
    ("Split", [ROW, ints(3)], {}, "add up to 4"),
    ("Split", [ROW, ints(2, 2)], {}, "one size for each"),
    ("Split", [ROW], {}, "neither"),
    ("Slice", [ROW, ints(0), ints(1), None, ints(0)], {}, "step is 0"),
    ("Slice", [ROW, ints(0), ints(1, 1)], {}, "same length"),
    ("Expand", [ROW, ints(-1)], {}, "negative"),
    ("Tile", [GRID, ints(2)], {}, "one count for each axis"),
    ("Tile", [ROW, ints(2**62)], {}, "too large"),
    ("Pad", [ROW, ints(1)], {}, "Give 2 amounts"),
    ("Pad", [ROW, ints(-3, -3)], {}, "negative"),
    ("Pad", [ROW, ints(MIN, MAX)], {}, "too large"),
    ("Pad", [ROW, ints(-4, 1)], {"mode": "edge"}, "no element to repeat"),
    ("DepthToSpace", [counting(1, 6, 1, 1)], {"blocksize": 2}, "multiple of 4"),
    ("SpaceToDepth", [counting(1, 1, 2, 2)], {"blocksize": 0}, "blocksize is 0"),
    ("ReverseSequence", [GRID, ints(1, 3, 1)], {}, r"sequence_lens\[1\] is 3"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "message"), REFUSALS)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 21, inputs, attrs)


def test_uneven_split_makes_the_last_part_smaller():
    parts = run_op("Split", 18, [counting(5)], {"num_outputs": 3}, 3)
    assert_close(parts, [np.float32(part) for part in ([0, 1], [2, 3], [4])])


def draw_reshape(rng, x):
    shape = rng.permutation(x.shape)
    want = x.reshape(shape)
    if x.size:
        shape[shape == x.shape] = 0
        shape[rng.integers(x.ndim)] = -1
    return "Reshape", [x, shape], {"allowzero": int(x.size == 0)}, [want]


def draw_flatten(rng, x):
    axis = draw_axis(rng, x.ndim)
    shape = [np.prod(part, dtype=int) for part in (x.shape[:axis], x.shape[axis:])]
    return "Flatten", [x], {"axis": axis}, [x.reshape(shape)]


def draw_squeeze(rng, x):
    axes = draw_axes(rng, x.ndim + 1)[:1]
    wide = np.expand_dims(x, tuple(axes))
    return (
        ("Squeeze", [wide, axes], {}, [x]) if x.size % 2 else ("Unsqueeze", [x, axes], {}, [wide])
    )


def draw_shape_of(rng, x):
    start, end = (int(bound) for bound in rng.integers(-6, 6, 2))
    return "Shape", [x], {"start": start, "end": end}, [ints(*x.shape[start:end])]


def draw_transpose(rng, x):
    perm = rng.permutation(x.ndim).tolist()
    return "Transpose", [x], {"perm": perm}, [x.transpose(perm)]


def draw_concat_or_split(rng, x):
    axis = draw_axis(rng, x.ndim)
    parts = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, 2)), axis)
    if rng.integers(2):
        return "Concat", parts, {"axis": axis}, [x]
    return "Split", [x, ints(*(part.shape[axis] for part in parts))], {"axis": axis}, parts


def draw_slice(rng, x):
    axes = draw_axes(rng, x.ndim)
    starts, ends = rng.choice([*range(-6, 7), MAX, MIN], (2, len(axes)))
    steps = rng.choice([1, 1, 2, 3, -1, -2], len(axes))
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return "Slice", [x, starts, ends, axes, steps], {}, [x[tuple(index)]]


def draw_expand(rng, x):
    shape = [2, *(rng.integers(4) if size == 1 else rng.choice([1, size]) for size in x.shape)]
    return (
        "Expand",
        [x, ints(*shape)],
        {},
        [np.broadcast_to(x, np.broadcast_shapes(x.shape, shape))],
    )


def draw_tile(rng, x):
    repeats = rng.choice([0, 1, 1, 2, 2, 3], x.ndim)
    return "Tile", [x, repeats], {}, [np.tile(x, repeats)]


def draw_pad(rng, x):
    mode = str(rng.choice(["constant", "reflect", "edge", "wrap"])) if x.size else "constant"
    axes, value = (
        draw_axes(rng, x.ndim),
        draw_tensor(rng, [], x.dtype.type if x.dtype != "O" else object),
    )
    pads = rng.integers(0, 7, (2, len(axes)))
    widths = np.zeros((x.ndim, 2), int)
    widths[axes] = pads.T
    extra = {"constant_values": -1} if mode == "constant" else {}
    places = np.pad(np.arange(x.size).reshape(x.shape), widths, mode, **extra)
    want = np.concatenate([x.ravel(), value.ravel()])[places]
    return "Pad", [x, pads.ravel(), value, axes], {"mode": mode}, [want]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(
    "draw",
    [
        draw_reshape,
        draw_flatten,
        draw_squeeze,
        draw_shape_of,
        draw_transpose,
        draw_concat_or_split,
        draw_slice,
        draw_expand,
        draw_tile,
        draw_pad,
    ],
)
def test_agrees_with_numpy(draw, seed):
    rng = np.random.default_rng([seed, len(draw.__name__)])
    op, inputs, attrs, want = draw(rng, draw_tensor(rng, draw_shape(rng, 1)))
    assert_agrees(op, int(rng.choice([19, 21, 25])), inputs, attrs, len(want), oracle=want)


@pytest.mark.parametrize("seed", range(8))
def test_rearrangements_agree_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    n, c, h, w = draw_shape(rng, 4, 4, 1)
    block, mode = int(rng.integers(1, 4)), ["DCR", "CRD"][seed % 2]
    deep, wide = counting(n, c * block**2, h, w), counting(n, c, h * block, w * block)
    assert_agrees("DepthToSpace", 13, [deep], {"blocksize": block, "mode": mode})
    assert_agrees("SpaceToDepth", 13, [wide], {"blocksize": block})
    assert_agrees("Trilu", 14, [wide + 1, np.int64(rng.integers(-6, 6))], {"upper": seed % 2})
    assert_agrees("CenterCropPad", 18, [wide + 1, rng.integers(1, 9, 2)], {"axes": [-1, 1]})
    batch, time = seed % 2, 1 - seed % 2
    lengths = rng.integers(1, wide.shape[time] + 1, wide.shape[batch])
    assert_agrees("ReverseSequence", 10, [wide, lengths], {"batch_axis": batch, "time_axis": time})


@pytest.mark.parametrize(
    ("op", "opset", "attrs", "num_outputs"),
    [
        ("Squeeze", 11, {"axes": [-2]}, 1),
        ("Unsqueeze", 7, {"axes": [3, 0]}, 1),
        ("Split", 11, {"axis": -1, "split": [1, 3]}, 2),
        ("Split", 13, {"axis": 2}, 2),
        ("Slice", 9, {"starts": [-3, 1], "ends": [9, 2], "axes": [2, 0]}, 1),
        ("Pad", 10, {"pads": [0, 1, -1, 1, 0, 2], "value": 1.5}, 1),
    ],
)
def test_lists_as_attributes_agree_with_onnxruntime(op, opset, attrs, num_outputs):
    assert_agrees(op, opset, [counting(2, 1, 4)], attrs, num_outputs)
