"""Inferred shapes are exact where they can be, and never false."""

import numpy as np
import onnx
import pytest
from onnx import parser
from onnx_cases import FOLDERS, read_case

import sard


def model_of(text, opset=18):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]> {text}')


def inferred(proto, **options):
    model = sard.load(proto.SerializeToString())
    model.infer_shapes(**options)
    return onnx.load_from_string(model.to_bytes())


def sizes(type):
    """None if the rank is unknown. A size is a number, a name, or ""."""
    if not type.tensor_type.HasField("shape"):
        return None
    dims = type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") else d.dim_param for d in dims]


def shapes(graph):
    return {v.name: sizes(v.type) for v in [*graph.input, *graph.value_info, *graph.output]}


def innermost(type):
    kind = type.WhichOneof("value")
    return innermost(getattr(type, kind).elem_type) if kind[:3] in ("seq", "opt") else type


def tensors(value):
    if isinstance(value, list):
        return [tensor for item in value for tensor in tensors(item)]
    return [] if value is None else [value]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_onnx_case(folder):
    proto = onnx.load(folder / "model.onnx")
    del proto.graph.value_info[:]
    for output in proto.graph.output:
        innermost(output.type).tensor_type.ClearField("shape")
    ours = inferred(proto, strict=True).graph.output
    theirs = onnx.shape_inference.infer_shapes(proto, data_prop=True).graph.output

    for our, their, value in zip(ours, theirs, read_case(folder)[1], strict=True):
        got, rival = sizes(innermost(our.type)), sizes(innermost(their.type))
        real = [list(np.shape(tensor)) for tensor in tensors(value)]
        for shape in real if got is not None else []:
            assert [
                n if isinstance(d, str) else d for d, n in zip(got, shape, strict=True)
            ] == shape
        if rival is not None and all(len(shape) == len(rival) for shape in real):
            assert got is not None
            for axis, size in enumerate(rival):
                if isinstance(size, int) and all(shape[axis] == size for shape in real):
                    assert got[axis] == size


LOOP = """g (float[n, 2] x, int64 trips) => (float[?, ?] y, float[?, ?, ?] all) {
  y, all = Loop(trips, "", x) <body = b (int64 i, bool c, float[1, 2] v) => (bool c, w, e) {
    w = Concat <axis = 0> (v, x)  e = Neg(x) }> }"""
PICK = """<domain: "my", opset_import: ["": 18]> Pick (a) => (b) { b = NonZero(a) }"""

CASES = {
    "convolution arithmetic": (
        """g (float[n, 1, h] x, float[1, 1, 3] w) => (y) {
          t = Conv <pads = [1, 1], strides = [2]> (x, w)
          y = MaxPool <kernel_shape = [3], pads = [1, 1], strides = [2]> (t) }""",
        {"t": ["n", 1, "(h + 1)//2"], "y": ["n", 1, "(h + 3)//4"]},
    ),
    "a slice that may be clamped": (
        """g (float[seq] x, float[512] table) => (y) <int64[1] zero = {0}> {
          s = Shape(x)  t = Slice(table, zero, s)  y = Add(t, x) }""",
        {"t": ["min(seq, 512)"], "y": ["seq"]},
    ),
    "scales that are folded": (
        """g (float[n, h] x) => (y) <float[2] half = {0.5, 1}> {
          scales = Add(half, half)  y = Resize(x, "", scales) }""",
        {"y": ["n", "2*h"]},
    ),
    "expressions are read back, but hyphens are names": (
        """g (float["p + s", "a-b"] x, float[p, "a-b"] z) => (y) {
          y = Concat <axis = 0> (x, z) }""",
        {"y": ["2*p + s", "a-b"]},
    ),
    "placeholders are not equal": (
        """g (float["None", "None", -1] x) => (y) { y = Transpose(x) }""",
        {"x": [f"unknown_{i}" for i in (0, 1, 2)], "y": [f"unknown_{i}" for i in (2, 1, 0)]},
    ),
    "a default may be overridden": (
        "g (float[6] x, int64[2] s = {2, 3}) => (y) { y = Reshape(x, s) }",
        {"y": ["unknown_0", "unknown_1"]},
    ),
    "stale declarations and unsorted nodes": (
        "g (float[n] x) => (float[1] y) <float[7, 7] t, float[1] gone> { y = Neg(t) t = Relu(x) }",
        {"t": ["n"], "y": ["n"], "gone": None},
    ),
    "past an unknown operator": (
        "g (float[n] x) => (y) <float[n, 4] t> { t = my.Op(x)  y = Transpose(t) }",
        {"y": [4, "n"]},
    ),
    "each call has its own unknowns": (
        """g (float[unknown_0] x, float[3] z) => (y) {
          a = my.Pick(x)  b = my.Pick(z)  y = Concat <axis = 1> (a, a, b) }"""
        + PICK,
        {"a": [1, "unknown_1"], "b": [1, "unknown_2"], "y": [1, "2*unknown_1 + unknown_2"]},
    ),
    "values pass through calls, and inputs may be left out": (
        """g (float[n, 3] x) => (y) { s = my.Size(x)  y = ConstantOfShape(s) }
        <domain: "my", opset_import: ["": 18]> Size (a, low) => (b) {
          c = Clip(a, low)  b = Shape(c) }""",
        {"y": ["n", 3]},
    ),
    "branches": (
        """g (float[n, 2] x, bool c) => (y) { y = If(c) <
          then_branch = a () => (p) { p = Neg(x) },
          else_branch = b () => (q) { q = Concat <axis = 1> (x, x) }> }""",
        {"y": ["n", "unknown_0"]},
    ),
    "a carried value that grows": (LOOP, {"y": ["unknown_0", 2], "all": ["unknown_1", "n", 2]}),
}


@pytest.mark.parametrize("name", CASES)
def test_shape(name):
    text, want = CASES[name]
    once = inferred(model_of(text))
    assert {value: shapes(once.graph).get(value) for value in want} == want
    assert shapes(inferred(once).graph)["y"] == shapes(once.graph)["y"]


def test_subgraphs_get_shapes_that_hold_in_every_iteration():
    body = shapes(inferred(model_of(LOOP)).graph.node[0].attribute[0].g)
    assert body["e"] == ["n", 2]
    assert body["v"][0].startswith("unknown_")
    assert body["w"] == [f"n + {body['v'][0]}", 2]


def test_fixed_dims():
    proto = model_of('g (float[batch, "2*h"] x) => (float[batch, ?] y) { y = Relu(x) }')
    assert shapes(inferred(proto, dims={"batch": 4, "h": 3}).graph) == {"x": [4, 6], "y": [4, 6]}
    with pytest.raises(sard.InputError, match='Did you mean "batch"'):
        inferred(proto, dims={"batchh": 4})


def test_strict_stops_where_lenient_goes_on():
    proto = model_of("g (float[2] x, float[3] z) => (y) { bad = Add(x, z)  y = Neg(x) }")
    assert shapes(inferred(proto).graph) == {"x": [2], "z": [3], "y": [2]}
    with pytest.raises(sard.ShapeError, match=r'"bad".*broadcast'):
        inferred(proto, strict=True)


def test_doubling_functions_are_refused_at_once():
    header = '<domain: "my", opset_import: ["": 18, "my": 1]>'
    bodies = ["y = Sin(x)", *(f"t = my.f{i}(x) y = my.f{i}(t)" for i in range(40))]
    functions = " ".join(f"{header} f{i} (x) => (y) {{ {b} }}" for i, b in enumerate(bodies))
    with pytest.raises(sard.LimitError, match="max_nodes"):
        inferred(model_of("g (float[2] x) => (y) { y = my.f40(x) }" + functions))


def test_nested_loops_do_not_take_exponential_time():
    body = "w0 = Concat <axis = 0> (x, x)"
    for i in range(1, 25):
        body = f"""w{i} = Loop(trips, "", x) <body = b (int64 i{i}, bool c{i}, float[?] v{i}) =>
          (bool c{i}, float[?] w{i - 1}) {{ {body} }}>"""
    proto = model_of(f"g (float[2] x, int64 trips) => (w24) {{ {body} }}")
    (output,) = inferred(proto).graph.output
    assert output.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    assert sizes(output.type) in (None, ["unknown_0"])
