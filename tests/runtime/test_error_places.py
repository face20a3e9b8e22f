"""An error speaks of the model as it was written, whatever the engine has made of it."""

import numpy as np
import pytest

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1, "com.microsoft": 1]>\n'
FUNCTION = '<domain: "my", opset_import: ["": 21, "my": 1]>'
WEIGHT = "float[2, 2, 1, 1] w = {1, 2, 3, 4}"
BACKENDS = pytest.mark.parametrize("backend", ["cpu", "reference"])


def ones(*shape: int) -> np.ndarray:
    return np.ones(shape, "f")


def message(text: str, backend: str, feeds: dict[str, object], **options: object) -> str:
    with pytest.raises(sard.Error) as raised:
        sard.Session((HEADER + text).encode(), backend=backend, **options).run(None, feeds)
    return f"{raised.typename}: {raised.value}"


# For each: the graph, its inputs, and how the message starts.
REWRITTEN = {
    "a chain": (
        "g (float[n] a, float[m] b) => (y) { p = Tanh(a) q = Add(p, b) y = Relu(q) }",
        {"a": ones(2), "b": ones(3)},
        'the Add node that makes "q"',
    ),
    "a named node": (
        'g (float[n] a, float[m] b) => (y) { ["t"] p = Tanh(a) ["sum"] q = Add(p, b) y = Relu(q) }',
        {"a": ones(2), "b": ones(3)},
        'node "sum" (Add',
    ),
    "channels last": (
        f"""g (float[1, 2, h, v] a, float[1, 2, k, l] b) => (y) <{WEIGHT}> {{
            p = Conv(a, w) q = Conv(b, w) r = Concat<axis = 1>(p, q)
            s = Relu(r) y = MaxPool<kernel_shape = [1, 1]>(s) }}""",
        {"a": ones(1, 2, 3, 4), "b": ones(1, 2, 5, 4)},
        'the Concat node that makes "r"',
    ),
    "a residual": (
        f"""g (float[1, 2, h, v] a, float[1, 2, k, l] b) => (y) <{WEIGHT}> {{
            p = Conv(a, w) q = Conv(b, w) r = Add(p, q) y = Relu(r) }}""",
        {"a": ones(1, 2, 3, 4), "b": ones(1, 2, 5, 4)},
        'the Add node that makes "r"',
    ),
    "a product": (
        "g (float[n, k] a) => (y) <float[2, 1] w = {1, 2}> { p = MatMul(a, w) y = Relu(p) }",
        {"a": ones(2, 3)},
        'the MatMul node that makes "p"',
    ),
    "a size from data": (
        """g (float[n] a, bool[n] keep) => (y) {
            k = Compress(a, keep) p = Tanh(k) q = Mul(p, a) y = Relu(q) }""",
        {"a": ones(3), "keep": np.array([True, False, True])},
        'the Mul node that makes "q"',
    ),
    "a later iteration": (
        """g (float[n] a, float[m] b) => (y, z) <int64 trips = {3}> {
            y, z = Loop(trips, , a) <body = l (int64 i, bool go, float[] u) => (bool go, v, r) {
                p = Tanh(u) q = Add(p, b) r = Relu(q) v = Concat<axis = 0>(u, u) }> }""",
        {"a": ones(2), "b": ones(2)},
        'the Loop node that makes "y" (opset 21): iteration 1: the Add node that makes "q"',
    ),
    "a branch": (
        """g (float[n] a, float[m] b, bool c) => (y) { y = If(c) <
            then_branch = t () => (r) { p = Tanh(a) q = Add(p, b) r = Relu(q) },
            else_branch = e () => (r) { p = Tanh(a) q = Mul(p, b) r = Relu(q) }> }""",
        {"a": ones(2), "b": ones(3), "c": False},
        'the If node that makes "y" (opset 21): the Mul node that makes "q"',
    ),
    "a fault before any run": (
        "g (float[2] a, float[3] b) => (y) { p = Identity(a) y = Add(p, b) }",
        {},
        'the Add node that makes "y"',
    ),
}


@pytest.mark.parametrize("name", REWRITTEN)
def test_rewriting_does_not_change_the_message(name: str) -> None:
    text, feeds, start = REWRITTEN[name]
    found = message(text, "cpu", feeds)
    assert found.partition(": ")[2].startswith(start)
    assert found == message(text, "reference", feeds)


@BACKENDS
@pytest.mark.parametrize(
    "node, second, cause",
    [
        ("Add", ones(3), "ShapeError"),
        ("Gather", np.array([7, 7]), "RunError"),
    ],
)
def test_the_path_leads_through_calls(
    backend: str, node: str, second: np.ndarray, cause: str
) -> None:
    text = f"""g (float[n] a, {"float" if node == "Add" else "int64"}[m] b) => (y) {{
        o = my.Outer(a, b) y = Relu(o) }}
    {FUNCTION} Outer (c, d) => (e) {{ t = my.Inner(c, d) e = Tanh(t) }}
    {FUNCTION} Inner (f, h) => (k) {{ s = {node}(f, h) k = Tanh(s) }}"""
    assert message(text, backend, {"a": ones(2), "b": second}).startswith(
        f'{cause}: the Outer node that makes "o": function "my.Outer": the Inner node that makes'
        f' "t": function "my.Inner": the {node} node that makes "s"'
    )


@BACKENDS
def test_an_operator_that_runs_by_its_body_is_named(backend: str) -> None:
    text = """g (float[n, k] a, float[m] b) => (y) {
        ["activation"] p = com.microsoft.BiasGelu(a, b) y = Neg(p) }"""
    found = message(text, backend, {"a": ones(2, 2), "b": ones(3)})
    assert found.startswith('ShapeError: node "activation" (BiasGelu')
    assert "activation/" not in found


def test_a_node_that_takes_over_the_name_of_an_output_keeps_its_own() -> None:
    text = "g (float[n, 2] a, int64[1] i) => (y) { p = Gather(a, i) y = Identity(p) }"
    found = message(text, "cpu", {"a": ones(2, 2), "i": [7]})
    assert found.startswith('RunError: the Gather node that makes "p"')


def test_a_limit_names_a_node_of_the_model() -> None:
    text = f"g (float[1, 2, h, v] a) => (y) <{WEIGHT}> {{ p = Conv(a, w) q = Tanh(p) y = Exp(q) }}"
    found = message(text, "cpu", {"a": ones(1, 2, 64, 64)}, limits=sard.Limits(max_memory=1000))
    assert found.startswith('LimitError: the Conv node that makes "p" (opset 11)')
