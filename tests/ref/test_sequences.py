"""Sequences and optionals."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import sard
from support.draws import counting, draw_axis, draw_shape, draw_tensor, ints
from support.op_case import Typed, assert_agrees, run_op

A, B = counting(1), counting(2)
FLOATS = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
EMPTY = Typed([], helper.make_sequence_type_proto(FLOATS))
NOTHING = Typed(None, helper.make_optional_type_proto(FLOATS))

CASES = [
    ("SequenceEmpty", [], {}, []),
    ("SequenceInsert", [EMPTY, A], {}, [A]),
    ("SequenceInsert", [[A], B, np.int32(-1)], {}, [B, A]),
    ("SequenceErase", [[A, B]], {}, [A]),
    ("SequenceLength", [EMPTY], {}, np.int64(0)),
    ("SplitToSequence", [counting(0, 2)], {}, []),
    ("SplitToSequence", [B, ints(0, 2)], {"keepdims": 0}, [counting(0), B]),
    ("SplitToSequence", [B], {"keepdims": 0}, [np.float32(0), np.float32(1)]),
    ("ConcatFromSequence", [[B, B]], {"axis": -1, "new_axis": 1}, np.float32([[0, 0], [1, 1]])),
    ("Optional", [], {"type": FLOATS}, None),
    ("Optional", [[A, B]], {}, [A, B]),
    ("OptionalHasElement", [NOTHING], {}, np.False_),
    ("Identity", [NOTHING], {}, None),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "want"), CASES)
def test_corner_case(op, inputs, attrs, want):
    assert_agrees(op, 18, inputs, attrs, oracle=[want])


REFUSALS = [
    ("SequenceConstruct", [A, ints(1)], {}, "same element type"),
    ("SequenceInsert", [[A], ints(1)], {}, "cannot hold"),
    ("SequenceInsert", [[A], A, np.int64(2)], {}, "from -1 to 1"),
    ("SequenceAt", [[A], np.int64(1)], {}, "from -1 to 0"),
    ("SequenceErase", [EMPTY], {}, "is empty"),
    ("SplitToSequence", [B, np.int64(0)], {}, "1 or more"),
    ("SplitToSequence", [B, ints(1, 2)], {}, "add up to 2"),
    ("ConcatFromSequence", [EMPTY], {"axis": 0}, "is empty"),
    ("ConcatFromSequence", [[A, B]], {"axis": 1}, "from -1 to 0"),
    ("ConcatFromSequence", [[A, counting(1, 1)]], {"axis": 0}, "cannot be joined"),
    ("ConcatFromSequence", [[A, B]], {"axis": 0, "new_axis": 1}, "cannot be stacked"),
    ("Optional", [], {}, "neither"),
    ("OptionalGetElement", [NOTHING], {}, "is empty"),
]


@pytest.mark.parametrize(("op", "inputs", "attrs", "message"), REFUSALS)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 18, inputs, attrs)


@pytest.mark.parametrize("seed", range(12))
def test_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    x = draw_tensor(rng, draw_shape(rng, 1, min_size=1), [np.float32, np.int64][seed % 2])
    axis = {"axis": draw_axis(rng, x.ndim)}
    (parts,) = assert_agrees("SplitToSequence", 11, [x, np.int64(rng.integers(1, 4))], axis)
    position = np.int64(draw_axis(rng, len(parts)))
    assert_agrees("ConcatFromSequence", 11, [parts], axis)
    assert_agrees("ConcatFromSequence", 11, [[x, x + 1]], axis | {"new_axis": 1})
    assert_agrees("SequenceConstruct", 11, parts)
    assert_agrees("SequenceAt", 11, [parts, position])
    assert_agrees("SequenceErase", 11, [parts, position])
    assert_agrees("SequenceInsert", 11, [parts, x, position])
