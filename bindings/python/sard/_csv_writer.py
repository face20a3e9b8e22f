"""CSV files, written in batches, in the dialect that was read."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from ._csv import CsvOptions
from ._errors import FormatError
from ._feeds import is_text
from ._lists import as_lists
from ._tables import empty_batch


def _flattened(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Structs and lists of a fixed size become several columns: name.label, or name.0."""
    column = as_lists(column)
    if pa.types.is_struct(column.type):
        for field, part in zip(column.type, column.flatten(), strict=True):
            yield from _flattened(f"{name}.{field.name}", part)
    elif pa.types.is_fixed_size_list(column.type):
        for at in range(column.type.list_size):
            yield from _flattened(f"{name}.{at}", pc.list_element(column, at))
    else:
        yield name, column


class CsvWriter:
    """Arrow's own writer quotes all text, and has no decimal comma and no encodings."""

    def __init__(self, path: str, file: IO[bytes], schema: pa.Schema, options: CsvOptions) -> None:
        self._file, self._options, self._separator = file, options, options.separator_for(path)
        self._encoder = codecs.getincrementalencoder(options.encoding)()
        empty = empty_batch(schema)
        self._write([pa.array([name]) for name, _ in self._columns(empty)])

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._write([column for _, column in self._columns(batch)])

    def close(self) -> None:
        self._file.write(self._encoder.encode("", final=True))

    @staticmethod
    def _columns(batch: pa.RecordBatch) -> Iterator[tuple[str, pa.Array]]:
        for name, column in zip(batch.schema.names, batch.columns, strict=True):
            yield from _flattened(name, column)

    def _write(self, columns: list[pa.Array]) -> None:
        lines = pc.binary_join_element_wise(*map(self._fields, columns), self._separator)
        text = "".join((line or '""') + "\n" for line in lines.to_pylist())
        try:
            self._file.write(self._encoder.encode(text))
        except UnicodeEncodeError as error:
            raise FormatError(
                f"{self._options.encoding} has no {text[error.start]!r}. Write Parquet, or use "
                "utf-8 as the `encoding`."
            ) from None

    def _fields(self, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_nested(column.type):
            column = pa.array(
                None if item is None else json.dumps(item, ensure_ascii=False, default=str)
                for item in column.to_pylist()
            )
        texts = column.cast(pa.string()).fill_null("")
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            texts = pc.replace_substring(texts, ".", self._options.decimal)
        elif self._options.escape_formulas and (
            is_text(column.type) or "binary" in str(column.type)
        ):
            is_formula = pc.and_not(
                pc.match_substring_regex(texts, r"^\s*[=+\-@]"),
                pc.match_substring_regex(texts, r"^\s*[+-][\d.,]*([eE][+-]?\d+)?\s*$"),
            )
            texts = pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
        needs_quotes = pc.match_substring_regex(texts, f'["\r\n\\x{ord(self._separator):02x}]')
        if not needs_quotes.true_count:
            return texts
        quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
        return pc.if_else(needs_quotes, quoted, texts)
