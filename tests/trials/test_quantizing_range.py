"""A quantised file keeps its own arithmetic in range, and the report judges by that arithmetic."""

import numpy as np
import onnx
import pytest
from quantize_case import MODES, build, convolutions, draw, error, product, proto_of, quantized, run

import sard


def exactly(model, feeds):
    return sard.Session(model, backend="reference").run(None, feeds)[0]


def half_nodes(model):
    """The outputs of the nodes that compute in float16, by their names in the original."""
    graph = onnx.shape_inference.infer_shapes(proto_of(model)).graph
    halves = {v.name for v in graph.value_info if v.type.tensor_type.elem_type == 10}
    results = (node.output[0] for node in graph.node if node.op_type != "Cast")
    return {name.removesuffix("_half") for name in results if name in halves}


def two_layers(first, second):
    return build(
        """(float[n, 64] x) => (float[n, 64] y) {
          a = MatMul(x, w1)  r = Relu(a)  b = MatMul(r, w2)
          y = LayerNormalization<epsilon = 1e-30>(b, gain) }""",
        w1=draw(64, 64) * np.float32(first),
        w2=draw(64, 64, seed=1) * np.float32(second),
        gain=np.ones(64, np.float32),
    )


@pytest.mark.parametrize(
    ("inputs", "first", "second", "halves"),
    [
        (1, 1, 1, {"a", "r", "b"}),
        (1, 30, 100, {"a", "r"}),
        (1e5, 1e-3, 0.01, {"b"}),
        (1e-7, 1, 1, set()),
        (1, 1e-4, 1e-4, {"a", "r"}),
    ],
)
def test_only_layers_whose_values_fit_compute_in_float16(inputs, first, second, halves):
    model, feeds = two_layers(first, second), {"x": draw(4, 64) * np.float32(inputs)}
    result = model.copy()
    report = result.quantize("float16", [feeds])
    assert half_nodes(result) == halves
    assert report.after.weight_bytes < 0.51 * report.before.weight_bytes
    real = error(exactly(result, feeds), exactly(model, feeds))
    assert real < MODES["float16"]
    assert report.outputs[0].relative_error == pytest.approx(real, rel=0.01)


def test_an_overflow_late_in_the_data_counts():
    data = [{"x": draw(0, 64)}, *[{"x": draw(1, 64)}] * 20, {"x": draw(1, 64) * 1000}]
    result = quantized(two_layers(1, 1), "float16", data)
    assert np.isfinite(exactly(result, data[-1])).all()


def test_without_data_only_the_weights_are_float16():
    model, feeds = two_layers(1, 1), {"x": draw(4, 64) * 1e6}
    result = quantized(model, "float16")
    assert len(result.to_bytes()) < 0.55 * len(model.to_bytes())
    assert error(exactly(result, feeds), exactly(model, feeds)) < MODES["float16"]


def test_with_data_a_whole_network_computes_in_float16():
    model, feeds = convolutions()
    assert half_nodes(quantized(model, "float16", [feeds])) >= set("abcdefghy")


def test_a_branch_that_the_data_never_takes_stays_in_range():
    model = build(
        """(float[n, 64] x, bool flag) => (float[n, 64] y) {
          a = MatMul(x, w)
          y = If(flag) <then_branch = t () => (float[n, 64] p) { p = MatMul(a, big) },
                        else_branch = e () => (float[n, 64] q) { q = Relu(a) }> }""",
        w=draw(64, 64),
        big=draw(64, 64) * 3000,
    )
    result = quantized(model, "float16", [{"x": draw(4, 64), "flag": np.array(False)}])
    feeds = {"x": draw(4, 64), "flag": np.array(True)}
    assert error(exactly(result, feeds), exactly(model, feeds)) < MODES["float16"]


@pytest.mark.parametrize("mode", ["dynamic", "static"])
def test_a_long_sum_stays_within_int32(mode):
    model = product(np.ones((70_000, 2), np.float32))
    feeds = {"x": np.ones((1, 70_000), np.float32)}
    result = quantized(model, mode, [feeds])
    for got in (exactly(result, feeds), run(result, feeds)):
        np.testing.assert_allclose(got, 70_000.5, rtol=0.01)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    "table",
    [
        np.arange(4096, dtype=np.float32).reshape(128, 32),
        np.triu(np.full((128, 32), np.finfo(np.float32).min)) + draw(128, 32),
    ],
    ids=["ids", "mask"],
)
def test_tables_that_are_no_weights_stay_exact(mode, table):
    model = build(
        """(int64[n] i, float[n, 64] x) => (float[n, 32] t, float[n, 8] y) {
          t = Gather(table, i)  y = MatMul(x, w) }""",
        table=table,
        w=draw(64, 8),
    )
    feeds = {"i": np.arange(128), "x": draw(128, 64)}
    np.testing.assert_array_equal(exactly(quantized(model, mode, [feeds]), feeds), table)


def test_a_result_that_is_no_longer_finite_is_refused():
    weights = np.float32([[100], [0.01]])  # The second rounds to 0.
    model = build("(float[1, 2] x) => (float[1, 1] y) { a = MatMul(x, w)  y = Log(a) }", w=weights)
    before = model.to_bytes()
    with pytest.raises(sard.RunError, match='output "y" holds an infinity or a NaN on run 1'):
        model.quantize("dynamic", [{"x": np.float32([[0, 1]])}])
    assert model.to_bytes() == before


def test_outputs_of_every_kind_are_measured():
    model = build(
        """(float[n, 64] x) => (bool[n, 64] above, string[n, 64] word, seq(float[n, 64]) list)
          <float zero = {0}, string yes = {"yes"}, string no = {"no"}> {
          a = MatMul(x, w)  above = Greater(a, zero)  word = Where(above, yes, no)
          list = SequenceConstruct(a, a) }""",
        w=draw(64, 64),
    )
    above, word, items = model.quantize("int4", [{"x": draw(16, 64)}]).outputs
    assert above.largest_error == word.largest_error == 1
    assert 0 < word.relative_error < 0.3 and 0 < items.relative_error < MODES["int4"]
