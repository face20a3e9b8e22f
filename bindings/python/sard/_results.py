"""From a model's outputs to Arrow's columns."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ._errors import UnsupportedError, short_repr
from ._feeds import is_real, row_sizes
from ._model import Model
from ._session import Session
from ._types import Array, ElementType

# Spark has no unsigned and no narrow types, so these are widened, for files too.
_ARROW_TYPES = {
    ElementType.STRING: pa.string(),
    ElementType.BOOL: pa.bool_(),
    ElementType.DOUBLE: pa.float64(),
    ElementType.UINT8: pa.int16(),
    ElementType.INT16: pa.int16(),
    ElementType.UINT16: pa.int32(),
    ElementType.INT32: pa.int32(),
    ElementType.UINT32: pa.int64(),
    ElementType.INT64: pa.int64(),
    ElementType.UINT64: pa.uint64(),
}


def _before_zip_map(model: Model, name: str) -> tuple[str, tuple[str, ...]]:
    """The tensor that a ZipMap would turn into one map for each row, and the maps' keys."""
    producers = {output: node for node in model.graph.nodes for output in node.outputs}
    node = producers.get(name)
    while node and node.op_type == "Identity":
        node = producers.get(node.inputs[0])
    if not node or node.op_type != "ZipMap":
        return name, ()
    labels = (label for given in node.attributes for label in [*given.strings, *given.ints])
    return node.inputs[0], tuple(map(str, labels))


@dataclass(frozen=True)
class Result:
    """One tensor of the model, and the column that it becomes."""

    column: str
    value: str
    element: pa.DataType
    sizes: tuple[int | None, ...]  # Of the nested lists in one row.
    labels: tuple[str, ...]  # With these, the column is a struct instead.

    @classmethod
    def of(cls, model: Model, session: Session, name: str, column: str) -> Result:
        is_tensor = session.type_of(name).kind == "tensor"
        value, labels = (name, ()) if is_tensor else _before_zip_map(model, name)
        type = session.type_of(value)
        element, sizes = type.element_type, row_sizes(type)
        is_usable = type.kind == "tensor" and element and "complex" not in str(element)
        if not is_usable or sizes is None or not type.dims:
            raise UnsupportedError(
                f"output {short_repr(name)} is {short_repr(str(type))}, but a column needs a "
                "tensor of known type and rank, with the rows on its first axis. Choose other "
                "values with `outputs`."
            )
        narrow = pa.float32() if is_real(element) else pa.int8()
        sizes = () if all(size == 1 for size in sizes) else sizes
        return cls(column, value, _ARROW_TYPES.get(element, narrow), sizes, labels)

    @property
    def field(self) -> pa.Field:
        if self.labels:
            return pa.field(self.column, pa.struct([(key, self.element) for key in self.labels]))
        type = self.element
        for size in reversed(self.sizes):
            type = pa.list_(type, size or -1)
        return pa.field(self.column, type)

    def array(self, tensor: Array) -> pa.Array:
        if tensor.dtype.isbuiltin != 1 or tensor.dtype == np.float16:  # Arrow lacks ml_dtypes.
            tensor = tensor.astype(self.element.to_pandas_dtype(), copy=False)
        if self.labels:
            fields = [pa.array(scores, self.element) for scores in tensor.T]
            return pa.StructArray.from_arrays(fields, self.labels)
        values = pa.array(tensor.reshape(-1), self.element)
        for axis in range(len(self.sizes), 0, -1):
            size = tensor.shape[axis]
            if self.sizes[axis - 1]:
                values = pa.FixedSizeListArray.from_arrays(values, size)
            else:
                offsets = np.arange(math.prod(tensor.shape[:axis]) + 1) * size
                values = pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values)
        return values
