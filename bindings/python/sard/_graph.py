"""The parts of a model. They are plain dataclasses in plain lists, and mirror sard/model.h.

Each `unknown_fields` holds, in the wire format, what has no member here. Saving writes it back.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._codecs import Printable, Serializable
from ._errors import InputError, short_repr
from ._types import Array, AttributeType, ElementType, ValueType

OpsetsLike: TypeAlias = "int | Mapping[str, int] | Iterable[Opset]"


@dataclass(slots=True, init=False, repr=False)
class StoredTensor(Printable):
    """A tensor as a model holds it. Making one copies the array."""

    name: str
    element_type: ElementType
    dims: list[int]
    data: _core.Bytes  # Laid out as ONNX's raw_data.
    strings: list[str]
    encoding: Literal["raw", "typed", "external"] = field(compare=False)
    external_data: dict[str, str]
    data_fault: str  # Why the data could not be read, if it could not.
    doc: str
    metadata: dict[str, str]
    unknown_fields: bytes

    def __init__(self, array: npt.ArrayLike, name: str = "") -> None:
        self.name, self.doc, self.metadata, self.unknown_fields = name, "", {}, b""
        self.assign(array)

    def assign(self, array: npt.ArrayLike) -> None:
        """Replaces the type, the shape and the elements."""
        stored = _core.store_tensor(array)
        self.element_type, self.dims = stored.element_type, stored.dims
        self.data, self.strings, self.encoding = stored.data, stored.strings, stored.encoding
        self.external_data, self.data_fault = {}, ""

    def numpy(self) -> Array:
        """The elements, as a read-only view."""
        return _core.read_tensor(self)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    @property
    def type(self) -> ValueType:
        return ValueType(self.element_type, self.dims)

    def __repr__(self) -> str:
        return f"<StoredTensor {self.name!r}: {self.type}>"


@dataclass(slots=True)
class SparseTensor(Serializable):
    values: StoredTensor  # [count]. Its name is the sparse tensor's.
    indices: StoredTensor  # [count] row-major positions, or [count, rank] coordinates.
    dims: list[int]
    unknown_fields: bytes = field(default=b"", repr=False, kw_only=True)

    @property
    def name(self) -> str:
        return self.values.name

    def numpy(self) -> Array:
        """A dense copy."""
        return _core.read_sparse_tensor(self)


# The member that holds each type of attribute. The type's plural is a list of the same.
_MEMBERS = {
    "INT": "ints",
    "FLOAT": "floats",
    "STRING": "strings",
    "TENSOR": "tensors",
    "SPARSE_TENSOR": "sparse_tensors",
    "GRAPH": "graphs",
    "TYPE_PROTO": "types",
}


@dataclass(slots=True, init=False, repr=False)
class Attribute(Printable):
    """The type follows from the value. An empty list is one of integers, unless `type` is given."""

    name: str
    type: AttributeType
    ints: list[int]
    floats: list[float]
    strings: list[str]
    tensors: list[StoredTensor]
    sparse_tensors: list[SparseTensor]
    graphs: list[Graph]
    types: list[ValueType]
    reference: str  # In a function's body: the function's attribute that gives the value.
    doc: str
    unknown_fields: bytes

    def __init__(
        self,
        name: str,
        value: Any = None,
        type: AttributeType | str | None = None,
        *,
        reference: str = "",
        doc: str = "",
    ) -> None:
        self.name, self.reference, self.doc, self.unknown_fields = name, reference, doc, b""
        self._store(value, self._type_of(value) if type is None else AttributeType.of(type))

    @property
    def value(self) -> Any:
        """Setting it keeps the attribute's type if the value fits that, as 1 does a float."""
        member = _MEMBERS.get(self.type.name.removesuffix("S"))
        if member is None or self.reference:
            return None
        items = getattr(self, member)
        if self.type.name.endswith("S"):
            return items
        return items[0] if items else {"ints": 0, "floats": 0.0, "strings": ""}.get(member)

    @value.setter
    def value(self, value: Any) -> None:
        given = self._type_of(value)
        widened = given.name.replace("INT", "FLOAT") == self.type.name
        empty = given == AttributeType.INTS and not value and self.type.name.endswith("S")
        self._store(value, self.type if widened or empty else given)
        self.reference = ""

    def _type_of(self, value: Any) -> AttributeType:
        if isinstance(value, list | tuple | range):
            names = {self._type_of(item).name for item in value} or {"INT"}
            name = "FLOAT" if names == {"INT", "FLOAT"} else " ".join(names)
            if name in _MEMBERS:
                return AttributeType[name + "S"]
        for name, classes in _CLASSES.items():
            if isinstance(value, classes):
                return AttributeType[name]
        raise InputError(
            f"attribute {self.name!r} cannot hold {short_repr(value)}. Give a number, a string, "
            "an array, a Graph, a ValueType, or a list of one of these."
        )

    def _store(self, value: Any, type: AttributeType) -> None:
        member = _MEMBERS.get(type.name.removesuffix("S"))
        items = [] if value is None else list(value) if type.name.endswith("S") else [value]
        if member == "tensors":
            items = [x if isinstance(x, StoredTensor) else StoredTensor(x) for x in items]
        elif member == "floats":
            items = np.array(items, np.float32).tolist()
        elif member == "ints":
            items = [int(x) if isinstance(x, int | np.integer | np.bool_) else x for x in items]
        elif member == "strings":
            items = [
                x.decode(errors="surrogateescape") if isinstance(x, bytes) else x for x in items
            ]
        self.type = type
        for other in _MEMBERS.values():
            setattr(self, other, items if other == member else [])

    def __repr__(self) -> str:
        if self.reference:
            return f"Attribute({self.name!r}, type='{self.type}', reference={self.reference!r})"
        return f"Attribute({self.name!r}, {short_repr(self.value)})"


def _names(names: Iterable[str | None]) -> list[str]:
    return [names] if isinstance(names, str) else ["" if x is None else x for x in names]


@dataclass(slots=True, init=False)
class Node(Printable):
    """`node["axis"]` reads, sets or deletes an attribute's value. An empty name is left out."""

    op_type: str
    inputs: list[str]
    outputs: list[str]
    attributes: list[Attribute]
    name: str
    domain: str
    overload: str = field(repr=False)
    doc: str = field(repr=False)
    metadata: dict[str, str] = field(repr=False)
    unknown_fields: bytes = field(repr=False)

    def __init__(
        self,
        op_type: str,
        inputs: Iterable[str | None] = (),
        outputs: Iterable[str | None] = (),
        attributes: Mapping[str, Any] | Iterable[Attribute] = (),
        *,
        name: str = "",
        domain: str = "",
        overload: str = "",
        doc: str = "",
        metadata: Mapping[str, str] | None = None,
        unknown_fields: bytes = b"",
    ) -> None:
        if isinstance(attributes, Mapping):
            attributes = [Attribute(*item) for item in attributes.items() if item[1] is not None]
        self.op_type, self.inputs, self.outputs = op_type, _names(inputs), _names(outputs)
        self.attributes = list(attributes)
        self.name, self.domain, self.overload = name, domain, overload
        self.doc, self.metadata, self.unknown_fields = doc, dict(metadata or {}), unknown_fields

    def find_attribute(self, name: str) -> Attribute | None:
        return next((x for x in self.attributes if x.name == name), None)

    def __contains__(self, name: str) -> bool:
        return self.find_attribute(name) is not None

    def __getitem__(self, name: str) -> Any:
        if attribute := self.find_attribute(name):
            return attribute.value
        raise KeyError(name)

    def __setitem__(self, name: str, value: Any) -> None:
        if attribute := self.find_attribute(name):
            attribute.value = value
        else:
            self.attributes.append(Attribute(name, value))

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self.attributes[:] = [x for x in self.attributes if x.name != name]


@dataclass(slots=True)
class ValueInfo(Serializable):
    name: str
    type: ValueType = field(default_factory=ValueType)
    _: KW_ONLY
    doc: str = field(default="", repr=False)
    metadata: dict[str, str] = field(default_factory=dict, repr=False)
    unknown_fields: bytes = field(default=b"", repr=False)


@dataclass(slots=True)
class QuantizationAnnotation:
    tensor_name: str
    parameter_tensors: dict[str, str] = field(default_factory=dict)
    unknown_fields: bytes = field(default=b"", repr=False, kw_only=True)


@dataclass(slots=True, repr=False)
class Graph(Printable):
    nodes: list[Node] = field(default_factory=list)
    inputs: list[ValueInfo] = field(default_factory=list)
    outputs: list[ValueInfo] = field(default_factory=list)
    initializers: list[StoredTensor] = field(default_factory=list)
    _: KW_ONLY
    name: str = "graph"
    sparse_initializers: list[SparseTensor] = field(default_factory=list)
    value_info: list[ValueInfo] = field(default_factory=list)
    quantization_annotations: list[QuantizationAnnotation] = field(default_factory=list)
    doc: str = ""
    metadata: dict[str, str] = field(default_factory=dict)
    unknown_fields: bytes = b""

    def walk(self) -> Iterator[Node]:
        """Every node, each followed by those of its subgraphs."""
        for node in self.nodes:
            yield node
            for attribute in node.attributes:
                for graph in attribute.graphs:
                    yield from graph.walk()

    def types(self) -> dict[str, ValueType]:
        """The types that the graph declares, by the value's name."""
        declared = (*self.value_info, *self.outputs, *self.inputs)
        return {x.name: x.type for x in self.initializers} | {x.name: x.type for x in declared}

    def __repr__(self) -> str:
        inputs, outputs = ([x.name for x in side] for side in (self.inputs, self.outputs))
        ends = f"{short_repr(inputs)} => {short_repr(outputs)}"
        return f"<Graph {self.name!r}: {ends}, {len(self.nodes)} nodes>"


@dataclass(slots=True)
class Opset:
    domain: str
    version: int
    unknown_fields: bytes = field(default=b"", repr=False, kw_only=True)


def opset_list(opsets: OpsetsLike) -> list[Opset]:
    if isinstance(opsets, int):
        return [Opset("", opsets)]
    if isinstance(opsets, Mapping):
        return [Opset(*item) for item in opsets.items()]
    return list(opsets)


@dataclass(slots=True)
class Function(Printable):
    name: str
    domain: str
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list, repr=False)
    opsets: list[Opset] = field(default_factory=list)
    _: KW_ONLY
    overload: str = ""
    attributes: list[str] = field(default_factory=list)  # Those with no default.
    attribute_defaults: list[Attribute] = field(default_factory=list)
    value_info: list[ValueInfo] = field(default_factory=list, repr=False)
    doc: str = field(default="", repr=False)
    metadata: dict[str, str] = field(default_factory=dict, repr=False)
    unknown_fields: bytes = field(default=b"", repr=False)


@dataclass(slots=True)
class TrainingInfo:
    initialization: Graph | None = None
    algorithm: Graph | None = None
    initialization_bindings: dict[str, str] = field(default_factory=dict)
    update_bindings: dict[str, str] = field(default_factory=dict)
    unknown_fields: bytes = field(default=b"", repr=False, kw_only=True)


_CLASSES: dict[str, tuple[type, ...]] = {
    "INT": (int, np.integer, np.bool_),
    "FLOAT": (float, np.floating),
    "STRING": (str, bytes),
    "TENSOR": (StoredTensor, np.ndarray),
    "SPARSE_TENSOR": (SparseTensor,),
    "GRAPH": (Graph,),
    "TYPE_PROTO": (ValueType,),
}
