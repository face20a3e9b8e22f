"""The less plain layers: those of 16-bit models, recurrent ones, and Gemm with all its options."""

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from quantize_case import (
    MODES,
    branches,
    build,
    convolutions,
    draw,
    error,
    operators,
    proto_of,
    quantized,
    run,
    tied_transformer,
)

import sard

INTEGER_MODES = ["dynamic", "static", "int4"]


def narrowed(model, feeds, dtype=np.float16):
    """As if it had been exported in that type."""
    proto, type = proto_of(model), onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def narrow(array):
        return array.astype(dtype) if array.dtype == np.float32 else array

    inner = [a.g for node in proto.graph.node for a in node.attribute if a.HasField("g")]
    for graph in [proto.graph, *inner]:
        for port in [*graph.input, *graph.output]:
            if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
                port.type.tensor_type.elem_type = type
        for tensor in graph.initializer:
            tensor.CopyFrom(
                numpy_helper.from_array(narrow(numpy_helper.to_array(tensor)), tensor.name)
            )
    return sard.load(proto.SerializeToString()), {k: narrow(v) for k, v in feeds.items()}


def ours(model, feeds):
    return sard.Session(model).run(None, feeds)[0].astype(np.float32)


def assert_close_in_both_engines(result, model, feeds, most):
    expected = ours(model, feeds)
    assert 0 < error(ours(result, feeds), expected) < most
    assert error(run(result, feeds).astype(np.float32), expected) < most
    assert (result.graph.inputs, result.graph.outputs) == (model.graph.inputs, model.graph.outputs)


@pytest.mark.parametrize("mode", INTEGER_MODES)
@pytest.mark.parametrize("case", [convolutions, tied_transformer, branches])
def test_a_float16_model_is_quantized_as_its_float_twin_is(case, mode):
    model, feeds = narrowed(*case())
    result = model.copy()
    report, twin_report = result.quantize(mode, [feeds]), case()[0].quantize(mode, [case()[1]])
    onnx.checker.check_model(proto_of(result), full_check=True)
    assert_close_in_both_engines(result, model, feeds, MODES[mode])
    assert report.quantized == twin_report.quantized
    assert report.after.weight_bytes < 1.02 * twin_report.after.weight_bytes


def test_a_float16_network_carries_8_bits_between_its_layers(tmp_path):
    model, feeds = narrowed(*convolutions())
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(quantized(model, "static", [feeds]).to_bytes(), options)
    counts = operators(onnx.load(tmp_path / "fused.onnx"))
    assert (counts["QLinearConv"], counts["QLinearAdd"], counts["Cast"]) == (3, 1, 2)


@pytest.mark.parametrize("mode", INTEGER_MODES)
def test_a_bfloat16_model(mode):
    model, feeds = narrowed(*tied_transformer(), ml_dtypes.bfloat16)
    result = quantized(model, mode, [feeds])
    assert error(ours(result, feeds), ours(model, feeds)) < MODES[mode]


@pytest.mark.parametrize("with_data", [False, True])
def test_what_the_float16_mode_wrote_can_shrink_further(with_data):
    model, feeds = tied_transformer()
    half = quantized(model, "float16", [feeds] if with_data else None)
    result = half.copy()
    report = result.quantize("dynamic")
    assert report.after.weight_bytes < 0.8 * report.before.weight_bytes
    assert_close_in_both_engines(result, model, feeds, MODES["dynamic"])


def test_a_float16_model_has_no_use_for_the_float16_mode():
    with pytest.raises(sard.UnsupportedError, match="nothing to quantise"):
        narrowed(*convolutions())[0].quantize("float16")


@pytest.mark.parametrize("mode", INTEGER_MODES)
@pytest.mark.parametrize(("op_type", "gates"), [("LSTM", 4), ("GRU", 3), ("RNN", 1)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_recurrent_weights_take_8_bits(op_type, gates, mode, dtype):
    model = build(
        f"""(float[5, n, 48] x) => (float[5, 2, n, 64] y) {{
          y = {op_type}<hidden_size = 64, direction = "bidirectional">(x, w, r, b) }}""",
        w=draw(2, gates * 64, 48) / 10,
        r=draw(2, gates * 64, 64) / 10,
        b=draw(2, gates * 128) / 10,
    )
    model, feeds = narrowed(model, {"x": draw(5, 3, 48)}, dtype)
    result = quantized(model, mode, [feeds])
    assert len(result.to_bytes()) < 1.25 / np.dtype(dtype).itemsize * len(model.to_bytes())
    assert_close_in_both_engines(result, model, feeds, MODES["dynamic"])
    with pytest.raises(sard.UnsupportedError, match="nothing to quantise"):
        model.quantize(mode, [feeds], exclude=[op_type])


def test_gates_that_the_exporter_reorders_in_the_graph():
    model = build(
        """(float[5, 1, 64] x) => (float[5, 1, 1, 64] y)
          <int64[1] zero = {0}, int64[1] cut = {64}, int64[1] end = {256}> {
          i = Slice(gates, zero, cut)  rest = Slice(gates, cut, end)
          joined = Concat<axis = 0>(rest, i)  w = Unsqueeze(joined, zero)
          y = LSTM<hidden_size = 64>(x, w, w) }""",
        gates=draw(256, 64) / 10,
    )
    result = quantized(model)
    assert len(result.to_bytes()) < 0.3 * len(model.to_bytes())
    assert_close_in_both_engines(result, model, {"x": draw(5, 1, 64)}, MODES["dynamic"])


@pytest.mark.parametrize("mode", INTEGER_MODES)
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize(
    "gemm",
    [
        "<alpha = -0.3>(x, w)",
        "<transA = 1, transB = 1>(x, w, row)",
        "<alpha = 2.0, beta = 0.5, transA = 1>(x, w, row)",
        "<beta = 0.0>(x, w, row)",
        "(x, w, column)",
        "<beta = -3.0>(x, w, x)",
    ],
)
def test_gemm_with_any_options(gemm, dtype, mode):
    model = build(
        f"(float[64, 64] x) => (float[64, 64] y) {{ y = Gemm{gemm} }}",
        w=draw(64, 64, seed=1),
        row=draw(64) * 8,
        column=draw(64, 1) * 8,
    )
    model, feeds = narrowed(model, {"x": draw(64, 64)}, dtype)
    result = model.copy()
    assert result.quantize(mode, [feeds]).quantized == {"Gemm": 1}
    onnx.checker.check_model(proto_of(result), full_check=True)
    assert_close_in_both_engines(result, model, feeds, MODES[mode])


def test_weights_that_share_a_cast_are_not_smoothed_for_one_reader():
    model = build(
        """(float[n, 64] x, float[n, 64] z) => (float[n, 64] y) {
          wide = Cast<to = 1>(w)  turned = Transpose(wide)
          a = MatMul(x, turned)  b = Gemm<transB = 1>(z, wide)  y = Add(a, b) }""",
        w=(draw(64, 64) / 8).astype(np.float16),
    )
    x = draw(600, 64)
    x[:, ::16] *= 30
    feeds = {"x": x, "z": draw(600, 64, seed=1) * 8}
    result = quantized(model, "dynamic", [feeds])
    assert error(ours(result, feeds), ours(model, feeds)) < 0.1
