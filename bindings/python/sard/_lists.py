"""Arrow's ways to hold several values in a cell."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

_LISTS = (
    pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
)


def is_list(type: pa.DataType) -> bool:
    """A tensor counts, since `as_lists` makes lists of it."""
    return isinstance(type, _LISTS | pa.FixedShapeTensorType)


def as_lists(column: pa.Array) -> pa.Array:
    """Tensors become nested lists, with their axes in the logical order. All else stays."""
    type = column.type
    if not isinstance(type, pa.FixedShapeTensorType):
        return column
    stored, size = column.storage, column.storage.type.list_size
    values = stored.values.slice(stored.offset * size, len(stored) * size)
    shape = list(type.shape) or [1]
    if type.permutation:
        order = np.arange(len(values)).reshape(len(stored), *shape)
        values = values.take(order.transpose(0, *(axis + 1 for axis in type.permutation)).ravel())
        shape = [shape[axis] for axis in type.permutation]
    for length in reversed(shape[1:]):
        values = pa.FixedSizeListArray.from_arrays(values, length)
    return pa.FixedSizeListArray.from_arrays(values, shape[0], mask=stored.is_null())
