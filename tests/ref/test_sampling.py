import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

IMAGE = f32([1, 2, 3, 4], 1, 1, 2, 2)
FIRST = np.array([0])


@pytest.mark.parametrize(
    ("x", "points", "attrs", "want"),
    [
        (f32([2, 4]), [-1, 0, 1], {}, [1, 3, 2]),
        (f32([2, 4]), [np.nan, np.inf, -1e30], {}, [0, 0, 0]),
        (f32([2, 4]), [np.inf, -1e30], {"padding_mode": "border"}, [4, 2]),
        (
            f32([2, 4]),
            [1.5, 3, -5],
            {"padding_mode": "reflection", "align_corners": 1},
            [3.5, 2, 2],
        ),
        (f32([7]), [-9, 9], {"padding_mode": "reflection", "align_corners": 1}, [7, 7]),
        (f32([]), [0], {"padding_mode": "border"}, [0]),
        (f32([1, 2, 3]), [-0.5, 0.5], {"mode": "nearest", "align_corners": 1}, [1, 3]),
        (np.int32([2, 5]), [0], {}, [3]),
        (np.complex64([2, 4j]), [0], {}, [1 + 2j]),
        (np.array(["a", "b"]), [0.5, 3], {"mode": "nearest"}, ["b", ""]),
    ],
)
def test_grid_sample_along_a_line(x, points, attrs, want):
    inputs = [x[None, None], f32(points, 1, -1, 1)]
    assert_agrees("GridSample", 22, inputs, attrs, oracle=[np.array([[want]], x.dtype)])


def test_a_sample_on_the_limit_of_the_image_counts():
    inputs = [ones(1, 1, 2, 2), f32([[0, 0, 1, 4]]), FIRST]
    attrs = {"output_height": 3, "sampling_ratio": 1}
    assert_agrees("RoiAlign", 10, inputs, attrs, oracle=[f32([1, 1, 0], 1, 1, 3, 1)])


def test_a_box_far_larger_than_the_image_averages_in_zeros():
    inputs = [ones(1, 1, 2, 2), f32([[0, 0, 2**20, 2**20]]), FIRST]
    assert_agrees("RoiAlign", 16, inputs, oracle=[f32([[[[9 / 2**40]]]])], atol=0)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("GridSample", [IMAGE, ones(1, 1, 1, 3)], {}, "are 3 and 2"),
        ("GridSample", [IMAGE, ones(1, 1, 1, 2)], {"mode": "bilinear"}, "nearest, linear, cubic"),
        ("AffineGrid", [ones(1, 2, 3), np.array([1, 1, 2])], {}, r"Give \[N, C, H, W\]"),
        ("AffineGrid", [ones(1, 3, 4), np.array([1, 1, 2, 2])], {}, r"shape \[., 2, 3\]"),
        ("RoiAlign", [IMAGE, ones(1, 4), np.array([1])], {}, "in image 1, but the batch has 1"),
        ("RoiAlign", [IMAGE, f32([[0, 0, 1, np.inf]]), FIRST], {}, "an edge at inf"),
        ("RoiAlign", [IMAGE, ones(1, 4), FIRST], {"sampling_ratio": 2**40}, "at most 1024"),
        ("MaxRoiPool", [IMAGE, -ones(1, 5)], {"pooled_shape": [1, 1]}, "in image -1"),
        ("MaxRoiPool", [IMAGE, ones(1, 5)], {"pooled_shape": [1]}, "a height and a width"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 22, inputs, attrs)


@pytest.mark.parametrize("seed", range(40))
def test_grid_sample_agrees(seed):
    draw = Draw(seed)
    mode = draw.pick("nearest", "linear", "cubic")
    dtype, opset = draw_type_and_opset(draw, 16, 20, 22)
    rank = 2 if mode == "cubic" or opset == 16 else draw.size(2, 3)
    attrs = {"mode": "bi" + mode if opset == 16 and mode != "nearest" else mode}
    attrs |= {"padding_mode": draw.pick("zeros", "border", "reflection")}
    attrs |= {"align_corners": draw.size(0, 1)}
    x = draw.floats(2, 2, *draw.sizes(rank, 2, 5))
    assert_agrees_as(dtype, "GridSample", opset, [x, draw.floats(2, *[3] * rank, rank)], attrs)


@pytest.mark.parametrize("seed", range(8))
def test_affine_grid_agrees(seed):
    draw = Draw(seed)
    rank = draw.size(2, 3)
    inputs = [draw.floats(2, rank, rank + 1), np.array([2, 1, *draw.sizes(rank, 2, 4)])]
    dtype, opset = draw_type_and_opset(draw, 20)
    assert_agrees_as(dtype, "AffineGrid", opset, inputs, {"align_corners": draw.size(0, 1)})


@pytest.mark.parametrize("seed", range(20))
def test_boxes_agree(seed):
    draw = Draw(seed)
    x, images = draw.floats(2, 3, *draw.sizes(2, 3, 8)), np.array(draw.sizes(4, 0, 1))
    corners = f32(draw.sizes(8, -4, 12), 4, 2) / 2
    boxes = np.hstack([corners, corners + f32(draw.sizes(8, 1, 16), 4, 2) / 2])
    (height, width), scale = draw.sizes(2, 1, 4), draw.maybe(0.5)
    dtype, opset = draw_type_and_opset(draw, 10, 16, 22)
    attrs = {"output_height": height, "output_width": width, "spatial_scale": scale}
    attrs |= {"mode": draw.pick("avg", "max"), "sampling_ratio": draw.size(0, 2)}
    if opset >= 16:
        attrs["coordinate_transformation_mode"] = draw.maybe("output_half_pixel")
    oracle = "reference" if opset == 22 else "onnxruntime"
    assert_agrees_as(dtype, "RoiAlign", opset, [x, boxes, images], attrs, oracle=oracle)
    attrs = {"pooled_shape": [height, width], "spatial_scale": scale}
    inputs = [x, np.hstack([f32(images, 4, 1), boxes])]
    assert_agrees_as(draw.pick(np.float16, np.float32, np.float64), "MaxRoiPool", 16, inputs, attrs)
