import copy
import pickle

import numpy as np
import onnx
import pytest

import sard
from sard import Attribute, AttributeType, Dim, Graph, Node, StoredTensor, ValueInfo, ValueType
from support.onnx_cases import FOLDERS

X = np.array([[1, -2, 3]], np.float32)


def run(model):
    return sard.Session(model).run(None, {"x": X})[0].tolist()


def rich_model():
    tensor = StoredTensor(np.float32([1, 2]), "t")
    sparse = sard.SparseTensor(tensor, StoredTensor([0, 2]), [3])
    type = ValueType("float", ["n", None, 3], denotation="IMAGE", dim_denotations=["a", "", "c"])
    nested = ValueType.optional(ValueType.sequence(ValueType.map("string", type)))
    singles = [1, 0.1, "é", tensor, sparse, Graph(name="inner"), nested]
    values = singles + [[value, value] for value in singles]
    node = Node("Op", ["a", None], ["b"], {f"a{i}": x for i, x in enumerate(values)}, domain="d")
    node.doc, node.metadata["key"], node.overload = "doc", "value", "second"
    opaque = ValueType(kind="opaque", opaque_domain="d", opaque_name="thing")
    graph = Graph([node], [ValueInfo("a", type)], [ValueInfo("b", opaque)], [tensor])
    graph.initializers.append(StoredTensor(["one", "two"], "words"))
    graph.sparse_initializers.append(sparse)
    graph.value_info.append(ValueInfo("s", ValueType("int8", [2], kind="sparse_tensor")))
    graph.quantization_annotations.append(sard.QuantizationAnnotation("a", {"SCALE": "t"}))
    body = Node("Elu", ["a"], ["b"], [Attribute("alpha", type="float", reference="k")])
    function = sard.Function("Op", "d", ["a"], ["b"], [body], [sard.Opset("", 21)])
    function.attribute_defaults.append(Attribute("k", 2.0))
    training = sard.TrainingInfo(algorithm=Graph(name="step"), update_bindings={"t": "u"})
    return sard.Model(
        graph, {"": 21, "d": 1}, functions=[function], training_info=[training], metadata={"k": "v"}
    )


def test_onnx_reads_what_was_built():
    proto = onnx.load_from_string(rich_model().to_bytes())
    attributes = proto.graph.node[0].attribute
    assert sorted(attribute.type for attribute in attributes) == list(range(1, 15))
    assert (attributes[0].i, attributes[2].s) == (1, "é".encode())
    assert list(proto.graph.node[0].input) == ["a", ""]
    dims = proto.graph.input[0].type.tensor_type.shape.dim
    assert [dim.WhichOneof("value") for dim in dims] == ["dim_param", None, "dim_value"]
    assert dims[2].denotation == "c"
    assert proto.functions[0].node[0].attribute[0].ref_attr_name == "k"
    assert proto.training_info[0].update_binding[0].value == "u"
    assert proto.ir_version == 10


@pytest.mark.parametrize(
    "clone", [sard.Model.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_copy_is_equal_and_separate(clone):
    model = rich_model()
    other = clone(model)
    assert other == model
    assert other.to_bytes() == model.to_bytes()
    other.graph.nodes[0]["a5"].name = "changed"
    assert other != model


def test_a_trip_through_python_loses_nothing():
    for folder in FOLDERS[::10]:
        content = (folder / "model.onnx").read_bytes() + b"\xf8\x07\x01"  # An unknown field.
        model = sard.load(content)
        assert model.graph.outputs
        assert onnx.load_from_string(model.to_bytes()) == onnx.load_from_string(content), folder


def test_a_repeated_key_and_an_unknown_type_reach_the_checker(mlp):
    proto = onnx.load_from_string(mlp.to_bytes())
    for _ in range(2):
        proto.metadata_props.add(key="twice", value="x")
    proto.graph.initializer[0].data_type = 99
    model = sard.load(proto.SerializeToString())
    assert model.graph.initializers[0].element_type == 99
    report = "\n".join(map(str, model.findings()))
    assert "twice" in report
    assert "99" in report


def test_a_node_stays_itself_while_its_list_changes(mlp):
    product, relu = mlp.graph.nodes
    mlp.graph.nodes[:0] = [Node("Identity", ["x"], [f"x{i}"]) for i in range(100)]
    del mlp.graph.nodes[:99]
    relu.op_type = "Neg"
    assert run(mlp) == [[-2, 4]]
    mlp.graph.nodes.remove(product)
    product.name = "gone"
    assert [node.name for node in mlp.graph.nodes] == ["", "relu"]


def test_parts_stay_live_through_a_rewrite(mlp):
    graph, nodes, relu = mlp.graph, mlp.graph.nodes, mlp.graph.nodes[1]
    dead = Node("Abs", ["x"], ["unused"])
    nodes.insert(0, dead)
    mlp.optimize()
    mlp.infer_shapes()
    assert mlp.graph is graph
    assert graph.nodes is nodes
    assert len(nodes) == 2
    assert dead.op_type == "Abs"
    relu.op_type = "Neg"
    assert run(mlp) == [[-2, 4]]


def test_an_object_in_two_places_is_not_rewritten_twice(mlp):
    names = ["h"]
    mlp.graph.nodes[1].inputs = names
    mlp.graph.nodes.append(Node("Neg", [], ["z"]))
    mlp.graph.nodes[2].inputs = names
    mlp.graph.outputs.append(ValueInfo("z"))
    mlp.rename({"h": "hidden"})
    mlp.graph.nodes[2].inputs[0] = "x"
    assert mlp.graph.nodes[1].inputs == ["hidden"]


def test_sessions_and_models_take_copies(mlp):
    weights = np.ones((3, 2), np.float32)
    session, other = sard.Session(mlp), sard.Model(mlp.graph, 21)
    mlp.graph.initializers[0].assign(weights)
    weights[...] = 0
    assert run(mlp) == [[2, 2]]
    assert run(other) == session.run(None, {"x": X})[0].tolist() == [[2, 0]]
    assert not mlp.graph.initializers[0].numpy().flags.writeable


def test_a_field_can_be_set_before_any_is_read(mlp):
    mlp.doc = "changed"
    assert sard.load(mlp.to_bytes()).doc == "changed"
    with pytest.raises(AttributeError):
        mlp.docs = "misspelled"


def test_attributes_by_name():
    node = Node("Op", attributes={"alpha": 0.5, "pads": (1, 2), "left_out": None})
    node["alpha"], node["axis"] = 1, np.int64(-1)
    del node["pads"]
    assert [(x.name, x.type, x.value) for x in node.attributes] == [
        ("alpha", AttributeType.FLOAT, 1),
        ("axis", AttributeType.INT, -1),
    ]
    assert Attribute("a", [1, 2.5]).type == AttributeType.FLOATS
    assert Attribute("a", [], "strings").value == []
    with pytest.raises(sard.InputError, match="cannot hold"):
        Attribute("a", [1, "b"])


def test_a_wrong_field_is_named(mlp):
    mlp.graph.nodes[0].inputs = "x"
    with pytest.raises(sard.InputError, match=r"Graph\.nodes: Node\.inputs: got 'x'.*Give a list"):
        mlp.check()


def test_a_graph_that_holds_itself_is_refused(mlp):
    mlp.graph.nodes[0]["body"] = mlp.graph
    with pytest.raises(RecursionError):
        mlp.to_bytes()


def test_dimensions_do_arithmetic():
    n = Dim("n")
    assert 6 * n // (2 * n) == 3
    assert (n + 1) - n == 1
    assert ((n + 1) // 2).substitute({"n": 5}) == 3
    assert sard.parse_dim("n + n") == 2 * n == pickle.loads(pickle.dumps(2 * n))
    assert {n: 1}["n"] == 1
    assert Dim() != Dim()
    assert (sard.broadcast_dim(1, n), sard.unify_dim(2, 3), sard.max_dim(0, n)) == (n, None, n)


def test_types_merge_and_unite():
    a, b = ValueType("float", [2, None]), ValueType(np.float32, [None, 3])
    assert a.merge(b).shape == (2, 3)
    assert a.union(b).shape == (None, None)
    assert a.merge(ValueType("int8")) is None
    assert str(ValueType.of(X)) == "float[1, 3]"


def test_sparse_tensors_become_dense():
    assert rich_model().graph.sparse_initializers[0].numpy().tolist() == [1, 0, 2]


def test_parts_are_written_and_read(mlp):
    graph, function = mlp.graph, rich_model().functions[0]
    parts = [mlp, graph, graph.nodes[0], graph.initializers[0], graph.inputs[0].type, function]
    for part in [*parts, Attribute("a", [1.5])]:
        assert type(part).from_text(part.to_text()) == part
    for part in [*parts, graph.inputs[0], rich_model().graph.sparse_initializers[0]]:
        assert type(part).from_bytes(part.to_bytes()) == part
    assert onnx.NodeProto.FromString(graph.nodes[1].to_bytes()).op_type == "Relu"
    assert "y = Relu" in str(mlp)


def test_values_are_written_and_read(tmp_path):
    assert onnx.SequenceProto.FromString(sard.value_to_bytes([X, X])).tensor_values[1].dims == [
        1,
        3,
    ]
    assert sard.value_from_bytes(sard.value_to_bytes({"a": 1.5}), "map") == {"a": 1.5}
    assert sard.value_from_bytes(sard.value_to_bytes(None), "optional") is None
    sard.save_npy(tmp_path / "x.npy", X.astype(sard.ElementType.BFLOAT16.dtype))
    sard.save_npz(tmp_path / "x.npz", {"x": X})
    assert np.load(tmp_path / "x.npy").tolist() == X.tolist()
    assert sard.load_tensors(tmp_path / "x.npz")["x"].tolist() == X.tolist()


def test_random_inputs_fit(mlp):
    assert mlp.random_inputs(dims={"batch": 5})["x"].shape == (5, 3)
    assert mlp.random_inputs(given={"x": [[1, 2, 3]]})["x"].dtype == np.float32


def test_a_subclass_is_rewritten_too(mlp):
    model = type("Mine", (sard.Model,), {})(mlp.graph, 21)
    graph = model.graph
    model.rename({"y": "z"})
    assert graph.outputs[0].name == "z"
