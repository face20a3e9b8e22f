"""The jobs that take a part of a model, or more than one model."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict, Unpack

from . import _core
from ._core import Registry
from ._graph import (
    Attribute,
    Function,
    Graph,
    Node,
    OpsetsLike,
    SparseTensor,
    StoredTensor,
    ValueInfo,
    opset_list,
)
from ._model import Model
from ._reports import (
    Difference,
    Finding,
    InferenceSummary,
    InferredValue,
    NanSource,
    OnnxRelease,
    Verification,
)
from ._types import Limits, ValueType
from ._update import update

_CHECKERS: dict[type, Callable[..., list[Finding]]] = {
    Model: _core.check_model,
    Graph: _core.check_graph,
    Node: _core.check_node,
    Function: _core.check_function,
    Attribute: _core.check_attribute,
    ValueInfo: _core.check_value_info,
    StoredTensor: _core.check_tensor,
    SparseTensor: _core.check_sparse_tensor,
    object: _core.check_value,
}


class CheckOptions(TypedDict, total=False):
    opsets: OpsetsLike
    ir_version: int
    outer_values: Iterable[ValueInfo]
    shapes: bool
    requires_schemas: bool
    registry: Registry | None
    limits: Limits | None


def findings(
    part: object,
    *,
    opsets: OpsetsLike = (),
    ir_version: int = 0,
    outer_values: Iterable[ValueInfo] = (),
    shapes: bool = True,
    requires_schemas: bool = False,
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> list[Finding]:
    """`Model.findings` for any part of a model, or for a sequence, a map or an optional.

    `opsets`, `ir_version` and `outer_values` describe the model around the part. The versions
    default to the newest.
    """
    context = {"opsets": opset_list(opsets), "ir_version": ir_version, "outer_values": outer_values}
    options = {"shapes": shapes, "requires_schemas": requires_schemas}
    checker = next(checker for kind, checker in _CHECKERS.items() if isinstance(part, kind))
    return checker(part, context, {**options, "registry": registry, "limits": limits})


def check(part: object, **options: Unpack[CheckOptions]) -> None:
    """Raises an error that lists the faults among the `findings`, if there are any."""
    _core.raise_if_faulty(findings(part, **options))


def _inferred(value: InferredValue | ValueType | StoredTensor) -> InferredValue:
    if isinstance(value, StoredTensor):
        return InferredValue(value.type, constant=value)
    return InferredValue(value) if isinstance(value, ValueType) else value


def infer_graph(
    graph: Graph,
    opsets: OpsetsLike,
    *,
    strict: bool = False,
    dims: Mapping[str, int] | None = None,
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> InferenceSummary:
    """`Model.infer_shapes` for a graph that belongs to no model."""
    options = {"strict": strict, "dims": dims, "registry": registry, "limits": limits}
    inferred, summary = _core.infer_graph(graph, opset_list(opsets), options)
    update(graph, inferred)
    return summary


def infer_node(
    node: Node,
    inputs: Mapping[str, InferredValue | ValueType | StoredTensor],
    opsets: OpsetsLike,
    *,
    strict: bool = True,
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> list[InferredValue]:
    """The outputs of one node. `inputs` has each value that it or its subgraphs read."""
    known = {name: _inferred(value) for name, value in inputs.items()}
    options = {"strict": strict, "registry": registry, "limits": limits}
    return _core.infer_node(node, known, opset_list(opsets), options)


def infer_call(
    function: Function,
    inputs: Iterable[InferredValue | ValueType | StoredTensor | None],
    attributes: Iterable[Attribute] = (),
    *,
    callees: Iterable[Function] = (),
    strict: bool = True,
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> list[InferredValue]:
    """The outputs of a call. `callees` are the local functions that the body calls."""
    known = [None if value is None else _inferred(value) for value in inputs]
    options = {"strict": strict, "registry": registry, "limits": limits}
    return _core.infer_call(function, known, attributes, callees, options)


def join(
    first: Model,
    second: Model,
    connections: Mapping[str, str] | list[tuple[str, str]] | None = None,
    *,
    prefix: str = "",
) -> Model:
    """One model that runs both. `connections` pairs outputs of the first with inputs of the second.

    By default, equal names connect. `prefix` goes before the second's other inputs and outputs.
    A model of an older opset is converted to the other's.
    """
    return _core.join(first, second, {"connections": connections, "prefix": prefix})


def diff(first: Model, second: Model) -> list[Difference]:
    """What differs in structure, attributes and weights. Inner names and order do not count."""
    return _core.diff(first, second)


def verify(
    first: Model,
    second: Model | None = None,
    *,
    inputs: Mapping[str, Any] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    tolerance: float = 1e-4,
    backend: Literal["cpu", "reference"] = "reference",
    threads: int = 0,
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> Verification:
    """Runs both models, or one on both back ends, and finds the first value at which they part.

    Inputs that are not given are random. `tolerance` is a share of a tensor's largest magnitude.
    """
    data = {"inputs": inputs or {}, "dims": dims, "seed": seed, "tolerance": tolerance}
    engine = {"backend": backend, "threads": threads, "registry": registry, "limits": limits}
    return _core.verify(first, second, {**data, **engine})


def find_first_nan(
    model: Model,
    *,
    inputs: Mapping[str, Any] | None = None,
    dims: Mapping[str, int] | None = None,
    seed: int = 0,
    backend: Literal["cpu", "reference"] = "reference",
    registry: Registry | None = None,
    limits: Limits | None = None,
) -> NanSource | None:
    """The first value of the main graph that holds a NaN, if any does."""
    data = {"inputs": inputs or {}, "dims": dims, "seed": seed}
    engine = {"backend": backend, "registry": registry, "limits": limits}
    return _core.find_first_nan(model, {**data, **engine})


def onnx_releases() -> list[OnnxRelease]:
    """The releases of ONNX that changed the IR version or an opset, oldest first."""
    return [OnnxRelease(*row) for row in _core.onnx_releases()]


def minimum_ir_version(opsets: OpsetsLike) -> int | None:
    """That of the first release of ONNX that has all these opsets, if any has."""
    return _core.minimum_ir_version(opset_list(opsets))
