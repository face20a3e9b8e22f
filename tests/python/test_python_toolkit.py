"""Each job is reachable from Python. The layers' own tests go into depth."""

import numpy as np
import pytest

import sard
from sard import Attribute, Dim, Node, StoredTensor, ValueInfo, ValueType

X = np.array([[1, -2, 3]], np.float32)
FLOATS = ValueType("float", ["n", 3])
TWICE = sard.Function(
    "Twice", "my", ["a"], ["b"], [Node("Add", ["a", "a"], ["b"])], [sard.Opset("", 21)]
)


def run(model, **feeds):
    return [output.tolist() for output in sard.Session(model).run(None, feeds)]


def op_types(model):
    return [node.op_type for node in model.graph.nodes]


def test_check_raises_on_faults_and_findings_lists_them(mlp):
    mlp.graph.initializers.append(StoredTensor(X, "unused"))
    mlp.check()
    assert [finding.severity for finding in mlp.findings()] == ["warning"]
    mlp.graph.initializers[0].assign(X)
    mlp.check(shapes=False)
    fault = mlp.findings()[0]
    assert (fault.severity, fault.kind) == ("error", sard.ShapeError)
    assert "product" in fault.path[0]
    assert fault.message in str(fault)
    with pytest.raises(sard.ShapeError, match="product"):
        mlp.check()


def test_checks_each_kind_of_part(mlp):
    tensor = StoredTensor(X, "t")
    sparse = sard.SparseTensor(StoredTensor(X[0], "s"), StoredTensor([0, 1, 2]), [4])
    node, value = mlp.graph.nodes[0], ValueInfo("v", FLOATS)
    for part in (mlp, mlp.graph, node, TWICE, Attribute("a", 1), value, tensor, sparse, [X], None):
        sard.check(part, opsets=21)
    tensor.dims, sparse.dims = [7], [2]
    for part in (Node("Relu", [], ["y"]), ValueInfo("v"), tensor, sparse, [X, X.astype(int)]):
        with pytest.raises(sard.Error):
            sard.check(part)
    assert sard.findings(Node("Gelu", ["x"], ["y"]), opsets=13)


def test_infers_in_place_or_beside_the_model(mlp):
    mlp.graph.value_info.clear()
    mlp.graph.nodes.append(Node("Shape", ["y"], ["shape"]))
    inference = mlp.infer()
    assert not mlp.graph.value_info
    assert mlp.infer_shapes(dims={"batch": 4}).num_exact == 3
    assert mlp.graph.types()["h"].shape == (4, 2)
    assert inference["shape"].values == [Dim("batch"), 2]
    assert "product" in str(inference.explain("y"))
    mlp.graph.nodes[0].op_type = "Mystery"
    assert mlp.infer().gaps[0].is_unknown_operator
    with pytest.raises(sard.Error, match="Mystery"):
        mlp.infer_shapes(strict=True)


def test_infers_a_graph_a_node_and_a_call(mlp):
    mlp.graph.value_info.clear()
    sard.infer_graph(mlp.graph, 21)
    assert mlp.graph.types()["h"].shape == ("batch", 2)
    inputs = {"x": FLOATS, "shape": StoredTensor([-1])}
    (flat,) = sard.infer_node(Node("Reshape", ["x", "shape"], ["y"]), inputs, 21)
    assert flat.type.dims == (3 * Dim("n"),)
    assert sard.infer_call(TWICE, [FLOATS])[0].type == FLOATS


def test_fresh_symbols_clash_with_none(mlp):
    first = sard.SymbolMaker(mlp).make("n")
    mlp.set_batch_size(first)
    assert sard.SymbolMaker(mlp).make("n") != first


def test_cost_is_symbolic(mlp):
    cost = mlp.cost()
    assert (cost.total.parameters, cost.nodes[0].flops) == (6, 12 * Dim("batch"))


def test_builder_infers_and_refuses_at_once():
    g = sard.GraphBuilder("branches", 21)
    x, flag = g.input("x", FLOATS), g.input("flag", bool, [])
    assert g.type_of(g.Reshape(x, [-1])).shape == ("3*n",)
    with pytest.raises(sard.ShapeError):
        g.MatMul(x, np.ones((2, 2), np.float32))
    with pytest.raises(sard.InputError, match="float32"):
        g.Mul(x, 2.0)
    yes, no = g.subgraph("yes"), g.subgraph("no")
    yes.output(yes.LeakyRelu(x, alpha=2))
    no.output(no.Clip(x, None, np.float32(0)))
    g.output(g.If(flag, then_branch=yes, else_branch=no), "y")
    model = g.build()
    model.check()
    assert run(model, x=X, flag=True) == [[[1, -4, 3]]]
    assert run(model, x=X, flag=False) == [[[0, -2, 0]]]


def test_inlines_all_or_one():
    g = sard.GraphBuilder("calls", 21)
    g.define(TWICE)
    g.add_node("Twice", [g.input("x", FLOATS)], domain="my", outputs=["once"])
    g.output(*g.add_node("Twice", ["once"], domain="my"))
    model = g.build()
    model.expand_call("once", "first_")
    model.inline([])
    assert op_types(model) == ["Add", "Twice"]
    model.inline()
    assert (op_types(model), model.functions) == (["Add", "Add"], [])
    assert run(model, x=X) == [(4 * X).tolist()]


def test_converts_and_knows_the_releases(mlp):
    mlp.convert(opset=13)
    assert mlp.opsets == [sard.Opset("", 13)]
    with pytest.raises(sard.Error):
        mlp.convert(1000)
    assert mlp.opsets == [sard.Opset("", 13)]
    assert sard.minimum_ir_version(13) == 7
    assert sard.onnx_releases()[-1].opset == sard.registry.newest_opset()


def test_optimize_reports(mlp):
    mlp.graph.nodes.append(Node("Abs", ["x"], ["dead"]))
    report = mlp.optimize()
    assert (report.before.nodes, report.after.operators) == (3, {"MatMul": 1, "Relu": 1})


def test_edits_and_joins(mlp):
    head, tail = mlp.copy(), mlp.copy()
    head.add_outputs(["h"])
    head.drop_outputs(["y"])
    tail.extract(["h"], ["y"])
    tail.rename({"h": "hidden"})
    assert (op_types(head), op_types(tail)) == (["MatMul"], ["Relu"])
    whole = sard.join(head, tail, {"h": "hidden"})
    assert run(whole, x=X) == run(mlp, x=X)
    whole.fix_dims({"batch": 2})
    assert whole.graph.outputs[0].type.shape == (2, 2)
    whole.set_input_shapes({"x": ["n", 3]})
    assert whole.graph.outputs[0].type.shape == ("n", 2)


def test_diff_and_verify_find_a_changed_weight(mlp):
    other = mlp.copy()
    assert sard.diff(mlp, other) == []
    assert sard.verify(mlp, other)
    assert sard.verify(mlp)
    other.graph.initializers[0].assign(np.ones((3, 2), np.float32))
    assert [difference.kind for difference in sard.diff(mlp, other)] == ["weight"]
    result = sard.verify(mlp, other, inputs={"x": [[1, 2, 3]]})
    assert not result
    assert result.outputs[0].error == 4
    assert sard.find_first_nan(mlp) is None
    assert sard.find_first_nan(mlp, inputs={"x": [[np.inf, 0, 0]]}).name == "h"
