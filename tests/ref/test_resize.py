import numpy as np
import pytest

import sard
from support.nn_case import Draw, f32, ones
from support.op_case import assert_agrees, make_model, run_op

COORDINATES = "coordinate_transformation_mode"
LINEAR = {"mode": "linear"}
CROP = {COORDINATES: "tf_crop_and_resize", "extrapolation_value": 9.0}
LINE = f32([0, 4])


def to(x, *sizes, roi=None):
    return [x, roi, None, np.array(sizes)]


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        (
            "Upsample",
            1,
            [f32([[[[0, 4]]]])],
            {"height_scale": 1.0, "width_scale": 2.0, "mode": "bilinear"},
            f32([[[[0, 2, 4, 4]]]]),
        ),
        ("Upsample", 7, [LINE], {"scales": [1.5]}, f32([0, 0, 4])),
        ("Resize", 10, [f32([1, 2, 3, 4]), f32([0.6])], {}, f32([1, 3])),
        ("Resize", 11, [LINE, f32([]), f32([]), np.array([4])], LINEAR, f32([0, 1, 3, 4])),
        (
            "Resize",
            11,
            [LINE, f32([]), f32([2])],
            {COORDINATES: "tf_half_pixel_for_nn"},
            f32([0, 4, 4, 4]),
        ),
        # The floats nearest to 0.7 and 1/3 are a little off.
        ("Resize", 19, [ones(10), None, f32([0.7])], {}, ones(7)),
        (
            "Resize",
            19,
            [f32(range(6)), None, f32([1 / 3])],
            {COORDINATES: "asymmetric", "nearest_mode": "floor"},
            f32([0, 3]),
        ),
        ("Resize", 19, to(LINE, 1), LINEAR | {COORDINATES: "align_corners"}, f32([0])),
        ("Resize", 19, to(LINE, 0), LINEAR, f32([])),
        (
            "Resize",
            19,
            to(f32([1, np.inf]), 3),
            LINEAR | {COORDINATES: "align_corners"},
            f32([1, np.inf, np.inf]),
        ),
        ("Resize", 19, to(LINE, 3, roi=f32([0.5, 1.5])), LINEAR | CROP, f32([2, 4, 9])),
        ("Resize", 19, [LINE, f32([0, 1]), f32([1.75])], LINEAR | CROP, f32([0, 2, 4])),
        ("Resize", 19, to(LINE, 2, roi=f32([np.nan, 1])), CROP, f32([9, 9])),
        ("Resize", 19, to(np.uint8([0, 255]), 4), {"mode": "cubic"}, np.uint8([0, 58, 197, 255])),
        ("Resize", 19, to(np.complex64([0, 4j]), 4), LINEAR, np.complex64([0, 1j, 3j, 4j])),
        ("Resize", 19, to(np.array([2**62 + 1]), 2), {}, np.array([2**62 + 1] * 2)),
        ("Resize", 19, to(np.array(["a", "b"]), 4), {}, np.array(["a", "a", "b", "b"])),
    ],
)
def test_corner_cases(op, opset, inputs, attrs, want):
    assert_agrees(op, opset, inputs, attrs, oracle=[want])


def test_symbolic_sizes_are_exact():
    model = make_model("Resize", 19, [LINE, None, f32([1.5])], constants=[2], symbolic=True)
    size = sard.Session(model.SerializeToString()).type_of("y0").dims[0]
    assert [size.substitute({"x0_0": n}) for n in range(5)] == [0, 1, 3, 4, 6]


@pytest.mark.parametrize(
    ("inputs", "attrs", "message"),
    [
        ([LINE], {}, "neither scales nor sizes"),
        ([LINE, None, f32([2]), np.array([4])], {}, "both scales and sizes"),
        ([LINE, None, f32([2, 2])], {}, r"shape \[1\]"),
        ([LINE, None, f32([0])], {}, "a scale is 0"),
        ([LINE, None, f32([np.nan])], {}, "a scale is nan"),
        ([LINE, None, f32([1e30])], {}, "smaller scale"),
        (to(LINE, -1), {}, "negative size"),
        (to(f32([]), 2), {}, "is empty, so it cannot grow to 2"),
        (to(LINE, 2, roi=f32([0])), CROP, r"shape \[2\]"),
        (to(LINE, 2), {"axes": [1]}, "axes is 1"),
        (to(np.array(["a"]), 2), LINEAR, "cannot be interpolated"),
    ],
)
def test_refusals(inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op("Resize", 19, inputs, attrs)


@pytest.mark.parametrize("seed", range(80))
def test_resize_agrees(seed):
    draw = Draw(seed)
    mode = draw.pick("nearest", "linear", "cubic")
    coordinates = draw.pick(
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    axes = draw.pick([2, 3], [3, 2], [1, 2], [3])
    attrs = {"mode": mode, COORDINATES: coordinates, "axes": axes, "extrapolation_value": 7.0}
    if mode == "nearest":
        attrs["nearest_mode"] = draw.pick(
            "round_prefer_floor", "round_prefer_ceil", "floor", "ceil"
        )
    else:
        attrs |= {"antialias": draw.size(0, 1), "exclude_outside": draw.size(0, 1)}
        attrs["cubic_coeff_a"] = draw.maybe(-0.5)
    # With these sizes, onnx.reference's own rounding decides no tie of the nearest mode.
    exact = mode == "nearest"
    shape = [draw.pick(4, 8) if exact else draw.size(4, 7) for _ in range(3)]
    x = draw.floats(2, *shape).astype(draw.pick(np.float32, np.float16, np.float64))
    roi = None
    if coordinates == "tf_crop_and_resize":
        roi = f32([draw.pick(-0.25, 0.125) for _ in axes] + [draw.pick(0.875, 1.25) for _ in axes])
    if draw.pick(True, False):
        inputs = [x, roi, f32([draw.pick(0.5, 0.75, 1.25, 2, 3) for _ in axes])]
    else:
        inputs = to(x, *draw.sizes(len(axes), 3, 11), roi=roi)
        attrs["keep_aspect_ratio_policy"] = draw.pick("stretch", "not_larger", "not_smaller")
    if roi is not None:  # onnx.reference crops by the length before rounding, unlike the standard.
        inputs = to(x, *draw.sizes(len(axes), 3, 11), roi=roi)
        attrs["keep_aspect_ratio_policy"] = "stretch"
    loose = {"rtol": 1e-5, "atol": 1e-5} if x.dtype == np.float64 else {}  # It has float weights.
    assert_agrees("Resize", 19, inputs, attrs, oracle="reference", **loose)


@pytest.mark.parametrize("seed", range(24))
def test_common_resizes_agree_with_onnxruntime(seed):
    draw = Draw(seed)
    x = draw.floats(1, 2, *draw.sizes(2, 4, 12))
    op, opset = draw.pick(("Upsample", 9), ("Resize", 10), ("Resize", 13), ("Resize", 13))
    choices = (1.3, 1.7, 2, 3) if op == "Upsample" else (1 / 3, 0.5, 0.7, 1.3, 2, 3)
    scales = f32([1, 1, draw.pick(*choices), draw.pick(*choices)])
    attrs = {"mode": draw.pick("nearest", "linear")}
    if opset == 13:
        attrs |= {COORDINATES: draw.pick("asymmetric", "half_pixel"), "nearest_mode": "floor"}
    assert_agrees(op, opset, [x, None, scales] if opset == 13 else [x, scales], attrs)
