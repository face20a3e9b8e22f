"""Each rewrite fires, leaves a near miss alone, and keeps the reference result in both cases."""
# ruff: noqa: E501

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from operand_orders import every_order

import sard

WEIGHTS = {"w": (4, 4, 1), "c": (4,), "col": (4, 1), "row": (6,), "m": (6, 6)}
WEIGHTS |= {"grouped": (4, 2, 1)}
INTS = {"i0": [0], "i1": [1], "i2": [2], "i9": [9], "back": [-1], "far": [-99], "rest": [4, 6]}
INTS |= {"flat": [-1, 24], "wide": [0, 0, 1, 0, 0, 1], "many": [1000, 1000, 1, 1]}
SCALARS = {"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "eps": 1e-5}
SCALARS |= {"root2": 2**0.5, "k": (2 / np.pi) ** 0.5, "cubic": 0.044715, "nearly": 1.00001}
SCALARS |= {"rough": 1.4142}
MEAN = "ReduceMean(%s, back)"
CENTRED = (
    f"u = {MEAN % 'x'} d = Sub(x, u) s = Mul(d, d) v = {MEAN % 's'} e = Add(v, eps) r = Sqrt(e)"
)
ROOT = f"s = Pow(x, two) v = {MEAN % 's'} e = Add(eps, v) r = Sqrt(e)"

# The nodes from x to y, what remains of them, and the change that makes a near miss.
CASES = [
    ("a = Mul(one, x) y = Neg(a)", "Neg", ("one", "nearly")),
    ("a = Sub(x, zero) y = Neg(a)", "Neg", ("x, zero", "zero, x")),
    ("a = Cast<to=11>(x) b = Cast<to=1>(a) y = Neg(b)", "Neg", ("11", "10")),
    ("a = Slice(x, i0, i9, i1) y = Neg(a)", "Neg", ("i0, i9, i1", "back, far, i1, back")),
    ("a = Concat<axis=1>(x) y = Neg(a)", "Neg", ("(x)", "(x, x)")),
    ("a = Exp(row) y = Mul(x, a)", "Mul", ("Exp(row)", "RandomUniformLike<seed=1.0>(row)")),
    ("a = Expand(half, rest) b = ReduceMax(a) y = Mul(x, b)", "Mul", ("rest", "many")),
    ("a = Elu(x) b = Elu<alpha=1.0>(x) y = Sub(a, b)", "Elu Sub", ("1.0", "2.0")),
    ("a = Transpose<perm=[0,2,1]>(x) b = Transpose<perm=[0,2,1]>(a) y = Neg(b)", "Neg", ("[0,2,1]>(a)", "[1,0,2]>(a)")),
    ("a = Unsqueeze(x, i1) y = Reshape(a, flat)", "Reshape", ("Unsqueeze(x, i1)", "Transpose(x)")),
    ("a = Slice(x, i1, i9, i2) y = Slice(a, i1, i9, i2)", "Slice", ("a, i1", "a, back")),
    ("s = Shape<end=1>(x) t = Concat<axis=0>(s, back) y = Reshape(x, t)", "Reshape", ("s = Shape<end=1>(x)", "p = ReduceMax<keepdims=0>(x) q = Cast<to=7>(p) s = Min(q, i2)")),
    ("s = Shape<end=1>(x) t = Concat<axis=0>(s, i2, i1, i1) a = Unsqueeze(x, i1) y = Expand(a, t)", "Unsqueeze Expand", ("s, i2", "s, s")),
    ("a = Conv(x, w) y = BatchNormalization(a, c, c, c, c)", "Conv", ("y =", "b = Neg(a) y = Add(z, b) z =")),
    ("a = Conv(x, w, c) y = Mul(col, a)", "Conv", ("col", "row")),
    ("a = ConvTranspose(x, w, c) y = BatchNormalization(a, c, c, c, c)", "ConvTranspose", ("y =", "b = Neg(a) y = Add(z, b) z =")),
    ("a = ConvTranspose<group=2>(x, grouped, c) y = Div(a, col)", "ConvTranspose", ("a, col", "col, a")),
    ("f = ReduceSum<keepdims=0>(x, i1) a = Transpose(f) y = Gemm<transA=1>(a, m)", "ReduceSum Gemm", ("y =", "y = MatMul(a, z) z =")),
    ("f = ReduceSum<keepdims=0>(x, i1) a = Transpose(f) y = Gemm(f, a)", "ReduceSum Gemm", ("Gemm", "MatMul")),
    ("t = Less(x, one) u = Not(t) y = Where(u, x, row)", "Less Where", ("y =", "b = Where(u, row, six) y = Add(z, b) z =")),
    ("t = Less(one, two) a = Where(t, x, row) y = Neg(a)", "Neg", ("x, row", "row, x")),
    ("a = Concat<axis=1>(x, x) y = Concat<axis=-2>(x, a)", "Concat", ("axis=-2>(x, a)", "axis=2>(a, a)")),
    ("a = Pad(x, wide) y = Conv(a, w)", "Conv", ("wide", "wide, one")),
    ("f = ReduceSum<keepdims=0>(x, i1) a = MatMul(f, m) y = Add(row, a)", "ReduceSum Gemm", ("keepdims=0", "keepdims=1")),
    ("a = Div(x, root2) b = Erf(a) d = Add(one, b) e = Mul(half, x) y = Mul(d, e)", "Gelu", ("root2", "rough")),
    ("a = Pow(x, three) b = Mul(a, cubic) d = Add(x, b) e = Mul(k, d) f = Tanh(e) g = Add(f, one) h = Mul(x, g) y = Mul(h, half)", "Gelu", ("three", "two")),
    ("a = Add(x, three) b = Clip(a, zero, six) d = Mul(x, b) y = Div(d, six)", "HardSwish", ("three", "two")),
    ("a = Add(x, three) b = Relu(a) d = Min(b, six) y = Div(d, six)", "HardSigmoid", ("Div(d, six)", "Div(d, two)")),
    ("a = Sigmoid(x) y = Mul(a, x)", "Swish", ("a, x", "a, a")),
    ("p = ReduceMax(x, i1) d = Sub(x, p) e = Exp(d) s = ReduceSum(e, i1) y = Div(e, s)", "Softmax", ("ReduceSum", "ReduceMean")),
    (f"{CENTRED} q = Div(d, r) g = Mul(q, row) y = Add(row, g)", "LayerNormalization", ("x, back", "x, i1")),
    (f"{CENTRED} q = Reciprocal(r) g = Mul(q, row) a = Mul(x, g) b = Mul(u, g) o = Sub(row, b) y = Add(a, o)", "LayerNormalization", ("a = Mul(x", "a = Mul(d")),
    (f"{ROOT} q = Div(one, r) g = Mul(x, q) y = Mul(row, g)", "RMSNormalization", ("Div(one", "Div(two")),
    ("t = Less(one, two) y = If(t) <then_branch = a () => (float[n,4,6] p) { p = Neg(x) }, else_branch = b () => (float[n,4,6] q) { q = Abs(x) }>", "Neg", ("t = Less(one", "s = ReduceMax<keepdims=0>(x) t = Less(s")),
]  # fmt: skip


def build(body, opset=24):
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g (float[n,4,6] x) => (y) {{ {body} }}'
    )
    rng = np.random.default_rng(0)
    arrays = {name: rng.random(shape, np.float32) + 0.5 for name, shape in WEIGHTS.items()}
    arrays |= {name: np.array(ints, np.int64) for name, ints in INTS.items()}
    arrays |= {name: np.array(number, np.float32) for name, number in SCALARS.items()}
    model.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in arrays.items())
    return sard.load(model.SerializeToString())


def optimized(model):
    feeds = {"x": np.random.default_rng(1).standard_normal((3, 4, 6), np.float32) * 3}
    want = sard.Session(model, backend="reference").run(None, feeds)[0]
    model.optimize()
    got = sard.Session(model, backend="reference").run(None, feeds)[0]
    np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-5, strict=True)
    return [node.op_type for node in model.graph.nodes]


@pytest.mark.parametrize(("body", "remains", "miss"), CASES)
def test_a_rewrite_fires_in_any_order_of_operands_but_not_on_a_near_miss(body, remains, miss):
    for model in every_order(build(body)):
        assert optimized(model) == remains.split()
    assert len(optimized(build(body.replace(*miss)))) > len(remains.split())


TIMES = [[1700000128, 1700000000], [1700001792, 1700003584]]
DIFFERENCE = [[1], [-1]]


@pytest.mark.parametrize(
    ("body", "x", "constants", "dtype"),
    [
        ("d = Sub(x, a) e = Div(d, b) y = Clip(e, lo, hi)", TIMES, {"a": 1.7e9, "b": 3600, "lo": 0, "hi": 1}, np.float32),
        ("d = Add(x, a) e = Div(d, b) y = Clip(e, lo, hi)", [[-12.5, 12.5]], {"a": 12.5, "b": 25, "lo": 0, "hi": 1}, np.float32),
        ("d = Add(x, a) e = Sub(d, a) s = Sigmoid(e) y = Mul(x, s)", [[0.3, 1.4]], {"a": 2**23}, np.float32),
        ("p = Gemm(x, w) y = Div(p, k)", TIMES, {"w": DIFFERENCE, "k": 60}, np.float32),
        ("p = Gemm(x, w, b) y = Add(p, k)", TIMES, {"w": [[1], [0]], "b": [-1.7e9], "k": 0.5}, np.float32),
        ("p = Gemm(x, w) y = Div(p, k)", [[20000, 30000]], {"w": [[1e-3], [1.1e-3]], "k": 40000}, np.float16),
        ("p = Gemm(x, w) y = Mul(p, k)", [[1e30, 2e30]], {"w": [[1.3e-30], [1.1e-30]], "k": 1e-20}, np.float32),
        ("n = Neg(x) a = Add(n, zero) y = Reciprocal(a)", [[0, 1]], {"zero": 0}, np.float32),
        ("n = Neg(x) a = Sub(n, zero) y = Reciprocal(a)", [[0, 1]], {"zero": -0.0}, np.float32),
        ("p = Gemm(x, w) z = Mul(p, k) y = Reciprocal(z)", [[1, -2], [2, -1]], {"w": [[0.37], [0.41]], "k": 0}, np.float32),
        ("e = Exp(x) a = Constant<value_ints=[1]>() s = ReduceSum(e, a) y = Div(e, s)", [[100, 0]], {}, np.float32),
    ],
)  # fmt: skip
def test_no_rewrite_loses_digits_or_moves_an_infinity(body, x, constants, dtype):
    name = "float16" if dtype is np.float16 else "float"
    proto = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 24]> g ({name}[n,2] x) => (y) {{ {body} }}'
    )
    arrays = {key: np.array(value, dtype) for key, value in constants.items()}
    proto.graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in arrays.items())
    model, feeds = sard.load(proto.SerializeToString()), {"x": np.array(x, dtype)}
    want = sard.Session(model, backend="reference").run(None, feeds)[0]
    tolerance = 4 * np.finfo(dtype).eps
    np.testing.assert_allclose(sard.Session(model).run(None, feeds)[0], want, tolerance)
    model.optimize()
    got = sard.Session(model, backend="reference").run(None, feeds)[0]
    np.testing.assert_allclose(got, want, tolerance)


def test_adding_zero_goes_where_the_sign_of_zero_cannot_matter():
    assert optimized(build("a = Add(x, zero) y = Softmax(a)")) == ["Softmax"]
    assert optimized(build("a = MatMul(x, m) y = Add(a, zero)")) == ["MatMul"]


def test_only_operators_of_the_models_opset_are_fused():
    assert optimized(build("a = Sigmoid(x) y = Mul(a, x)", opset=23)) == ["Sigmoid", "Mul"]


def test_an_output_that_is_an_input_keeps_one_identity():
    assert optimized(build("a = Dropout(x) b = Identity(a) y = Mul(b, one)")) == ["Identity"]


def test_cast_like_becomes_cast_if_the_type_is_known():
    model = build("a = ArgMax(x) y = CastLike(x, a)")
    assert optimized(model) == ["Cast"]
    model = sard.load(
        b'<ir_version: 10, opset_import: ["": 24, "my": 1]> g (float[2] x) => (y) { a = my.Op(x) y = CastLike(x, a) }'
    )
    model.optimize()
    assert [node.op_type for node in model.graph.nodes] == ["Op", "CastLike"]


@pytest.mark.parametrize(("change", "weights"), [(0, 1), (1, 2)])
def test_weights_merge_only_if_every_element_is_equal(change, weights):
    model = build("a = MatMul(x, p) b = Neg(x) d = MatMul(b, q) y = Mul(a, d)")
    first = np.random.default_rng(2).random((6, 100), np.float32)
    second = first.copy()
    second[3, 0] += change  # In the middle, which the hash does not sample.
    model.graph.initializers.extend([sard.StoredTensor(first, "p"), sard.StoredTensor(second, "q")])
    optimized(model)
    assert len(model.graph.initializers) == weights
