"""Element types, dimensions and the types of values."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._codecs import Printable
from ._core import Dim
from ._errors import InputError, short_repr

Array: TypeAlias = npt.NDArray[Any]
Size: TypeAlias = int | Dim
SizeLike: TypeAlias = int | str | Dim | None
ElementTypeLike: TypeAlias = int | str | type | np.dtype[Any]
Kind: TypeAlias = Literal[
    "unknown", "tensor", "sparse_tensor", "sequence", "map", "optional", "opaque"
]


class _OpenEnum(IntEnum):
    """It has room for the numbers of a newer ONNX, so that they survive a load and a save."""

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        if not isinstance(value, int):
            return None
        member = int.__new__(cls, value)
        member._name_, member._value_ = f"UNKNOWN_{value}", value
        return member

    @classmethod
    def _named(cls, name: str) -> Self:
        if name.upper() not in cls.__members__:
            names = ", ".join(map(str, cls))
            raise InputError(f"{short_repr(name)} is no {cls.__name__}. Use one of {names}.")
        return cls[name.upper()]

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def __reduce_ex__(self, protocol: object) -> tuple[type[Self], tuple[int]]:
        return type(self), (int(self),)


class ElementType(_OpenEnum):
    """The names and numbers are those of ONNX."""

    UNDEFINED = 0
    FLOAT = 1
    UINT8 = 2
    INT8 = 3
    UINT16 = 4
    INT16 = 5
    INT32 = 6
    INT64 = 7
    STRING = 8
    BOOL = 9
    FLOAT16 = 10
    DOUBLE = 11
    UINT32 = 12
    UINT64 = 13
    COMPLEX64 = 14
    COMPLEX128 = 15
    BFLOAT16 = 16
    FLOAT8E4M3FN = 17
    FLOAT8E4M3FNUZ = 18
    FLOAT8E5M2 = 19
    FLOAT8E5M2FNUZ = 20
    UINT4 = 21
    INT4 = 22
    FLOAT4E2M1 = 23
    FLOAT8E8M0 = 24
    UINT2 = 25
    INT2 = 26
    FLOAT6E2M3 = 27
    FLOAT6E3M2 = 28

    @classmethod
    def of(cls, value: ElementTypeLike) -> ElementType:
        """Takes a number, a name or a dtype. As in ONNX, the name "float" means 32 bits."""
        if isinstance(value, int | np.integer):
            return cls(int(value))
        if isinstance(value, str):
            return _BY_NUMPY_NAME[value] if value in _BY_NUMPY_NAME else cls._named(value)
        if not isinstance(value, type | np.dtype):
            raise InputError(f"{short_repr(value)} is no element type. Give a name or a dtype.")
        dtype = np.dtype(value)
        if dtype.kind in "SUT":
            return cls.STRING
        if dtype.name not in _BY_NUMPY_NAME:
            raise InputError(f"ONNX has no element type for {dtype}. Convert it with astype.")
        return _BY_NUMPY_NAME[dtype.name]

    @property
    def dtype(self) -> np.dtype[Any]:
        if self not in _NUMPY_NAMES:
            raise InputError(f"the element type {self} has no dtype. Use one from 1 to 28.")
        if self < ElementType.BFLOAT16:
            return np.dtype(_NUMPY_NAMES[self])
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, _NUMPY_NAMES[self])
        return np.dtype(scalar)


_NUMPY_NAMES = {member: str(member) for member in ElementType if member} | {
    ElementType.FLOAT: "float32",
    ElementType.DOUBLE: "float64",
    ElementType.STRING: "object",
    ElementType.FLOAT8E4M3FN: "float8_e4m3fn",
    ElementType.FLOAT8E4M3FNUZ: "float8_e4m3fnuz",
    ElementType.FLOAT8E5M2: "float8_e5m2",
    ElementType.FLOAT8E5M2FNUZ: "float8_e5m2fnuz",
    ElementType.FLOAT4E2M1: "float4_e2m1fn",
    ElementType.FLOAT8E8M0: "float8_e8m0fnu",
    ElementType.FLOAT6E2M3: "float6_e2m3fn",
    ElementType.FLOAT6E3M2: "float6_e3m2fn",
}
_BY_NUMPY_NAME = {name: member for member, name in _NUMPY_NAMES.items()}


class AttributeType(_OpenEnum):
    """The names and numbers are those of ONNX."""

    UNDEFINED = 0
    FLOAT = 1
    INT = 2
    STRING = 3
    TENSOR = 4
    GRAPH = 5
    FLOATS = 6
    INTS = 7
    STRINGS = 8
    TENSORS = 9
    GRAPHS = 10
    SPARSE_TENSOR = 11
    SPARSE_TENSORS = 12
    TYPE_PROTO = 13
    TYPE_PROTOS = 14

    @classmethod
    def of(cls, value: int | str) -> AttributeType:
        return cls._named(value) if isinstance(value, str) else cls(value)


def plain_array(value: Any, declared: ElementType) -> Array:
    """An aligned, C-contiguous array in native byte order, with strings as objects."""
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        array = _core.from_dlpack(value)
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
    else:
        array = _typed_array(value, declared)
    dtype = np.dtype(object) if array.dtype.kind in "SUT" else array.dtype
    return np.require(array, dtype if dtype.isnative else dtype.newbyteorder(), ["C", "A"])


def _typed_array(value: Any, declared: ElementType) -> Array:
    """Python's own numbers take the declared type, unless that would change what they mean."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise InputError("the rows differ in length. Give a rectangular array.") from None
    if array.dtype.kind in "SU" or declared == ElementType.STRING:
        return np.array(value, dtype=object)  # NumPy's own strings drop zeros at their ends.
    if declared not in _NUMPY_NAMES or array.dtype.kind not in "biuf":
        return array
    with np.errstate(invalid="ignore"):
        typed = array.astype(declared.dtype)
    if "float" in typed.dtype.name or typed.tolist() == array.tolist():
        return typed
    raise InputError(f"{declared} cannot hold {short_repr(value)}. Give values that fit.")


def parse_dim(text: str) -> Size:
    """Reads a Python expression over names, with + - * // % min max."""
    return _core.parse_dim(text)


def _size(size: SizeLike) -> Size:
    if size is None:
        return Dim()
    if isinstance(size, str):
        return Dim(size)
    if isinstance(size, Dim):
        return size
    if not isinstance(size, int | np.integer):
        raise InputError(f"{short_repr(size)} is no size. Give an integer, a name or None.")
    return int(size)


@dataclass(frozen=True, slots=True, init=False, repr=False, eq=False)
class ValueType(Printable):
    """What is known of a value before a run. `ValueType("float", ["batch", 3])` is a tensor."""

    element_type: ElementType  # For a map, that of the keys.
    dims: tuple[Size, ...] | None  # None if the rank is unknown.
    kind: Kind
    item: ValueType | None  # The type inside a sequence, a map or an optional.
    denotation: str
    dim_denotations: tuple[str, ...]
    opaque_domain: str
    opaque_name: str
    unknown_fields: bytes = field(repr=False)

    def __init__(
        self,
        element_type: ElementTypeLike = ElementType.UNDEFINED,
        dims: Iterable[SizeLike] | None = None,
        *,
        kind: Kind | None = None,
        item: ValueType | None = None,
        denotation: str = "",
        dim_denotations: Iterable[str] = (),
        opaque_domain: str = "",
        opaque_name: str = "",
        unknown_fields: bytes = b"",
    ) -> None:
        if isinstance(dims, str):
            raise InputError(f"dims is the string {short_repr(dims)}. Put it in a list.")
        element_type = ElementType.of(element_type)
        fields = {
            "element_type": element_type,
            "dims": None if dims is None else tuple(map(_size, dims)),
            "kind": kind or ("tensor" if element_type or dims is not None else "unknown"),
            "item": item,
            "denotation": denotation,
            "dim_denotations": tuple(dim_denotations),
            "opaque_domain": opaque_domain,
            "opaque_name": opaque_name,
            "unknown_fields": unknown_fields,
        }
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    @staticmethod
    def sequence(item: ValueType) -> ValueType:
        return ValueType(kind="sequence", item=item)

    @staticmethod
    def optional(item: ValueType) -> ValueType:
        return ValueType(kind="optional", item=item)

    @staticmethod
    def map(key: ElementTypeLike, item: ValueType) -> ValueType:
        return ValueType(key, kind="map", item=item)

    @staticmethod
    def of(value: Any) -> ValueType:
        """The type of an array, a list of arrays or a dict."""
        return _core.type_of_value(value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element_type.dtype

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        """`dims` as plain values: numbers, text, and None for the unknown."""
        if self.dims is None:
            return None
        return tuple(
            dim if isinstance(dim, int) else None if dim.has_unknown else str(dim)
            for dim in self.dims
        )

    def merge(self, other: ValueType) -> ValueType | None:
        """For a value that has both types: all that either says, or None if they conflict."""
        return _core.merge_types(self, other)

    def union(self, other: ValueType) -> ValueType | None:
        """For a value that has one type or the other: what both say, or None if nothing."""
        return _core.unite_types(self, other)

    def _key(self) -> object:
        return self.kind, self.element_type, self.shape, self.item, self.opaque_name

    def __eq__(self, other: object) -> bool:
        """Whether both read the same. Denotations do not count."""
        return isinstance(other, ValueType) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __str__(self) -> str:
        return _core.format_type(self)

    def __repr__(self) -> str:
        return f"<ValueType {self}>"


@dataclass(frozen=True, slots=True)
class Limits:
    """Input past one of these raises a LimitError, before the work is done."""

    max_depth: int = 64  # Nested subgraphs, types and function calls.
    max_rank: int = 32
    max_nodes: int = 10_000_000  # After inlining.
    max_memory: int | None = None  # Bytes that one session holds. None is all that we may use.
