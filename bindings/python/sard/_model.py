"""A model, and everything that can be done to it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from . import _core
from ._errors import InputError, short_repr
from ._graph import Function, Graph, Opset, OpsetsLike, TrainingInfo, opset_list
from ._types import Limits

PathLike: TypeAlias = str | os.PathLike[str]
Source: TypeAlias = PathLike | bytes | bytearray | memoryview


def path_text(path: PathLike) -> str:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InputError(f"{short_repr(path)} is no path. Give a string or a pathlib.Path.")
    return os.fsdecode(path)


def load(
    source: Source, *, external_data_folder: PathLike = "", limits: Limits | None = None
) -> Model:
    """Reads a model from a path or from bytes, in ONNX's wire format or its text syntax.

    A file is mapped, not copied. `external_data_folder` is for a model that comes from bytes.
    """
    options = {"external_data_folder": path_text(external_data_folder), "limits": limits}
    if isinstance(source, str | os.PathLike):
        return _core.load_file(path_text(source), options)
    if not isinstance(source, bytes | bytearray | memoryview):
        raise InputError(
            f"cannot load a model from a {type(source).__name__}. Give a path or bytes, such as "
            "those of SerializeToString() or read()."
        )
    return _core.load_bytes(source, options)


class _Packable:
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
        ir_version: int = 13,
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
        self.graph, self.opsets, self.ir_version = graph, opset_list(opsets), ir_version
        self.functions, self.training_info = list(functions), list(training_info)
        self.producer_name, self.producer_version = producer_name, producer_version
        self.domain, self.model_version = domain, model_version
        self.doc, self.metadata, self.unknown_fields = doc, dict(metadata or {}), unknown_fields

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

    def copy(self) -> Model:
        """A deep copy. It shares the bytes of the weights, which never change."""
        return _core.copy_model(self)

    def save(
        self, path: PathLike, *, weights: Literal["auto", "inside", "external"] = "auto"
    ) -> None:
        """Replaces the file whole or not at all. "auto" moves the weights out past 2 GB."""
        _core.save_model(self, path_text(path), {"weights": weights})

    def to_bytes(self) -> bytes:
        """The wire format, with all weights inside."""
        return bytes(_core.serialize_model(self))
