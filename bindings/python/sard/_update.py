"""Makes a tree of dataclasses equal to a rewritten copy, keeping the objects that live on."""

from typing import Any

from ._graph import Function, Node, Opset
from ._types import ValueType


def update(old: object, new: object) -> None:
    _kept(old, new, set())


def _identity(part: object) -> object:
    if isinstance(part, Node):
        return tuple(part.outputs)
    if isinstance(part, Function):
        return part.domain, part.name, part.overload
    return part.domain if isinstance(part, Opset) else getattr(part, "name", None)


def _is_part(value: object) -> bool:
    return hasattr(value, "__dataclass_fields__") and not isinstance(value, ValueType)


def _kept(old: Any, new: Any, used: set[int]) -> Any:
    # An object that stood in two places can follow only one of them.
    if not isinstance(old, type(new)) or id(old) in used:
        return new
    if isinstance(old, dict):
        old.clear()
        old.update(new)
    elif isinstance(old, list):
        if new and _is_part(new[0]):
            earlier = {_identity(part): part for part in reversed(old)}
            new = [_kept(earlier.get(_identity(part)), part, used) for part in new]
        old[:] = new
    elif _is_part(new):
        for name in new.__dataclass_fields__:
            setattr(old, name, _kept(getattr(old, name), getattr(new, name), used))
    else:
        return new
    used.add(id(old))
    return old
