"""InferenceSession: a Session behind ONNX Runtime's interface."""

from __future__ import annotations

import copy
import os
import time
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from types import SimpleNamespace
from typing import Any

from .._errors import Error, InputError
from .._model import Source
from .._types import ValueType
from ._absent import ONLY_THE_CPU, refusing
from ._background import in_background
from ._binding import IOBinding
from ._compiling import compile_model
from ._descriptions import ModelMetadata, NodeArg, describe_input, describe_model, describe_output
from ._devices import CPU_PROVIDER, OrtEpDevice, OrtMemoryInfo, Providers, warn_of_others
from ._entries import SHRINK_MEMORY
from ._errors import WHEN_LOADING, WHEN_RUNNING, misuse, retold
from ._feeds import strict_feeds
from ._options import RunOptions, SessionOptions
from ._profiler import Profiler
from ._scalars import LooseScalars
from ._value import OrtValue


class InferenceSession:
    """Threads that share one run at once, and it can be pickled.

    Libraries read the attributes that begin with an underscore, so they keep ONNX Runtime's names.
    Its other keywords, such as `disabled_optimizers`, tune its own workings and are ignored.
    """

    def __init__(
        self,
        path_or_bytes: Source,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **kwargs: object,
    ) -> None:
        warn_of_others(providers)
        self._sess_options = options = _checked(sess_options)._snapshot()
        self._sess_options_initial = sess_options
        self._model_path, self._model_bytes = None, None
        if isinstance(path_or_bytes, str | os.PathLike):
            self._model_path = os.fspath(path_or_bytes)
        elif isinstance(path_or_bytes, bytes):
            self._model_bytes = path_or_bytes
        profiler = Profiler(options.profile_file_prefix) if options.enable_profiling else None
        try:
            self._session, outline = compile_model(path_or_bytes, options)
        except Error as error:
            raise retold(error, WHEN_LOADING) from None
        self._scalars = LooseScalars(self._session)

        graph, inputs, outputs = outline.graph, self._session.inputs, self._session.outputs
        self._input_types = {value.name: value.type for value in graph.inputs}
        self._output_types = {value.name: value.type for value in outputs}
        self._inputs_meta = list(map(describe_input, inputs))
        declared = {value.name: value.type for value in graph.outputs}
        self._outputs_meta = [
            describe_output(value, declared.get(value.name, ValueType()), self._inputs_meta)
            for value in outputs
        ]
        # Before IR version 4, every weight had to be listed as an input.
        needed = {value.name for value in inputs}
        optional = [x for x in graph.inputs if x.name not in needed and outline.ir_version >= 4]
        self._overridable_initializers = list(map(describe_input, optional))
        self._model_meta = describe_model(outline)
        self._providers, self._fallback_providers = [CPU_PROVIDER], [CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {CPU_PROVIDER: {}}
        self._enable_fallback = True

        self._profiler = profiler
        self._profiling_start_time_ns = profiler.start_time_ns if profiler else 0
        self._save_profile = weakref.finalize(self, profiler.save) if profiler else None
        if profiler:
            profiler.add_start()

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        try:
            return self._run(output_names, input_feed, run_options)
        except Error as error:
            raise retold(error, WHEN_RUNNING) from None

    def _run(
        self, names: Iterable[str] | None, feeds: Mapping[str, Any], options: RunOptions | None
    ) -> list[Any]:
        cancel = options._terminate.token if options else None
        feeds = strict_feeds(feeds, self._input_types)
        session = self._scalars.session_for(feeds) if self._scalars.names else self._session
        if profiler := self._profiler:
            start = time.perf_counter()
            outputs, steps = session._run_and_profile(names, feeds, cancel)
            profiler.add_run(start, steps)
        else:
            outputs = session.run(names, feeds, cancel)
        if options and options._entries.get(SHRINK_MEMORY):
            session.release_memory()
        return outputs

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls `callback(outputs, user_data, error)`. On success, error is ""."""
        names, feeds = list(output_names or ()), dict(input_feed)
        needed = [x.name for x in self._inputs_meta if not x.type.startswith("optional")]
        if missing := [name for name in needed if name not in feeds]:
            raise retold(InputError(f"the inputs {missing} are missing. Feed them."), WHEN_RUNNING)

        def work() -> None:
            try:
                outputs, fault = self._run(names, feeds, run_options), ""
            except Exception as error:
                outputs, fault = [], str(error) or repr(error)
            callback(outputs, user_data, fault)

        in_background(work)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        names = list(output_names or (value.name for value in self._outputs_meta))
        outputs = InferenceSession.run(self, names, input_dict_ort_values, run_options)
        return [OrtValue(x, self._output_types[n]) for n, x in zip(names, outputs, strict=True)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self._session:
            raise misuse("the IOBinding is another session's. Use this one's io_binding().")
        if not iobinding._outputs:
            raise misuse(f"no output is bound. Bind one of {list(self._output_types)}.")
        try:
            outputs = self._run(list(iobinding._outputs), iobinding._inputs, run_options)
        except Error as error:
            raise retold(error, {}, RuntimeError) from None
        iobinding._take(outputs)

    def create_ortvalue_from_shape_and_type(
        self,
        shape: Sequence[int],
        element_type: Any,
        device_type: str,
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        return OrtValue.ortvalue_from_shape_and_type(shape, element_type, device_type)

    def end_profiling(self) -> str:
        """Writes the profile, and returns the file's name. It is empty if profiling is off."""
        self._profiler = None
        return (self._save_profile and self._save_profile()) or ""

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def get_inputs(self) -> list[NodeArg]:
        return list(self._inputs_meta)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._outputs_meta)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._overridable_initializers)

    def get_modelmeta(self) -> ModelMetadata:
        return copy.deepcopy(self._model_meta)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_input_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._inputs_meta]

    def get_output_memory_infos(self) -> list[OrtMemoryInfo]:
        return [OrtMemoryInfo() for _ in self._outputs_meta]

    def get_input_epdevices(self) -> list[OrtEpDevice]:
        return [OrtEpDevice() for _ in self._inputs_meta]

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        warn_of_others(providers)

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def get_tuning_results(self) -> list[Any]:
        return []

    def set_tuning_results(self, results: object, *, error_on_invalid: bool = False) -> None:
        """They are for ONNX Runtime's kernels."""

    def set_ep_dynamic_options(self, options: Mapping[str, str]) -> None:
        """They tune other providers."""

    def release_captured_graph(self, graph_annotation_id: int = 0) -> None:
        """Only a GPU captures one."""

    get_provider_graph_assignment_info = refusing(
        "get_provider_graph_assignment_info", ONLY_THE_CPU
    )
    run_with_ortvaluevector = refusing("run_with_ortvaluevector", "Use run_with_ort_values.")

    @cached_property
    def _sess(self) -> SimpleNamespace:
        """ONNX Runtime's native session, which some programs call directly."""
        return SimpleNamespace(
            run=partial(InferenceSession.run, self),
            run_with_iobinding=partial(InferenceSession.run_with_iobinding, self),
            get_providers=self.get_providers,
            get_provider_options=self.get_provider_options,
            end_profiling=self.end_profiling,
            session_options=self._sess_options,
            inputs_meta=self._inputs_meta,
            outputs_meta=self._outputs_meta,
            overridable_initializers=self._overridable_initializers,
            model_meta=self._model_meta,
        )

    def __getstate__(self) -> dict[str, Any]:
        """The profile stays with the original."""
        state = {name: value for name, value in vars(self).items() if name != "_sess"}
        return state | {"_profiler": None, "_save_profile": None}


def _checked(options: object) -> SessionOptions:
    if options is None:
        return SessionOptions()
    if isinstance(options, SessionOptions):
        return options
    raise misuse(
        f"sess_options is a {type(options).__module__}.{type(options).__name__}. Give sard's "
        "SessionOptions. If this one is ONNX Runtime's, call install() before importing that."
    )
