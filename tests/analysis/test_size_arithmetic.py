"""Shapes survive the arithmetic that exporters do on sizes, and say where they do not."""

import numpy as np
import pytest
from model_files import from_text

import sard

CONSTANTS = """int64[1] one = {1}, int64[1] less = {-1}, int64[1] four = {4}, int64[1] nine = {9},
  int64[1] zero = {0}, float half = {0.5}, float seven = {7}, float odd = {0.7},
  float[1, 1, 5] w = {1, 1, 1, 1, 1}"""


def sized_by(nodes):
    text = f"""g (float[1, 1, h] x) => (y) <{CONSTANTS}> {{
      s = Shape <start = 2> (x) {nodes} y = ConstantOfShape(n) }}"""
    return sard.load(from_text(text).SerializeToString())


def through_float(steps):
    return f"f = Cast <to = 1> (s) {steps} n = Cast <to = 7> (r)"


UNLESS_WILD = "e = Equal(m, less) n = Where(e, one, m)"
CONVOLVED = "c = Conv(x, w) t = Shape <start = 2> (c) "


@pytest.mark.parametrize(
    ("nodes", "least"),
    [
        ("d = Sub(s, one) q = Div(d, four) n = Add(q, one)", 0),
        ("d = Sub(s, nine) q = Div(d, four) n = Add(q, four)", 0),
        ("d = Sub(s, nine) q = Mod <fmod = 1> (d, four) n = Add(q, four)", 0),
        (through_float("r = Mul(f, half)"), 0),
        (through_float("q = Div(f, seven) c = Ceil(q) r = Mul(c, seven)"), 0),
        (
            through_float(
                "a = Add(f, half) b = Concat <axis = 0> (f, a) g = Gather(b, one) r = Floor(g)"
            ),
            0,
        ),
        ("d = Sub(s, one) m = Min(d, nine) " + UNLESS_WILD, 0),
        (CONVOLVED + "m = Min(t, nine) " + UNLESS_WILD, 5),
        (CONVOLVED + "m = Max(t, less) " + UNLESS_WILD, 5),
    ],
)
def test_the_expression_is_what_a_run_gives(nodes, least):
    model = sized_by(nodes)
    session = sard.Session(model, backend="reference")
    model.infer_shapes()
    (size,) = model.graph.outputs[0].type.shape
    for h in range(least, 24):
        (y,) = session.run(None, {"x": np.zeros((1, 1, h), np.float32)})
        assert eval(str(size), {"h": h}) == y.size, (size, h)


def test_an_axis_that_cannot_be_empty_divides_plainly():
    text = f"""g (float[1, 1, h] x) => (c, y) <{CONSTANTS}> {{ c = Conv(x, w)
      s = Shape <start = 2> (x) d = Sub(s, one) q = Div(d, four) n = Add(q, one)
      y = ConstantOfShape(n) }}"""
    model = sard.load(from_text(text).SerializeToString())
    model.infer_shapes()
    assert model.graph.outputs[1].type.shape == ("(h + 3)//4",)


@pytest.mark.parametrize(
    ("nodes", "culprit"),
    [
        (through_float("p = Mul(f, odd) r = Floor(p)"), "p"),
        (through_float("q = Div(f, seven) r = Mul(q, seven)"), "r"),
        ("p = Pow(s, four) n = Add(p, one)", "p"),
    ],
)
def test_a_lost_size_is_put_down_to_the_step_that_lost_it(nodes, culprit):
    model = sized_by(nodes)
    assert str(model.infer().explain("y")).startswith(f'"{culprit}"')
    model.infer_shapes()
    assert model.graph.outputs[0].type.shape == ("unknown_0",)


@pytest.mark.parametrize(("other", "want"), [("h", "7*h//10"), ("3", "unknown_0")])
def test_a_declared_size_stays_unless_the_declarations_are_stale(other, want):
    text = f"""g (float[h] x, int64[1] n) => (y) <float["7*h//10"] t, float[{other}] u> {{
      t = ConstantOfShape(n) u = Neg(x) y = Concat <axis = 0> (t, u) }}"""
    model = sard.load(from_text(text).SerializeToString())
    model.infer_shapes()
    (kept,) = (value.type.shape[0] for value in model.graph.value_info if value.name == "t")
    assert sard.parse_dim(str(kept)) == sard.parse_dim(want)
