"""Tensors and other run-time values, in files and in ONNX's wire format."""

from collections.abc import Mapping
from typing import Any

import numpy.typing as npt

from . import _core
from ._model import PathLike, path_text
from ._types import Array, Kind, Limits, ValueType


def load_tensors(path: PathLike, *, limits: Limits | None = None) -> dict[str, Array]:
    """Reads .npy, .npz or a TensorProto. The tensor of a .npy file has the name ""."""
    return _core.load_tensors(path_text(path), limits)


def save_npy(path: PathLike, array: npt.ArrayLike) -> None:
    """A type that NumPy lacks is saved as float32, int8 or uint8. Nothing is pickled."""
    _core.save_npy(array, path_text(path))


def save_npz(path: PathLike, arrays: Mapping[str, npt.ArrayLike]) -> None:
    """`save_npy` for several arrays."""
    _core.save_npz(arrays, path_text(path))


def value_to_bytes(value: Any, type: ValueType | None = None) -> bytes:
    """A TensorProto, SequenceProto, MapProto or OptionalProto. `type` says which, if in doubt."""
    return bytes(_core.value_to_bytes(value, type or ValueType()))


def value_from_bytes(content: bytes, kind: Kind = "tensor") -> Any:
    """Reads what `value_to_bytes` writes, and makes a SparseTensorProto dense."""
    return _core.value_from_bytes(content, kind)
