import ml_dtypes
import numpy as np
import pytest

import sard
from support.nn_case import Draw, assert_agrees_as, draw_type_and_opset, f32, ones
from support.op_case import assert_agrees, run_op

BIG = 2**53 + 1  # Too long for a double.


def u8(values):
    return np.array(values, np.uint8)


def f8(values):
    return np.array(values, ml_dtypes.float8_e4m3fn)


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "want"),
    [
        ("MatMul", 1, [f32([1, 2]), f32([3, 4])], {}, f32(11)),
        ("MatMul", 13, [ones(2, 0), ones(0, 1)], {}, f32([[0], [0]])),
        ("MatMul", 13, [ones(0, 2, 3), ones(1, 3, 1)], {}, ones(0, 2, 1)),
        ("MatMul", 13, [np.array([BIG, 2**62]), np.array([-1, 4])], {}, np.array(-BIG)),
        ("Gemm", 6, [ones(1, 2), ones(2, 2), f32([1, 2])], {"broadcast": 1}, f32([[3, 4]])),
        ("Gemm", 13, [ones(1, 1), ones(1, 1), f32([np.nan])], {"beta": 0.0}, f32([[1]])),
        ("Gemm", 13, [ones(1, 0), ones(0, 1), f32(3)], {"beta": 2.0}, f32([[6]])),
        ("Gemm", 13, [np.array([[BIG]]), np.array([[1]])], {"alpha": -2.0}, np.array([[-2 * BIG]])),
        ("Gemm", 13, [np.array([[-7]]), np.array([[1]])], {"alpha": 0.5}, np.array([[-3]])),
        # A vector of zero points runs down the rows of A, and along the columns of B.
        (
            "MatMulInteger",
            10,
            [u8([[5, 5], [5, 5]]), u8([[1, 0], [0, 0]]), u8([1, 2]), u8([0, 1])],
            {},
            np.int32([[4, -8], [3, -6]]),
        ),
        (
            "QLinearMatMul",
            10,
            [
                u8([[1], [3], [255]]),
                f32([0.5, 0.5, 2]),
                u8([0, 0, 0]),
                u8([[1]]),
                f32(1),
                u8(0),
                f32(1),
                u8(1),
            ],
            {},
            u8([[1], [3], [255]]),
        ),
        (
            "QLinearMatMul",
            21,
            [f8([[1.5]]), f32(1), f8(0), f8([[0.5, 448]]), f32(1), f8(0), f32(1), f8(0)],
            {},
            f8([[0.75, 448]]),
        ),
        ("Einsum", 12, [ones(2, 0), ones(0)], {"equation": "ij,j"}, f32([0, 0])),
        ("Einsum", 12, [f32([[1, 2]])], {"equation": " a B "}, f32([[1], [2]])),
        ("Einsum", 12, [f32(2), f32(3)], {"equation": ",->"}, f32(6)),
        ("Einsum", 12, [np.int8([100]), np.int8([2])], {"equation": "i,i"}, np.array(-56, np.int8)),
    ],
)
def test_corner_cases(op, opset, inputs, attrs, want):
    assert_agrees(op, opset, inputs, attrs, oracle=[want])


def test_a_long_einsum_is_contracted_in_pairs():
    letters = "abcdefghijklm"  # One loop over all labels would take 8 ** 13 steps.
    equation = ",".join(letters[i : i + 2] for i in range(12))
    want = np.full((8, 8), 8.0**11, np.float32)
    assert_agrees("Einsum", 12, [ones(8, 8)] * 12, {"equation": equation}, oracle=[want])


@pytest.mark.parametrize(
    ("op", "opset", "inputs", "attrs", "message"),
    [
        ("MatMul", 13, [ones(2, 3), ones(4, 2)], {}, "rows of 3 elements, but .* columns of 4"),
        ("MatMul", 13, [ones(), ones(1)], {}, "too few axes"),
        ("MatMul", 13, [ones(2, 1, 1), ones(3, 1, 1)], {}, "do not broadcast"),
        ("Gemm", 13, [ones(1, 2), ones(2, 2), ones(2, 2)], {}, "does not broadcast"),
        ("Gemm", 6, [ones(1, 2), ones(2, 2), ones(2)], {}, r"shape \[1, 2\]"),
        ("MatMulInteger", 10, [u8([[1, 2]]), u8([[1], [2]]), u8([1, 2])], {}, r"shape \[1\]"),
        ("Einsum", 12, [ones(2)], {"equation": "i,j"}, "2 terms, but there are 1 inputs"),
        ("Einsum", 12, [ones(2)], {"equation": "i->j"}, "'j' twice, or no input has it"),
        ("Einsum", 12, [ones(2)], {"equation": "..i"}, "only letters"),
        ("Einsum", 12, [ones(2)], {"equation": "é"}, "only letters"),
        ("Einsum", 12, [ones(2)], {"equation": "ij"}, "has 1 axes, but its term names 2"),
        ("Einsum", 12, [ones(2, 3)], {"equation": "ii"}, "diagonal are 2 and 3"),
        ("Einsum", 12, [ones(2), ones(3)], {"equation": "i,i"}, "earlier axis of size 2"),
    ],
)
def test_refusals(op, opset, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, opset, inputs, attrs)


def draw_shapes(draw):
    rows, depth, columns = draw.size(1, 5), draw.size(1, 9), draw.pick(1, 4, 131)
    batch = draw.sizes(2, 1, 3)
    a, b = ([draw.pick(1, size) for size in batch] for _ in range(2))
    a = [*a, rows, depth][draw.size(0, 3) :]
    return a, draw.pick([*b, depth, columns], [b[1], depth, columns], [depth, columns], [depth])


@pytest.mark.parametrize("seed", range(20))
def test_matmul_agrees(seed):
    draw = Draw(seed)
    a, b = draw_shapes(draw)
    dtype, opset = draw_type_and_opset(draw, 7, 9, 13)
    assert_agrees_as(dtype, "MatMul", opset, [draw.floats(*a), draw.floats(*b)])
    dtype = draw.pick(np.int32, np.int64, np.uint32, np.uint64)
    assert_agrees(
        "MatMul", 13, [draw.integers(dtype, *a), draw.integers(dtype, *b)], oracle="reference"
    )


@pytest.mark.parametrize("seed", range(16))
def test_gemm_agrees(seed):
    draw = Draw(seed)
    m, k, n = draw.sizes(3, 1, 6)
    attrs = {"transA": draw.size(0, 1), "transB": draw.size(0, 1)}
    attrs |= {"alpha": draw.maybe(-0.5), "beta": draw.maybe(2.0)}
    a = draw.floats(*((k, m) if attrs["transA"] else (m, k)))
    b = draw.floats(*((n, k) if attrs["transB"] else (k, n)))
    c = draw.floats(*draw.pick((), (n,), (m, 1), (1, n), (m, n)))
    dtype, opset = draw_type_and_opset(draw, 7, 11, 13)
    assert_agrees_as(dtype, "Gemm", opset, [a, b, c if opset < 11 else draw.maybe(c)], attrs)


@pytest.mark.parametrize("seed", range(12))
def test_quantized_matmul_agrees(seed):
    draw = Draw(seed)
    a, b = draw_shapes(draw)
    left, right = draw.pick(np.uint8, np.int8), draw.pick(np.uint8, np.int8)
    columns = draw.pick((), b[-1:]) if len(b) > 1 else ()
    a, a_zero = draw.integers(left, *a), draw.integers(left)
    b, b_zero = draw.integers(right, *b), draw.integers(right, *columns)
    product = np.asarray((a.astype(np.int32) - a_zero) @ (b.astype(np.int32) - b_zero))
    assert_agrees("MatMulInteger", 10, [a, b, a_zero, b_zero], oracle=[product])
    b_scale = f32(2.0 ** draw.rng.integers(-4, 0, columns))
    y_zero, limits = draw.integers(left), np.iinfo(left)
    want = np.clip(np.rint(product * b_scale / 16) + y_zero, limits.min, limits.max).astype(left)
    inputs = [a, f32(0.25), a_zero, b, b_scale, b_zero, f32(4), y_zero]
    assert_agrees("QLinearMatMul", draw.pick(10, 21), inputs, oracle=[want])


@pytest.mark.parametrize("seed", range(40))
def test_einsum_agrees(seed):
    draw = Draw(seed)
    sizes = dict(zip("abcDE", draw.sizes(5, 1, 3), strict=True))
    terms, shapes = [], []
    for _ in range(draw.size(1, 4)):
        labels = [draw.pick(*sizes) for _ in range(draw.size(0, 3))]
        shape = [sizes[label] for label in labels]
        if draw.pick(False, False, True):
            at = draw.size(0, len(labels))
            labels.insert(at, "...")
            shape[at:at] = draw.pick([], [3], [1], [2, 3], [2, 1])
        terms.append("".join(labels))
        shapes.append(shape)
    equation = ",".join(terms)
    kept = [label for label in sizes if label in equation and draw.pick(True, False)]
    equation += draw.pick("", "->" + "".join(draw.rng.permutation([*kept, "..."])))
    dtype = draw.pick(np.float32, np.float64, np.int32, np.uint8)
    inputs = [draw.rng.integers(0, 9, shape).astype(dtype) for shape in shapes]
    want = np.asarray(np.einsum(equation, *inputs))
    assert_agrees("Einsum", 12, inputs, {"equation": equation}, oracle=[want])
