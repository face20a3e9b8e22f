"""Every element type that a schema allows runs, and all give the same small numbers."""

import numpy as np
import onnx.defs
import pytest
from onnx import TensorProto, helper

from support.op_case import run_op

# For each operator, its inputs: None stands for a tensor of the type under test.
X, AXIS = None, np.int64(0)
SIGNATURES = {
    "Abs Neg Sign Relu Shrink IsNaN IsInf Floor EyeLike Det Dropout Hardmax": [X],
    "ReduceL1 ReduceMax ReduceMin ReduceProd ReduceSum ReduceSumSquare ArgMax ArgMin": [X],
    "Add Mul Div Pow PRelu Max Min Sum Mean Equal Less GreaterOrEqual": [X, X],
    "CumSum CumProd": [X, AXIS],
    "Where": [np.eye(2, dtype=bool), X, X],
    "OneHot": [X, np.int64(3), np.float32([0, 1])],
    "DequantizeLinear": [X, np.float32(2)],
}


def allowed_dtypes(op, position):
    schema = onnx.defs.get_schema(op)
    for name in sorted(schema.inputs[position].types):
        code = TensorProto.DataType.Value(name.removeprefix("tensor(")[:-1].upper())
        if code not in (TensorProto.STRING, TensorProto.BOOL):
            yield helper.tensor_dtype_to_np_dtype(code)


@pytest.mark.parametrize(
    ("op", "inputs"), [(op, inputs) for ops, inputs in SIGNATURES.items() for op in ops.split()]
)
def test_all_types_give_the_same(op, inputs):
    values = np.float32([[1, 1], [0, 1]] if op == "DequantizeLinear" else [[1, 2], [2, 1]])
    results = {}
    for dtype in allowed_dtypes(op, [x is X for x in inputs].index(True)):
        attrs = {"bias": 1.0} if op == "Shrink" else {}
        given = [values.astype(dtype) if x is X else x for x in inputs]
        (y,) = run_op(op, onnx.defs.onnx_opset_version(), given, attrs)
        results[dtype.name] = y.astype(np.complex128).tolist()
    first = next(iter(results.values()))
    assert results == dict.fromkeys(results, first)
