"""Running a model."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from . import _core
from ._core import CancelToken, Registry
from ._errors import FileError, UnsupportedError
from ._model import Model, Source, load
from ._origin import load_repeatably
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
    """A compiled model, and the memory for running it. Threads that share one run at once.

    The back ends are "cpu" and "reference", and the precisions "fp32" and "bf16". `threads=0` means
    one for each core that the process may use. `outputs` names the values to compute, which may be
    intermediates. `dims` and `input_shapes` fix sizes that the model leaves open. `seed` is for
    random operators that have none of their own. `cancel` can stop the compiling.

    `state` maps inputs to outputs. The session keeps each such output as that input of the next
    run, with no copy. It starts as zeros, or empty, and a run's feeds may replace it.

    With state, an attached output or a `max_memory` of your own, threads take turns.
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
        self._options: dict[str, Any] = {
            "threads": threads,
            "backend": backend,
            "precision": precision,
            "outputs": _kept(outputs),
            "dims": _kept(dims),
            "input_shapes": _kept(input_shapes),
            "state": _kept(state),
            "seed": seed,
            "limits": limits,
            "registry": registry,
        }
        # It gives the model again, for pickling.
        self._reload: Callable[[], Model] | None = None
        if isinstance(model, str | os.PathLike):
            loaded, self._reload = load_repeatably(model, limits=limits)
        else:
            loaded = model if isinstance(model, Model) else load(model, limits=limits)
        super().__init__(loaded, self._options, cancel)
        if not self._reload and not self._has_all_weights():
            self._reload = loaded.copy().copy

    def profile(self, feeds: Mapping[str, Any]) -> list[StepProfile]:
        """Runs the model, and times each step."""
        return self._run_and_profile(None, feeds, None)[1]

    def clone(self) -> Self:
        """A session that shares this one's weights, with its own state, memory and outputs."""
        other = type(self).__new__(type(self))
        _core.Session.__init__(other, self)
        other._options, other._reload = self._options, self._reload
        return other

    def _recipe(self) -> tuple[Model, dict[str, Any]]:
        """A model and the options from which the same program is compiled."""
        if self._reload:
            try:
                return self._reload(), self._options
            except FileError:
                if not self._has_all_weights():
                    raise
        # In this model the sizes are already fixed, and the state's outputs follow the others.
        names = [value.name for value in self.outputs]
        settled = {"dims": None, "input_shapes": None, "outputs": names}
        return self._compiled_model(), self._options | settled

    def __reduce__(self) -> tuple[Any, ...]:
        if self._options["registry"] not in (None, _core.registry):
            raise UnsupportedError(
                "a session with a registry of its own cannot be pickled. Register its operators in "
                "sard.registry in each process, and leave `registry` out."
            )
        model, options = self._recipe()
        states = self._states(list(options["state"] or ()))
        others = {key: x for key, x in vars(self).items() if key not in ("_options", "_reload")}
        return _restore, (type(self), model, options | {"registry": None}, states), others


def _restore(
    cls: type[Session], model: Model, options: dict[str, Any], states: dict[str, Any]
) -> Session:
    session = cls.__new__(cls)
    Session.__init__(session, model, **options)
    if states:
        session._set_states(states)
    return session


def _kept(option: object) -> object:
    """A copy that the caller cannot change or use up."""
    if isinstance(option, Mapping):
        return {key: _kept(value) for key, value in option.items()}
    if isinstance(option, Iterable) and not isinstance(option, str | bytes):
        return list(option) if getattr(option, "ndim", 1) else option
    return option
