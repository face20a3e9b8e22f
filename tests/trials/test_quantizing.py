"""What `quantize` writes is judged by ONNX's checker, and run in ONNX Runtime."""

import os
import pty
import shutil
import subprocess
import sys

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
    product,
    proto_of,
    quantized,
    run,
    tied_transformer,
)
from sard_command import DIGITS, report
from sard_command import sard as command

import sard


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", [convolutions, tied_transformer, branches])
def test_both_engines_stay_close_and_the_report_says_how_close(case, mode):
    model, feeds = case()
    result = quantized(model, mode, [feeds])
    expected = run(model, feeds)
    fast, ours = (
        error(sard.Session(result, backend=backend).run(None, feeds)[0], expected)
        for backend in ("cpu", "reference")
    )
    assert ours > 0 and max(fast, ours, error(run(result, feeds), expected)) < MODES[mode]
    assert (result.graph.inputs, result.graph.outputs) == (model.graph.inputs, model.graph.outputs)
    summary = model.quantize(mode, [feeds], measured_runs=100)
    assert summary.outputs[0].relative_error == pytest.approx(ours, rel=0.3)
    assert summary.outputs[0].scale == pytest.approx(np.abs(expected).max(), rel=1e-4)
    if case is not convolutions:
        assert summary.after.weight_bytes < 0.6 * summary.before.weight_bytes


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("case", "mode", "fused"),
    [
        (convolutions, "static", {"QLinearConv": 3, "QLinearAdd": 1, "QGemm": 1}),
        (tied_transformer, "dynamic", {"DynamicQuantizeMatMul": 3}),
        (tied_transformer, "static", {"MatMul": 0}),
        (tied_transformer, "int4", {"MatMulNBits": 3}),
    ],
)
def test_onnx_runtime_fuses_the_spellings(case, mode, fused, signed, tmp_path):
    model, feeds = case()
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    result = quantized(model, mode, [feeds], signed_weights=signed)
    onnxruntime.InferenceSession(result.to_bytes(), options)
    counts = operators(onnx.load(tmp_path / "fused.onnx"))
    assert {name: counts[name] for name in fused} == fused


def test_default_weights_do_not_saturate():
    model, feeds = product(np.ones((64, 8), np.float32)), {"x": np.ones((4, 64), np.float32)}
    for mode in ("dynamic", "static"):
        np.testing.assert_allclose(run(quantized(model, mode, [feeds]), feeds), 64.5, rtol=1e-4)


@pytest.mark.parametrize(("mode", "opset"), [("dynamic", 11), ("static", 13), ("int4", 21)])
def test_an_old_opset_is_raised_as_far_as_needed(mode, opset):
    result = quantized(product(draw(40, 8), opset=9), mode, [{"x": draw(4, 40)}])
    assert result.opsets[0].version == opset


@pytest.mark.parametrize("mode", MODES)
def test_channels_of_any_size_keep_their_precision(mode):
    sizes = np.float32([1, 100, 0.01, 0, 1e-30])
    model, feeds = (
        product(draw(64, 5) * sizes, bias=np.float32([0, 0, 0, 3, 3])),
        {"x": draw(99, 64)},
    )
    got, expected = run(quantized(model, mode, [feeds]), feeds), run(model, feeds)
    assert max(error(got[:, i], expected[:, i]) for i in range(5)) < MODES[mode]


def test_four_bit_scales_beat_the_range_and_data_helps_further():
    weights = draw(256, 32)
    feeds = {"x": draw(400, 256) * np.exp(draw(256)) + 1}
    blocks = weights.reshape(8, 32, 32)
    step = np.ptp(blocks, axis=1, keepdims=True) / 15
    model, plain = product(weights), product((np.round(blocks / step) * step).reshape(256, 32))
    candidates = (plain, quantized(model, "int4"), quantized(model, "int4", [feeds]))
    errors = [error(sard.Session(m).run(None, feeds)[0], run(model, feeds)) for m in candidates]
    assert errors[0] > errors[1] > errors[2] * 1.15


@pytest.mark.parametrize("mode", ["dynamic", "static"])
def test_one_large_channel_does_not_drown_the_others(mode):
    weights, x = draw(64, 16), draw(512, 64)
    weights[3] /= 50
    x[:, 3] *= 50
    model, feeds = product(weights), {"x": x}
    plain, smoothed = (
        error(run(result, feeds), run(model, feeds))
        for result in (quantized(model), quantized(model, mode, [feeds]))
    )
    assert smoothed < plain / 3


def test_a_few_rows_do_not_narrow_the_range_of_quiet_channels():
    model, x = product(draw(64, 16)), draw(8, 64)
    x[:, 3] = 30
    result, unseen = quantized(model, "static", [{"x": x}]), {"x": np.roll(x, 1, axis=1)}
    assert error(run(result, unseen), run(model, unseen)) < MODES["static"]


def test_the_bias_keeps_the_mean_of_each_output():
    model, feeds = product(draw(64, 16)), {"x": draw(200, 64) + 5}
    (got,) = sard.Session(quantized(model, "int4", [feeds])).run(None, feeds)
    np.testing.assert_allclose(got.mean(0), run(model, feeds).mean(0), atol=1e-3)


@pytest.mark.parametrize(
    ("options", "top"),
    [({"calibration": "range"}, 3), ({"percentile": 99}, 1), ({"percentile": 100}, 3)],
)
def test_ranges_follow_the_calibration(options, top):
    x = np.linspace(0, 1, 64000, dtype=np.float32).reshape(-1, 64)
    x[500, 0] = 3
    proto = proto_of(quantized(product(draw(64, 4)), "static", [{"x": x}], **options))
    (scale,) = (t for t in proto.graph.initializer if t.name == "x_scale")
    assert numpy_helper.to_array(scale) * 255 == pytest.approx(top, rel=0.02)


def test_the_least_error_range_clips_a_long_tail():
    model, feeds = product(draw(64, 16)), {"x": draw(4000, 64)}
    default, whole = (
        error(run(quantized(model, "static", [feeds], **options), feeds), run(model, feeds))
        for options in ({}, {"calibration": "range"})
    )
    assert default < whole


def test_data_may_be_streamed_stacked_or_of_a_wider_type():
    model, feeds = convolutions()
    x = feeds["x"]

    def reused_buffer():
        buffer = np.empty_like(x[:1])
        for image in x:
            buffer[0] = image
            yield {"x": buffer}

    forms = [reused_buffer(), feeds, [{"x": x[:, None]}], [{"x": x.astype(np.float64)}]]
    results = [model.copy() for _ in forms]
    reports = [m.quantize("static", data) for m, data in zip(results, forms, strict=True)]
    assert all(each == reports[0] for each in reports) and reports[0].calibration_runs == 16
    assert len({result.to_bytes() for result in results}) == 1


def test_the_result_does_not_depend_on_the_threads():
    model = product(draw(256, 256))
    for mode in ("dynamic", "int4", "float16"):
        assert len({quantized(model, mode, threads=n).to_bytes() for n in (1, 3)}) == 1


def test_float16_keeps_masks_and_epsilons_in_float():
    model = build(
        """(float[n, 8] x, float[n, 8] mask) => (float[n, 8] y)
          <float low = {-3e38}, float tiny = {1e-12}> {
          a = MatMul(x, w)  m = Mul(mask, low)  b = Add(a, m)  c = Softmax(b)
          d = Add(a, tiny)  e = Div(d, d)  y = Add(c, e) }""",
        w=draw(8, 8),
    )
    feeds = {"x": np.zeros((2, 8), np.float32), "mask": np.ones((2, 8), np.float32)}
    (got,) = sard.Session(quantized(model, "float16", [feeds]), backend="reference").run(
        None, feeds
    )
    np.testing.assert_allclose(got, 1.125)


@pytest.mark.parametrize("mode", MODES)
def test_excluded_nodes_keep_their_weights(mode):
    model, feeds = tied_transformer()
    proto = proto_of(quantized(model, mode, [feeds], exclude=["f"]))
    assert {"up", "down"} & {tensor.name for tensor in proto.graph.initializer} == {"down"}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["static"], {}, "takes its ranges from data"),
        (["static", []], {}, "data is empty"),
        (["static", "photos"], {}, "iterable of feeds"),
        (["static", [{"x": np.full((1, 40), np.nan, np.float32)}]], {}, "item 1 .* NaN"),
        (["static", [{"x": draw(1, 40)}, {"x": draw(1, 3)}]], {}, "item 2"),
        (["static", [{"z": draw(1, 40)}]], {}, '"z"'),
        (["int4"], {"block_size": 24}, "block size is 24"),
        (["static", [{}]], {"percentile": 0.999}, "percentile is 0.999"),
        (["int3"], {}, "int4"),
        ([], {"exclude": ["Gem"]}, 'Did you mean "Gemm"'),
        ([], {"exclude": ["Gemm"]}, "nothing to quantise"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(arguments, options, message):
    model = product(draw(40, 8))
    before = model.to_bytes()
    with pytest.raises(sard.Error, match=message):
        model.quantize(*arguments, **options)
    assert model.to_bytes() == before


def test_data_must_fit_the_weights_where_the_input_is_open():
    model = build(
        "(float[n, k] x) => (float[n, 8] y) { y = Gemm(x, w, b) }", w=draw(40, 8), b=draw(8)
    )
    with pytest.raises(sard.ShapeError, match="item 1"):
        model.quantize("int4", [{"x": draw(2, 3)}])


def test_an_exception_in_the_data_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        product(draw(40, 8)).quantize("static", ({"x": draw(1, 40) * (1 // n)} for n in (1, 0)))


def test_a_model_that_sard_cannot_run_is_quantized_all_the_same():
    proto = proto_of(product(draw(40, 8)))
    proto.opset_import.add(domain="custom", version=1)
    proto.graph.node.add(op_type="Mystery", domain="custom", input=["y"], output=["z"])
    proto.graph.output[0].name = "z"
    summary = sard.load(proto.SerializeToString()).quantize()
    assert summary.quantized == {"Gemm": 1} and "Mystery" in summary.unmeasured


def test_the_command_reads_folders_of_images_and_arrays(tmp_path):
    photos, out = tmp_path / "photos", tmp_path / "out.onnx"
    (photos / "sevens").mkdir(parents=True)
    shutil.copy(DIGITS / "digit.png", photos / "sevens" / "A.PNG")
    np.save(photos / "stack.npy", np.abs(draw(3, 1, 8, 8)))
    np.savez_compressed(photos / "named.npz", image=np.abs(draw(2, 1, 8, 8)))
    for ignored in ("._A.PNG", "notes.txt"):
        (photos / ignored).write_text("not data")
    arguments = ["quantize", DIGITS / "digits.onnx", "-o", out, "--mode", "static"]
    summary = report(*arguments, "--data", photos, "--mean", "0.1")
    assert summary["calibration_runs"] == summary["measured_runs"] == 6
    assert summary["outputs"][0]["relative_error"] < 0.1
    onnx.checker.check_model(out, full_check=True)
    assert "in 3 run" in command(*arguments, "--data", f"image={photos / 'stack.npy'}")

    out.unlink()
    np.save(photos / "wrong.npy", draw(1, 1, 5, 5))
    assert "wrong.npy" in command(*arguments, "--data", photos, status=1)
    assert "--data" in command(*arguments, status=2)
    assert "int4" in command(*arguments, "--data", photos, "--block-size", 32, status=2)
    assert not out.exists()


def test_progress_shows_on_a_terminal_alone():
    script = f"""if True:
        import time, sard
        model = sard.load({str(DIGITS / "digits.onnx")!r})
        model.quantize("static", (time.sleep(0.15) or model.random_inputs() for _ in "a"))"""
    ours, theirs = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=theirs, check=True)
    assert b"calibrating" in os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


def test_the_command_says_what_to_do_about_a_large_error(tmp_path):
    weights = draw(64, 64)
    weights[0] = 1e4  # It takes all of the range, and meets only zeros.
    build("(float[1, 64] x) => (float[1, 64] y) { y = MatMul(x, w) }", w=weights).save(
        tmp_path / "m.onnx"
    )
    arguments = ["quantize", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx"]
    assert "--exclude" not in command(*arguments)
    np.save(tmp_path / "x.npy", draw(1, 64) * (np.arange(64) > 0))
    assert "--exclude" in command(*arguments, "--data", tmp_path / "x.npy")
