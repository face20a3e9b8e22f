"""A session's profile, in the file that ONNX Runtime would write and its tools read."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from typing import Any

from .._session import StepProfile
from ._devices import CPU_PROVIDER


class Profiler:
    """Its moments are those of time.perf_counter."""

    def __init__(self, prefix: str) -> None:
        self.start_time_ns, self._start = time.time_ns(), time.perf_counter()
        # As ONNX Runtime names it, but to the microsecond, so that two sessions do not clash.
        second, nanoseconds = divmod(self.start_time_ns, 10**9)
        date = time.strftime("%Y-%m-%d_%H-%M-%S", time.localtime(second))
        self._name = f"{prefix}_{date}_{nanoseconds // 1000:06}"
        self._path, self._process = os.path.abspath(self._name), os.getpid()
        self._events: list[dict[str, Any]] = []

    def add_start(self) -> None:
        seconds = time.perf_counter() - self._start
        self._add("Session", "session_initialization", self._start, seconds)

    def add_run(self, start: float, steps: Sequence[StepProfile]) -> None:
        seconds = time.perf_counter() - start
        for index, step in enumerate(steps):
            output = step.output_type
            details = {
                "op_name": step.op_type,
                "provider": CPU_PROVIDER,
                "node_index": str(index),
                "output_type_shape": [{str(output.element_type): list(output.shape or ())}],
                "kernel": step.kernel,
                "nodes": step.nodes,
                "calls": step.calls,
            }
            name = f"{step.name}_kernel_time"
            self._add("Node", name, start + step.start_seconds, step.seconds, details)
        self._add("Session", "model_run", start, seconds)

    def save(self) -> str:
        import json

        # A forked child must not overwrite its parent's.
        ending = ".json" if os.getpid() == self._process else f"_{os.getpid()}.json"
        with open(self._path + ending, "w") as file:
            json.dump(list(self._events), file)
        return self._name + ending

    def _add(
        self, category: str, name: str, start: float, seconds: float, details: object = None
    ) -> None:
        self._events.append(
            {
                "cat": category,
                "pid": os.getpid(),
                "tid": threading.get_native_id(),
                "dur": round(seconds * 1e6),
                "ts": round((start - self._start) * 1e6),
                "ph": "X",
                "name": name,
                "args": details or {},
            }
        )
