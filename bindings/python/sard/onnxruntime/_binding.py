"""IOBinding: the inputs and the outputs of a run, named beforehand."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import ValueType
from ._devices import require_cpu
from ._errors import misuse
from ._value import OrtValue, array_at, dtype_of

if TYPE_CHECKING:
    from ._inference import InferenceSession


class IOBinding:
    def __init__(self, session: InferenceSession) -> None:
        self._session = session._session
        self._input_names, self._output_types = session._input_types.keys(), session._output_types
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, OrtValue] = {}
        self._in_callers_memory: set[str] = set()

    @property
    def _iobinding(self) -> IOBinding:
        """What a session's `_sess` takes."""
        return self

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        """Each run reads the array as it then is."""
        if name not in self._input_names:
            raise misuse(f"there is no input {name!r}. Bind one of {list(self._input_names)}.")
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_cpu(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, shape, dtype_of(element_type)))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, the run allocates it."""
        require_cpu(device_type)
        if buffer_ptr is None:
            value = OrtValue(None)
        elif element_type is None or shape is None:
            raise misuse(f"output {name!r} has a buffer. Give its element_type and shape too.")
        else:
            value = OrtValue(array_at(buffer_ptr, shape, dtype_of(element_type)))
        self.bind_ortvalue_output(name, value)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = ortvalue
        if ortvalue.is_tensor():
            self._in_callers_memory.add(name)
        else:
            self._in_callers_memory.discard(name)

    def get_outputs(self) -> list[OrtValue]:
        return list(self._outputs.values())

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [copy.deepcopy(output._value) for output in self._outputs.values()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._in_callers_memory.clear()

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    def synchronize_outputs(self) -> None:
        """The CPU has nothing to wait for."""

    def _take(self, results: list[Any]) -> None:
        """As in ONNX Runtime, a run writes over the outputs of the one before."""
        for (name, bound), result in zip(self._outputs.items(), results, strict=True):
            if _is_like(bound._value, result):
                bound._value[...] = result
            elif name in self._in_callers_memory:
                raise misuse(
                    f"output {name!r} is {ValueType.of(result)}, but it is bound to "
                    f"{ValueType.of(bound._value)}. Bind a buffer that matches, or none."
                )
            else:
                self._outputs[name] = OrtValue(result, self._output_types[name])


def _is_like(a: object, b: object) -> bool:
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
        return False
    return bool(a.dtype == b.dtype and a.shape == b.shape)
