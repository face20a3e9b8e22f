import subprocess
import sys

import numpy as np
import pytest

import sard
from sard import Attribute, AttributeSpec, Node, Port, TypeConstraint, Versions

X = np.array([[1, -2, 3]], np.float32)


def same_shape(context):
    context.set_output(0, context.input(0))


def registry_with(**parts):
    unary = {
        "inputs": [Port("x", "T")],
        "outputs": [Port("y", "T")],
        "attributes": [AttributeSpec("factor", default=2.0)],
        "constraints": [TypeConstraint("T", sard.FLOAT_TYPES)],
    }
    registry = sard.registry.copy()
    registry.register(sard.define_operator("Scale", "my", **unary | parts))
    return registry


def model_of(attributes=(), opset=21):
    x, y = sard.ValueInfo("x", sard.ValueType("float", ["n", 3])), sard.ValueInfo("y")
    node = Node("Scale", ["x"], ["y"], attributes, domain="my", name="scale")
    return sard.Model(sard.Graph([node], [x], [y]), {"": opset, "my": 1})


def run(model, registry, **options):
    return sard.Session(model, registry=registry, **options).run(None, {"x": X})[0].tolist()


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_a_kernel_runs_with_its_attributes(backend):
    registry = registry_with(infer=same_shape, kernel=lambda node, x: x * node.attribute("factor"))
    assert run(model_of(), registry, backend=backend) == [[2, -4, 6]]
    assert run(model_of({"factor": -1.0}), registry, backend=backend) == [[-1, 2, -3]]
    assert model_of().infer(registry=registry)["y"].type.shape == ("n", 3)
    with pytest.raises(sard.Error, match="Scale"):
        run(model_of(), sard.registry)


def test_a_kernel_may_size_its_output_but_not_change_its_type():
    with pytest.raises(sard.RunError, match="gave double"):
        run(model_of(), registry_with(kernel=lambda node, x: x.astype(np.float64)))
    assert run(model_of(), registry_with(kernel=lambda node, x: x[x > 0])) == [1, 3]


@pytest.mark.parametrize(
    "kernel",
    [lambda _, x: x[:, :2], lambda _, x: x.astype(int), lambda _, x: None, lambda _, x: ()],
)
def test_a_result_that_breaks_the_rule_is_refused(kernel):
    with pytest.raises(sard.Error, match="scale"):
        run(model_of(), registry_with(infer=same_shape, kernel=kernel))


def test_a_rule_computes_with_symbols_and_propagates_values():
    def infer(context):
        context.set_dims(0, [1])

    def propagate(context):
        rows, columns = context.input_dims(0, rank=2)
        context.set_values(0, [rows * columns])

    registry = registry_with(outputs=[Port("y", "tensor(int64)")], infer=infer, propagate=propagate)
    model = model_of()
    model.graph.nodes.append(Node("Reshape", ["x", "y"], ["flat"]))
    assert model.infer(registry=registry)["flat"].type.shape == ("3*n",)


def test_bodies_are_fixed_or_built_for_each_opset():
    def built(body, x):
        factor = body.constant(np.array(body.attribute("factor"), body.input_type(0).dtype))
        return body.add("Mul", x, factor)

    factor = Attribute("value_float", type="float", reference="factor")
    nodes = [Node("Constant", [], ["k"], [factor]), Node("Mul", ["k", "a"], ["b"])]
    fixed = sard.Function("Scale", "my", ["a"], ["b"], nodes, [sard.Opset("", 14)])
    with pytest.raises(sard.UnsupportedError, match="written for opset 14"):
        run(model_of(opset=13), registry_with(body=fixed))
    registry = registry_with(body={Versions(14, 18): fixed, Versions(18): built})
    for opset, position in ((17, 1), (21, 0)):
        model = model_of(opset=opset)
        assert run(model, registry) == [[2, -4, 6]]
        model.inline(["my.Scale"], registry=registry)
        assert model.graph.nodes[-1].inputs[position] == "x"
        assert run(model, sard.registry) == [[2, -4, 6]]


def test_a_schema_reads_back_by_version():
    rest = Port("rest", "T", variadic=True, homogeneous=False, min_arity=0, versions=Versions(2))
    registry = registry_with(
        versions=[1, 2, 5],
        inputs=[Port("x", "T", differentiable=False), rest],
        attributes=[AttributeSpec("mode", "string", required=True)],
        counts=lambda inputs, outputs: inputs % 2 == 1,
        deprecated=Versions(5),
        experimental=True,
    )
    first, second, last = (registry.find("Scale", "my", opset) for opset in (1, 4, None))
    assert [(x.since_version, x.max_inputs, x.deprecated) for x in (first, second, last)] == [
        (1, 1, False),
        (2, None, False),
        (5, None, True),
    ]
    x, rest = second.inputs
    assert (x.differentiable, x.allowed) == (False, sard.FLOAT_TYPES)
    assert (rest.variadic, rest.homogeneous, rest.min_arity) == (True, False, 0)
    assert second.experimental
    assert second.verify(Node("Scale", ["a", "b", "c"], ["y"], {"mode": "m"})) == []
    assert len(second.verify(Node("Scale", ["a", "b"], ["y"]))) == 2
    registry.deregister("Scale", "my", version=2)
    assert registry.find("Scale", "my", 4).since_version == 1


def test_registries_are_separate():
    assert sard.Registry().schemas() == []
    assert sard.registry.restricted_to(12).find("Softmax").since_version == 11
    assert sard.registry.find("Softmax").file.endswith("softmax.h")


def test_errors_get_a_place_and_bugs_keep_their_class():
    def refuse(context):
        raise sard.ShapeError("it is too wide. Narrow it.")

    with pytest.raises(sard.ShapeError, match=r"scale.*too wide"):
        model_of().infer(strict=True, registry=registry_with(infer=refuse))
    with pytest.raises(ZeroDivisionError):
        run(model_of(), registry_with(kernel=lambda node, x: 1 // 0))
    with pytest.raises(sard.InputError, match="index"):
        model_of().infer(strict=True, registry=registry_with(infer=lambda c: c.input(-1)))


def test_what_a_callback_keeps_never_dangles():
    kept = []
    run(model_of(), registry_with(infer=kept.append, kernel=lambda *a: kept.extend(a) or a[1]))
    *contexts, x = kept
    assert x.tolist() == X.tolist()
    for context in contexts:
        with pytest.raises(sard.InputError, match="only during the call"):
            context.attribute("factor")


def test_a_kernel_cannot_reenter_its_session():
    registry = registry_with(kernel=lambda node, x: session.run(None, {"x": x})[0])
    session = sard.Session(model_of(), registry=registry)
    with pytest.raises(sard.InputError, match="its own run"):
        session.run(None, {"x": X})


def test_the_interpreter_exits_cleanly_with_global_callbacks():
    script = "import sard; sard.registry.register(sard.define_operator('A', 'my', infer=print))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
