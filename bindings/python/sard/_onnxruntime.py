"""The calls that most ONNX Runtime scripts use, so that `import sard as ort` moves them over."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from ._graph import ValueInfo
from ._model import Source, load
from ._session import Session
from ._types import ValueType

_PROVIDER = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


@dataclass(slots=True)
class SessionOptions:
    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    # These tune or log ONNX Runtime's own workings. They are accepted, and have no effect.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]


@dataclass(slots=True)
class RunOptions:
    """These are accepted, and have no effect."""

    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""


@dataclass(frozen=True, slots=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True, slots=True)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _type_name(type: ValueType) -> str:
    if type.item is None:
        return f"{type.kind}({type.element_type})"
    if type.kind == "map":
        return f"map({type.element_type},{_type_name(type.item)})"
    return f"{'seq' if type.kind == 'sequence' else type.kind}({_type_name(type.item)})"


def _arguments(values: Iterable[ValueInfo]) -> list[NodeArg]:
    return [NodeArg(x.name, _type_name(x.type), list(x.type.shape or ())) for x in values]


class InferenceSession:
    """A `Session` behind ONNX Runtime's interface."""

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        self.set_providers(providers)
        self._options = options = sess_options or SessionOptions()
        model = load(path_or_bytes)
        if options.optimized_model_filepath:
            model.optimize()
            model.save(options.optimized_model_filepath)
        dims = options._dims
        if dims:  # ONNX Runtime ignores the names that a model lacks.
            used = {size for x in model.graph.inputs for size in x.type.shape or ()}
            dims = {name: size for name, size in dims.items() if name in used}
        self._session = Session(model, threads=options.intra_op_num_threads, dims=dims)
        # The model is not kept, as it would hold its file open, or its weights a second time.
        self._declared = model.graph.inputs if model.ir_version >= 4 else []
        self._metadata = ModelMetadata(
            producer_name=model.producer_name,
            graph_name=model.graph.name,
            domain=model.domain,
            description=model.doc,
            graph_description=model.graph.doc,
            version=model.model_version,
            custom_metadata_map=dict(model.metadata),
        )

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        return self._session.run(output_names, input_feed)

    def get_inputs(self) -> list[NodeArg]:
        return _arguments(self._session.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return _arguments(self._session.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        needed = {value.name for value in self._session.inputs}
        return _arguments(value for value in self._declared if value.name not in needed)

    def get_modelmeta(self) -> ModelMetadata:
        return self._metadata

    def get_session_options(self) -> SessionOptions:
        return self._options

    def get_providers(self) -> list[str]:
        return [_PROVIDER]

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {_PROVIDER: {}}

    def set_providers(
        self,
        providers: Sequence[str | tuple[str, Mapping[str, Any]]] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        for provider in providers or ():
            name = provider if isinstance(provider, str) else provider[0]
            if name != _PROVIDER:
                warnings.warn(f"sard has no {name!r}, and runs on the CPU.", stacklevel=2)


def get_available_providers() -> list[str]:
    return [_PROVIDER]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(severity: int) -> None:
    """Sard logs nothing, at any severity."""


def disable_telemetry_events() -> None:
    """Sard sends none."""
