"""The checker accepts sound models, and names each fault of a damaged one once."""

import random
import re

import onnx
import pytest
from onnx import helper, parser
from onnx_cases import FOLDERS, MADE, MODEL_FILES

import sard


def model_of(body, *, inputs="float[2] x", outputs="float[2] y", values="", functions=""):
    header = '<ir_version: 10, opset_import: ["": 18, "my": 1]>'
    return parser.parse_model(
        f"{header} g ({inputs}) => ({outputs}) <{values}> {{ {body} }} {functions}"
    )


def function(text):
    return f'<domain: "my", opset_import: ["": 18, "my": 1]> {text}'


def findings(proto, severity):
    found = sard.load(proto.SerializeToString()).findings()
    return [str(finding) for finding in found if finding.severity == severity]


def assert_matches(said, patterns):
    assert len(said) == len(patterns), said
    for line, pattern in zip(said, patterns, strict=True):
        assert re.search(pattern, line), line


def test_every_model_of_the_onnx_package_passes():
    paths = MODEL_FILES
    assert len(paths) > 1500
    for path in paths:
        sard.load(path).check()


BRANCH = (
    "y = If(c) <then_branch = a () => (p) {{ {} }}, else_branch = b () => (q) {{ q = Neg(x) }}>"
)
WITH_C = "float[2] x, bool c"
ERRORS = {
    "several faults in one pass": (
        model_of("a = Concat(x, x)  b = Softmax <axis = 3> (x)  c = Nope(x)  y = Sum(a, b, c)"),
        ['"a".*"axis" is missing', '"c".*no operator "Nope"', '"b".*axis is 3'],
    ),
    "a misspelled name, read twice": (
        model_of("logits = Relu(x)  a = Neg(logist)  y = Add(a, logist)"),
        ['"logist".*Did you mean "logits"'],
    ),
    "a cycle": (model_of("t = Add(x, u)  u = Relu(t)  y = Neg(u)"), ["cycle"]),
    "unsorted nodes": (model_of("y = Add(u, t)  u = Neg(t)  t = Relu(x)"), ['"u".*later node']),
    "a name used twice": (model_of("t = Relu(x)  t = Shape(x)  y = Neg(t)"), ['defines "t"']),
    "a wrong output": (model_of("y = Concat <axis = 0> (x, x)"), [r"float\[2\].*float\[4\]"]),
    "an attribute's value": (
        model_of("t = MaxPool <kernel_shape = [1], strides = [0]> (x)  y = Neg(t)"),
        ["strides"],
    ),
    "inside a branch": (
        model_of(BRANCH.format("p = And(x, c)"), inputs=WITH_C),
        ['If.*"then_branch".*And.*float'],
    ),
    "shadowing": (
        model_of(
            BRANCH.format("x = Constant <value_floats = [1.0]> ()  p = Neg(x)"), inputs=WITH_C
        ),
        ['"then_branch".*"x".*enclosing'],
    ),
    "inside a call": (
        model_of(
            "y = my.F <a = 4> (x)",
            functions=function("F <a> (p) => (q) { q = Softmax <axis: int = @a> (p) }"),
        ),
        ['function "my.F".*Softmax.*axis is 4'],
    ),
    "a faulty function, called twice": (
        model_of("t = my.F(x)  y = my.F(t)", functions=function("F (p) => (q) { q = Neg(r) }")),
        ['function "my.F".*"r"'],
    ),
    "mutual recursion": (
        model_of(
            "y = my.F(x)",
            functions=function("F (p) => (q) { q = my.G(p) }")
            + function("G (p) => (q) { q = my.F(p) }"),
        ),
        ['"my.F" is recursive.*"my.G"'],
    ),
    "a domain that is not imported": (model_of("t = other.A(x)  y = other.B(t)"), ["opset_import"]),
}


@pytest.mark.parametrize("name", ERRORS)
def test_errors(name):
    proto, patterns = ERRORS[name]
    assert_matches(findings(proto, "error"), patterns)


WARNINGS = {
    "none": (model_of("y = Relu(x)"), []),
    "leftovers": (
        model_of("t = Neg(x)  y = Relu(x)", inputs=WITH_C, values="float w = {1}, float[2] gone"),
        ['"w".*unused', '"c".*unused', '"t".*unused', '"gone".*stale'],
    ),
    "stale value_info": (model_of("t = Neg(x)  y = Relu(t)", values="float[8] t"), ['"t".*stale']),
    "a traced size": (model_of("y = Relu(x)", inputs="float[n] x"), ["only for some inputs"]),
    "a custom operator": (model_of("t = my.Op(x)  y = my.Op(t)"), ['no operator "Op"']),
}


@pytest.mark.parametrize("name", WARNINGS)
def test_warnings(name):
    proto, patterns = WARNINGS[name]
    assert findings(proto, "error") == []
    assert_matches(findings(proto, "warning"), patterns)


def all_graphs(graph):
    yield graph
    for attribute in (a for node in graph.node for a in node.attribute if a.HasField("g")):
        yield from all_graphs(attribute.g)


def set_item(items, value, rng):
    items[rng.randrange(len(items))] = value


def drop_one(items, rng):
    del items[rng.randrange(len(items))]


def damage(model, rng):
    """Changes the model in one way, and names the way. An IndexError or a ValueError means that the
    model has nothing of that kind."""
    graph = rng.choice(list(all_graphs(model.graph)))
    node, pick = rng.choice(graph.node), rng.choice
    value = pick([*model.graph.input, *model.graph.output])
    type = value.type.tensor_type
    names = [name for other in graph.node for name in (*other.input, *other.output)]
    tensors = [
        *graph.initializer,
        *(a.t for n in graph.node for a in n.attribute if a.HasField("t")),
    ]
    small = pick([-9, -2, -1, 0, 1, 2, 3, 9, 2**40])
    ways = {
        "ir_version": lambda: setattr(model, "ir_version", pick([0, 2, 3, 99])),
        "no opsets": lambda: model.ClearField("opset_import"),
        "opset": lambda: setattr(pick(model.opset_import), "version", rng.randrange(28)),
        "metadata": lambda: [model.metadata_props.add(key="k") for _ in range(2)],
        "graph name": lambda: graph.ClearField("name"),
        "drop node": lambda: graph.node.remove(node),
        "repeat node": lambda: graph.node.append(node),
        "reverse nodes": graph.node.reverse,
        "operator": lambda: setattr(node, "op_type", pick(["", "Nope", "Add", "Conv", "Not"])),
        "domain": lambda: setattr(node, "domain", "other"),
        "drop input": lambda: drop_one(node.input, rng),
        "add input": lambda: node.input.append(pick(names)),
        "rewire input": lambda: set_item(node.input, pick([*names, "", "lost"]), rng),
        "drop output": lambda: drop_one(node.output, rng),
        "add output": lambda: node.output.append("extra"),
        "rename output": lambda: set_item(node.output, pick([*names, ""]), rng),
        "drop attribute": lambda: node.attribute.remove(pick(node.attribute)),
        "add attribute": lambda: node.attribute.append(helper.make_attribute("extra", 1)),
        "repeat attribute": lambda: node.attribute.append(pick(node.attribute)),
        "attribute name": lambda: pick(node.attribute).ClearField("name"),
        "attribute type": lambda: setattr(pick(node.attribute), "type", rng.randrange(15)),
        "int": lambda: setattr(pick(node.attribute), "i", small or 1),
        "ints": lambda: set_item(pick(node.attribute).ints, small, rng),
        "more ints": lambda: pick(node.attribute).ints.append(1),
        "string": lambda: setattr(pick(node.attribute), "s", b"nonsense"),
        "drop graph input": lambda: drop_one(graph.input, rng),
        "repeat graph input": lambda: graph.input.append(pick(graph.input)),
        "drop graph output": lambda: drop_one(graph.output, rng),
        "value name": lambda: setattr(value, "name", pick(["", "lost"])),
        "no type": lambda: value.ClearField("type"),
        "no shape": lambda: type.ClearField("shape"),
        "element type": lambda: setattr(type, "elem_type", rng.randrange(30)),
        "size": lambda: setattr(pick(type.shape.dim), "dim_value", rng.randrange(8)),
        "lower rank": lambda: drop_one(type.shape.dim, rng),
        "higher rank": lambda: type.shape.dim.add(dim_value=2),
        "tensor type": lambda: setattr(pick(tensors), "data_type", rng.randrange(30)),
        "tensor dims": lambda: pick(tensors).dims.append(small),
        "tensor data": lambda: pick(tensors).double_data.append(1),
        "repeat initializer": lambda: graph.initializer.append(pick(graph.initializer)),
    }
    way = pick(sorted(ways))
    ways[way]()
    return way


def refusal(check, error_class):
    try:
        check()
    except error_class as error:
        return str(error)
    return None


# docs/checking.md gives the reasons.
ACCEPTED_ON_PURPOSE = "input must be 1D tensor|TreeEnsemble.*Attribute|flatten_negative.*opset"
ACCEPTED_ON_PURPOSE += "|ir_version 99 is higher|requires IR version|No Op registered for LayerNorm"


@pytest.mark.filterwarnings("ignore:the model imports opset")
def test_refuses_what_onnx_refuses():
    rng, missed, refused = random.Random(1), [], 0
    small = [folder for folder in FOLDERS if (folder / "model.onnx").stat().st_size < 4000]
    small.remove(MADE / "test_mvn")  # onnx refuses this one undamaged.
    for _ in range(6000):
        folder = rng.choice(small)
        model = onnx.load(folder / "model.onnx")
        try:
            way = damage(model, rng)
        except (IndexError, ValueError):
            continue
        data = model.SerializeToString()
        if refusal(lambda data=data: sard.load(data).check(), sard.Error):
            refused += 1
        elif reason := refusal(lambda data=data: onnx.checker.check_model(data, True), Exception):
            missed.append(f"{folder.name}, {way}: {reason[:200]}")
    assert [line for line in missed if not re.search(ACCEPTED_ON_PURPOSE, line)] == []
    assert refused > 3000
