import random
import re

import numpy as np
import onnx
import pytest
from model_files import W, dense, from_text
from onnx import helper, numpy_helper
from onnx_cases import MODEL_FILES

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'


def essence(message):
    """What the text syntax can hold: no defaults, no docs, and tensors as their bits."""
    if isinstance(message, onnx.TensorProto):
        array = numpy_helper.to_array(message)
        return (
            message.name,
            message.data_type,
            array.shape,
            array.tolist() if array.dtype == object else array.tobytes(),
        )
    if isinstance(message, float):
        return message.hex()
    if hasattr(message, "append"):
        return [essence(item) for item in message]
    if not hasattr(message, "ListFields"):
        return message
    return {
        field.name: essence(value)
        for field, value in message.ListFields()
        if field.name not in ("doc_string", "denotation") and (value or field.name == "dim_value")
    }


def parse(text):
    return onnx.load_from_string(
        sard.load(text if isinstance(text, bytes) else text.encode()).to_bytes()
    )


@pytest.fixture
def printed(tmp_path):
    def to_text(model):
        sard.load(model.SerializeToString()).save(tmp_path / "m.onnxtxt")
        return (tmp_path / "m.onnxtxt").read_bytes()

    return to_text


def test_every_model_of_the_onnx_package_reads_back_in_both_parsers(printed):
    for path in MODEL_FILES:
        model = onnx.load(path)
        text = printed(model)
        assert essence(parse(text)) == essence(model), path
        if not re.search(rb"\de-(3[89]|4\d)", text):  # onnx.parser refuses subnormal floats.
            assert essence(onnx.parser.parse_model(text.decode())) == essence(model), path


def test_what_onnx_prints_means_the_same_to_both_parsers():
    compared = 0
    for path in MODEL_FILES[::3]:
        text = onnx.printer.to_text(onnx.load(path))
        try:
            expected = onnx.parser.parse_model(text)
            got = parse(text)
        except onnx.parser.ParseError:  # It cannot read all that it prints.
            continue
        except sard.FormatError as error:  # It prints no elements for the small types.
            assert "the tensor's elements" in str(error), path
            continue
        # Its parser leaves an integer beside a float that is printed without a point.
        for attribute in (a for node in expected.graph.node for a in node.attribute):
            if attribute.type == attribute.FLOAT:
                attribute.ClearField("i")
        assert essence(got) == essence(expected), path
        compared += 1
    assert compared > 400


def test_rare_parts_read_back(printed):
    model = dense()
    graph, node = model.graph, model.graph.node[0]
    graph.name, node.name = "inf", 'a "b" \\ \r\n\0é'
    node.domain, node.op_type, node.overload = "my-org.ops", "nn::op", "v 2"
    node.output.extend(["", "float", ""])
    for type in set(onnx.TensorProto.DataType.values()) - {0, 8, 9}:
        size = len(
            numpy_helper.from_array(np.ones(8, helper.tensor_dtype_to_np_dtype(type))).raw_data
        )
        graph.initializer.add(
            name=str(type), data_type=type, dims=[8], raw_data=random.Random(type).randbytes(size)
        )
    floats = np.array(
        [0x7FC00000, 0xFFC00000, 0x7F800001, 0xFFC12345, 0xFF800000, 0x80000000, 1], np.uint32
    )
    graph.initializer.append(numpy_helper.from_array(floats.view(np.float32), "seq"))
    graph.initializer.append(
        numpy_helper.from_array(np.array([0x7FF0000000000001]).view(float), "d")
    )
    graph.initializer.append(helper.make_tensor("s", 8, [2], [b"", b'"\n']))
    sparse = helper.make_sparse_tensor(
        helper.make_tensor("p", 1, [1], [2]), helper.make_tensor("i", 7, [1], [3]), [4]
    )
    graph.sparse_initializer.append(sparse)
    tensor_type = helper.make_tensor_type_proto(1, ["(h + 1)//2", None, -1, "n"])
    graph.value_info.add(name="opaque").type.opaque_type.name = "thing"
    graph.value_info.add(name="int8")
    graph.value_info.add(name="m", type=helper.make_map_type_proto(8, tensor_type))
    graph.value_info.add(name="u", type=helper.make_tensor_type_proto(0, None))
    values = [
        1,
        1.0,
        "",
        [1],
        [1e30],
        [""],
        sparse,
        [sparse],
        tensor_type,
        [tensor_type],
        sparse.values,
        [sparse.values],
        dense().graph,
        [dense().graph] * 2,
    ]
    node.attribute.extend(helper.make_attribute(f"a-{i}", value) for i, value in enumerate(values))
    node.attribute.add(name="none", type=onnx.AttributeProto.INTS)
    node.attribute.add(name="passed", type=onnx.AttributeProto.INTS, ref_attr_name="x y")
    model.functions.add(
        name="f",
        domain="d",
        overload="o",
        input=["map"],
        attribute=["x y"],
        attribute_proto=node.attribute[:3],
        node=[node],
        value_info=graph.input,
    )
    helper.set_model_props(model, {"key": "value"})
    assert essence(parse(printed(model))) == essence(model)


def test_text_as_people_type_it():
    graph = """g (float[n] x, float[2] w = {1, 2.5e0}) => (y)  # The "main" graph.
        { y, , z = Op (x, , w) <s = "two
        lines", k = float {3}, t = seq(int64[]), f = [1.5, 2], e = -inf> }"""
    expected = parse(HEADER + graph)
    assert parse((HEADER + "g () => () {  # Old Mac\n}").replace("\n", "\r")).graph.name == "g"
    assert expected.graph.node[0].attribute[3].floats == [1.5, 2]
    assert essence(expected) == essence(from_text(graph))
    assert parse("\ufeff" + (HEADER + graph).replace("\n", "\r\n")) == expected


def test_text_finds_external_data_beside_it(tmp_path):
    (tmp_path / "w.bin").write_bytes(W.tobytes())
    (tmp_path / "m.txt").write_text(
        HEADER + 'g () => (w) <float[16,32] w = ["location": "w.bin"]> {}'
    )
    np.testing.assert_array_equal(sard.load(tmp_path / "m.txt").graph.initializers[0].numpy(), W)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        ("g (flaot[2] x) => (y) {}", 'line 2, column 4: expected a type.*"flaot'),
        ('g (x) => (y) {\n  "é" = Relu(x\n}', "line 4, column 1: expected the name of an input"),
        ('g (x) => (y) {\n  "é" = Relu x }', r"line 3, column 14: expected '\('"),
        ("g (x) => (y) { y = Relu(x)", "the text ends"),
        ('g (x) => (y) { y = Op <s = "a> (x) }', "line 2, column 28: this string does not end"),
        ("g (x) => (y) { y = Op <k = []> (x) }", "an empty list needs a type"),
        ("g (x) => (y) { y = Op <k = 9223372036854775808> (x) }", "out of range"),
        ("g () => (y) <float[2] y = {...}> {}", "left out"),
        ("g () => (y) <float[n] y = {1}> {}", "fixed sizes"),
        ("g () => (y) <int8 y = {300}> {}", "300 does not fit int8"),
        ("g () => (y) <float16 y = {1.5}> {}", "bits of a float16"),
    ],
)
def test_errors_give_the_place_and_the_cause(graph, message):
    with pytest.raises(sard.FormatError, match=message):
        parse(HEADER + graph)


@pytest.mark.parametrize(
    "text", ["g () => (y) { y = If <b = " * 5000, "g (" + "seq(" * 5000], ids=["graphs", "types"]
)
def test_nesting_is_limited(text):
    with pytest.raises(sard.LimitError, match="more than 64 deep"):
        parse(HEADER + text)
