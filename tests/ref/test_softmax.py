"""Softmax, LogSoftmax and Hardmax."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, run_op

INF = np.inf


@pytest.mark.parametrize(
    ("op", "opset", "axis", "want"),
    [
        ("Softmax", 13, None, [0.5, 0.5, 1, 0]),
        ("Softmax", 13, 1, [0.5, 1, 0.5, 0]),
        ("Softmax", 11, None, [1 / 3, 1 / 3, 1 / 3, 0]),
        ("LogSoftmax", 13, None, [-np.log(2), -np.log(2), 0, -INF]),
        ("Hardmax", 13, None, [1, 0, 1, 0]),
        ("Hardmax", 1, None, [1, 0, 0, 0]),
    ],
)
def test_axis_follows_the_opset_and_large_inputs_do_not_overflow(op, opset, axis, want):
    x = np.float32([[[1e4, 1e4], [1e4, -INF]]])
    assert_close(run_op(op, opset, [x], {"axis": axis}), [np.float32(want).reshape(x.shape)])


def test_empty_rows():
    assert run_op("Softmax", 13, [np.zeros((2, 0), np.float32)])[0].shape == (2, 0)


def test_axis_out_of_range():
    with pytest.raises(sard.ShapeError, match="axis is 2"):
        run_op("Softmax", 13, [np.float32([[1]])], {"axis": 2})


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_agrees(op):
    rng = np.random.default_rng(list(op.encode()))
    for opset in (11, 13) * 4:
        x = np.float32(rng.normal(0, 3, rng.choice([1, 2, 5, 17], rng.integers(1, 4))))
        assert_agrees(op, opset, [x], {"axis": int(rng.integers(-x.ndim, x.ndim))})
