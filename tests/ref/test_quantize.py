"""Linear quantisation."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto as T

import sard
from support.op_case import assert_agrees, assert_close, run_op

f32, i8, u8 = np.float32, np.int8, np.uint8


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "want"),
    [
        (
            "Quantize",
            [f32([1, 3, 5, np.inf, -1e30]), f32(2), i8(1)],
            {},
            [i8([1, 3, 3, 127, -128])],
        ),
        (
            "Quantize",
            [f32([-9, 9]), f32(1)],
            {"output_dtype": T.INT2},
            [np.array([-2, 1], ml_dtypes.int2)],
        ),
        ("Quantize", [f32([2.5001]), f32(1)], {"precision": T.FLOAT16}, [u8([2])]),
        ("Quantize", [f32([[4, 4, 4]]), f32([[1, 2]])], {"block_size": 2}, [u8([[4, 4, 2]])]),
        ("Dequantize", [u8([0, 255]), f32([1, 2]), u8([255, 0])], {}, [f32([-255, 510])]),
        ("Dequantize", [np.int32(3), f32(0.5)], {"output_dtype": T.FLOAT16}, [np.float16(1.5)]),
        ("DynamicQuantize", [f32([-1, 254])], {}, [u8([0, 255]), f32(1), u8(1)]),
        ("DynamicQuantize", [f32([])], {}, [u8([]), f32(1), u8(0)]),
    ],
)
def test_corner_case(op, inputs, attrs, want):
    assert_close(run_op(f"{op}Linear", 25, inputs, attrs, len(want)), want)


@pytest.mark.parametrize(
    ("inputs", "attrs", "message"),
    [
        ([f32([1, 2])], {}, r"Give it the shape \[3\]"),
        ([f32([[1, 2]])], {"block_size": 1}, r"Give it the shape \[1, 3\]"),
        ([f32(1), u8([1, 2])], {}, "zero points"),
        ([f32(1), u8(1)], {"output_dtype": T.INT8}, "same type"),
        ([f32(1)], {"block_size": -1}, "block_size is -1"),
    ],
)
def test_refusal(inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op("QuantizeLinear", 21, [f32([[1, 2, 3]]), *inputs], attrs)


@pytest.mark.parametrize("dtype", [i8, u8, np.int16, np.uint16])
def test_agrees(dtype):
    rng = np.random.default_rng(list(dtype.__name__.encode()))
    for block in (None, 0, 2, 3):
        x = f32(rng.normal(0, 40, rng.integers(4, 9, 3)))
        axis = int(rng.integers(-3, 3))
        shape = [] if block is None else [x.shape[axis]]
        if block:
            shape = list(x.shape)
            shape[axis] = -(-shape[axis] // block)
        params = [f32(rng.uniform(0.1, 2, shape)), dtype(rng.integers(0, 100, shape))]
        attrs = {"axis": axis, "block_size": block}
        (y,) = assert_agrees("QuantizeLinear", 21, [x, *params], attrs)
        assert_agrees("DequantizeLinear", 21, [y, *params], attrs)
    assert_agrees("DynamicQuantizeLinear", 11, [x], {}, 3)
