import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, make_model, run_op

LINE = f32([1, 2, 3], 1, 1, 3)
TAPS = f32([1, 10], 1, 1, 2)


@pytest.mark.parametrize(
    ("op", "attrs", "want"),
    [
        ("Conv", {}, [21, 32]),
        ("Conv", {"auto_pad": "SAME_UPPER"}, [21, 32, 3]),
        ("Conv", {"auto_pad": "SAME_LOWER"}, [10, 21, 32]),
        ("Conv", {"auto_pad": "SAME_UPPER", "dilations": [2]}, [20, 31, 2]),
        ("Conv", {"auto_pad": "VALID", "pads": [0, 0]}, [21, 32]),
        ("Conv", {"pads": [3, 0], "strides": [2]}, [0, 10, 32]),
        ("ConvTranspose", {}, [1, 12, 23, 30]),
        ("ConvTranspose", {"auto_pad": "SAME_UPPER"}, [1, 12, 23]),
        ("ConvTranspose", {"auto_pad": "SAME_LOWER"}, [12, 23, 30]),
        ("ConvTranspose", {"output_shape": [3]}, [12, 23, 30]),
        ("ConvTranspose", {"output_shape": [1, 1, 3]}, [12, 23, 30]),
        ("ConvTranspose", {"strides": [2], "output_padding": [1]}, [1, 10, 2, 20, 3, 30, 0]),
        (
            "ConvTranspose",
            {"strides": [3], "auto_pad": "SAME_UPPER"},
            [1, 10, 0, 2, 20, 0, 3, 30, 0],
        ),
    ],
)
@pytest.mark.parametrize("opset", [1, 22])
def test_padding(op, attrs, want, opset):
    assert_agrees(op, opset, [LINE, TAPS], attrs, oracle=[f32([[want]])])


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_empty_inputs(op):
    assert_agrees(op, 22, [ones(0, 1, 3), ones(1, 1, 1)], oracle=[ones(0, 1, 3)])
    weights = ones(1, 0, 1) if op == "Conv" else ones(0, 1, 1)
    assert_agrees(op, 22, [ones(1, 0, 2), weights, f32([7])], oracle=[f32([[[7, 7]]])])


def test_symbolic_sizes_are_exact():
    attrs = {"kernel_shape": [3], "strides": [2], "pads": [1, 1]}
    model = make_model("Conv", 22, [ones(1, 1, 9), ones(1, 1, 3)], attrs, symbolic=True)
    size = sard.Session(model.SerializeToString()).type_of("y0").dims[2]
    assert [size.substitute({"x0_2": n}) for n in range(1, 7)] == [1, 1, 2, 2, 3, 3]


@pytest.mark.parametrize(
    ("dtype", "columns", "want"),
    [
        (np.int8, [1, 100, 100, 2], [1, -56, 2]),
        (np.bool_, [False, True, True, False], [False, True, False]),
        (np.complex64, [1j, 2, 3j, 4], [1j, 2 + 3j, 4]),
        (object, ["a", "b", "c", "d"], ["a", "bc", "d"]),
    ],
)
def test_col2im_adds_any_type(dtype, columns, want):
    inputs = [np.array(columns, dtype).reshape(1, 2, 2), np.array([3]), np.array([2])]
    assert_agrees("Col2Im", 18, inputs, oracle=[np.array([[want]], dtype)])


def test_deformed_taps_outside_the_image_read_zero():
    offsets = f32([-0.5, np.nan, 1e30], 1, 1, 3)
    assert_agrees("DeformConv", 22, [LINE, ones(1, 1, 1), offsets], oracle=[f32([[[0.5, 0, 0]]])])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Conv", [LINE, TAPS], {"strides": [0]}, r"strides is \[0\]"),
        ("Conv", [LINE, TAPS], {"dilations": [2**62]}, "dilations is"),
        ("Conv", [LINE, TAPS], {"group": 0}, "group is 0"),
        ("Conv", [LINE, TAPS], {"pads": [1]}, r"pads is \[1\]"),
        ("Conv", [LINE, TAPS], {"pads": [1, 0], "auto_pad": "VALID"}, "only one may be given"),
        ("Conv", [LINE, TAPS], {"strides": [1, 1]}, "1 spatial axes, but the window has 2"),
        ("Conv", [LINE, TAPS], {"kernel_shape": [3]}, "are 3 and 2"),
        ("Conv", [LINE, ones(1, 1, 4)], {}, "spans 4 on spatial axis 0, but the input has only 3"),
        ("Conv", [LINE, ones(1, 1, 0)], {}, "kernel has size 0"),
        ("Conv", [LINE, ones(1, 2, 1)], {}, "has 1 channels, but .* takes 2"),
        ("Conv", [LINE, TAPS, ones(2)], {}, r"Give it the shape \[1\]"),
        ("Conv", [ones(1, 2, 3), ones(3, 1, 1)], {"group": 2}, "3 output channels"),
        ("ConvTranspose", [LINE, TAPS], {"pads": [3, 3]}, "size -2"),
        ("ConvTranspose", [LINE, TAPS], {"output_shape": [2, 2]}, "output_shape is"),
        ("DeformConv", [LINE, TAPS, ones(1, 1, 2)], {}, r"Give it the shape \[1, 2, 2\]"),
        ("Col2Im", [ones(1, 2, 3), np.array([3]), np.array([2])], {}, "are 3 and 2"),
        ("CausalConvWithState", [LINE, TAPS, None, LINE], {}, r"shape \[1, 1, 1\]"),
    ],
)
def test_refusals(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 27, inputs, attrs, 2 if op == "CausalConvWithState" else 1)


def draw_window(draw, rank):
    return {
        "strides": draw.sizes(rank, 1, 3),
        "dilations": draw.sizes(rank, 1, 2),
        "pads": draw.sizes(2 * rank, 0, 2),
    }


def draw_conv(draw, rank):
    """The shapes of X and W, and the attributes."""
    group, depth, rows = draw.sizes(3, 1, 3)
    attrs = draw_window(draw, rank) | {"group": group}
    x = [draw.size(1, 2), group * depth, *draw.sizes(rank, 5, 11 if rank < 3 else 6)]
    return x, [group * rows, depth, *draw.sizes(rank, 1, 3)], attrs


@pytest.mark.parametrize("seed", range(30))
def test_conv_agrees(seed):
    draw = Draw(seed)
    x, w, attrs = draw_conv(draw, draw.pick(1, 2, 2, 3))
    if mode := draw.pick(None, None, "SAME_UPPER", "SAME_LOWER", "VALID"):
        attrs |= {"auto_pad": mode, "pads": None, "dilations": None}
    attrs["kernel_shape"] = draw.maybe(w[2:])
    dtype, opset = draw_type_and_opset(draw, 7, 11, 22)
    inputs = [draw.floats(*x), draw.floats(*w), draw.maybe(draw.floats(w[0]))]
    assert_agrees_as(dtype, "Conv", opset, inputs, attrs)


@pytest.mark.parametrize("seed", range(30))
def test_conv_transpose_agrees(seed):
    draw = Draw(seed)
    x, w, attrs = draw_conv(draw, draw.pick(1, 2, 2, 3))
    w[:2] = x[1], w[0] // attrs["group"]
    way = draw.pick("pads", "pads", "output_shape", "auto_pad")
    if way == "pads":
        attrs["output_padding"] = [draw.size(0, stride - 1) for stride in attrs["strides"]]
    elif way == "output_shape":
        sizes = [
            (n - 1) * stride + draw.size(0, 1)
            for n, stride in zip(x[2:], attrs["strides"], strict=True)
        ]
        attrs |= {"pads": None, "output_shape": sizes}
    else:
        w[2:] = [stride + draw.size(0, 2) for stride in attrs["strides"]]
        attrs |= {"pads": None, "auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER")}
    dtype, opset = draw_type_and_opset(draw, 7, 11, 22)
    inputs = [draw.floats(*x), draw.floats(*w), draw.maybe(draw.floats(w[1] * attrs["group"]))]
    assert_agrees_as(dtype, "ConvTranspose", opset, inputs, attrs)


@pytest.mark.parametrize("seed", range(10))
def test_quantized_conv_agrees(seed):
    draw = Draw(seed)
    x, w, attrs = draw_conv(draw, 2)
    x, w = draw.integers(np.uint8, *x), draw.integers(np.uint8, *w)
    x_zero, w_zero, y_zero = (draw.integers(np.uint8) for _ in range(3))
    assert_agrees("ConvInteger", 10, [x, w, x_zero, draw.maybe(w_zero)], attrs)
    w_scale = f32([2.0 ** -draw.size(2, 5) for _ in range(draw.pick(1, len(w)))])
    bias = draw.maybe(draw.integers(np.int16, len(w)).astype(np.int32))
    inputs = [x, f32(0.25), x_zero, w, w_scale, w_zero, f32(8), y_zero, bias]
    assert_agrees("QLinearConv", 10, inputs, attrs)


@pytest.mark.parametrize("seed", range(8))
def test_deform_conv_agrees(seed):
    draw = Draw(seed)
    x, w, attrs = draw_conv(draw, 2)
    batch, _, *sizes = run_op("Conv", 22, [ones(*x), ones(*w)], attrs)[0].shape
    attrs["offset_group"] = draw.pick(1, w[1], attrs["group"])
    fields = attrs["offset_group"] * w[2] * w[3]
    inputs = [draw.floats(*x), draw.floats(*w), draw.floats(batch, 2 * fields, *sizes)]
    inputs += [draw.maybe(draw.floats(w[0])), draw.maybe(draw.floats(batch, fields, *sizes))]
    dtype, opset = draw_type_and_opset(draw, 19, 22)
    assert_agrees_as(dtype, "DeformConv", opset, inputs, attrs)


@pytest.mark.parametrize("seed", range(8))
def test_col2im_agrees(seed):
    draw = Draw(seed)
    rank = draw.size(1, 3)
    image, block, attrs = draw.sizes(rank, 5, 7), draw.sizes(rank, 1, 3), draw_window(draw, rank)
    blocks = run_op("Conv", 22, [ones(1, 1, *image), ones(1, 1, *block)], attrs)[0].size
    inputs = [draw.floats(2, 2 * np.prod(block), blocks), np.array(image), np.array(block)]
    assert_agrees("Col2Im", 18, inputs, attrs, oracle="reference")


@pytest.mark.parametrize("seed", range(8))
def test_causal_conv_agrees(seed):
    draw = Draw(seed)
    batch, channels, length, taps = draw.sizes(4, 1, 4)
    inputs = [draw.floats(batch, channels, length), draw.floats(channels, 1, taps)]
    inputs += [
        draw.maybe(draw.floats(channels)),
        draw.maybe(draw.floats(batch, channels, taps - 1)),
    ]
    attrs = {"activation": draw.pick("none", "silu", "swish")}
    dtype = draw.pick(np.float32, np.float16)
    assert_agrees_as(dtype, "CausalConvWithState", 27, inputs, attrs, 2, oracle="reference")
