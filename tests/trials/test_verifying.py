"""Verification finds each kind of wrong transform, although the two agree on plain inputs."""

import pytest
from model_files import from_text

import sard

CONSTANTS = """int64[2] swap = {1, 0}, int64 i = {0}, int64 last = {-1}, int64[1] i0 = {0},
  int64[1] i1 = {1}, float zero = {0}, float one = {1}, float nearly = {0.9999999},
  float start = {1700000000}, float hour = {3600}, float first_hour = {472222.22},
  float big = {1000}"""


def load(inputs, nodes):
    text = f"g ({inputs}) => (y) <{CONSTANTS}> {{ {nodes} }}"
    return sard.load(from_text(text).SerializeToString())


# The inputs, the source, a wrong transform of it, and what shows that.
WRONG = {
    "merged axes": (
        "float[n, n] x",
        "s = Shape(x) t = Gather(s, swap) y = Reshape(x, t)",
        "y = Identity(x)",
        "[3, 4]",
    ),
    "a lost broadcast": (
        "float[n] x, float[n] z",
        "t = Add(x, z) y = Shape(t)",
        "y = Shape(x)",
        "[1]",
    ),
    "a size of 1": ("float[n, 3] x", "y = Squeeze(x)", "y = Identity(x)", "[1, 3]"),
    "a size of 0": (
        "float[a, 3] x, float[k, 3] z",
        "t = Shape(z) r = Reshape(x, t) y = Shape(r)",
        "y = Shape(z)",
        "[0, 3]",
    ),
    "a ragged sequence": (
        "seq(float[n]) x",
        "t = SequenceAt(x, last) y = Shape(t)",
        "t = SequenceAt(x, i) y = Shape(t)",
        "items",
    ),
    "a leaking outlier": (
        "float[4] x",
        "y = Identity(x)",
        "m = ReduceMax(x) t = Add(x, m) y = Sub(t, m)",
        "1e8",
    ),
    "a leaking NaN": (
        "float[4] x",
        "y = Identity(x)",
        "m = ReduceSum(x) t = Mul(m, zero) y = Add(x, t)",
        "NaN",
    ),
    "an inexact mean": (
        "float[4] x",
        "m = ReduceMean(x) y = Floor(m)",
        "m = ReduceMean(x) t = Mul(m, nearly) y = Floor(t)",
        "ones",
    ),
    "lost digits": (
        "float[8] x",
        "d = Sub(x, start) e = Div(d, hour) y = Clip(e, zero, one)",
        "d = Div(x, hour) e = Sub(d, first_hour) y = Clip(e, zero, one)",
        "near the constants",
    ),
    "an ignored mask": (
        "float[2, 4] x, float[2, 4] mask",
        "y = Mul(x, mask)",
        "y = Identity(x)",
        "masks",
    ),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_transform_is_found(name):
    inputs, source, wrong, cause = WRONG[name]
    assert sard.verify(load(inputs, source), load(inputs, source))
    result = sard.verify(load(inputs, source), load(inputs, wrong))
    assert not result and cause in result.first_difference.detail


def test_an_overflow_of_float16_is_found():
    source = load("float[8] x", "y = Mul(x, big)")
    narrow = load("float[8] x", "t = Mul(x, big) h = Cast <to = 10> (t) y = Cast <to = 1> (h)")
    assert "255" in sard.verify(source, narrow, tolerance=1e-2).first_difference.detail


@pytest.mark.parametrize("size", ["n", 4])
def test_mixed_samples_are_found(size):
    nodes = "g = Slice(x, i0, i1) y = Mul(g, x)"
    result = sard.verify(load("float[1, 3] x", nodes), load(f"float[{size}, 3] x", nodes))
    assert not result and "samples" in result.first_difference.detail


def test_positions_that_the_source_relates_are_not_taken_for_samples():
    nodes = "y = Softmax <axis = 0> (x)"
    assert sard.verify(load("float[4, 3] x", nodes), load("float[n, 3] x", nodes))
    with pytest.raises(sard.ShapeError, match="no value suits both"):
        sard.verify(load("float[4, 3] x", nodes), load("float[5, 3] x", nodes))
