"""What a session tells of its model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from .._graph import ValueInfo
from .._model import Model
from .._types import ValueType
from ._value import type_name

Size: TypeAlias = int | str | None


class NodeArg:
    __slots__ = ("_shape", "name", "type")

    def __init__(self, name: str, type: str, shape: list[Size]) -> None:
        self.name, self.type, self._shape = name, type, shape

    @property
    def shape(self) -> list[Size]:
        """A new list each time, as programs write their own sizes into it."""
        return list(self._shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, NodeArg) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def describe_model(model: Model) -> ModelMetadata:
    return ModelMetadata(
        producer_name=model.producer_name,
        graph_name=model.graph.name,
        domain=model.domain,
        description=model.doc,
        graph_description=model.graph.doc,
        version=model.model_version,
        custom_metadata_map=dict(model.metadata),
    )


def describe_input(value: ValueInfo) -> NodeArg:
    return NodeArg(value.name, type_name(value.type), _shape(value.type))


def describe_output(value: ValueInfo, declared: ValueType, inputs: list[NodeArg]) -> NodeArg:
    """Programs look for the exporter's names, so those come before the sizes that sard derives."""
    named = {size for x in inputs for size in x.shape if isinstance(size, str)}
    inferred, written = _shape(value.type), _shape(declared)
    if len(written) != len(inferred):
        written = [None] * len(inferred)

    pairs = list(zip(inferred, written, strict=True))
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        shape = [a if a == b else None for a, b in pairs]
    else:
        shape = [a if isinstance(a, int) or (b is None and a in named) else b for a, b in pairs]
    return NodeArg(value.name, type_name(value.type), shape)


def _shape(type: ValueType) -> list[Size]:
    if type.kind == "optional" and type.item:
        type = type.item
    return [None if isinstance(size, int) and size < 0 else size for size in type.shape or ()]
