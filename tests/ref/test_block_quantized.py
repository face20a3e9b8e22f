"""com.microsoft's MatMulNBits and GatherBlockQuantized."""

import ml_dtypes
import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, make_model, run_op, run_oracle

DOMAIN = "com.microsoft"


def product_case(bits, depth, block_size, zero_points=None, dtype=np.float32, rows=(2, 3)):
    rng, columns, blocks = np.random.default_rng(depth), 37, -(-depth // block_size)
    zeros = {
        None: None,
        "packed": rng.integers(0, 256, (columns, -(-blocks * bits // 8)), np.uint8),
        "float": rng.uniform(0, 2**bits - 1, (columns, blocks)).astype(dtype),
    }
    inputs = [
        rng.standard_normal((*rows, depth)).astype(dtype),
        rng.integers(0, 256, (columns, blocks, block_size * bits // 8), np.uint8),
        (rng.uniform(-1, 1, (columns, blocks)) / 2**bits).astype(dtype),
        zeros[zero_points],
        None,
        rng.standard_normal(columns).astype(dtype),
    ]
    return inputs, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("zero_points", [None, "packed"])
@pytest.mark.parametrize(("depth", "block_size", "rows"), [(75, 16, (2, 3)), (300, 256, (1,))])
def test_product(bits, zero_points, depth, block_size, rows):
    case = product_case(bits, depth, block_size, zero_points, rows=rows)
    assert_agrees("MatMulNBits", 1, *case, domain=DOMAIN)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("rows", [(1,), (7,)])
def test_product_with_fractional_zero_points(dtype, rows):
    assert_agrees("MatMulNBits", 1, *product_case(4, 96, 32, "float", dtype, rows), domain=DOMAIN)


@pytest.mark.parametrize("shuffled", [False, True])
def test_product_with_groups(shuffled):
    inputs, attrs = product_case(4, 64, 16, "packed")
    groups = np.arange(64, dtype=np.int32) // 16
    inputs[4] = np.random.default_rng(0).permutation(groups) if shuffled else groups
    # ONNX Runtime misreads packed zero points beside g_idx, so it gets them as floats.
    zeros = np.stack([inputs[3] & 15, inputs[3] >> 4], -1).reshape(37, 4).astype(np.float32)
    want = assert_agrees("MatMulNBits", 1, [*inputs[:3], zeros, *inputs[4:]], attrs, domain=DOMAIN)
    assert_agrees("MatMulNBits", 1, inputs, attrs, domain=DOMAIN, oracle=want)


def test_product_takes_the_flat_scales_of_older_files():
    inputs, attrs = product_case(4, 48, 16, "packed")
    want = run_op("MatMulNBits", 1, inputs, attrs, domain=DOMAIN)
    inputs[2:4] = [x.ravel() for x in inputs[2:4]]
    assert_agrees("MatMulNBits", 1, inputs, attrs, domain=DOMAIN, oracle=want)


def test_product_with_no_weights_is_its_bias():
    inputs, attrs = product_case(4, 32, 16)
    inputs[1:3] = [x[:0] for x in inputs[1:3]]
    want = [np.broadcast_to(inputs[5], (2, 3, 37))]
    assert_agrees("MatMulNBits", 1, inputs, attrs, domain=DOMAIN, oracle=want)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bits": 3}, "bits is 3"),
        ({"block_size": 24}, "block_size is 24"),
        ({"N": 38}, r"shape \[38, 2, 8\]"),
        ({"K": 31}, "last size of A"),
        ({"K": 2**62, "N": 2**62}, "too large"),
        ({"weight_prepacked": 1}, "weight_prepacked"),
        ({2: np.ones(5, np.float32)}, r"shape \[37, 2\]"),
        ({3: np.ones(5, np.uint8)}, r"shape \[37, 1\]"),
        ({4: np.ones(5, np.int32)}, r"shape \[32\]"),
        ({4: np.full(32, 2, np.int32)}, "g_idx is 2"),
    ],
)
def test_product_refuses(change, message):
    inputs, attrs = product_case(4, 32, 16)
    for key, value in change.items():
        (attrs if isinstance(key, str) else inputs)[key] = value
    with pytest.raises(sard.Error, match=message):
        run_op("MatMulNBits", 1, inputs, attrs, domain=DOMAIN)


def assert_gathers(data, indices, scales, zeros, attrs):
    """The table is a constant, as ONNX Runtime cannot be fed the narrow types."""
    inputs = [data, indices, scales, zeros]
    model = make_model("GatherBlockQuantized", 1, inputs, attrs, 1, DOMAIN, constants=(0, 2, 3))
    want = run_oracle(model, {"x1": indices})
    for backend in ("reference", "cpu"):
        session = sard.Session(model.SerializeToString(), backend=backend)
        assert_close(session.run(None, {"x1": indices}), want)


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_gather_from_bytes(bits, has_zeros, dtype):
    rng = np.random.default_rng(bits)
    data = rng.integers(0, 256, (9, 40 * bits // 8), np.uint8)
    zeros = rng.integers(0, 256, (9, -(-3 * bits // 8)), np.uint8) if has_zeros else None
    scales = rng.standard_normal((9, 3)).astype(dtype)
    indices = np.array([[8, 0, -2], [3, 9, -10]])  # Those out of range give zeros.
    assert_gathers(data, indices, scales, zeros, {"bits": bits, "block_size": 16})


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("shape", "gather_axis", "quantize_axis"),
    [((7, 35), 0, 1), ((35, 7), 0, 0), ((3, 33, 5), -1, 1)],
)
def test_gather_from_nibbles(dtype, has_zeros, shape, gather_axis, quantize_axis):
    rng, blocks = np.random.default_rng(0), list(shape)
    blocks[quantize_axis] = -(-shape[quantize_axis] // 16)
    low = ml_dtypes.iinfo(dtype).min
    data, zeros = (rng.integers(low, low + 16, x).astype(dtype) for x in (shape, blocks))
    scales = rng.standard_normal(blocks).astype(np.float32)
    attrs = {"block_size": 16, "gather_axis": gather_axis, "quantize_axis": quantize_axis}
    assert_gathers(
        data, np.array([4, -1, 1], np.int32), scales, zeros if has_zeros else None, attrs
    )


def test_gather_from_small_floats_with_one_scale():
    data = np.random.default_rng(0).standard_normal((5, 20)).astype(ml_dtypes.float8_e4m3fn)
    assert_gathers(data, np.array([3, 0]), np.full((1, 1), 3, np.float32), None, {"block_size": 0})


@pytest.mark.parametrize(
    ("scales", "attrs", "message"),
    [((4, 2), {}, r"shape \[4, 1\]"), ((4, 1), {"gather_axis": 1}, "along the first axis")],
)
def test_gather_refuses(scales, attrs, message):
    inputs = [np.ones((4, 8), np.uint8), np.array([0]), np.ones(scales, np.float32)]
    with pytest.raises(sard.Error, match=message):
        run_op("GatherBlockQuantized", 1, inputs, attrs, domain=DOMAIN)
