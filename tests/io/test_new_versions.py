"""What IR version 14 added, and models that are newer than sard."""

import subprocess

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import sard
from support import sard_command
from support.op_case import run_op

SIX_BITS = [ml_dtypes.float6_e2m3fn, ml_dtypes.float6_e3m2fn]
NEWER = b"""<ir_version: 15, opset_import: ["": 30]>
g (float[n] x) => (float[n] y) { t = Relu(x) y = Neg(t) }"""


@pytest.mark.parametrize("dtype", SIX_BITS)
def test_casts_to_six_bits(dtype):
    x = np.arange(-32, 32, 1 / 64, dtype=np.float32)
    (y,) = run_op("Cast", 28, [x], {"to": int(sard.ElementType.of(dtype))})
    assert y.tobytes() == x.astype(dtype).tobytes()
    np.testing.assert_array_equal(run_op("Cast", 28, [y], {"to": 1})[0], y.astype(np.float32))


@pytest.mark.parametrize("dtype", SIX_BITS)
@pytest.mark.parametrize("count", [1, 2, 3, 4, 63])
def test_six_bits_in_files(dtype, count):
    values = np.arange(64 - count, 64, dtype=np.uint8).view(dtype)
    raw = numpy_helper.from_array(values, "w")
    typed = onnx.TensorProto(
        name="w", data_type=raw.data_type, dims=[count], int32_data=values.view(np.uint8).tolist()
    )
    for tensor in (raw, typed):
        output = helper.make_tensor_value_info("w", raw.data_type, [count])
        proto = helper.make_model(helper.make_graph([], "g", [], [output], [tensor]))
        model = sard.load(proto.SerializeToString())
        assert onnx.load_from_string(model.to_bytes()) == proto
        assert onnx.parser.parse_model(model.to_text()).graph.initializer[0] == typed
        for copy in (model, sard.load(model.to_text().encode())):
            assert sard.Session(copy).run(None, {})[0].tobytes() == values.tobytes()


@pytest.mark.parametrize(("elements", "fault"), [("1, 2, 3", "has 3 elements"), ("64", "not fit")])
def test_faulty_six_bits(elements, fault):
    text = f"""<ir_version: 14, opset_import: ["": 29]>
        g () => (float6e2m3[4] w) <float6e2m3[4] w = {{{elements}}}> {{}}"""
    with pytest.raises(sard.Error, match=fault):
        sard.load(text.encode()).check()


@pytest.mark.parametrize("name", ["", "Handle", "com.example,a.Handle"])
def test_opaque_types_as_onnx_writes_them(name):
    text = (
        f'<ir_version: 14, opset_import: ["": 29]> g (opaque({name}) x) => (opaque({name}) x) {{}}'
    )
    model = sard.load(text.encode())
    for proto in (
        onnx.load_from_string(model.to_bytes()),
        onnx.parser.parse_model(model.to_text()),
    ):
        opaque = proto.graph.input[0].type.opaque_type
        assert f"{opaque.domain},{opaque.name}".lstrip(",") == name


def test_a_newer_model_is_described_but_not_run():
    with pytest.warns(UserWarning, match="opset 30"):
        model = sard.load(NEWER)
    assert {finding.severity for finding in model.findings()} == {"warning"}
    assert onnx.load_from_string(model.to_bytes()).opset_import[0].version == 30
    for use in (sard.Session, lambda m: m.convert(21), sard.Model.optimize, sard.Model.inline):
        with pytest.raises(sard.UnsupportedError, match="assume_newest_opset"):
            use(model)


@pytest.mark.parametrize(("opset", "is_sound"), [(129, True), (130, False)])
def test_an_opset_that_is_decades_ahead_is_a_fault(opset, is_sound):
    with pytest.warns(UserWarning):
        model = sard.load(NEWER.replace(b"30", b"%d" % opset))
    assert any("far past" in finding.message for finding in model.findings()) != is_sound


def test_a_newer_model_runs_on_request():
    model = sard.load(NEWER, assume_newest_opset=True)
    assert sard.Session(model).run(None, {"x": np.float32([-1, 2])})[0].tolist() == [0, -2]
    assert not model.findings()


@pytest.mark.parametrize("node", ["Relu<new = 1>(x)", "Unheard(x)"])
def test_what_may_be_new_is_only_a_warning(node):
    with pytest.warns(UserWarning):
        model = sard.load(NEWER.replace(b"Relu(x)", node.encode()))
    assert any("by the newest opset" in finding.message for finding in model.findings())


def test_the_commands_take_a_newer_model(tmp_path):
    path = tmp_path / "newer.onnxtxt"
    path.write_bytes(NEWER)
    for command in (["check"], ["info"], ["print"], ["report", "-o", tmp_path / "page.html"]):
        done = subprocess.run(["sard", *command, path], capture_output=True, text=True, check=True)
        assert "imports opset 30" in done.stderr
    convert = ["convert", path, "--opset", "21", "-o", tmp_path / "old.onnx"]
    assert "--assume-newest-opset" in sard_command.sard(*convert, status=1)
    sard_command.sard(*convert, "--assume-newest-opset")
    assert onnx.load(tmp_path / "old.onnx").opset_import[0].version == 21
