"""Inlining of local functions and of operators' bodies."""

import numpy as np
import pytest

import sard
from support.converted import changed, floats, op_types, parse, run_onnxruntime

X = {"x": floats([-1, 2])}
MAIN = "(float[2] x) => (float[2] y)"


def function(text, opset=17, extra=""):
    return f'<domain: "local", opset_import: ["": {opset}, "local": 1]{extra}> {text}\n'


SCALE = function("Scale <by> (a) => (b) { t = Constant<value_float: float = @by>() b = Mul(a, t) }")
LEAK = function("Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }")
BARE = function("Bare <slope> (a) => (b) { b = local.Leak<slope: float = @slope>(a) }")
BRANCH = function("""Pick (c, a) => (b) {
    b = If(c) <then_branch = yes () => (float[2] t) { t = Neg(a) },
               else_branch = no () => (float[2] x) { x = Abs(a) }> }""")

CASES = {
    "names of the caller are not taken": (
        "t = local.Scale<by = 3.0>(x) b = local.Scale<by = 2.0>(t) y = Add(t, b)",
        SCALE,
        [-9, 18],
    ),
    "a default": ("y = local.Leak(x)", LEAK, [-0.5, 2]),
    "a default that is overridden": ("y = local.Leak<slope = 2.0>(x)", LEAK, [-2, 2]),
    "a reference with no value": ("y = local.Bare(x)", LEAK + BARE, [-0.5, 2]),
    "an input left out": (
        'm = Constant<value_float = 1.0>() y = local.Cut(x, "", m)',
        function("Cut (a, low, high) => (b) { b = Clip(a, low, high) }"),
        [-1, 1],
    ),
    "an output left out": (
        "y = local.Two(x)",
        function("Two (a) => (b, c) { c = Neg(a) b = Add(c, c) }"),
        [2, -4],
    ),
    "outputs that are inputs, or the same": (
        "p, q, r = local.Same(x) y = Sum(p, q, r)",
        function("Same (a) => (a, b, b) { b = Mul(a, a) }"),
        [1, 10],
    ),
    "subgraphs in the body": (
        "c = Constant<value = bool {0}>() t = local.Pick(c, x) y = Add(t, x)",
        BRANCH,
        [0, 4],
    ),
    "a graph from the call reads the caller's value": (
        """a = Neg(x) c = Constant<value = bool {1}>()
           y = local.When<g = mine () => (float[2] r) { r = Identity(a) }>(c, x)""",
        function("""When <g> (c, a) => (b) {
            b = If(c) <then_branch: graph = @g, else_branch: graph = @g> }"""),
        [1, -2],
    ),
    "a body of an older opset": (
        "y = local.Old(x)",
        function("Old (a) => (b) { b = Clip<min = 0.0, max = 1.5>(a) }", opset=10),
        [0, 1.5],
    ),
    "a body of a newer opset": (
        "y = local.New(x)",
        function("New (a) => (b) { t = ReduceMax(a) b = Sub(a, t) }", opset=20),
        [-3, 0],
    ),
}


@pytest.mark.parametrize(("body", "functions", "want"), CASES.values(), ids=CASES)
def test_inlined_model_gives(body, functions, want):
    model = changed(parse(17, f"{MAIN} {{ {body} }}", functions), "inline")
    assert not model.functions
    assert [(i.domain, i.version) for i in model.opset_import] == [("", 17)]
    np.testing.assert_array_equal(run_onnxruntime(model, X)[0], want)


def test_overloads_are_told_apart():
    functions = "".join(
        function(f"F (a) => (b) {{ b = {op}(a) }}", extra=f', overload: "{op}"')
        for op in ("Neg", "Abs")
    )
    model = parse(17, f"{MAIN} {{ t = local.F:Abs(x) y = local.F:Neg(t) }}", functions)
    assert op_types(changed(model, "inline")) == ["Abs", "Neg"]


def test_chosen_functions_are_inlined_within_those_that_stay():
    outer = function("Outer (a) => (b) { b = local.Scale<by = 2.0>(a) }")
    model = parse(17, f"{MAIN} {{ y = local.Outer(x) }}", SCALE + outer)
    model = changed(model, "inline", ["local.Scale"])
    assert [[node.op_type for node in f.node] for f in model.functions] == [["Constant", "Mul"]]
    np.testing.assert_array_equal(run_onnxruntime(model, X)[0], [-2, 4])


def test_one_call_is_expanded_under_a_prefix():
    body = "u = local.Scale<by = 3.0>(x) y = local.Scale<by = 2.0>(u)"
    model = changed(parse(17, f"{MAIN} {{ {body} }}", SCALE), "expand_call", "u", "first.")
    assert [(node.op_type, node.output[0]) for node in model.graph.node] == [
        ("Constant", "first.t"),
        ("Mul", "u"),
        ("Scale", "y"),
    ]


def test_operators_are_expanded_only_on_request():
    model = parse(17, f"{MAIN} {{ y = Softsign(x) }}")
    assert op_types(changed(model, "inline")) == ["Softsign"]
    assert op_types(changed(model, "inline", operators=True)) == ["Abs", "Add", "Div"]


def chain(first, step, count):
    rest = (function(f"F{i + 1} {step}".replace("PREVIOUS", f"local.F{i}")) for i in range(count))
    return function(f"F0 {first}") + "".join(rest)


PLAIN = "(a) => (b) { b = Neg(a) }"
TWICE = "{ b = If(a) <then_branch: graph = @g, else_branch: graph = @g> }"
REFUSALS = {
    "recursive": ("y = local.F0(x)", function("F0 (a) => (b) { b = local.F0(a) }")),
    "max_nodes": (
        "y = local.F40(x)",
        chain(PLAIN, "(a) => (b) { t = PREVIOUS(a) b = PREVIOUS(t) }", 40),
    ),
    "expand to more": (
        "y = local.F40<g = h () => (float[2] r) { r = Neg(x) }>(x)",
        chain(
            f"<g> (a) => (b) {TWICE}",
            f"<g> (a) => (b) {{ b = PREVIOUS<g = h () => (float[2] b) {TWICE}>(a) }}",
            40,
        ),
    ),
    "max_depth": ("y = local.F70(x)", chain(PLAIN, "(a) => (b) { b = PREVIOUS(a) }", 70)),
    '"x", which is undefined': ("y = local.F0(x)", function("F0 (a) => (b) { b = Neg(x) }")),
    "2 inputs": ("y = local.F0(x, x)", function(f"F0 {PLAIN}")),
    "has opset 18 and cannot be converted": (
        "y = local.F0(x)",
        function("F0 (a) => (b) { b = BitwiseAnd(a, a) }", opset=18),
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal_leaves_the_model_alone(message):
    body, functions = REFUSALS[message]
    model = sard.load(parse(17, f"{MAIN} {{ {body} }}", functions).SerializeToString())
    before = model.to_bytes()
    with pytest.raises(sard.Error, match=message):
        model.inline()
    assert model.to_bytes() == before


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(sard.InputError, match='Did you mean "Scale"'):
        changed(parse(17, f"{MAIN} {{ y = Neg(x) }}", SCALE), "inline", ["Scal"])
