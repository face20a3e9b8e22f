"""Each weight is read once and held once, and a second plan gets it back from its packed form."""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt
import onnx
import pytest
from onnx import helper, numpy_helper

import sard

RNG = np.random.default_rng(0)
Arrays = dict[str, npt.NDArray[Any]]


def floats(*shape: int, dtype: npt.DTypeLike = "f") -> npt.NDArray[Any]:
    return RNG.standard_normal(shape).astype(dtype)


def codes(dtype: npt.DTypeLike, *shape: int) -> npt.NDArray[Any]:
    info = ml_dtypes.iinfo(dtype)
    return RNG.integers(info.min, info.max + 1, shape).astype(dtype)


def model_of(nodes: str, inputs: Arrays, weights: Arrays) -> onnx.ModelProto:
    header = '<ir_version: 11, opset_import: ["": 23, "com.microsoft": 1]>'
    model = onnx.parser.parse_model(f"{header} g () => (y) {{ {nodes} }}")
    for name, array in inputs.items():
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(helper.make_tensor_value_info(name, element_type, array.shape))
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


DEQUANTIZED = "d = DequantizeLinear<axis = {}, block_size = {}>(w, s) y = Gemm<transB = {}>(x, d)"
# The nodes, x and the weights. Sizes are awkward, and take several pieces to read.
LAYERS: dict[str, tuple[str, npt.NDArray[Any], Arrays]] = {
    "rows": ("y = MatMul(x, w)", floats(2, 301), {"w": floats(301, 411)}),
    "columns": ("y = Gemm<transB = 1>(x, w)", floats(2, 301), {"w": floats(411, 301)}),
    "both ways": (
        "t = MatMul(x, w) y = Gemm<transB = 1>(t, w)",
        floats(2, 301),
        {"w": floats(301, 411)},
    ),
    "turned": ("t = Transpose(w) y = MatMul(x, t)", floats(2, 301), {"w": floats(411, 301)}),
    "conv": ("y = Conv<group = 2>(x, w)", floats(1, 26, 3, 2), {"w": floats(70, 13, 3, 2)}),
    "conv transpose": (
        "y = ConvTranspose<group = 2>(x, w)",
        floats(1, 26, 1, 1),
        {"w": floats(26, 35, 3, 2)},
    ),
    "gru": (
        'y = GRU<hidden_size = 37, direction = "bidirectional">(x, w, r)',
        floats(3, 1, 21),
        {"w": floats(2, 111, 21), "r": floats(2, 111, 37)},
    ),
    "float16": ("y = MatMul(x, w)", floats(2, 301, dtype="e"), {"w": floats(301, 411, dtype="e")}),
    "bfloat16": (
        "y = Gemm<transB = 1>(x, w)",
        floats(2, 301, dtype=ml_dtypes.bfloat16),
        {"w": floats(411, 301, dtype=ml_dtypes.bfloat16)},
    ),
    "int4 rows": (
        DEQUANTIZED.format(0, 16, 0),
        floats(1, 1000),
        {"w": codes(ml_dtypes.int4, 1000, 410), "s": floats(63, 410)},
    ),
    "int8 columns": (
        DEQUANTIZED.format(1, 32, 1),
        floats(1, 1000),
        {"w": codes("i1", 211, 1000), "s": floats(211, 32)},
    ),
    "n bits": (
        "y = com.microsoft.MatMulNBits<K = 512, N = 211, bits = 4, block_size = 32>(x, w, s)",
        floats(1, 512),
        {"w": codes("u1", 211, 16, 16), "s": floats(211, 16)},
    ),
    "int8 product": (
        "y = QLinearMatMul(x, s, z, w, s, z, t, z)",
        codes("u1", 2, 301),
        {"w": codes("u1", 301, 111), "s": np.array(1, "f"), "z": np.array(120, "u1")}
        | {"t": np.array(3000, "f")},
    ),
    "int8 conv": (
        "y = QLinearConv<group = 2>(x, s, z, w, s, z, t, z)",
        codes("i1", 1, 52, 3, 3),
        {"w": codes("i1", 70, 26, 3, 3), "s": np.array(1, "f"), "z": np.array(0, "i1")}
        | {"t": np.array(3000, "f")},
    ),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_defaults_come_back_bit_for_bit(tmp_path: Path, layer: str) -> None:
    nodes, x, weights = LAYERS[layer]
    weights = weights | {"spare": floats(1)}
    model = model_of(nodes, {"x": x} | weights, weights)
    # Only the second plan can take this branch, so the first holds no weight as it is.
    for name, weight in weights.items():
        model.graph.node.extend(
            onnx.parser.parse_graph(f"""g () => () {{
                set_{name} = Cast<to = 9>(spare)
                back_{name} = If(set_{name}) <
                  then_branch = a () => (p_{name}) {{ p_{name} = Identity({name}) }},
                  else_branch = b () => (q_{name}) {{ q_{name} = Constant() }}>
            }}""").node
        )
        otherwise = next(a.g for a in model.graph.node[-1].attribute if a.name == "else_branch")
        nothing = numpy_helper.from_array(np.zeros(0, weight.dtype))
        otherwise.node[0].attribute.append(helper.make_attribute("value", nothing))
        model.graph.output.add(name=f"back_{name}")
    model.graph.initializer[-1].CopyFrom(numpy_helper.from_array(np.float32([0]), "spare"))
    path = tmp_path / "m.onnx"
    onnx.save(model, path)
    session = sard.Session(path)
    os.truncate(path, 0)
    got = session.run(["y"], {"x": x})[0].astype("f")
    y, *returned = session.run(None, {"x": x, "spare": weights["spare"]})
    np.testing.assert_allclose(got, y.astype("f"), atol=0.01 * np.abs(got).max())
    for (name, weight), back in zip(weights.items(), returned, strict=True):
        assert back.astype("d").tolist() == weight.astype("d").tolist(), name


MEASURE = """if True:
    import pathlib, sys, numpy as np, sard
    def figure(file, key):
        lines = pathlib.Path("/proc/self", file).read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(key))
    idle, read = figure("status", "VmRSS"), figure("io", "rchar")
    session = sard.Session("m.onnx", threads=2)
    for rows in (2, 2, 1):  # The last takes a second plan.
        feeds = {"x": np.ones((2, 1024), sys.argv[1]), "z": np.ones((rows, 1), sys.argv[1])}
        session.run(None, feeds)
    print((figure("status", "VmHWM") - idle) * 1024, figure("io", "rchar") - read)
"""


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="A sanitizer holds freed memory.")
@pytest.mark.parametrize(
    ("layer", "dtype"),
    [
        ("MatMul(v{0}, w{0})", "f"),
        ("Gemm<transB = 1>(v{0}, w{0})", "f"),
        ("MatMul(v{0}, w{0})", "e"),
    ],
)
def test_weights_are_read_once_and_held_once(tmp_path: Path, layer: str, dtype: str) -> None:
    count = 64 // np.dtype(dtype).itemsize
    layers = " ".join(f"v{i + 1} = {layer.format(i)}" for i in range(count))
    weights = {f"w{i}": np.full((1024, 1024), 2**-10, dtype) for i in range(count)}
    inputs = {"x": np.ones((2, 1024), dtype), "z": np.ones((2, 1), dtype)}
    model = model_of(f"v0 = Add(x, z) {layers} y = Neg(v{count})", inputs, weights)
    for value in model.graph.input:
        value.type.tensor_type.shape.dim[0].dim_param = "n"
    onnx.save(model, tmp_path / "m.onnx")
    words = [sys.executable, "-B", "-c", MEASURE, dtype]
    held, read = map(int, subprocess.check_output(words, cwd=tmp_path).split())
    size = (tmp_path / "m.onnx").stat().st_size
    assert held < 1.5 * size
    assert read < 1.1 * size
