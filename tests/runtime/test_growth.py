"""Work grows in step with the model. bench/growth.py times what cannot be counted."""

import numpy as np
import pytest

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'
CONTROL = {
    "If": """y{i} = If(c) <then_branch = t () => (float[] y{next}) {{ {inner} }},
        else_branch = e () => (float[] z{i}) {{ z{i} = Abs(x{next}) }}>""",
    "Loop": """y{i} = Loop(trips, , x{next}) <body = b (int64 i{i}, bool go{i}, float[] u{i})
        => (bool go{i}, float[] y{next}) {{ {inner} }}>""",
}


def nest(control: str, depth: int, calls: list[None]) -> tuple[str, sard.Registry]:
    """Each level has a node whose shape rule adds to `calls`."""

    def rule(context: sard.ShapeContext) -> None:
        calls.append(None)
        context.set_output(0, context.input(0))

    registry = sard.registry.copy()
    registry.register(
        sard.define_operator(
            "Step",
            "my",
            inputs=[sard.Port("x", "T")],
            outputs=[sard.Port("y", "T")],
            constraints=[sard.TypeConstraint("T", sard.FLOAT_TYPES)],
            infer=rule,
            kernel=lambda _, x: x + 1,
        )
    )
    nodes = f"y{depth} = Neg(x{depth})"
    for i in reversed(range(depth)):
        nodes = f"x{i + 1} = my.Step(x{i}) " + CONTROL[control].format(i=i, next=i + 1, inner=nodes)
    return HEADER + f"g (float[2] x0, bool c, int64 trips) => (y0) {{ {nodes} }}", registry


def inferences(control: str, depth: int, backend: str) -> int:
    """How often compiling infers a node that is on each level of a nest."""
    calls: list[None] = []
    text, registry = nest(control, depth, calls)
    session = sard.Session(text.encode(), backend=backend, registry=registry)
    compiling = len(calls)
    result = session.run(None, {"x0": np.zeros(2, "f"), "c": True, "trips": 1})[0]
    assert result.tolist() == [-depth] * 2
    return compiling


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("control", CONTROL)
def test_compiling_is_linear_in_the_depth_of_subgraphs(control: str, backend: str) -> None:
    assert inferences(control, 24, backend) < 2.5 * inferences(control, 12, backend)


@pytest.mark.parametrize("control", CONTROL)
def test_converting_is_linear_in_the_depth_of_subgraphs(control: str) -> None:
    def count(depth: int) -> int:
        calls: list[None] = []
        text, registry = nest(control, depth, calls)
        sard.Model.from_text(text).convert(23, registry=registry)
        return len(calls)

    assert count(40) < 2.5 * count(20)


def test_a_size_that_many_open_sizes_broadcast_to_stays_short() -> None:
    names = [f"x{i}" for i in range(40)]
    inputs = ", ".join(f"float[n{name}] {name}" for name in names)
    model = sard.Model.from_text(HEADER + f"g ({inputs}) => (y) {{ y = Sum({', '.join(names)}) }}")
    assert len(str(model.infer()["y"].type)) < 100


@pytest.mark.parametrize("name", ["?", "None", "-1"])
def test_sizes_with_a_placeholder_for_a_name_may_differ_with_no_second_plan(name: str) -> None:
    calls: list[None] = []
    registry = nest("If", 0, calls)[1]
    text = HEADER + f'g (float["{name}", "{name}"] x) => (y) {{ y = my.Step(x) }}'

    def count(shape: tuple[int, int]) -> int:
        calls.clear()
        sard.Session(text.encode(), registry=registry).run(None, {"x": np.zeros(shape, "f")})
        return len(calls)

    assert count((2, 3)) == count((3, 3))
