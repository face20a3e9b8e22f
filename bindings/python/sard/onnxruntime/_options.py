"""The options of a session and of a run."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._core import CancelToken
from .._types import Array
from ._absent import MERGE_ADAPTER, OPEN_THE_MODEL, refusing
from ._devices import OrtEpDevice, warn_of_others
from ._enums import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtExecutionProviderDevicePolicy,
)
from ._errors import misuse
from ._value import OrtValue


class _Flag:
    """A request to stop that can be taken back, which a CancelToken cannot."""

    def __init__(self, raised: bool = False) -> None:
        self.token = CancelToken()
        self.set(raised)

    def set(self, raised: bool) -> None:
        if raised:
            self.token.cancel()
        elif self.token.cancelled:
            self.token = CancelToken()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Flag, (self.token.cancelled,)


def _entry(entries: Mapping[str, str], key: str) -> str:
    if key not in entries:
        raise misuse(f"there is no config entry {key!r}. Those that were added: {list(entries)}.")
    return entries[key]


@dataclass(slots=True, eq=False)
class SessionOptions:
    intra_op_num_threads: int = 0
    optimized_model_filepath: str = ""
    # It decides only whether the model that is saved there is simplified.
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    # These tune or log ONNX Runtime's own workings. They are accepted, and have no effect.
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    inter_op_num_threads: int = 0
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    # These take effect.
    use_per_session_threads: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _dims: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _denotations: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _external_initializers: dict[str, Array] = field(default_factory=dict, init=False, repr=False)
    _files: dict[str, bytes] = field(default_factory=dict, init=False, repr=False)
    _cancelled: _Flag = field(default_factory=_Flag, init=False, repr=False)
    _has_providers: bool = field(default=False, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._dims[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._denotations[denotation.lower()] = size

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces that weight, in the models that have it."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Gives these weights, whose files then need not exist."""
        self._external_initializers.update(zip(names, [x.numpy() for x in values], strict=True))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[Any], lengths: Sequence[int]
    ) -> None:
        """Gives the content of the model's data files."""
        for name, buffer, length in zip(names, buffers, lengths, strict=True):
            is_whole = isinstance(buffer, bytes) and len(buffer) == length
            self._files[name] = buffer if is_whole else bytes(memoryview(buffer).cast("B")[:length])

    def set_load_cancellation_flag(self, value: bool) -> None:
        """Any thread may stop the making of a session with it."""
        self._cancelled.set(value)

    def add_provider(self, name: str, options: Mapping[str, str]) -> None:
        warn_of_others([name])
        self._has_providers = True

    def add_provider_for_devices(
        self, devices: Sequence[OrtEpDevice], options: Mapping[str, str]
    ) -> None:
        self._has_providers = True

    def set_provider_selection_policy(self, policy: OrtExecutionProviderDevicePolicy) -> None:
        """Each policy ends at the CPU."""
        self._has_providers = True

    def set_provider_selection_policy_delegate(self, delegate: object) -> None:
        """With one device, there is nothing to choose."""
        self._has_providers = True

    def has_providers(self) -> bool:
        return self._has_providers

    register_custom_ops_library = refusing(
        "register_custom_ops_library",
        "Write those operators with sard.define_operator, and add them to sard.registry.",
    )
    set_ep_context_data_read_func = refusing("set_ep_context_data_read_func", OPEN_THE_MODEL)
    clear_ep_context_data_read_func = refusing("clear_ep_context_data_read_func", OPEN_THE_MODEL)

    def _snapshot(self) -> SessionOptions:
        """For a session to keep, as programs reuse their options for the next one."""
        other = copy.copy(self)
        for name in SessionOptions.__slots__:
            if isinstance(value := getattr(self, name), dict):
                setattr(other, name, dict(value))
        return other


@dataclass(slots=True, eq=False)
class RunOptions:
    # These tune or log ONNX Runtime's own workings. They are accepted, and have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _terminate: _Flag = field(default_factory=_Flag, init=False, repr=False)

    @property
    def terminate(self) -> bool:
        """Any thread may set it. It stops the runs that have these options, until it is cleared."""
        return self._terminate.token.cancelled

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate.set(value)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key)

    add_active_adapter = refusing("add_active_adapter", MERGE_ADAPTER)
