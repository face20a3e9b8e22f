"""Running a model."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

from . import _core
from ._core import CancelToken, Registry
from ._model import Model, Source, load
from ._types import Limits, ValueType


@dataclass(frozen=True, slots=True)
class StepProfile:
    """One step of a run. It stands for several nodes if they were fused.

    Its seconds, FLOPs and bytes are sums over its calls, without those of the steps inside it, so
    a run's steps add up to the run.
    """

    name: str
    op_type: str
    kernel: str
    tuned: bool  # False for a reference kernel.
    nodes: list[str]  # The first outputs of the model's nodes that it stands for.
    output_type: ValueType
    start_seconds: float
    seconds: float
    flops: float
    bytes: float
    loops: list[list[float]] = field(repr=False)
    parent: int | None = None  # The position in the run of the If, Loop or Scan that it is in.
    subgraph: str = ""  # The parent's attribute that holds it, such as "body".
    calls: int = 1  # How often it ran.


class Session(_core.Session):
    """A compiled model, and the memory for running it. Threads that share one take turns.

    The back ends are "cpu" and "reference", and the precisions "fp32" and "bf16". `threads=0` means
    one for each core that the process may use. `outputs` names the values to compute, which may be
    intermediates. `dims` and `input_shapes` fix sizes that the model leaves open. `seed` is for
    random operators that have none of their own. `cancel` can stop the compiling.

    `state` maps inputs to outputs. The session keeps each such output as that input of the next
    run, with no copy. It starts as zeros, or empty, and a run's feeds may replace it.
    """

    def __init__(
        self,
        model: Source | Model,
        *,
        threads: int = 0,
        backend: str = "cpu",
        precision: str = "fp32",
        outputs: Iterable[str] | None = None,
        dims: Mapping[str, int] | None = None,
        input_shapes: Mapping[str, Iterable[int]] | None = None,
        state: Mapping[str, str] | None = None,
        seed: int = 0,
        limits: Limits | None = None,
        registry: Registry | None = None,
        cancel: CancelToken | None = None,
    ) -> None:
        options = {
            "threads": threads,
            "backend": backend,
            "precision": precision,
            "outputs": outputs,
            "dims": dims,
            "input_shapes": input_shapes,
            "state": state,
            "seed": seed,
            "limits": limits,
            "registry": registry,
        }
        super().__init__(
            model if isinstance(model, Model) else load(model, limits=limits), options, cancel
        )

    def clone(self) -> Self:
        """A session that shares this one's weights, and can run at the same time."""
        other = type(self).__new__(type(self))
        _core.Session.__init__(other, self)
        return other
