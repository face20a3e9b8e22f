"""ConstantOfShape, Range, EyeLike and OneHot."""

import numpy as np
import pytest
from onnx import parser

import sard
from support.op_case import assert_agrees, assert_close, run_op

f32, i64 = np.float32, np.int64


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        ("ConstantOfShape", 9, [i64([])], {}, f32(0)),
        ("ConstantOfShape", 9, [i64([2])], {"value": np.bool_([True])}, np.bool_([1, 1])),
        ("Range", 11, [i64(3), i64(1), i64(1)], {}, i64([])),
        (
            "Range",
            11,
            [i64(-(2**63)), i64(2**63 - 1), i64(2**63 - 1)],
            {},
            i64([-(2**63), -1, 2**63 - 2]),
        ),
        ("Range", 11, [f32(1), f32(0), f32(-0.4)], {}, f32([1, 0.6, 0.2])),
        ("EyeLike", 9, [np.ones((2, 2), f32)], {"k": -1, "dtype": 7}, i64([[0, 0], [1, 0]])),
        ("EyeLike", 9, [np.ones((1, 2), f32)], {"k": -(2**63)}, f32([[0, 0]])),
        (
            "OneHot",
            11,
            [i64([-1, 2]), f32(2.9), np.array(["", "x"])],
            {},
            np.array([["", "x"], ["", ""]]),
        ),
        ("OneHot", 9, [i64([-1]), i64(2), f32([0, 1])], {}, f32([[0, 0]])),
    ],
)
def test_corner_case(op, opset, inputs, attrs, want):
    assert_close(run_op(op, opset, inputs, attrs), [want])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("ConstantOfShape", [i64([-1])], {}, "negative"),
        ("ConstantOfShape", [i64([1])], {"value": f32([1, 2])}, "exactly one"),
        ("Range", [i64(0), i64(1), i64(0)], {}, "delta is 0"),
        ("Range", [f32(0), f32(np.inf), f32(1)], {}, "finite bounds"),
        ("Range", [i64(-(2**63)), i64(2**63 - 1), i64(1)], {}, "too many"),
        ("OneHot", [i64([0]), i64(-1), f32([0, 1])], {}, "depth is -1"),
    ],
)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 21, inputs, attrs)


def test_range_has_an_exact_symbolic_length():
    model = parser.parse_model("""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[n] x) => (y) <int64 one = {1}, int64 three = {3}> {
            n = Size(x)  y = Range(one, n, three)
        }""")
    (length,) = sard.Session(model.SerializeToString()).type_of("y").dims
    assert [length.substitute({"n": n}) for n in range(9)] == [
        len(range(1, n, 3)) for n in range(9)
    ]


def test_agrees():
    rng = np.random.default_rng(0)
    for dtype in (f32, np.float64, np.int32, i64) * 2:
        start, limit = rng.uniform(-20, 20, 2)
        assert_agrees("Range", 11, [dtype(start), dtype(limit), dtype(rng.choice([-3.3, 1, 2.5]))])
        shape = rng.integers(1, 5, 2)
        assert_agrees("EyeLike", 9, [np.ones(shape, dtype)], {"k": int(rng.integers(-3, 4))})
        assert_agrees("ConstantOfShape", 9, [shape - 1], {"value": dtype([start])})
        one_hot = [rng.integers(-6, 6, shape), i64(4), f32([start, limit])]
        assert_agrees("OneHot", 11, one_hot, {"axis": int(rng.integers(-3, 3))})
