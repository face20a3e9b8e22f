"""Gathers, scatters, and the operators whose output sizes depend on the data."""

import numpy as np
import pytest

import sard
from support.draws import counting, draw_axis, draw_shape, draw_tensor, ints
from support.op_case import assert_agrees, run_op

NAN = np.nan
ROW = counting(4)
GRID = counting(2, 3)
TWICE = ints(0, 0)
BOXES = np.float32([[[0, 0, 1, 1], [1, 1, 0, 0], [5, 5, 5, 5]]])

CASES = [
    ("Gather", 13, [ROW, np.int32(-1)], {}, [np.float32(3)]),
    ("Gather", 13, [GRID, ints()], {"axis": 1}, [counting(2, 0)]),
    ("GatherElements", 13, [GRID, ints([-1, 0])], {}, [np.float32([[3, 1]])]),
    ("Scatter", 9, [ROW, ints(-1), np.float32([9])], {}, [np.float32([0, 1, 2, 9])]),
    (
        "ScatterElements",
        18,
        [np.int8([100]), TWICE, np.int8([100, 1])],
        {"reduction": "add"},
        [np.int8([-55])],
    ),
    (
        "ScatterElements",
        18,
        [np.int8([1]), TWICE, np.int8([-3, 2])],
        {"reduction": "min"},
        [np.int8([-3])],
    ),
    (
        "ScatterElements",
        18,
        [np.float16([1]), TWICE, np.float16([NAN, 2])],
        {"reduction": "max"},
        [np.float16([NAN])],
    ),
    (
        "ScatterND",
        18,
        [np.complex64([1 + 2j]), ints([0]), np.complex64([3j])],
        {"reduction": "mul"},
        [np.complex64([-6 + 3j])],
    ),
    (
        "TensorScatter",
        24,
        [counting(1, 3), np.float32([[8, 9]]), ints(5)],
        {"axis": 1, "mode": "circular"},
        [np.float32([[9, 1, 8]])],
    ),
    ("NonZero", 13, [np.float32([-0.0, NAN, 0, 1e-40])], {}, [ints([1, 3])]),
    ("NonZero", 13, [np.float32(2)], {}, [np.zeros((0, 1), np.int64)]),
    ("NonZero", 13, [np.array(["", "0"])], {}, [ints([1])]),
    ("NonZero", 13, [np.complex64([0, 1j])], {}, [ints([1])]),
    ("Compress", 11, [counting(1), np.array([True, False])], {}, [counting(1)]),
    (
        "Unique",
        11,
        [np.float32([NAN, 1, NAN, -2])],
        {},
        [np.float32([-2, 1, NAN]), ints(3, 1, 0), ints(2, 1, 2, 0), ints(1, 1, 2)],
    ),
    ("Unique", 11, [ints(2**62 + 1, -1, 2**62)], {}, [ints(-1, 2**62, 2**62 + 1)]),
    ("Unique", 11, [counting(0)], {}, [counting(0), ints(), ints(), ints()]),
    (
        "NonMaxSuppression",
        11,
        [BOXES, np.float32([[[1, 1, 1]]]), ints(9), np.float32(0.5)],
        {},
        [ints([0, 0, 0], [0, 0, 2])],
    ),
    ("NonMaxSuppression", 11, [BOXES, counting(1, 1, 3)], {}, [np.zeros((0, 3), np.int64)]),
]


@pytest.mark.parametrize(("op", "opset", "inputs", "attrs", "want"), CASES)
def test_corner_case(op, opset, inputs, attrs, want):
    assert_agrees(op, opset, inputs, attrs, len(want), oracle=want)


REFUSALS = [
    ("Gather", [ROW, ints(0, 4)], {}, "element 1 of the indices is 4"),
    ("Gather", [counting(0), ints(0)], {}, "size 0"),
    ("GatherElements", [GRID, ints([-3])], {}, "from -2 to 1"),
    ("GatherElements", [GRID, ints([0, 0, 0, 0])], {}, "larger"),
    ("GatherND", [GRID, ints([0, 0, 0])], {}, "tuples of 3"),
    ("GatherND", [GRID, ints([0])], {"batch_dims": 1}, "batch sizes"),
    ("ScatterElements", [ROW, TWICE, ROW], {}, r"shape \[2\]"),
    ("ScatterND", [GRID, ints([2]), counting(1, 3)], {}, "from -2 to 1"),
    (
        "ScatterND",
        [np.array(["a"]), ints([0]), np.array(["b"])],
        {"reduction": "mul"},
        "no meaning",
    ),
    ("TensorScatter", [GRID, counting(2, 2), ints(0, 2)], {"axis": 1}, r"write_indices\[1\] is 2"),
    ("TensorScatter", [GRID, GRID], {}, "batch axis"),
    ("Compress", [counting(1), np.array([True, True])], {}, r"condition\[1\]"),
    ("NonMaxSuppression", [BOXES, counting(1, 1, 2)], {}, "numbers of boxes"),
    ("NonMaxSuppression", [BOXES, counting(1, 1, 3), ints(1), np.float32(2)], {}, "from 0 to 1"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "message"), REFUSALS)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 24, inputs, attrs)


@pytest.mark.parametrize("seed", range(12))
def test_gather_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    x = draw_tensor(rng, draw_shape(rng, 1, min_size=1))
    axis = draw_axis(rng, x.ndim)
    indices = np.asarray(rng.integers(-x.shape[axis], x.shape[axis], draw_shape(rng, 0, 2)))
    want = np.asarray(x.take(indices, axis), x.dtype)
    indices = indices.astype([np.int32, np.int64][seed % 2])
    assert_agrees("Gather", 13, [x, indices], {"axis": axis}, oracle=[want])


@pytest.mark.parametrize("seed", range(15))
def test_indexing_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    dtype = [np.float32, np.int32, np.float64][seed % 3]
    reduction = {"reduction": ["none", "add", "mul", "max", "min"][seed % 5]}
    x = draw_tensor(rng, draw_shape(rng, 1, min_size=1), dtype, 9)
    axis = draw_axis(rng, x.ndim)
    indices = rng.integers(-x.shape[axis], x.shape[axis], rng.integers(1, np.add(x.shape, 1)))
    updates = draw_tensor(rng, indices.shape, dtype, 9)
    assert_agrees("GatherElements", 13, [x, indices], {"axis": axis})
    assert_agrees("ScatterElements", 18, [x, indices, updates], {"axis": axis} | reduction)

    batch = int(rng.integers(x.ndim))
    sizes = ints(*x.shape[batch : rng.integers(batch, x.ndim) + 1])
    tuples = rng.integers(-sizes, sizes, (*x.shape[:batch], 3, len(sizes)))
    assert_agrees("GatherND", 13, [x, tuples], {"batch_dims": batch})
    sizes = ints(*x.shape[: batch + 1])
    tuples = rng.integers(-sizes, sizes, (2, 2, len(sizes)))
    updates = draw_tensor(rng, (2, 2, *x.shape[batch + 1 :]), dtype, 9)
    assert_agrees("ScatterND", 18, [x, tuples, updates], reduction)


@pytest.mark.parametrize("seed", range(12))
def test_selection_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    x = draw_tensor(rng, draw_shape(rng, 1, 3, 1), [np.float32, np.int64][seed % 2], 2) - 1
    axis = draw_axis(rng, x.ndim) if seed % 3 else None
    assert_agrees("NonZero", 13, [x])
    condition = rng.random(x.size if axis is None else x.shape[axis]) < 0.5
    assert_agrees("Compress", 11, [x, condition], {"axis": axis})
    assert_agrees("Unique", 11, [x], {"axis": axis, "sorted": seed // 6}, 4)

    boxes, scores = rng.random((2, 20, 4), np.float32), rng.random((2, 3, 20), np.float32)
    limits = [ints(rng.integers(1, 20)), *rng.random((2, 1), np.float32)]
    assert_agrees("NonMaxSuppression", 11, [boxes, scores, *limits], {"center_point_box": seed % 2})
