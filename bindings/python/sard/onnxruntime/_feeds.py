"""ONNX Runtime takes looser feeds than a Session does. This reads them as it would."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import InputError, short_repr
from .._types import Array, ElementType, ValueType
from ._value import OrtValue


def strict_feeds(feeds: Mapping[str, Any], types: Mapping[str, ValueType]) -> dict[str, Any]:
    """None stands for an input that is left out, even one that the model lacks."""
    if not hasattr(feeds, "items"):
        raise InputError(f"the feeds are {short_repr(feeds)}. Give a dict from names to arrays.")
    strict = {}
    for name, value in feeds.items():
        if isinstance(value, OrtValue):
            value = value._value
        if isinstance(value, np.ndarray):
            strict[name] = _strings(value) if value.dtype.hasobject else value
        elif isinstance(value, list) and name in types:
            strict[name] = _from_list(name, value, types[name])
        elif value is not None:
            strict[name] = value
    return strict


def _strings(array: Array) -> Array:
    """Any object counts as its text, so a missing value is "nan" or "None"."""
    items = array.ravel().tolist()
    if all(type(item) is str for item in items):
        return array
    return np.array([str(item) for item in items], object).reshape(array.shape)


def _from_list(name: str, items: list[Any], declared: ValueType) -> Any:
    if declared.kind == "optional" and declared.item:
        declared = declared.item
    if declared.kind != "tensor" or not declared.element_type:
        return items
    try:
        array = np.array(items, declared.dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"input {name!r} ({declared}) cannot hold {short_repr(items)}: {error}. "
            "Give a rectangular list of values that fit."
        ) from None
    return _strings(array) if declared.element_type == ElementType.STRING else array
