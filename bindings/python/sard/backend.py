"""The interface of onnx.backend. Pass this module where a Backend is wanted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import numpy as np

from ._core import registry
from ._errors import InputError, UnsupportedError
from ._graph import Graph, Node, ValueInfo
from ._model import Model, Source
from ._session import Session
from ._types import ValueType

__all__ = [
    "BackendRep",
    "Outputs",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]


class Message(Protocol):
    """A protobuf message, such as an onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


class Outputs(tuple[Any, ...]):
    """The outputs, by position or by name."""

    names: list[str]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.names.index(key) if isinstance(key, str) else key)


class BackendRep:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._inputs = [value.name for value in session.inputs]
        self._outputs = [value.name for value in session.outputs]

    def run(self, inputs: Any, **options: Any) -> Outputs:
        """`inputs` is a dict by name, a list in the model's order, or one array."""
        outputs = Outputs(self._session.run(None, _feeds(self._inputs, inputs)))
        outputs.names = self._outputs
        return outputs


def _feeds(names: list[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise InputError(f"got {len(values)} inputs. Give one for each of {names}.")
    return dict(zip(names, values, strict=True))


def supports_device(device: str) -> bool:
    return device.partition(":")[0] == "CPU"


def is_compatible(model: Message | Source | Model, device: str = "CPU", **options: Any) -> bool:
    try:
        prepare(model, device, **options)
    except UnsupportedError:
        return False
    return True


def prepare(model: Message | Source | Model, device: str = "CPU", **options: Any) -> BackendRep:
    """The options are those of `Session`."""
    if not supports_device(device):
        raise UnsupportedError(f'sard cannot run on {device!r}. Use the device "CPU".')
    source: Any = model.SerializeToString() if hasattr(model, "SerializeToString") else model
    # ONNX's test runner hands its own tolerances to every back end.
    options = {name: value for name, value in options.items() if name not in ("rtol", "atol")}
    return BackendRep(Session(source, **options))


def run_model(
    model: Message | Source | Model, inputs: Any, device: str = "CPU", **options: Any
) -> Outputs:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: Message,
    inputs: Any,
    device: str = "CPU",
    outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> Outputs:
    """Runs an onnx.NodeProto, in the newest opset of its domain unless one is given."""
    parsed = Node.from_bytes(node.SerializeToString())
    names = [name for name in parsed.inputs if name]
    feeds = _feeds(names, inputs)
    graph = Graph(
        [parsed],
        [ValueInfo(name, ValueType.of(value)) for name, value in feeds.items()],
        [ValueInfo(name) for name in parsed.outputs if name],
    )
    opsets = {domain: registry.newest_opset(domain) or 1 for domain in ("", parsed.domain)}
    if opset_version is not None:
        opsets[parsed.domain] = opset_version
    return run_model(Model(graph, opsets), feeds, device, **options)
