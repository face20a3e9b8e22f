"""A model, and everything that can be done to it."""

from __future__ import annotations

import html
import operator
import os
import warnings
from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _core
from ._codecs import Printable
from ._core import Inference, Registry
from ._errors import InputError, short_repr
from ._graph import Function, Graph, Opset, OpsetsLike, TrainingInfo, opset_list
from ._progress import ProgressBar
from ._reports import Finding, InferenceSummary, ModelCost, OptimizeReport, QuantizeReport
from ._types import Limits, SizeLike
from ._update import update

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | bytes | bytearray | memoryview


def path_text(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"{short_repr(path)} is no path. Give a string or a pathlib.Path.")
    return os.fsdecode(path)


def load(
    source: Source,
    *,
    external_data_folder: PathLike = "",
    limits: Limits | None = None,
    copy: bool = False,
    assume_newest_opset: bool = False,
) -> Model:
    """Reads a model from a path or from bytes, in ONNX's wire format or its text syntax.

    Weights are read when they are needed, which raises FileError if their file has been written
    to. `copy` reads them all now. `external_data_folder` is for a model that comes from bytes.
    A model whose opset is newer than sard gives a warning, and runs only if `assume_newest_opset`
    reads it as the newest that sard knows.
    """
    options = {
        "external_data_folder": path_text(external_data_folder),
        "limits": limits,
        "copy": copy,
        "assume_newest_opset": assume_newest_opset,
    }
    if isinstance(source, str | os.PathLike):
        model = _core.load_file(path_text(source), options)
    elif isinstance(source, bytes | bytearray | memoryview):
        model = _core.load_bytes(source, options)
    else:
        raise InputError(
            f"cannot load a model from a {type(source).__name__}. Give a path or bytes, such as "
            "those of SerializeToString() or read()."
        )
    if warning := _core.newer_opset_warning(model):
        warnings.warn(warning, stacklevel=2)
    return model


class _Packable(Printable):
    """A model stays packed in the library until Python first reads or sets one of its fields."""

    __slots__ = ("__weakref__", "_packed")
    _packed: _core.PackedModel | None


@dataclass(slots=True, init=False, repr=False)
class Model(_Packable):
    """The methods that rewrite a model do so in place, whole or not at all."""

    graph: Graph
    opsets: list[Opset]
    ir_version: int
    functions: list[Function]
    training_info: list[TrainingInfo]
    producer_name: str
    producer_version: str
    domain: str
    model_version: int
    doc: str
    metadata: dict[str, str]
    unknown_fields: bytes

    def __init__(
        self,
        graph: Graph,
        opsets: OpsetsLike,
        *,
        ir_version: int | None = None,
        functions: Iterable[Function] = (),
        training_info: Iterable[TrainingInfo] = (),
        producer_name: str = "",
        producer_version: str = "",
        domain: str = "",
        model_version: int = 0,
        doc: str = "",
        metadata: Mapping[str, str] | None = None,
        unknown_fields: bytes = b"",
    ) -> None:
        """Copies the parts. The default IR version is the oldest that suits them."""
        self.graph, self.opsets = graph, opset_list(opsets)
        self.functions, self.training_info = list(functions), list(training_info)
        self.producer_name, self.producer_version = producer_name, producer_version
        self.domain, self.model_version = domain, model_version
        self.doc, self.metadata, self.unknown_fields = doc, dict(metadata or {}), unknown_fields
        self.ir_version = self._oldest_ir_version() if ir_version is None else ir_version
        object.__setattr__(self, "_packed", self.copy()._packed)
        for name in Model.__slots__:
            delattr(self, name)

    def _oldest_ir_version(self) -> int:
        newest = _core.onnx_releases()[-1][1]
        # Version 4 freed initializers from being inputs, 8 brought functions and 10 overloads.
        needs = [8 + 2 * bool(function.overload) for function in self.functions]
        return max(4, _core.minimum_ir_version(self.opsets) or newest, *needs)

    @classmethod
    def _from_packed(cls, packed: _core.PackedModel) -> Model:
        model = cls.__new__(cls)
        object.__setattr__(model, "_packed", packed)
        return model

    def _unpack(self) -> None:
        if packed := self._packed:
            parts = packed.unpack()
            for name in Model.__slots__:
                object.__setattr__(self, name, getattr(parts, name))
            object.__setattr__(self, "_packed", None)

    def _adopt(self, rewritten: Model) -> None:
        if self._packed:
            object.__setattr__(self, "_packed", rewritten._packed)
        else:
            update(self, rewritten)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name == "_packed":
                return None
            if name in Model.__slots__:
                self._unpack()
            return object.__getattribute__(self, name)

        def __setattr__(self, name: str, value: Any) -> None:
            self._unpack()
            object.__setattr__(self, name, value)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in Model.__slots__}

    def __repr__(self) -> str:
        opsets = {opset.domain: opset.version for opset in self.opsets}
        return f"<Model of {self.graph!r}, opsets {opsets}>"

    def _repr_html_(self) -> str:
        """Jupyter shows the page of `sard report`, in a frame that cannot reach the notebook."""
        return (
            '<iframe title="Model" sandbox="allow-scripts" style="width:100%;height:640px;border:0"'
            f' srcdoc="{html.escape(_core.to_html(self))}"></iframe>'
        )

    def copy(self) -> Model:
        """A deep copy. It shares the bytes of the weights, which never change."""
        return _core.copy_model(self)

    def save(
        self, path: PathLike, *, weights: Literal["auto", "inside", "external"] = "auto"
    ) -> None:
        """Replaces the file whole or not at all. "auto" moves the weights out past 2 GB."""
        _core.save_model(self, path_text(path), {"weights": weights})

    def random_inputs(
        self,
        *,
        seed: int = 0,
        dims: Mapping[str, int] | None = None,
        default_size: int = 1,
        given: Mapping[str, Any] | None = None,
        limits: Limits | None = None,
    ) -> dict[str, Any]:
        """Feeds for a run. Indices stay within their tables, and sizes match what is `given`."""
        options = {"seed": seed, "dims": dims, "default_size": default_size, "limits": limits}
        return _core.random_inputs(self, given or {}, options)

    def findings(
        self,
        *,
        shapes: bool = True,
        requires_schemas: bool = False,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> list[Finding]:
        """Every fault, and then every warning. `shapes=False` checks the structure alone.

        With `requires_schemas`, a custom operator that has no schema is a fault, not a warning.
        """
        options = {"shapes": shapes, "requires_schemas": requires_schemas}
        return _core.check_model(self, {}, {**options, "registry": registry, "limits": limits})

    def check(
        self,
        *,
        shapes: bool = True,
        requires_schemas: bool = False,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Raises an error that lists the faults among the `findings`, if there are any."""
        _core.raise_if_faulty(
            self.findings(
                shapes=shapes, requires_schemas=requires_schemas, registry=registry, limits=limits
            )
        )

    def infer(
        self,
        *,
        strict: bool = False,
        dims: Mapping[str, int] | None = None,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> Inference:
        """The type and the propagated elements of each value, by name. The model stays as it is.

        Strict inference raises at the first fault or unknown operator. `dims` fixes named sizes.
        """
        options = {"strict": strict, "dims": dims, "registry": registry, "limits": limits}
        return _core.infer(self, options)

    def infer_shapes(
        self,
        *,
        strict: bool = False,
        dims: Mapping[str, int] | None = None,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> InferenceSummary:
        """Writes what `infer` finds into `value_info` and the outputs."""
        options = {"strict": strict, "dims": dims, "registry": registry, "limits": limits}
        inferred = self if self._packed else self.copy()
        assert inferred._packed
        summary = _core.infer_shapes(inferred._packed, options)
        self._adopt(inferred)
        return summary

    def cost(
        self,
        *,
        dims: Mapping[str, int] | None = None,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> ModelCost:
        """Parameters, arithmetic and memory traffic, in terms of the inputs' dimensions."""
        return _core.estimate_cost(self, {"dims": dims, "registry": registry, "limits": limits})

    def inline(
        self,
        only: Iterable[str] | None = None,
        *,
        operators: bool = False,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Inlines all local functions, or those functions and operators that `only` names.

        With `operators`, it also expands every operator whose schema has a body.
        """
        if only is not None and not isinstance(only, str):
            only = list(only)
            if not only and not operators:  # To the library, an empty list means all.
                return
        options = {"only": only, "operators": operators, "registry": registry, "limits": limits}
        self._adopt(_core.inline(self, options))

    def expand_call(
        self,
        node: str,
        prefix: str,
        *,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Replaces one node, given by its name or an output's, by its body."""
        self._adopt(_core.expand_call(self, node, prefix, {"registry": registry, "limits": limits}))

    def convert(
        self,
        opset: int,
        *,
        domain: str = "",
        standard: bool = False,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> None:
        """Rewrites the model to mean the same in another opset, or says which nodes cannot.

        With `standard`, ONNX Runtime's own operators become standard ones too.
        """
        options = {"domain": domain, "standard": standard, "registry": registry, "limits": limits}
        self._adopt(_core.convert(self, opset, options))

    def optimize(
        self,
        *,
        max_growth: int | None = None,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> OptimizeReport:
        """Simplifies the graph. Folding one node may add `max_growth` bytes, by default 1 MiB."""
        options = {"max_growth": max_growth, "registry": registry, "limits": limits}
        optimized, report = _core.optimize(self, options)
        self._adopt(optimized)
        return report

    def quantize(
        self,
        mode: Literal["dynamic", "static", "int4", "float16"] = "dynamic",
        data: Iterable[Mapping[str, Any]] | Mapping[str, Any] | None = None,
        *,
        calibration: Literal["least-error", "range", "percentile"] | None = None,
        percentile: float | None = None,
        block_size: int = 32,
        signed_weights: bool = False,
        exclude: Iterable[str] = (),
        measured_runs: int = 8,
        dims: Mapping[str, int] | None = None,
        progress: bool = True,
        threads: int = 0,
        registry: Registry | None = None,
        limits: Limits | None = None,
    ) -> QuantizeReport:
        """Stores and computes the model in fewer bits, and measures how far its outputs move.

        `data` has typical feeds, or stacks of them, and is read once. "static" needs it, and
        without it "float16" shrinks only the weights. Giving a `percentile` selects that
        calibration. `exclude` names nodes, outputs or operators that stay float. The progress bar
        shows only on a terminal.
        """
        if isinstance(data, Mapping):
            data = [data]
        if data is not None and (isinstance(data, str) or not isinstance(data, Iterable)):
            raise InputError(f"the data is {short_repr(data)}. Give an iterable of feeds.")
        options = {
            "mode": mode,
            "data_size": operator.length_hint(data),
            "calibration": calibration or (None if percentile is None else "percentile"),
            "percentile": percentile,
            "block_size": block_size,
            "signed_weights": signed_weights,
            "exclude": exclude,
            "measured_runs": measured_runs,
            "dims": dims,
            "threads": threads,
            "registry": registry,
            "limits": limits,
        }
        feeds = None if data is None else iter(data)
        with closing(ProgressBar(progress)) as bar:
            quantized, report = _core.quantize(self, options, feeds, bar.show)
        self._adopt(quantized)
        return report

    def extract(self, inputs: Iterable[str] = (), outputs: Iterable[str] = ()) -> None:
        """Keeps only what computes `outputs` from `inputs`, which may be any values."""
        self._adopt(_core.extract(self, inputs, outputs))

    def add_outputs(self, names: Iterable[str]) -> None:
        """Makes these values outputs too, with their inferred types."""
        self._adopt(_core.add_outputs(self, names))

    def drop_outputs(self, names: Iterable[str]) -> None:
        """Removes these outputs, and the nodes and weights that only they needed."""
        self._adopt(_core.drop_outputs(self, names))

    def freeze_weights(self) -> None:
        """Makes constants of the inputs that have a default, so that `optimize` can fold them."""
        self._adopt(_core.freeze_weights(self))

    def rename(self, names: Mapping[str, str]) -> None:
        """Renames values, from old name to new, all at once."""
        self._adopt(_core.rename(self, names))

    def fix_dims(self, dims: Mapping[str, int]) -> None:
        """Replaces named dimensions by numbers."""
        self._adopt(_core.fix_dims(self, dims))

    def set_input_shapes(self, shapes: Mapping[str, Iterable[SizeLike]]) -> None:
        """A number fixes a size and a name frees it. Reshapes that had it baked in are repaired."""
        self._adopt(_core.set_input_shapes(self, shapes))

    def set_batch_size(self, size: SizeLike) -> None:
        """`set_input_shapes` for the first axis of every input."""
        self._adopt(_core.set_batch_size(self, size))
