"""Reductions, running totals and TopK."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, run_op

NAN, INF = np.nan, np.inf
f32, i32, i64 = np.float32, np.int32, np.int64


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "want"),
    [
        ("ReduceMax", [f32([1, NAN, 2])], {}, [f32([NAN])]),
        ("ReduceMax", [np.int8([])], {}, [np.int8([-128])]),
        ("ReduceMin", [np.uint64([])], {}, [np.uint64([2**64 - 1])]),
        ("ReduceMin", [np.bool_([])], {}, [np.bool_([True])]),
        ("ReduceMean", [f32([])], {}, [f32([NAN])]),
        ("ReduceMean", [i32([-1, -2])], {}, [i32([-1])]),
        ("ReduceSum", [i64([2**63 - 1, 1])], {}, [i64([-(2**63)])]),
        ("ReduceSum", [f32(3)], {}, [f32(3)]),
        ("ReduceSumSquare", [f32([2, 3])], {"noop_with_empty_axes": 1}, [f32([4, 9])]),
        (
            "ReduceLogSumExp",
            [f32([[1000, -INF], [-INF, -INF], [INF, 1]]), i64([1])],
            {"keepdims": 0},
            [f32([1000, -INF, INF])],
        ),
        ("ArgMax", [f32([1, NAN, 2, NAN])], {}, [i64([1])]),
        ("ArgMin", [i32([1, 0, 0])], {"select_last_index": 1}, [i64([2])]),
        ("CumSum", [i32([1, -2, 3]), i64(-1)], {"exclusive": 1, "reverse": 1}, [i32([1, 3, 0])]),
        ("CumProd", [f32([2, 3, 4]), i32(0)], {"exclusive": 1}, [f32([1, 2, 6])]),
        ("TopK", [f32([-0.0, NAN, 0, -1]), i64([3])], {}, [f32([NAN, 0, 0]), i64([1, 0, 2])]),
        ("TopK", [np.uint64([2**63, 1]), i64([1])], {"largest": 0}, [np.uint64([1]), i64([1])]),
        ("TopK", [f32([1]), i64([0])], {}, [f32([]), i64([])]),
    ],
)
def test_corner_case(op, inputs, attrs, want):
    assert_close(run_op(op, 26, inputs, attrs, len(want)), want)


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "message"),
    [
        ("ReduceSum", [f32([1]), i64([1])], 1, "axis is 1"),
        ("ArgMax", [f32([])], 1, "is empty"),
        ("CumSum", [f32([1]), i64(-2)], 1, "axis is -2"),
        ("TopK", [f32([1]), i64([2])], 2, "k is 2"),
        ("TopK", [f32([1]), i64([-1])], 2, "k is -1"),
    ],
)
def test_refusal(op, inputs, outputs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 21, inputs, {}, outputs)


def draws(op):
    rng = np.random.default_rng(list(op.encode()))
    for dtype in (f32, np.float64, i32, i64, f32):
        shape = rng.choice([1, 2, 3, 7], rng.integers(1, 5))
        yield (
            rng,
            rng.integers(1, 5, shape).astype(dtype),
            int(rng.integers(-len(shape), len(shape))),
        )


@pytest.mark.parametrize(
    "name", ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]
)
def test_reduce_agrees(name):
    for rng, x, _ in draws(name):
        if name in ("L2", "LogSum", "LogSumExp", "Prod"):
            x = f32(x / 2)
        axes = [a - x.ndim * int(rng.integers(2)) for a in range(x.ndim) if rng.random() < 0.5]
        attrs = {"keepdims": int(rng.integers(2))}
        assert_agrees(f"Reduce{name}", 11, [x], attrs | {"axes": axes or None})
        assert_agrees(f"Reduce{name}", 18, [x, i64(axes)], attrs)


@pytest.mark.parametrize("op", ["ArgMax", "ArgMin", "CumSum", "TopK"])
def test_one_axis_agrees(op):
    for rng, x, axis in draws(op):
        a, b = map(int, rng.integers(0, 2, 2))
        if op == "CumSum":
            assert_agrees(op, 14, [x, i32(axis)], {"exclusive": a, "reverse": b})
        elif op == "TopK":
            k = i64([rng.integers(1, x.shape[axis] + 1)])
            assert_agrees(op, 11, [x, k], {"axis": axis, "largest": a}, 2)
        else:
            attrs = {"axis": axis, "keepdims": a, "select_last_index": b}
            assert_agrees(op, 13, [x], attrs, oracle="reference")
