"""How the parts of a model are written and read."""

from typing import Self

from . import _core


class Serializable:
    __slots__ = ()

    def to_bytes(self) -> bytes:
        """ONNX's wire format, with all weights inside. The matching class of onnx can read it."""
        return bytes(_core.to_bytes[_name(type(self))](self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        part: Self = _core.from_bytes[_name(cls)](content)
        return part


class Printable(Serializable):
    __slots__ = ()

    def to_text(
        self, *, max_elements: int | None = None, inline_external_data: bool = False
    ) -> str:
        """ONNX's text syntax. A tensor past `max_elements` shows as {...}, and cannot be read."""
        options = {"max_elements": max_elements, "inline_external_data": inline_external_data}
        return _core.to_text[_name(type(self))](self, options)

    @classmethod
    def from_text(cls, text: str) -> Self:
        part: Self = _core.from_text[_name(cls)](text)
        return part

    def __str__(self) -> str:
        return self.to_text(max_elements=16).rstrip()


def _name(cls: type) -> str:
    return next(base.__name__ for base in cls.__mro__ if base.__name__ in _core.to_bytes)
