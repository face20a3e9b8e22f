"""Det."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, run_op


@pytest.mark.parametrize(
    ("x", "want"),
    [
        ([[0, 2], [3, 0]], -6),
        ([[1, 2], [2, 4]], 0),
        ([[0, 1], [np.nan, 1]], np.nan),
        (np.eye(0), 1),
    ],
)
def test_corner_case(x, want):
    assert_close(run_op("Det", 22, [np.float32(x)]), [np.float32(want)])


def test_a_matrix_must_be_square():
    with pytest.raises(sard.ShapeError, match="rows and columns"):
        run_op("Det", 22, [np.float32([[1, 2]])])


@pytest.mark.parametrize("shape", [(1, 1), (9, 9), (2, 3, 4, 4), (0, 2, 2)])
def test_agrees(shape):
    x = np.random.default_rng(0).normal(size=shape)
    assert_agrees("Det", 11, [x], oracle=[np.linalg.det(x)])
