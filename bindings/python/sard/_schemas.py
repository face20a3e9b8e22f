"""The parts of a schema, and the way to declare an operator of your own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias

from . import _core
from ._core import Schema, ShapeContext
from ._graph import Attribute, Function
from ._types import AttributeType, ElementType, ElementTypeLike

Body: TypeAlias = Function | Callable[..., str | tuple[str, ...]]


@dataclass(frozen=True, slots=True)
class Versions:
    """The versions of an operator to which a part of its schema belongs."""

    since: int = 0
    before: int = 2**31 - 1


_ALL_VERSIONS = Versions()


def tensor_types(*types: ElementTypeLike) -> frozenset[str]:
    """The names by which a constraint allows tensors, such as "tensor(float)"."""
    return frozenset(f"tensor({ElementType.of(x)})" for x in types)


def sequence_types(types: Iterable[str]) -> frozenset[str]:
    return frozenset(f"seq({name})" for name in types)


def optional_types(types: Iterable[str]) -> frozenset[str]:
    return frozenset(f"optional({name})" for name in types)


FLOAT_TYPES = tensor_types("float16", "float", "double")
INTEGER_TYPES = tensor_types(
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
)
NUMERIC_TYPES = FLOAT_TYPES | INTEGER_TYPES
ALL_TENSOR_TYPES = tensor_types(*(x for x in ElementType if x))


@dataclass(slots=True)
class Port:
    """One of an operator's inputs or outputs."""

    name: str
    type: str  # A constraint's name, such as "T", or one type, such as "tensor(int64)".
    _: KW_ONLY
    optional: bool = False
    variadic: bool = False
    homogeneous: bool = True
    min_arity: int = 1
    differentiable: bool | None = None
    versions: Versions = field(default=_ALL_VERSIONS, repr=False)
    doc: str = field(default="", repr=False)
    allowed: frozenset[str] = field(default=frozenset(), repr=False)  # The registry fills it in.


@dataclass(slots=True, init=False)
class AttributeSpec:
    """Give a type, a default, or both."""

    name: str
    type: AttributeType
    default: Attribute | None
    required: bool
    versions: Versions = field(repr=False)
    doc: str = field(repr=False)

    def __init__(
        self,
        name: str,
        type: AttributeType | str | None = None,
        *,
        default: Any = None,
        required: bool = False,
        versions: Versions = _ALL_VERSIONS,
        doc: str = "",
    ) -> None:
        attribute = default if isinstance(default, Attribute) else Attribute(name, default, type)
        self.name, self.type = name, attribute.type
        self.default = None if default is None else attribute
        self.required, self.versions, self.doc = required, versions, doc


@dataclass(slots=True)
class TypeConstraint:
    name: str
    allowed: frozenset[str]
    versions: Versions = field(default=_ALL_VERSIONS, repr=False)


def define_operator(
    name: str,
    domain: str,
    *,
    inputs: Iterable[Port] = (),
    outputs: Iterable[Port] = (),
    attributes: Iterable[AttributeSpec] = (),
    constraints: Iterable[TypeConstraint] = (),
    versions: Iterable[int] = (1,),
    doc: str = "",
    deprecated: Versions | None = None,
    experimental: bool = False,
    unchecked_attributes: bool = False,
    counts: Callable[[int, int], bool] | None = None,
    infer: Callable[[ShapeContext], None] | None = None,
    propagate: Callable[[ShapeContext], None] | None = None,
    kernel: Callable[..., Any] | None = None,
    body: Body | Mapping[Versions, Body] | None = None,
) -> Schema:
    """Describes all versions of an operator, for `Registry.register`.

    `kernel(context, *inputs)` returns the output, or a tuple of them. `body` defines the operator
    by others, so that it needs no shape rule and no kernel. It is a Function, or
    `body(builder, *input_names)` that returns the outputs' names, or a dict of these by opsets.
    """
    bodies = body if isinstance(body, Mapping) else {} if body is None else {_ALL_VERSIONS: body}
    return _core.make_schema(
        {
            "name": name,
            "domain": domain,
            "inputs": inputs,
            "outputs": outputs,
            "attributes": attributes,
            "constraints": constraints,
            "versions": versions,
            "doc": doc,
            "deprecated": deprecated,
            "experimental": experimental,
            "unchecked_attributes": unchecked_attributes,
            "counts": counts,
            "infer": infer,
            "propagate": propagate,
            "kernel": kernel,
            "bodies": bodies,
        }
    )
