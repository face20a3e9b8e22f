"""Pack, Unpack and DequantizePacked on random bits, against onnx.reference."""

import numpy as np
import pytest
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import sard
from support.every_way import assert_every_way
from support.op_case import assert_agrees, run_op


@pytest.mark.parametrize("seed", range(12))
def test_codes_come_back(seed):
    rng = np.random.default_rng(seed)
    radix, size = [(2, 1), (8, 1), (256, 1), (3, 5), (3, 39), (255, 7)][seed % 6]
    attrs = {"radix": radix, "group_size": size} if size > 1 else {"bits": radix.bit_length() - 1}
    attrs["axis"] = axis = int(rng.integers(-3, 3))
    shape = [2, 3, 2]
    shape[axis] = int(rng.choice([0, 1, 11, 50]))
    codes = rng.integers(radix, size=shape, dtype=np.uint8)
    packing = attrs | {"output_type": [2, 12][seed // 6]}
    words = assert_agrees("Pack", 29, [codes], packing, oracle="reference")
    assert_every_way("Pack", 29, [13], [codes], packing, words)
    assert_every_way("Unpack", 29, [13], [*words, np.int64(shape[axis])], attrs, [codes])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_block_format(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    inputs = [np.random.default_rng(size).integers(256, size=24 * size, dtype=np.uint8)]
    attrs = {"format": name, "shape": [3, 8 * elements]}
    if name.startswith(("gguf:iq1", "gguf:iq2", "gguf:iq3")):
        with pytest.raises(sard.UnsupportedError, match="needs a codebook"):
            run_op("DequantizePacked", 29, inputs, attrs)
    else:
        assert_agrees("DequantizePacked", 29, inputs, attrs, oracle="reference", rtol=0, atol=0)


@pytest.mark.parametrize(
    ("op", "more", "attrs", "message"),
    [
        ("Pack", [], {"bits": 2}, "element 1 of X is 4"),
        ("Pack", [], {"bits": 3, "radix": 3}, "Give bits, or else"),
        ("Pack", [], {"radix": 3, "group_size": 40}, "at most 39"),
        ("Unpack", [np.int64(9)], {"bits": 2}, "the words that count needs"),
        ("DequantizePacked", [], {"format": "gguf:q4_0", "shape": [32]}, r"shape \[18\]"),
        ("DequantizePacked", [], {"format": "gguf:q4_0", "shape": [5]}, "blocks of 32"),
    ],
)
def test_refusals(op, more, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 29, [np.uint8([1, 4]), *more], attrs)
