"""Cast, CastLike and BitCast."""

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto as T
from onnx import helper

import sard
from support.op_case import assert_agrees, assert_close, run_op

NAN, INF = np.nan, np.inf
f32, text = np.float32, np.array


@pytest.mark.parametrize(
    ("x", "attrs", "want"),
    [
        (np.int16([200, -129]), {"to": T.INT8}, [-56, 127]),
        (f32([-1.9, 1.9]), {"to": T.INT32}, [-1, 1]),
        (f32([-0.0, NAN, 0.1]), {"to": T.BOOL}, [False, True, True]),
        (f32([65519, 65520]), {"to": T.FLOAT16}, [65504, INF]),
        (f32([1e9, -INF]), {"to": T.FLOAT8E4M3FN}, [448, -448]),
        (f32([1e9, -INF]), {"to": T.FLOAT8E5M2, "saturate": 0}, [INF, -INF]),
        (f32([2.5, 3, 4]), {"to": T.FLOAT8E8M0, "round_mode": "nearest"}, [2, 4, 4]),
        (f32([0.1, 1e10, -INF, NAN]), {"to": T.STRING}, ["0.1", "10000000000", "-INF", "NaN"]),
        (np.uint64([2**64 - 1]), {"to": T.STRING}, ["18446744073709551615"]),
        (
            text(["+inf", "nAn", " 1E2\r\n", "1e999", "-1e-999"]),
            {"to": T.FLOAT},
            [INF, NAN, 100, INF, 0],
        ),
        (
            text(["-1e+99999", "1" + "0" * 400, "0." + "0" * 400 + "1e9", "1" + "0" * 400 + "e-9"]),
            {"to": T.DOUBLE},
            [-INF, INF, 0, INF],
        ),
        (text(["9007199254740993", "100.5", "+7"]), {"to": T.INT64}, [2**53 + 1, 100, 7]),
    ],
)
def test_corner_case(x, attrs, want):
    dtype = helper.tensor_dtype_to_np_dtype(attrs["to"])
    assert_close(run_op("Cast", 25, [x], attrs), [np.array(want, dtype)])


def test_the_first_version_names_its_type():
    assert_close(run_op("Cast", 1, [f32([2])], {"to": "INT32"}), [np.int32([2])])


@pytest.mark.parametrize(
    ("op", "opset", "x", "to", "message"),
    [
        ("Cast", 21, text(["12 apples"]), T.INT32, '"12 apples" does not convert'),
        ("Cast", 21, text([""]), T.FLOAT, "does not convert"),
        ("Cast", 21, f32([1]), 0, "no element type"),
        ("Cast", 9, f32([1]), T.BFLOAT16, "bfloat16"),
        ("BitCast", 26, f32([1]), T.INT64, "same width"),
    ],
)
def test_refusal(op, opset, x, to, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, opset, [x], {"to": to})


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
)
def test_every_half_rounds_as_in_ml_dtypes(name):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        want = f32(x).astype(getattr(ml_dtypes, name))
    got = run_op("CastLike", 21, [x, want[:1]], {"saturate": 0})
    assert_close(got, [want], rtol=0, atol=0)


def test_agrees():
    rng = np.random.default_rng(0)
    types = [T.BOOL, T.INT8, T.UINT16, T.INT32, T.INT64, T.UINT64, T.FLOAT16, T.FLOAT, T.DOUBLE]
    for source, target in rng.choice(types, (30, 2)):
        x = rng.uniform(0, 127, rng.integers(0, 20, 2)).astype(
            helper.tensor_dtype_to_np_dtype(source)
        )
        assert_agrees("Cast", int(rng.choice([9, 13, 21])), [x], {"to": int(target)})
