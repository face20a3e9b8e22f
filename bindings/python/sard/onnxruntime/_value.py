"""OrtValue: a run's value in a wrapper. A tensor is a NumPy array, whose memory it shares."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from .. import _core
from .._errors import short_repr
from .._types import Array, ElementType, ValueType
from ._absent import refusing
from ._devices import OrtMemoryInfo, require_cpu
from ._errors import misuse, refusal

# ONNX Runtime packs these several to a byte. NumPy, and so sard, gives each a byte.
_PACKED = {"int4", "uint4", "float4e2m1", "int2", "uint2", "float6e2m3", "float6e3m2"}


def type_name(type: ValueType) -> str:
    """As ONNX Runtime writes it: seq(map(int64,tensor(float)))."""
    if type.item is None:
        return f"{type.kind}({type.element_type})"
    if type.kind == "map":
        return f"map({type.element_type},{type_name(type.item)})"
    return f"{'seq' if type.kind == 'sequence' else type.kind}({type_name(type.item)})"


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """For raw memory. It takes ONNX's number, or whatever NumPy takes."""
    is_number = isinstance(element_type, int | np.integer)
    known = ElementType.of(element_type if is_number else np.dtype(element_type))
    if known == ElementType.STRING or str(known) in _PACKED:
        raise refusal(f"sard cannot share raw memory of the type {known}. Feed a NumPy array.")
    return known.dtype


class OrtValue:
    def __init__(self, value: Any, type: ValueType | None = None) -> None:
        self._value, self._type = value, type

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> Self:
        require_cpu(device_type)
        return cls(np.require(np.asarray(numpy_obj), requirements=["C", "A"]))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the bits of `data` as that type."""
        dtype = dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise misuse(
                f"the array is {data.dtype}, whose elements differ in size from {dtype}. "
                f"Give one of uint{8 * dtype.itemsize}."
            )
        return cls.ortvalue_from_numpy(data.view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        require_cpu(memory_info.name if memory_info else device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        # An output may be bound to it, so it is writable, which sard.from_dlpack's view is not.
        view = _core.from_dlpack(data)
        if not view.flags.c_contiguous:
            raise misuse(f"the tensor has the strides {view.strides}. Give a contiguous one.")
        return cls(array_at(view.ctypes.data, view.shape, view.dtype, owner=view))

    ort_value_from_sparse_tensor = staticmethod(refusing("SparseTensor", "Feed a dense array."))
    as_sparse_tensor = ort_value_from_sparse_tensor

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise misuse(
                f"the OrtValue holds {short_repr(self._value)}, which is no tensor. "
                "Get it from `run` or `copy_outputs_to_cpu`."
            )
        return self._value

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(self, **options: Any) -> Any:
        return _core.to_dlpack(self.numpy()).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def update_inplace(self, data: Array | OrtValue) -> None:
        target, source = self.numpy(), np.asarray(data)
        if (source.dtype, source.size) != (target.dtype, target.size):
            raise misuse(
                f"the OrtValue is {ValueType.of(target)}, but the data is {ValueType.of(source)}. "
                "Give as many elements, of the same type."
            )
        target[...] = source.reshape(target.shape)

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data if self.numpy().size else 0

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        if self.is_tensor():
            return f"tensor({ElementType.of(self._value.dtype)})"
        return type_name(self._type or ValueType.of(self._value))

    def element_type(self) -> int:
        if isinstance(self._value, list):
            item = (self._type or ValueType.of(self._value)).item
            return int(item.element_type) if item else 0
        return int(ElementType.of(self.numpy().dtype))

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list) and not any(isinstance(x, dict) for x in self._value)


def array_at(address: int, shape: Sequence[int], dtype: np.dtype[Any], owner: Any = None) -> Array:
    """A writable view of memory that the caller, or `owner`, keeps alive."""
    if any(size < 0 for size in shape):
        raise misuse(f"the shape is {list(shape)}. Give sizes of 0 or more.")
    size = math.prod(map(int, shape)) * dtype.itemsize
    if size == 0:
        return np.empty(shape, dtype)
    if not address:
        raise misuse(f"the buffer's address is 0, but its shape is {list(shape)}. Allocate it.")
    interface = {"version": 3, "data": (address, False), "shape": (size,), "typestr": "|u1"}
    memory = SimpleNamespace(__array_interface__=interface, owner=owner)
    return np.asarray(memory).view(dtype).reshape(shape)


def copy_tensors(src: Sequence[OrtValue], dst: Sequence[OrtValue], stream: None = None) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
