"""A new batch size gives each sample the answer that it had, or is refused."""

import numpy as np
import pytest
from model_files import from_text
from onnx import numpy_helper

import sard

WEIGHTS = {
    "token": (1, 1, 4),
    "rows": (2, 3, 4),
    "w": (4, 4),
    "gates": (1, 8, 4),
    "memory": (1, 8, 2),
    "start": (1, 1, 2),
}
LISTS = """int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3},
  int64[1] rest = {-1}, int64 zero = {0}, int64 one = {1}, int64 two = {2}"""


def load(nodes, inputs="float[1, 3, 4] x", constants=""):
    proto = from_text(f"g ({inputs}) => (float[] y) <{LISTS} {constants}> {{ {nodes} }}")
    rng = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weight = rng.standard_normal(shape, np.float32)
        proto.graph.initializer.append(numpy_helper.from_array(weight, name))
    return sard.load(proto.SerializeToString())


def ints(name, *values):
    return f", int64[{len(values)}] {name} = {{{', '.join(map(str, values))}}}"


TIME_FIRST = "t = Transpose <perm = [1, 0, 2]> (x) "
LSTM = (
    'all, last = LSTM <hidden_size = 2> (t, gates, memory, "", "", {0}, {0}) y = Squeeze(last, i0)'
)
PAIR = "float[2, 3, 4] x"

FREED = {
    "a slice that ends at the batch": (
        "g = Slice(x, a, b) y = Mul(g, x)",
        {"constants": ints("a", 0, 0, 0) + ints("b", 1, 3, 1)},
    ),
    "a class token": ("y = Concat <axis = 1> (token, x)", {}),
    "a class token for two": (
        "t = Expand(token, s) y = Concat <axis = 1> (t, x)",
        {"inputs": PAIR, "constants": ints("s", 2, 1, 4)},
    ),
    "an Expand to two": (
        "m = ReduceMax(x, i1) y = Expand(m, s)",
        {"inputs": PAIR, "constants": ints("s", 2, 3, 4)},
    ),
    "constant sizes of a Resize": (
        'y = Resize <mode = "linear"> (x, "", "", s)',
        {"constants": ints("s", 1, 3, 8)},
    ),
    "sizes through floats": (
        """s = Shape(x) f = Cast <to = 1> (s) m = Mul(f, k) n = Cast <to = 7> (m)
        y = Resize(x, "", "", n)""",
        {"constants": ", float[3] k = {1, 1, 2}"},
    ),
    "a constant first state": (TIME_FIRST + LSTM.format("start"), {}),
    "a first state of zeros": (
        TIME_FIRST + "z = ConstantOfShape(s) " + LSTM.format("z"),
        {"inputs": PAIR, "constants": ints("s", 1, 2, 2)},
    ),
    "heads merged into the batch": (
        """h = Reshape(x, s) t = Transpose <perm = [0, 2, 1]> (h) m = MatMul(h, t) p = Softmax(m)
        y = Reshape(p, u)""",
        {"constants": ints("s", 3, 2, 2) + ints("u", 1, 12)},
    ),
    "steps merged with the batch": (
        TIME_FIRST
        + "r = Reshape(t, s) m = Gemm(r, w) b = Reshape(m, u) y = Transpose <perm = [1, 0, 2]> (b)",
        {"constants": ints("s", 3, 4) + ints("u", 3, 1, 4)},
    ),
    "indices that count through the batch": (
        """s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) c = Unsqueeze(r, i1)
        o = Mul(c, i3) at = Add(o, i2) flat = Flatten <axis = 2> (x) y = Gather(flat, at)""",
        {},
    ),
    "a loop": (
        'y = Loop(two, "", x) <body = b (int64 i, bool c, v) => (bool c, u) { u = MatMul(v, w) }>',
        {},
    ),
    "a Flatten of everything": ("y = Flatten <axis = 0> (x)", {}),
    "an operator with a body": ("y = MeanVarianceNormalization <axes = [1, 2]> (x)", {}),
}

REFUSED = {
    "a mean of everything": ("m = ReduceMean(x) y = Sub(x, m)", {}),
    "a Softmax over the batch": ("y = Softmax <axis = 0> (x)", {}),
    "a running sum": ("y = CumSum(x, zero)", {}),
    "the first sample": ("g = Gather(x, zero) y = Add(x, g)", {}),
    "a squeezed batch": ("s = Squeeze(x) y = MatMul(s, w)", {}),
    "indices into the flat batch": ("f = Reshape(x, rest) g = Gather(f, i2) y = Mul(x, g)", {}),
    "a product of samples": ("f = Flatten(x) y = Gemm <transB = 1> (f, f)", {}),
    "a count of elements": ("n = Size(x) f = Cast <to = 1> (n) y = Div(x, f)", {}),
    "a range of the whole batch": ("q, s, z = DynamicQuantizeLinear(x) y = Cast <to = 1> (q)", {}),
    "a reversed batch": ("y = Slice(x, rest, far, i0, rest)", {"constants": ints("far", -(2**62))}),
    "a constant for each sample": ("y = Add(x, rows)", {"inputs": PAIR}),
    "interleaved outputs": (TIME_FIRST + "y = Reshape(t, s)", {"constants": ints("s", 3, 4)}),
    "samples in one row": ("y = Flatten <axis = 0> (x)", {"inputs": PAIR}),
    "a mean in a loop": (
        """y = Loop(two, "", x) <body = b (int64 i, bool c, v) => (bool c, u) {
          m = ReduceMax(v) u = Sub(v, m) }>""",
        {},
    ),
}


@pytest.mark.parametrize("size", ["n", 6])
@pytest.mark.parametrize("name", FREED)
def test_each_sample_keeps_its_answer(name, size):
    nodes, options = FREED[name]
    source, model = load(nodes, **options), load(nodes, **options)
    model.set_batch_size(size)
    model.check()
    x = np.random.default_rng(1).standard_normal((6, 3, 4), np.float32)
    parts = np.split(x, 6 // source.graph.inputs[0].type.shape[0])
    want = np.concatenate([sard.Session(source).run(None, {"x": part})[0] for part in parts])
    np.testing.assert_allclose(sard.Session(model).run(None, {"x": x})[0], want, atol=1e-5)
    assert sard.verify(source, model)


@pytest.mark.parametrize("name", REFUSED)
def test_a_graph_that_would_mix_samples_is_refused(name):
    nodes, options = REFUSED[name]
    model = load(nodes, **options)
    before = model.to_bytes()
    with pytest.raises(sard.Error, match="xport"):
        model.set_batch_size("n")
    assert model.to_bytes() == before


def test_a_state_has_its_batch_on_the_second_axis_and_a_table_has_none():
    inputs = "float[1, 3, 4] x, float[2, 1, 2] h, float[4] bias"
    nodes = (
        "b = Add(x, bias) t = Transpose <perm = [1, 0, 2]> (b) s = Slice(h, i1, i2) "
        + LSTM.format("s")
    )
    model = load(nodes, inputs)
    model.set_batch_size("n")
    assert [value.type.shape for value in model.graph.inputs] == [("n", 3, 4), (2, "n", 2), (4,)]
    assert sard.verify(load(nodes, inputs), model)


def test_a_spelled_out_state_has_its_batch_on_the_second_axis():
    model = load("s = Gather(h, one) y = Add(x, s)", "float[1, 4] x, float[2, 1, 4] h")
    model.set_batch_size("n")
    assert model.graph.inputs[1].type.shape == (2, "n", 4)


def test_another_axis_follows_a_whole_slice_but_not_a_part():
    model = load("y = Slice(x, i0, i3, i1)")
    model.set_input_shapes({"x": [1, "steps", 4]})
    assert model.graph.outputs[0].type.shape == (1, "steps", 4)
    with pytest.raises(sard.UnsupportedError, match="from 2 to its old size"):
        load("y = Slice(x, i2, i3, i1)").set_input_shapes({"x": [1, "steps", 4]})
