"""From Arrow's columns to a model's inputs."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ._errors import InputError, short_repr
from ._lists import as_lists, is_list
from ._types import Array, ElementType, ValueType

# Is told the position of each bad value, and what is wrong with it.
Blame: TypeAlias = Callable[[int, str], object]

_MISSING_WORDS = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_BOOL_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}


def is_text(type: pa.DataType) -> bool:
    return type in (pa.string(), pa.large_string(), pa.string_view())


def is_real(type: ElementType) -> bool:
    return "float" in type.dtype.name


def row_sizes(type: ValueType) -> tuple[int | None, ...] | None:
    """The axes after the first, with None for a size or a rank that is left open."""
    if type.dims is None:
        return None
    return tuple(size if isinstance(size, int) and size >= 0 else None for size in type.dims[1:])


def _where(mask: Any) -> list[int]:
    return np.flatnonzero(mask).tolist()


def list_shapes(column: pa.Array, blame: Blame) -> list[Array]:
    """For each level of nested lists, its length in each row."""
    levels: list[Array] = []
    owners = np.arange(len(column))
    while True:
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        level = np.zeros(len(levels[0]) if levels else len(column), np.int64)
        level[owners] = lengths
        levels.append(level)
        for at in _where(column.is_null()) if column.null_count else ():
            blame(int(owners[at]), "the list is missing. Fill it in.")
        for row in np.unique(owners[level[owners] != lengths]).tolist():
            blame(row, "its inner lists differ in length. Pad them.")
        if not is_list(column.type.value_type):
            return levels
        column, owners = as_lists(column.flatten()), np.repeat(owners, lengths)


@dataclass(frozen=True)
class Feed:
    """One input, and the columns that fill it."""

    name: str
    type: ValueType
    columns: tuple[str, ...]
    allow_missing: bool
    decimal: str

    def check(self, schema: pa.Schema) -> None:
        """Refuses what no row could satisfy."""
        takes_text = self.type.element_type == ElementType.STRING
        for name in self.columns:
            type = schema.field(name).type
            while is_list(type) or pa.types.is_dictionary(type):
                type = type.value_type
            kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
            is_number = type == pa.bool_() or any(is_kind(type) for is_kind in kinds)
            if not (is_text(type) or type == pa.null() or (is_number and not takes_text)):
                raise InputError(
                    f"column {short_repr(name)} holds {short_repr(str(type))}, but {self}. "
                    f"Convert it to {'text' if takes_text else 'numbers or lists of them'}."
                )
        has_lists = any(is_list(schema.field(name).type) for name in self.columns)
        if not has_lists and self._fitted(self._joined([()] * len(self.columns))) is None:
            raise InputError(
                f"{self}, which does not fit {len(self.columns)} column(s): "
                f"{short_repr(list(self.columns))}. Name its columns with `inputs`."
            )

    def __str__(self) -> str:
        return f"input {short_repr(self.name)} is {short_repr(str(self.type))[1:-1]}"

    def tensor(self, batch: pa.RecordBatch, blame: Blame) -> Array:
        """The lists of a column must have one shape. What stands in a blamed row is arbitrary."""
        rows = batch.num_rows
        parts, shapes = zip(*(self._read(batch, name, blame) for name in self.columns), strict=True)
        given = self._joined(shapes)
        shape = self._fitted(given)
        if shape is None:
            for row in range(rows):
                blame(row, f"its values have the shape {list(given)}, but {self}. Resize them.")
            return np.empty(rows)
        joined = parts[0] if len(parts) == 1 else np.concatenate([part.T for part in parts]).T
        return np.ascontiguousarray(joined).reshape(rows, *shape)

    def _read(self, batch: pa.RecordBatch, name: str, blame: Blame) -> tuple[Array, list[int]]:
        values, shape = as_lists(batch.column(name)), []
        while is_list(values.type):
            count, values = len(values), as_lists(values.flatten())
            shape.append(len(values) // max(count, 1))
        width = math.prod(shape)
        elements = self._elements(
            values, lambda at, cause: blame(at // width, f"column {short_repr(name)}: {cause}")
        )
        return elements.reshape(batch.num_rows, width), shape

    @staticmethod
    def _joined(shapes: Sequence[Sequence[int]]) -> tuple[int, ...]:
        return tuple(shapes[0]) if len(shapes) == 1 else (sum(map(math.prod, shapes)),)

    def _fitted(self, given: tuple[int, ...]) -> tuple[int, ...] | None:
        """The shape of one row of the input, if values of the `given` shape can fill it."""
        wanted = row_sizes(self.type)
        if wanted is None:
            return given
        if len(wanted) == len(given) and all(
            size in (None, other) for size, other in zip(wanted, given, strict=True)
        ):
            return given
        count, known = math.prod(given), math.prod(size for size in wanted if size is not None)
        shape = tuple(count // max(known, 1) if size is None else size for size in wanted)
        if wanted.count(None) > 1 or math.prod(shape) != count:
            return None
        # A flat list is folded. Nested ones may only gain or lose axes of size 1, since any other
        # change would hide a wrong layout.
        is_same = [size for size in shape if size != 1] == [size for size in given if size != 1]
        return shape if len(given) <= 1 or is_same else None

    def _elements(self, values: pa.Array, blame: Blame) -> Array:
        element = self.type.element_type
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        decimal = "." if pa.types.is_decimal(values.type) else self.decimal
        if pa.types.is_decimal(values.type) or values.type in (pa.null(), pa.string_view()):
            values = values.cast(pa.large_string())
        if element != ElementType.STRING and is_text(values.type):
            values = self._parse(values, decimal, blame)
        if values.null_count:
            values = self._fill(values, blame)
        given: Array = values.to_numpy(zero_copy_only=False)
        # NumPy and MATLAB have no other way to say that a value is missing.
        if given.dtype.kind == "f" and not self.allow_missing:
            self._blame_missing(np.isnan(given), blame)
        if given.dtype == element.dtype:
            return given
        with np.errstate(all="ignore"):
            converted = given.astype(element.dtype)
            if is_real(element):
                lost = np.isfinite(given) & ~np.isfinite(converted)
            else:
                lost = converted != given
        for at in _where(lost):
            blame(at, f"{element} cannot hold {given[at]}. Give a value that fits.")
        return converted

    def _has_stand_in(self) -> bool:
        return is_real(self.type.element_type) or self.type.element_type == ElementType.STRING

    def _blame_missing(self, is_missing: Any, blame: Blame) -> None:
        remedy = "Fill it in, or set `allow_missing`." if self._has_stand_in() else "Fill it in."
        for at in _where(is_missing):
            blame(at, f"the value is missing. {remedy}")

    def _fill(self, values: pa.Array, blame: Blame) -> pa.Array:
        element, can_stand_in = self.type.element_type, self._has_stand_in()
        if not (self.allow_missing and can_stand_in):
            self._blame_missing(values.is_null(), blame)
        if is_real(element):
            return values.cast(pa.float64(), safe=False).fill_null(math.nan)
        return values.fill_null(pa.scalar("" if can_stand_in else 0).cast(values.type))

    def _parse(self, texts: pa.Array, decimal: str, blame: Blame) -> pa.Array:
        """Arrow reads a clean column at once. Any other is read value by value."""
        element = self.type.element_type
        integer = pa.uint64() if element == ElementType.UINT64 else pa.int64()
        type = pa.float64() if is_real(element) else integer
        plain = texts
        if decimal != ".":  # A point then groups thousands, or is a slip.
            plain = pc.replace_substring(pc.replace_substring(texts, ".", "?"), decimal, ".")
        try:
            # Arrow would take an integer in hexadecimal, and 1e999 as infinity.
            parsed = plain.cast(type)
            odd = pc.is_inf(parsed) if is_real(element) else pc.match_substring_regex(plain, "[xX]")
            if not odd.true_count:
                return parsed
        except pa.ArrowInvalid:
            pass
        numbers = []
        for at, text in enumerate(plain.to_pylist()):
            try:
                numbers.append(self._number((text or "").strip().lower()))
            except (ValueError, InvalidOperation):
                numbers.append(0)
                blame(at, self._misread(texts[at].as_py()))
            except OverflowError:
                numbers.append(0)
                blame(at, f"{element} cannot hold {short_repr(text)}. Give a value that fits.")
        return pa.array(numbers, type)

    def _number(self, text: str) -> float | int | None:
        element = self.type.element_type
        if text in _MISSING_WORDS:
            return None
        text = _BOOL_WORDS.get(text, text).replace("\N{MINUS SIGN}", "-")
        if "_" in text:
            raise ValueError(text)
        if is_real(element):
            if math.isinf(real := float(text)) and "inf" not in text:
                raise OverflowError
            return real
        least = 0 if element == ElementType.UINT64 else -(2**63)
        number = Decimal(text)
        if not least <= number < least + 2**64 or number != int(number):
            raise ValueError(text)
        return int(number)

    def _misread(self, text: str) -> str:
        element = self.type.element_type
        mark = "," if self.decimal == "." else "."
        remedy = "Write a plain number, with no unit and no grouping."
        if re.fullmatch(rf"\s*[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?\s*", text):
            remedy = f"If {mark!r} is the decimal mark, set `decimal` to {mark!r}."
        kind = "a number" if is_real(element) else f"a value of {element}"
        return f"{short_repr(text)} is not {kind}. {remedy}"
