"""Conversion between opsets, where meaning or form changed. The values are worked out by hand."""

import numpy as np
import onnx
import pytest

import sard
from support.converted import changed, floats, op_types, parse, run

INF = np.inf
ROW = floats([[[[1, 2, 3, 4]]]])

# The opset, the opsets to convert to, the graph, its inputs and its first output.
CASES = {
    "Softmax flattened before 13": (
        11, [13, 21], "(float[n,2,2] x) => (float[n,2,2] y) { y = Softmax(x) }",
        [floats([[[0, 0], [0, -INF]]])], [[[1 / 3, 1 / 3], [1 / 3, 0]]],
    ),
    "Softmax takes one axis from 13": (
        13, [7, 12], "(float[n,2,2] x) => (float[n,2,2] y) { y = Softmax<axis = 1>(x) }",
        [floats([[[0, 0], [0, -INF]]])], [[[0.5, 1], [0.5, 0]]],
    ),
    "broadcasting from an axis": (
        6, [7, 13], "(float[2,2] a, float[2] b) => (float[2,2] y)"
        "{ y = Add<broadcast = 1, axis = 0>(a, b) }",
        [floats([[1, 2], [3, 4]]), floats([10, 20])], [[11, 12], [23, 24]],
    ),
    "Upsample is asymmetric": (
        7, [9, 10, 11, 19], "(float[1,1,1,4] x) => (float[1,1,1,8] y)"
        '{ y = Upsample<mode = "linear", scales = [1.0, 1.0, 1.0, 2.0]>(x) }',
        [ROW], [[[[1, 1.5, 2, 2.5, 3, 3.5, 4, 4]]]],
    ),
    "the first Resize rounds up as it shrinks": (
        10, [11, 19], "(float[1,1,1,4] x, float[4] s) => (float[a,b,c,d] y) { y = Resize(x, s) }",
        [ROW, floats([1, 1, 2, 0.6])], [[[[1, 3], [1, 3]]]],
    ),
    "GroupNormalization scaled each group": (
        18, [13, 21], "(float[1,4,1] x, float[2] s, float[2] b) => (float[1,4,1] y)"
        "{ y = GroupNormalization<num_groups = 2, epsilon = 0.0>(x, s, b) }",
        [floats([[[0], [2], [5], [1]]]), floats([2, 3]), floats([0, 10])],
        [[[-2], [2], [13], [7]]],
    ),
    "OneHot ignored negative indices": (
        9, [11], "(int64[2] i) => (float[2,2] y) <int64 d = {2}, float[2] v = {0, 1}>"
        "{ y = OneHot(i, d, v) }",
        [np.array([-1, 1])], [[0, 0], [0, 1]],
    ),
    "Gather with a negative index": (
        13, [7, 10], "(float[n] x, int64[2] i) => (float[2] y) { y = Gather(x, i) }",
        [floats([5, 6, 7]), np.array([-1, 0])], [7, 5],
    ),
    "Reshape to a size of zero": (
        14, [13], "(float[a,b] x, int64[2] s) => (float[c,d] y)"
        "{ y = Reshape<allowzero = 1>(x, s) }",
        [np.zeros((3, 0), np.float32), np.array([0, 5])], np.zeros((0, 5)),
    ),
    "axes known only at run time": (
        18, [11], "(float[a,b] x, int64[1] k) => (float[c] y)"
        "{ y = ReduceProd<keepdims = 0>(x, k) }",
        [floats([[1, 2], [3, 4]]), np.array([-1])], [2, 12],
    ),
    "a reduction over no axes still squares": (
        18, [11], "(float[2] x) => (float[2] y)"
        "{ y = ReduceSumSquare<noop_with_empty_axes = 1>(x) }",
        [floats([-2, 3])], [4, 9],
    ),
    "narrow integers wrap": (
        14, [7, 13], "(int8[2] x) => (int8[2] y) { y = Add(x, x) }",
        [np.int8([100, -3])], [-56, -6],
    ),
    "long integers stay exact": (
        13, [11], "(int64[1] a, int64[1] b) => (int64[1] y) { y = Max(a, b) }",
        [np.array([2**60]), np.array([2**60 + 1])], [2**60 + 1],
    ),
    "padding counts, but not that of ceil_mode": (
        19, [7], "(float[1,1,4] x) => (float[1,1,n] y) { y = AveragePool<kernel_shape = [3],"
        "strides = [2], pads = [1, 1], ceil_mode = 1, count_include_pad = 1>(x) }",
        [ROW[0]], [[[1, 3, 2]]],
    ),
    "a subgraph that reads an outer constant": (
        18, [11, 24], """(bool c, float[2,2] x) => (float[2] y) <int64[1] k = {0}> {
          y = If(c) <then_branch = a () => (float[2] p) { p = ReduceMax<keepdims = 0>(x, k) },
                     else_branch = b () => (float[2] q) { q = ReduceMin<keepdims = 0>(x, k) }> }""",
        [np.array(True), floats([[1, 4], [3, 2]])], [3, 4],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("opset", "targets", "text", "inputs", "want"), CASES.values(), ids=CASES)
def test_meaning_is_kept(opset, targets, text, inputs, want):
    source = parse(opset, text)
    feeds = {value.name: x for value, x in zip(source.graph.input, inputs, strict=True)}
    for model in [source, *(changed(source, "convert", target) for target in targets)]:
        got = run(model, feeds)[0]
        assert got.shape == np.shape(want)
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, want, rtol=1e-6)
        else:
            assert got.tolist() == want


@pytest.mark.parametrize(
    ("opset", "target", "node"),
    [
        (11, 13, "Softmax<axis = 2>(x)"),
        (13, 11, "Softmax(x)"),
        (18, 11, "ReduceMean(x, k)"),
        (13, 9, "Gather(x, k)"),
        (14, 13, "Reshape<allowzero = 1>(x, flat)"),
        (22, 21, "MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)"),
    ],
)
def test_near_misses_stay_one_node(opset, target, node):
    constants = "<int64[1] k = {1}, int64[3] flat = {1, 1, -1}>"
    source = parse(opset, f"(float[n,2,4] x) => (float[a,b,c] y) {constants} {{ y = {node} }}")
    assert op_types(changed(source, "convert", target)) == op_types(source)


def test_the_default_axes_of_mean_variance_normalization_are_spelled_out():
    text = "(float[2,1,2,2] x) => (float[2,1,2,2] y) { y = MeanVarianceNormalization(x) }"
    assert changed(parse(13, text), "convert", 21).graph.node[0].attribute[0].ints == [0, 2, 3]


def test_only_what_became_unused_is_dropped():
    text = "(float[2] x) => (float[1,2] y) <int64[1] k = {0}, float spare = {1}>"
    model = changed(parse(13, text + "{ y = Unsqueeze(x, k) }"), "convert", 11)
    assert [tensor.name for tensor in model.graph.initializer] == ["spare"]
    assert model.ir_version == 6


def test_weights_of_an_old_file_stay_constant():
    source = parse(7, "(float[1] x, float[1] w = {2}) => (float[1] y) { y = Mul(x, w) }")
    source.ir_version = 3
    assert [value.name for value in changed(source, "convert", 13).graph.input] == ["x"]


def test_a_refusal_lists_every_node_and_the_lowest_opset():
    text = """(int32[2] x, int64 k) => (int32[2] y)
              { a = BitwiseAnd(x, x) b = Abs(a) y = CumSum(b, k) }"""
    model = sard.load(parse(21, text).SerializeToString())
    before = model.to_bytes()
    with pytest.raises(sard.UnsupportedError) as refusal:
        model.convert(9)
    for part in ("2 node(s)", 'makes "a"', 'makes "y"', "lowest opset that would work is 18"):
        assert part in str(refusal.value)
    assert model.to_bytes() == before


@pytest.mark.parametrize("opset", [0, 6, 30])
def test_an_opset_out_of_range(opset):
    with pytest.raises(sard.InputError, match="from 7 to 29"):
        changed(parse(13, "(float x) => (float y) { y = Abs(x) }"), "convert", opset)


@pytest.mark.parametrize(
    ("type", "body", "stays"),
    [
        ("float", "k = Constant<value_ints = [0]>() b = ReduceMax(a, k)", True),
        ("float", "b = ReduceMax<keepdims: int = @keep>(a)", False),
        ("int8", "t = Add(a, a) b = ReduceMax(t)", False),
    ],
)
def test_a_function_is_inlined_only_if_its_calls_matter(type, body, stays):
    function = f'<domain: "local", opset_import: ["": 18]> F <keep> (a) => (b) {{ {body} }}'
    source = parse(18, f"({type}[2] x) => ({type}[1] y) {{ y = local.F<keep = 1>(x) }}", function)
    model = changed(source, "convert", 13)
    assert [f.opset_import[0].version for f in model.functions] == [13] * stays
    feeds = {"x": np.array([1, 3], {"float": np.float32}.get(type, type))}
    assert run(model, feeds)[0] == run(source, feeds)[0]


@pytest.mark.parametrize(
    ("opset", "target", "attributes"),
    [
        (1, 4, 'classes_strings = ["a", "b"]'),
        (4, 1, 'keys_strings = ["a", "b"], values_tensor = int64[2] {0, 1}'),
    ],
)
def test_label_encoder(opset, target, attributes):
    text = f"(string[3] x) => (int64[3] y) {{ y = ai.onnx.ml.LabelEncoder<{attributes}>(x) }}"
    source = parse(17, text, domains=f', "ai.onnx.ml": {opset}')
    model = changed(source, "convert", target, domain="ai.onnx.ml")
    assert run(model, {"x": np.array(["b", "c", "a"], object)})[0].tolist() == [1, -1, 0]


@pytest.mark.parametrize("opset", range(7, 30))
def test_the_ir_version_is_that_of_the_release(opset):
    model = changed(parse(13, "(float x) => (float y) { y = Abs(x) }"), "convert", opset)
    assert model.ir_version == onnx.helper.find_min_ir_version_for(model.opset_import)


def test_a_rank_is_known_however_deep_the_nest_that_gives_it():
    def branch(level, inner):
        return f"""y{level} = If(c) <then_branch = t () => (y{level + 1}) {{ {inner} }},
            else_branch = e () => (z{level}) {{ z{level} = Abs(x) }}>"""

    nodes = "y12 = Neg(x)"
    for level in range(11, 1, -1):
        nodes = branch(level, nodes)
    nodes = branch(0, nodes + " y1 = Softmax<axis = 1>(y2)")
    model = sard.Model.from_text(
        f'<ir_version: 7, opset_import: ["": 12]> g (float[2, 3] x, bool c) => (y0) {{ {nodes} }}'
    )
    model.convert(13)
    # Only in a matrix is axis 1 the last, so that the old Softmax is the new one with no Flatten.
    inner = onnx.load_from_string(model.to_bytes()).graph.node[0].attribute[0].g
    assert [node.op_type for node in inner.node] == ["If", "Softmax"]


@pytest.mark.parametrize("node", ["Gemm<transA = 1>(x, w)", "LogCumSumExp(x)"])
def test_a_node_whose_inputs_do_not_suit_it_is_not_given_its_body(node):
    text = f"""<ir_version: 14, opset_import: ["": 29]>
        g (float x, float[2, 2] w) => (y) {{ y = {node} }}"""
    with pytest.raises(sard.Error, match=r"axes|axis"):
        sard.Model.from_text(text).convert(28)
