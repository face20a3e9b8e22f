"""Elementwise operators."""

import ml_dtypes
import numpy as np
import pytest
from onnx import parser

import sard
from support.op_case import assert_agrees, assert_close, run_op

NAN, INF = np.nan, np.inf
LOWEST, HIGHEST = -(2**63), 2**63 - 1
f32, i8, i64, u8, u64 = np.float32, np.int8, np.int64, np.uint8, np.uint64
bf16 = ml_dtypes.bfloat16


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        ("Add", 14, [i8([127, -128]), i8([1, -1])], {}, i8([-128, 127])),
        ("Add", 14, [i64([2**53]), i64(1)], {}, i64([2**53 + 1])),
        ("Add", 14, [np.array([1], bf16), np.array([2], bf16)], {}, np.array([3], bf16)),
        ("Add", 14, [np.zeros((0, 1), f32), f32([1, 2])], {}, np.zeros((0, 2), f32)),
        (
            "Add",
            6,
            [np.zeros((2, 2), f32), f32([1, 2])],
            {"broadcast": 1, "axis": 0},
            f32([[1, 1], [2, 2]]),
        ),
        ("Mul", 14, [i64([HIGHEST]), i64([2])], {}, i64([-2])),
        ("Div", 14, [i64([-7, 7, LOWEST]), i64([2, -2, -1])], {}, i64([-3, -3, LOWEST])),
        ("Div", 14, [u64([2**64 - 1] * 2), u64([2, 2**64 - 1])], {}, u64([HIGHEST, 1])),
        ("Div", 14, [f32([1, -1, 0]), f32(0)], {}, f32([INF, -INF, NAN])),
        ("Mod", 13, [i64([-7, 7, LOWEST]), i64([3, -3, -1])], {}, i64([2, -2, 0])),
        ("Mod", 13, [i64([-7, 7]), i64([3, -3])], {"fmod": 1}, i64([-1, 1])),
        ("Pow", 15, [i64([3, 2, -1, 0]), i64([39, -1, -3, 0])], {}, i64([3**39, 0, -1, 1])),
        ("Pow", 15, [i64([-2]), u64([3])], {}, i64([-8])),
        ("Pow", 15, [i64([9]), f32([0.5])], {}, i64([3])),
        ("BitShift", 11, [u8([129, 1]), u8([1, 200])], {"direction": "LEFT"}, u8([2, 0])),
        ("Abs", 13, [i64([LOWEST, -3])], {}, i64([LOWEST, 3])),
        ("Sign", 13, [f32([NAN, -2, 0])], {}, f32([NAN, -1, 0])),
        ("Relu", 14, [f32([NAN, -INF, 1])], {}, f32([NAN, 0, 1])),
        ("Round", 22, [f32([0.5, 1.5, -2.5])], {}, f32([0, 2, -2])),
        ("Softplus", 22, [f32([1000, -1000])], {}, f32([1000, 0])),
        ("Sigmoid", 13, [f32([INF, -INF])], {}, f32([1, 0])),
        ("Max", 13, [f32([NAN, 1]), f32([1, NAN])], {}, f32([NAN, NAN])),
        ("Less", 13, [u64([2**63]), u64([1])], {}, np.array([False])),
        ("Clip", 13, [f32([0, 9, NAN]), f32(5), f32(2)], {}, f32([2, 2, NAN])),
        ("Clip", 1, [f32([-INF, 9])], {"max": 2.0}, f32([-INF, 2])),
        ("PRelu", 6, [-np.ones((1, 2, 2), f32), f32([2, 3])], {}, f32([[[-2, -2], [-3, -3]]])),
        ("PRelu", 7, [-np.ones((1, 2, 2), f32), f32([2, 3])], {}, f32([[[-2, -3], [-2, -3]]])),
        (
            "Where",
            16,
            [np.array([True, False]), np.array("a"), np.array(["b", "c"])],
            {},
            np.array(["a", "c"]),
        ),
    ],
)
def test_corner_case(op, opset, inputs, attrs, want):
    assert_close(run_op(op, opset, inputs, attrs), [want])


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "message"),
    [
        ("Div", 14, [i64([1]), i64([0])], {}, "divided by 0"),
        ("Mod", 13, [u8([1]), u8([0])], {}, "divided by 0"),
        ("Mod", 13, [f32([1]), f32([2])], {}, "Set fmod to 1"),
        ("Add", 14, [f32([1, 2]), f32([1, 2, 3])], {}, "broadcast"),
        ("Add", 6, [np.zeros((2, 3), f32), f32([1, 2, 3])], {"broadcast": 1, "axis": 0}, "line up"),
        ("PRelu", 16, [f32([1]), f32([1, 2])], {}, "broadcast"),
        ("Clip", 13, [f32([1]), f32([1, 2])], {}, "x1"),
        ("Gelu", 20, [f32([1])], {"approximate": "fast"}, "tanh"),
    ],
)
def test_refusal(op, opset, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, opset, inputs, attrs)


UNARY = """
Abs Acos Acosh Asin Asinh Atan Atanh Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid
HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin
Sinh Softplus Softsign Sqrt Tan Tanh ThresholdedRelu
"""


@pytest.mark.parametrize("op", UNARY.split())
def test_unary_agrees(op):
    rng = np.random.default_rng(list(op.encode()))
    takes_alpha = op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu")
    attrs = {"alpha": rng.uniform(0.1, 2)} if takes_alpha else {}
    assert_agrees(op, 20, [f32(rng.normal(0, 2, (3, 101)))], attrs)


def broadcastable(rng, count):
    full = rng.choice([1, 2, 3, 17], rng.integers(0, 5))
    shapes = [np.where(rng.random(len(full)) < 0.3, 1, full) for _ in range(count)]
    return [shape[rng.integers(0, 2) :] for shape in shapes]


FLOATS, INTEGERS = ["float16", "float32", "float64"], ["int8", "uint16", "int32", "int64", "uint64"]
TYPES = {
    "Add Sub Mul Div Equal Less LessOrEqual Greater GreaterOrEqual Max Min": FLOATS + INTEGERS,
    "Mod BitwiseAnd BitwiseOr BitwiseXor": INTEGERS,
    "Sum Pow": FLOATS[1:],
    "And Or Xor": ["bool"],
    "Where": [*FLOATS, *INTEGERS, "complex128"],
}


@pytest.mark.parametrize(
    ("op", "types"), [(op, t) for ops, t in TYPES.items() for op in ops.split()]
)
def test_broadcasting_agrees(op, types):
    rng = np.random.default_rng(list(op.encode()))
    for dtype in types:
        count = 3 if op in ("Max", "Min", "Sum", "Where") else 2
        values = [0, 1] if dtype == "bool" else [1, 2, 9] if dtype[0] == "u" else [-7, -1, 2, 9]
        inputs = [np.asarray(rng.choice(values, s), dtype) for s in broadcastable(rng, count)]
        if op == "Where":
            inputs[0] = np.asarray(inputs[0] == 2)
        assert_agrees(op, int(rng.choice([18, 21])), inputs, oracle="reference")


@pytest.mark.parametrize(
    ("nodes", "want"),
    [
        ("e = Equal(s, minus)  t = Where(e, one, s)", ["n", "m"]),
        ("a = Mul(s, two)  b = Add(a, one)  t = Div(b, two)", ["n", "m"]),
        ("a = Neg(s)  t = Abs(a)", ["n", "m"]),
        ("a = Cast<to=6>(s)  t = Cast<to=7>(a)", ["n", "m"]),
        ("a = Cast<to=3>(s)  t = Cast<to=7>(a)", [None, None]),
        # Div rounds towards zero, and the size may be negative.
        (
            "a = Sub(s, two)  t = Div(a, two)",
            [f"(max({d} - 2, 0))//2 - (max(2 - {d}, 0))//2" for d in "nm"],
        ),
        ("a = Less(s, minus)  b = Not(a)  t = Cast<to=7>(b)", ["1", "1"]),
        ("a = Max(s, minus)  t = Clip(a, minus)", ["n", "m"]),
        ("t = ReduceProd(s)", ["m*n"]),
    ],
)
def test_sizes_pass_through_arithmetic(nodes, want):
    model = parser.parse_model(f"""
        <ir_version: 10, opset_import: ["": 21]>
        g (float[n, m] x) => (y) <int64 minus = {{-1}}, int64 one = {{1}}, int64 two = {{2}}> {{
            s = Shape(x)  {nodes}  y = ConstantOfShape(t)
        }}""")
    dims = sard.Session(model.SerializeToString(), backend="reference").type_of("y").dims
    texts = ["*".join(sorted(str(dim).split("*"))) for dim in dims]
    assert [None if text in ("?", "None") else text for text in texts] == want
