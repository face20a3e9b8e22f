"""What the toolkit's calls return."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple

from . import _core
from ._errors import Error
from ._graph import StoredTensor
from ._types import Size, ValueType


@dataclass(frozen=True, slots=True)
class Finding:
    severity: Literal["warning", "error"]  # A warning is legal, but suspect.
    kind: type[Error]
    path: list[str]  # From the outside in, through subgraphs and functions.
    message: str

    def __str__(self) -> str:
        return _core.format_finding(self)


@dataclass(frozen=True, slots=True)
class InferredValue:
    type: ValueType
    values: list[Size] | None = None  # The elements of a small integer tensor, as symbols.
    constant: StoredTensor | None = None


@dataclass(frozen=True, slots=True)
class InferenceGap:
    """A node that lenient inference went past."""

    kind: type[Error]
    message: str
    is_unknown_operator: bool


@dataclass(frozen=True, slots=True)
class InferenceSummary:
    num_values: int
    num_exact: int  # Those whose every size is a number or follows from the inputs' sizes.
    gaps: list[InferenceGap]


@dataclass(frozen=True, slots=True)
class ExplanationStep:
    value: str
    type: ValueType
    values: list[Size] | None
    source: str


@dataclass(frozen=True, slots=True)
class Explanation:
    steps: list[ExplanationStep]  # From the origin to the value that was asked about.
    loss: str  # Why the shape is not exact. Empty if it is.

    def __str__(self) -> str:
        return _core.format_explanation(self)


@dataclass(frozen=True, slots=True)
class Cost:
    parameters: int
    parameter_bytes: int
    flops: Size  # A multiply-add is two.
    bytes_read: Size
    bytes_written: Size


@dataclass(frozen=True, slots=True)
class NodeCost(Cost):
    name: str
    op_type: str


@dataclass(frozen=True, slots=True)
class ModelCost:
    total: Cost
    nodes: list[NodeCost]


@dataclass(frozen=True, slots=True)
class ModelSize:
    nodes: int
    weights: int
    weight_bytes: int
    operators: dict[str, int]


@dataclass(frozen=True, slots=True)
class OptimizeReport:
    before: ModelSize
    after: ModelSize
    rewrites: dict[str, int]  # How often each applied.


@dataclass(frozen=True, slots=True)
class OutputDrift:
    """How far an output has moved. The errors are infinite if its shape changed or a NaN came."""

    name: str
    relative_error: float  # The norm of the difference, over the norm of the original.
    largest_error: float
    scale: float  # The largest finite magnitude in the original.


@dataclass(frozen=True, slots=True)
class QuantizeReport:
    before: ModelSize
    after: ModelSize
    quantized: dict[str, int]  # The nodes whose weights shrank, by operator.
    calibration_runs: int
    measured_runs: int
    outputs: list[OutputDrift]
    unmeasured: str  # Why the original did not run on a random input, if so.


@dataclass(frozen=True, slots=True)
class Difference:
    kind: Literal["header", "interface", "structure", "attribute", "weight"]
    place: str
    first: str  # Empty if that model has nothing there.
    second: str


@dataclass(frozen=True, slots=True)
class Comparison:
    """One value, as two runs computed it."""

    name: str
    node: str
    agrees: bool
    error: float  # The largest. Infinite if types, shapes, strings or NaNs differ.
    scale: float  # The largest finite magnitude in the first run's value.
    detail: str


@dataclass(frozen=True, slots=True)
class Verification:
    """It is true if all outputs agree."""

    agrees: bool
    outputs: list[Comparison]
    first_difference: Comparison | None

    def __bool__(self) -> bool:
        return self.agrees


@dataclass(frozen=True, slots=True)
class NanSource:
    name: str
    node: str  # Empty for an input or a weight.
    detail: str


class OnnxRelease(NamedTuple):
    name: str
    ir_version: int
    opset: int
    ml_opset: int
    training_opset: int  # 0 if there is none.
