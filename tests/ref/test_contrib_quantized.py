"""ONNX Runtime's quantised operators, against ONNX Runtime."""

import numpy as np
import pytest

import sard
from support.contrib_case import DOMAIN, assert_contrib, contrib_model, floats, run_onnxruntime
from support.op_case import make_feeds, make_model, run_op, run_oracle


def codes(dtype, *shape, bits=8):
    """With 7 bits, ONNX Runtime's products do not saturate on AVX2."""
    low = -(2 ** (bits - 1)) if dtype == "i1" else 0
    return np.random.default_rng(shape).integers(low, low + 2**bits, shape).astype(dtype)


def quantization(dtype, scale, zero):
    return [np.float32(scale), np.array(zero, dtype)]


def static_cases(dtype):
    # The scales are unrelated, so that no result lies halfway between two codes.
    first = quantization(dtype, 0.0213, 17)
    second, out = quantization(dtype, 0.0371, 90), quantization(dtype, 0.0597, 40)
    x, image = [codes(dtype, 2, 3, 5), *first], [codes(dtype, 2, 3, 6, 5), *first]
    row = [codes(dtype, 5), *second]
    unit = quantization(dtype, 1 / 256, np.iinfo(dtype).min)
    window = {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}
    overhanging = {"kernel_shape": [3, 2], "strides": [2, 2], "ceil_mode": 1}
    return [
        ("QLinearAdd", x + row + out, {}),
        ("QLinearMul", x + row + out, {}),
        ("QLinearSigmoid", x + unit, {}),
        ("QLinearLeakyRelu", x + out, {"alpha": 0.2}),
        ("QLinearSoftmax", x + unit, {"opset": 13, "axis": 1}),
        ("QLinearSoftmax", x + unit, {"opset": 11, "axis": 1}),
        ("QLinearConcat", out + x + [codes(dtype, 2, 1, 5), *out], {"axis": 1}),
        ("QLinearWhere", [floats(3, 5) > 0, *x, *row, *out], {}),
        ("QLinearGlobalAveragePool", image + out, {}),
        ("QLinearGlobalAveragePool", image + out, {"channels_last": 1}),
        ("QLinearAveragePool", image + out, window),
        ("QLinearAveragePool", image + out, window | {"channels_last": 1, "count_include_pad": 1}),
        ("QLinearAveragePool", image + out, overhanging | {"auto_pad": "VALID"}),
        ("QLinearAveragePool", image + out, overhanging | {"count_include_pad": 1}),
        (
            "QLinearAveragePool",
            image + out,
            overhanging | {"count_include_pad": 1, "pads": [0, 1, 2, 1]},
        ),
        ("NhwcMaxPool", image[:1], overhanging | {"auto_pad": "VALID"}),
        ("NhwcMaxPool", image[:1], window),
        ("NhwcMaxPool", image[:1], window | {"ceil_mode": 1, "dilations": [1, 2]}),
        ("NhwcMaxPool", x[:1], {"kernel_shape": [2], "auto_pad": "SAME_LOWER"}),
    ]


@pytest.mark.parametrize(("op_type", "inputs", "attrs"), static_cases("u1") + static_cases("i1"))
def test_static(op_type, inputs, attrs):
    assert_contrib(op_type, inputs, attrs)


@pytest.mark.parametrize("dtype", ["u1", "i1"])
@pytest.mark.parametrize("channels_last", [0, 1])
@pytest.mark.parametrize(
    ("shape", "attrs"),
    [
        ((6, 4, 3, 3), {"pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ((6, 2, 2, 1), {"group": 2, "dilations": [2, 1]}),
        ((6, 4, 3), {"auto_pad": "SAME_UPPER"}),
    ],
)
def test_convolution(shape, attrs, channels_last, dtype):
    image = [codes(dtype, 2, *[4] * (len(shape) - 1)), *quantization(dtype, 0.0213, 17)]
    weights = [codes("i1", *shape, bits=7), np.abs(floats(6)) / 300, np.zeros(6, "i1")]
    inputs = [*image, *weights, *quantization(dtype, 0.0597, 40), (floats(6) * 999).astype("i4")]
    assert_contrib("QLinearConv", inputs, attrs | {"channels_last": channels_last})


def test_zero_points_may_be_left_out():
    """ONNX Runtime's schema says so, but it fails to load such a node."""
    x, y = quantization("i1", 0.0213, 0), quantization("i1", 0.0597, 0)
    want = run_onnxruntime("QLinearLeakyRelu", [codes("i1", 9), *x, *y])
    assert_contrib("QLinearLeakyRelu", [codes("i1", 9), x[0], None, y[0]], oracle=want)


def test_reduce_mean_is_a_global_pool():
    inputs = [codes("u1", 2, 3, 5), *quantization("u1", 0.0213, 17), *quantization("u1", 0.03, 9)]
    want = run_onnxruntime("QLinearGlobalAveragePool", inputs)
    assert_contrib("QLinearReduceMean", inputs, {"axes": [2], "keepdims": 1}, oracle=want)


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2"])
def test_quantize_and_dequantize(dtype):
    per_axis = [np.float32([0.01, 0.02, 0.003]), np.array([3, 0, 100], dtype)]
    (y,) = assert_contrib("QuantizeLinear", [floats(3, 4), *per_axis], {"axis": 0}, opsets=[21])
    assert_contrib("DequantizeLinear", [y, *per_axis], {"axis": 0}, opsets=[21])
    assert_contrib("DequantizeLinear", [y, np.float32(0.5)], opsets=[21])


def weights(dtype, per_column, *shape):
    size = (4,) if per_column else ()
    scale = (np.abs(floats(*size)) + 1) / np.float32(100)
    return [codes(dtype, *shape, bits=7), scale, codes(dtype, *size, bits=4)]


@pytest.mark.parametrize("per_column", [False, True])
@pytest.mark.parametrize("dtype", ["u1", "i1"])
class TestProducts:
    @pytest.mark.parametrize("bias", [None, (4,), (3, 1)])
    @pytest.mark.parametrize("transposed", [False, True])
    def test_gemm(self, dtype, per_column, bias, transposed):
        a = [codes("u1", *((6, 3) if transposed else (3, 6))), *quantization("u1", 0.0213, 17)]
        b = weights(dtype, per_column, *((4, 6) if transposed else (6, 4)))
        c = bias and (floats(*bias) * 1000).astype("i4")
        out = [] if transposed else quantization("u1", 0.117, 100)
        attrs = {"transA": int(transposed), "transB": int(transposed), "alpha": 1 + transposed / 2}
        assert_contrib("QGemm", [*a, *b, c, *out], attrs)

    def test_integers_to_float(self, dtype, per_column):
        b, scale, zero = weights(dtype, per_column, 6, 4)
        inputs = [codes("u1", 2, 3, 6), b, np.float32(0.02), scale, np.uint8(99), zero, floats(4)]
        assert_contrib("MatMulIntegerToFloat", inputs)
        assert_contrib("MatMulIntegerToFloat", inputs[:4])

    def test_dynamic(self, dtype, per_column):
        inputs = [floats(2, 3, 6), *weights(dtype, per_column, 6, 4), floats(4)]
        assert_contrib("DynamicQuantizeMatMul", inputs)
        assert_contrib("DynamicQuantizeMatMul", inputs[:3])


@pytest.mark.parametrize("dtype", ["u1", "i1"])
def test_embeddings(dtype):
    ids, mask = np.int32([[4, 0, 9], [1, 1, 3]]), np.int32([[1, 1, 1], [1, 0, 0]])
    tables = [codes(dtype, *shape) for shape in ((10, 8), (5, 8), (2, 8))]
    scales, zeros = np.abs(floats(5)) / 50, codes(dtype, 5, bits=5)
    inputs = [ids, ids % 2, *tables, *codes(dtype, 2, 8), mask, *scales, *zeros]
    assert_contrib("QEmbedLayerNormalization", inputs, {}, 2)


def lstm_inputs(per_column, features, hidden):
    size = (2, 4 * hidden) if per_column else (2,)
    scale, zero = (np.abs(floats(*size)) + 1) / np.float32(300), np.zeros(size, "i1")
    w, r = (codes("i1", 2, rows, 4 * hidden, bits=7) for rows in (features, hidden))
    rest = [floats(2, 8 * hidden), None, *floats(2, 2, 3, hidden), None]
    return [floats(4, 3, features), w, r, *rest, scale, zero, scale / 2, zero]


@pytest.mark.parametrize("per_column", [False, True])
def test_lstm_is_the_float_one_on_the_weights_meant(per_column):
    inputs, attrs = lstm_inputs(per_column, 6, 5), {"hidden_size": 5, "direction": "bidirectional"}
    plain = inputs[:7]
    for i in (1, 2):
        plain[i] = inputs[i].transpose(0, 2, 1) * inputs[6 + 2 * i].reshape(2, -1, 1)
    model = make_model("LSTM", 14, plain, attrs, 3)
    want = run_oracle(model, make_feeds(model, plain))
    got = assert_contrib("DynamicQuantizeLSTM", inputs, attrs, 3, oracle=want)
    # ONNX Runtime also rounds the input and the states, to 1 part in 255 of their range.
    rounded = run_onnxruntime("DynamicQuantizeLSTM", inputs, attrs, 3)
    np.testing.assert_allclose(got[0], rounded[0], atol=0.02)


def test_a_large_lstm_runs_on_the_tuned_kernel():
    inputs = lstm_inputs(False, 1200, 64)
    attrs = {"hidden_size": 64, "direction": "bidirectional"}
    model = contrib_model("DynamicQuantizeLSTM", inputs, attrs, constants=range(1, 12))
    steps = sard.Session(model.SerializeToString()).profile(make_feeds(model, inputs))
    assert [(step.op_type, step.tuned) for step in steps] == [("LSTM", True)]


@pytest.mark.parametrize("kind", [0, 1])
@pytest.mark.parametrize(("n", "k"), [(8, 32), (5, 7)])
def test_four_bit_code_books(kind, n, k):
    inputs = [floats(2, 3, k), codes("u1", (n * k + 1) // 2), np.abs(floats(-(-n * k // 16)))]
    assert_contrib("MatMulBnb4", inputs, {"N": n, "K": k, "block_size": 16, "quant_type": kind})


BLOCKS = {"N": 4, "K": 8, "block_size": 16, "quant_type": 1}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("MatMulBnb4", [floats(8), codes("u1", 15), floats(2)], BLOCKS, "15"),
        ("MatMulBnb4", [floats(8), codes("u1", 16), floats(2)], BLOCKS | {"quant_type": 2}, "NF4"),
        ("QLinearConcat", [*quantization("u1", 1, 0), codes("u1", 2)], {"axis": 0}, "3 inputs"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op_type, 1, inputs, attrs, 1, DOMAIN)
