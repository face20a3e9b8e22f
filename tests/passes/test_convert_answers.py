"""Hard inputs keep their answers on both back ends and through conversion. Values are by hand."""

import ml_dtypes
import numpy as np
import pytest

import sard
from support.converted import changed, parse
from support.every_way import assert_every_way, converted
from support.op_case import assert_close, run_op

INF, NAN = np.inf, np.nan
f16, f32, f64, i8, i32, u8 = np.float16, np.float32, np.float64, np.int8, np.int32, np.uint8
FAR = f64([[1e9, 1e9 + 1, 1e9 + 3]])
UNIT = (FAR - FAR.mean()) / FAR.std()
HEADS = [np.zeros((1, 1, 2, 1), f32), np.zeros((1, 1, 3, 1), f32), f32([[[[2], [4], [9]]]])]

# The operator, its opset, the opsets to convert to, inputs, attributes and outputs.
CASES = {
    "a mask of one column serves all keys": (
        "Attention", 23, [17, 24, 29], [*HEADS, f32([[0], [-INF]])], {}, [f32([[[[5], [0]]]])],
    ),
    "a mask of one column hides the other keys": (
        "Attention", 24, [17, 23], [*HEADS, f32([[0], [0]])], {}, [f32([[[[2], [2]]]])],
    ),
    "half scores pass 65504": (
        "Attention", 23, [17], [f16([[[[300]]]]), f16([[[[300], [299]]]]), f16([[[[1], [2]]]])],
        {}, [f16([[[[1]]]])],
    ),
    "a narrow softmax rounds its scores": (
        "Attention", 23, [17], [f32([[[[1]]]]), f32([[[[4096], [4097]]]]), f32([[[[0], [2]]]])],
        {"softmax_precision": 10}, [f32([[[[1]]]])],
    ),
    "layers of doubles": (
        "LayerNormalization", 17, [11], [FAR, np.ones(3)], {"epsilon": 0.0}, [UNIT],
    ),
    "groups of doubles": (
        "GroupNormalization", 21, [13], [FAR[None], np.ones(1), np.zeros(1)],
        {"num_groups": 1, "epsilon": 0.0}, [UNIT[None]],
    ),
    "roots of doubles": (
        "RMSNormalization", 23, [13], [f64([1e30, -1e30]), np.ones(2)], {}, [f64([1, -1])],
    ),
    "squares of halves": (
        "MeanVarianceNormalization", 29, [13, 28], [f16([-900, 900])],
        {"axes": [0], "epsilon": 100.0}, [f16([-0.9, 0.9])],
    ),
    "Clip stopped infinities": (
        "Clip", 6, [11], [f32([INF, -INF])], {"min": 0.0}, [f32([np.finfo(f32).max, 0])],
    ),
    "Clip lets infinities pass": (
        "Clip", 13, [7], [f32([INF, -INF])], {}, [f32([INF, -INF])],
    ),
    "a scale below any half": (
        "DequantizeLinear", 23, [21], [i32([2**24]), f32(2**-30)], {"output_dtype": 10},
        [f16([2**-6])],
    ),
    "zeros have the scale 1": (
        "DynamicQuantizeLinear", 11, [], [np.zeros(3, f32)], {}, [np.zeros(3, u8), f32(1), u8(0)],
    ),
    "corners stay where the size is not whole": (
        "Resize", 19, [11], [np.arange(7, dtype=f32), None, f32([0.5])],
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"}, [f32([0, 3, 6])],
    ),
    "signed shifts to the right": (
        "BitShift", 28, [11], [i8([-128, -7, 7, -1, 5, -5]), i8([1, 1, 1, 8, -1, -1])],
        {"direction": "RIGHT"}, [i8([-64, -4, 3, -1, 0, -1])],
    ),
    "signed shifts to the left": (
        "BitShift", 28, [11], [np.int64([1, -1, 3, 3]), np.int64([63, 1, 64, -1])],
        {"direction": "LEFT"}, [np.int64([-(2**63), -2, 0, 0])],
    ),
    "floored remainders": (
        "Mod", 28, [13], [f32([-1, 1, 1, -1, INF, 1]), f32([3, -3, INF, INF, 2, 0])], {},
        [f32([2, -2, 1, INF, NAN, NAN])],
    ),
    "Celu of doubles with a negative alpha": (
        "Celu", 28, [12], [f64([2, -1])], {"alpha": -1.0}, [f64([2, 1 - np.e])],
    ),
    "logarithms of integer sums": (
        "ReduceLogSum", 18, [28], [i32([10, 20])], {}, [i32([3])],
    ),
    "running sums of exponentials": (
        "LogCumSumExp", 29, [11], [f32([[-INF, -INF, 1000, 1000, INF, INF, NAN, 0]])], {"axis": 1},
        [f32([[-INF, -INF, 1000, 1000 + np.log(2), INF, INF, NAN, NAN]])],
    ),
    "integer means round down": (
        "ScatterElements", 29, [16], [i8([127, -1, 5]), i32([0, 0, -2]), i8([127, 126, -2])],
        {"reduction": "mean"}, [i8([126, -2, 5])],
    ),
    "means of slices": (
        "ScatterND", 29, [16], [f16([[6e4], [1]]), i32([[0], [0]]), f16([[6e4], [6e4]])],
        {"reduction": "mean"}, [f16([[6e4], [1]])],
    ),
    "Gemm of a vector": (
        "Gemm", 29, [13], [f32([1, 2]), f32([[1, 0], [3, 1]]), f32([NAN, NAN])],
        {"transA": 1, "beta": 0.0}, [f32([7, 2])],
    ),
    "Gemm of a stack": (
        "Gemm", 29, [13], [f32([[[1], [2]], [[3], [4]]]), f32([[1, 10]]), f32([[[1]], [[2]]])],
        {"transA": 1, "transB": 1}, [f32([[[22]], [[45]]])],
    ),
    "a group that is not chosen": (
        "GroupedMatMul", 29, [11], [f32([[1, 2]]), f32([[[NAN], [0]], [[1], [2]]]), i32([[1, 1]]),
        f32([[0], [1]])], {}, [f32([[[6], [6]]])],
    ),
    "ternary codes": (
        "Pack", 29, [11], [u8([[0], [1], [2], [0], [1], [1], [2]])],
        {"radix": 3, "group_size": 5, "axis": 0}, [u8([[102], [7]])],
    ),
    "codes that cross words": (
        "Unpack", 29, [11], [np.uint32([2**32 - 1, 5]), np.int64(7)], {"bits": 5},
        [u8([31, 31, 31, 31, 31, 31, 23])],
    ),
    "channels stay together": (
        "SpaceToDepth", 28, [11], [np.arange(8, dtype=f32).reshape(1, 2, 2, 2)],
        {"blocksize": 2, "mode": "CRD"}, [np.arange(8, dtype=f32).reshape(1, 8, 1, 1)],
    ),
    "the old Hamming window of integers": (
        "HammingWindow", 17, [29], [np.int64(3)], {"periodic": 0, "output_datatype": 6},
        [i32([0, 1, 0])],
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_answer(case):
    assert_every_way(*case, rtol=1e-6 if case[-1][0].dtype == f64 else None)


@pytest.mark.parametrize("dtype", [f16, f32, f64])
@pytest.mark.parametrize(("name", "function"), [("Expm1", np.expm1), ("Log1p", np.log1p)])
def test_digits_near_zero(name, function, dtype):
    x = np.array([0, 1e-30, -1e-8, 3e-7, 1e-4, -0.3, 0.6, -1, -2, 1e4, INF, -INF, NAN], dtype)
    with np.errstate(all="ignore"):
        want = function(x.astype(f64)).astype(dtype)
    assert_every_way(name, 29, [9], [x], {}, [want], atol=0)


@pytest.mark.parametrize("request_", [[f32([1, 2.5, 0.5])], [f32([]), np.int64([2, 3, 11])]])
@pytest.mark.parametrize(
    "way", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear", "cubic"]
)
def test_tensorflow_coordinates(way, request_):
    x = np.random.default_rng(0).standard_normal((2, 5, 7), f32)
    attrs = {"mode" if way in ("linear", "cubic") else "nearest_mode": way}
    attrs["coordinate_transformation_mode"] = "tf_half_pixel_for_nn"
    inputs = [x, f32([]), *request_]
    want = run_op("Resize", 11, inputs, attrs)
    for got in converted("Resize", 11, 13, inputs, attrs):
        assert_close(got, want)


@pytest.mark.parametrize("attrs", [{"mode": "linear"}, {"mode": "cubic", "antialias": 1}])
def test_a_flat_image_stays_flat(attrs):
    inputs = [np.full((9, 37), 255, f32), None, None, np.int64([7, 41])]
    assert (run_op("Resize", 19, inputs, attrs, rtol=0, atol=0)[0] == 255).all()


def test_round_keeps_the_sign_of_zero():
    for (got,) in converted("Round", 11, 10, [f32([-0.3, -0.0, 0, 0.3])]):
        assert np.signbit(got).tolist() == [True, True, False, False]


def test_an_optional_is_not_widened():
    with pytest.raises(sard.UnsupportedError, match="in place of bfloat16"):
        converted("Optional", 28, 27, [np.ones(1, ml_dtypes.bfloat16)])


def test_branches_of_two_shapes_stop_at_opset_11():
    text = """(float[2] x, bool c) => (float[?] y) { y = If(c) <
        then_branch = t () => (float[?] a) { a = Neg(x) },
        else_branch = e () => (float[?] b) { b = Concat<axis = 0>(x, x) }> }"""
    with pytest.raises(sard.UnsupportedError, match=r"(?s)one shape from both.*is 11"):
        changed(parse(18, text), "convert", 10)


@pytest.mark.parametrize(("name", "want"), [("ReduceL2", 500), ("ReduceLogSumExp", 400)])
def test_a_body_of_halves_stays_in_range(name, want):
    model = changed(
        parse(18, f"(float16[2] x) => (float16[1] y) {{ y = {name}(x) }}"), "inline", [name]
    )
    session = sard.Session(model.SerializeToString(), backend="reference")
    assert session.run(None, {"x": f16([300, 400])})[0] == want
