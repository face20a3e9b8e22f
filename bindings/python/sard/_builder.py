"""Builds a model node by node, and infers each value's type on the way."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from . import _core
from ._core import Registry
from ._errors import InputError, short_repr
from ._graph import Attribute, Function, Graph, Node, StoredTensor
from ._model import Model
from ._reports import InferredValue
from ._types import Array, AttributeType, ElementTypeLike, SizeLike, ValueType

Operand: TypeAlias = str | Array | np.generic | list[int] | None


class GraphBuilder:
    """Values go by their names. `g.Relu(x)` is short for `g.add("Relu", x)`.

    An operand is a value's name, None for an input that is left out, or a constant: a NumPy array
    or scalar, or a list of integers. A node that is wrong raises at once.
    """

    def __init__(self, name: str, opset: int, *, registry: Registry | None = None) -> None:
        self._registry = registry or _core.registry
        self._opsets = {"": opset}
        self._builder = _core.make_builder(name, opset, self._registry)

    def import_domain(self, domain: str, version: int) -> None:
        self._builder.import_domain(domain, version)
        self._opsets[domain] = version

    def define(self, function: Function) -> None:
        """Adds a local function, and imports its domain."""
        self._builder.define(function)

    def input(
        self, name: str, type: ValueType | ElementTypeLike, dims: Iterable[SizeLike] | None = None
    ) -> str:
        if isinstance(type, ValueType) and dims is not None:
            raise InputError(f"input {name!r} has both a ValueType and dims. Leave the dims out.")
        return self._builder.input(
            name, type if isinstance(type, ValueType) else ValueType(type, dims)
        )

    def constant(self, value: npt.ArrayLike | StoredTensor, name: str = "") -> str:
        stored = value if isinstance(value, StoredTensor) else StoredTensor(value)
        return self._builder.constant(stored, name)

    def add(self, op_type: str, /, *inputs: Operand, **attributes: Any) -> str:
        """Adds a node of the default domain with one output."""
        return self.add_node(op_type, inputs, attributes)[0]

    def add_node(
        self,
        op_type: str,
        inputs: Iterable[Operand],
        attributes: Mapping[str, Any] | None = None,
        *,
        outputs: int | Iterable[str] = 1,
        domain: str = "",
        name: str = "",
    ) -> list[str]:
        """Adds any node. `outputs` is their count or their names."""
        schema = self._registry.find(op_type, domain, self._opsets.get(domain))
        types = {spec.name: spec.type for spec in schema.attributes} if schema else {}
        given = (item for item in (attributes or {}).items() if item[1] is not None)
        typed = [_attribute(key, value, types.get(key)) for key, value in given]
        count, names = (outputs, ()) if isinstance(outputs, int) else (0, outputs)
        operands = map(self._name_of, [inputs] if isinstance(inputs, str) else inputs)
        node = Node(op_type, operands, names, typed, name=name, domain=domain)
        return self._builder.add_node(node, count)

    def __getattr__(self, op_type: str) -> Callable[..., str]:
        if not op_type[:1].isupper():
            raise AttributeError(f"GraphBuilder has no attribute {op_type!r}")
        return partial(self.add, op_type)

    def _name_of(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if isinstance(operand, np.ndarray | np.generic):
            return self.constant(operand)
        if isinstance(operand, list | tuple) and all(type(item) is int for item in operand):
            return self.constant(np.array(operand, np.int64))
        raise InputError(
            f"{short_repr(operand)} has no element type. Give a value's name, or a NumPy value "
            "such as np.float32(2)."
        )

    def output(self, value: str, name: str = "", type: ValueType | None = None) -> None:
        """Makes the value an output, under `name` if one is given. `type` adds to what is known."""
        self._builder.output(value, name, type or ValueType())

    def __getitem__(self, value: str) -> InferredValue:
        return self._builder.get(value)

    def type_of(self, value: str) -> ValueType:
        return self[value].type

    def subgraph(self, name: str) -> Self:
        """A builder for a branch or a body. Pass it to the node as an attribute."""
        inner = copy.copy(self)
        inner._builder = self._builder.subgraph(name)
        return inner

    def build_graph(self) -> Graph:
        return self._builder.build_graph()

    def build(self) -> Model:
        return self._builder.build()


def _attribute(name: str, value: Any, wanted: AttributeType | None) -> Attribute:
    attribute = Attribute(name, None, wanted or AttributeType.UNDEFINED)
    attribute.value = value.build_graph() if isinstance(value, GraphBuilder) else value
    return attribute
