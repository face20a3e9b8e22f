"""CSV files, read and written in batches. Every column is read as text, so none is altered."""

from __future__ import annotations

import codecs
import csv
import io
import itertools
import json
import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ._errors import FormatError, InputError, short_repr
from ._feeds import is_text
from ._tables import Chunk
from ._types import Array

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_ROW = 1 << 26
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_LINES_INSPECTED = 30
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d\.?([eE][+-]?\d+)?\s*")


@dataclass(frozen=True, kw_only=True)
class CsvOptions:
    """For the files that are read and written. With None, a file that looks unusual is refused."""

    separator: str | None = None  # A comma, or a tab if the name ends in .tsv.
    decimal: str = "."
    encoding: str = "utf-8"
    header: bool | None = None  # Without one, the columns are column1, column2, and so on.
    skip_rows: int | None = None  # Lines above the header.
    escape_formulas: bool = True  # Writes ' before text that a spreadsheet would compute.

    def __post_init__(self) -> None:
        if self.separator is not None and not re.fullmatch(r"[\t !#-/:-@^|~\x01]", self.separator):
            raise InputError(
                f"`separator` is {short_repr(self.separator)}. Give one mark, such as ';'."
            )
        if self.decimal not in (".", ","):
            raise InputError(f"`decimal` is {short_repr(self.decimal)}. Give '.' or ','.")
        if self.skip_rows is not None and not 0 <= self.skip_rows < 2**30:
            raise InputError(f"`skip_rows` is {self.skip_rows}. Give a number of lines.")
        try:
            "a".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"`encoding` is {short_repr(self.encoding)}. Give one such as cp1252 or utf-16."
            ) from None


def _separator(options: CsvOptions, path: str) -> str:
    return options.separator or ("\t" if re.search(r"\.tsv(\.\w+)?$", path, re.I) else ",")


def _filled(row: list[str]) -> int:
    return sum(bool(field.strip()) for field in row)


class CsvReader:
    """Rows are numbered as a spreadsheet shows them, with the header and the empty ones."""

    def __init__(self, path: str, options: CsvOptions) -> None:
        self._path, self._options, self._separator = path, options, _separator(options, path)
        skipped = options.skip_rows or 0
        with self._text() as (text, _):
            lines = list(itertools.islice(text, skipped, skipped + _LINES_INSPECTED))
        if any("\0" in line for line in lines[:1]):
            raise self._wrong_encoding()
        # Python's reader refuses long fields, and their length does not matter here.
        shortened = (re.sub(f'[^"{re.escape(self._separator)}]{{9999}}', "x", x) for x in lines)
        reader = csv.reader(shortened, delimiter=self._separator, skipinitialspace=True)
        try:
            numbered = [(skipped + reader.line_num, row) for row in reader]
        except csv.Error as error:
            raise FormatError(f"its first rows are no CSV ({error}). Check the quotes.") from None
        rows = {line: row for line, row in numbered if _filled(row)}
        if not rows:
            raise FormatError("it is empty. Give a table with a header.")
        last_line, header = next(iter(rows.items()))
        if options.header is False:
            self._first_row, header = skipped + 1, [""] * len(header)
        else:
            self._check_header(header, rows)
            self._first_row = last_line + 1
        self._names = [name.strip() or f"column{at + 1}" for at, name in enumerate(header)]
        # Spreadsheets leave empty columns with no name at the right.
        width = len(header)
        while options.header is not False and not any(
            _filled(row[width - 1 : width]) for row in rows.values()
        ):
            width -= 1
        self.schema = pa.schema((name, pa.string()) for name in self._names[:width])

    @contextmanager
    def _text(self) -> Iterator[tuple[IO[str], pa.NativeFile]]:
        is_utf8 = codecs.lookup(self._options.encoding).name == "utf-8"
        encoding = "utf-8-sig" if is_utf8 else self._options.encoding
        file = pa.OSFile(self._path)
        unpacked = pa.input_stream(file, _COMPRESSIONS.get(Path(self._path).suffix.lower()))
        try:
            with io.TextIOWrapper(unpacked, encoding, newline="") as text:
                yield text, file
        except UnicodeError:
            raise self._wrong_encoding() from None

    def _wrong_encoding(self) -> FormatError:
        return FormatError(
            f"it is not text in {self._options.encoding}. Set `encoding`: spreadsheets on Windows "
            "save cp1252, or utf-16 for Unicode text."
        )

    def _check_header(self, header: list[str], rows: dict[int, list[str]]) -> None:
        options = self._options
        mark = max(",;\t|", key=header[0].count)
        if options.separator is None and len(header) == 1 and mark in header[0]:
            skip = ", and `skip_rows` to 1" if header[0].startswith("sep=") else ""
            raise FormatError(
                f"the header is one column, {short_repr(header[0])}, so the separator does not "
                f"seem to be {self._separator!r}. Set `separator` to {mark!r}{skip}."
            )
        width = statistics.mode(len(row) for row in reversed(rows.values()))
        if options.skip_rows is None and header[0] and 2 * _filled(header) <= width:
            for line, row in rows.items():
                if _filled(row) == width and not any(map(_NUMBER.fullmatch, row)):
                    raise FormatError(
                        f"{short_repr(header[0])} looks like a title, and line {line} like the "
                        f"header. Set `skip_rows` to {line - 1}, or to 0 if that is wrong."
                    )
        numbers = list(filter(_NUMBER.fullmatch, header))
        is_counting = len(numbers) > 1 and numbers == list(map(str, range(len(numbers))))
        if options.header is None and 2 * len(numbers) >= len(header) and not is_counting:
            raise FormatError(
                f"the first row, {short_repr(header)}, looks like data. Say whether it names the "
                "columns with `header`."
            )

    def chunks(self, columns: list[str] | None, rows: int) -> Iterator[Chunk]:
        first = self._first_row
        with self._text() as (text, file):
            for _ in itertools.islice(text, first - 1):
                pass
            for block in self._blocks(text):
                batch, ragged = self._parse(block, first)
                end = first + batch.num_rows + len(ragged)
                numbers = np.setdiff1d(np.arange(first, end), list(ragged), assume_unique=True)
                first = end
                if (is_blank := _blank_rows(batch)).any():
                    batch, numbers = batch.filter(~is_blank), numbers[~is_blank]
                yield Chunk(
                    batch.select(range(len(self.schema))),
                    numbers,
                    file.tell() / file.size(),
                    {number: cause for number, cause in ragged.items() if cause},
                )

    def _blocks(self, text: IO[str]) -> Iterator[str]:
        """Whole rows. Arrow's streaming reader lets an open quote swallow the rest of the file,
        and calls Python from its threads, which can abort a process that is ending."""
        inside = f"[^{re.escape(self._separator)}\r\n]"  # A quote within a field is plain text.
        closed = re.compile(f'(?:[^"]++|(?<={inside})"|"(?:[^"]++|"")*+")*+')
        line = self._first_row
        while block := text.read(_BLOCK_CHARACTERS) + text.readline():
            parts, size = [block], 0
            is_open = '"' in block and not closed.fullmatch(block)
            while is_open and size < _LONGEST_ROW and (more := text.readline()):
                parts.append(more)
                size, is_open = size + len(more), not closed.fullmatch('"' + more)
            block = "".join(parts)
            if is_open:
                line += block.count("\n", 0, next(closed.finditer(block)).end())
                raise FormatError(f"line {line} opens a quote that does not end. Close it.")
            line += block.count("\n")
            yield block

    def _parse(self, block: str, first: int) -> tuple[pa.RecordBatch, dict[int, str]]:
        """The rows that have the right number of fields, and what is wrong with each other."""
        ragged = {}

        def note(row: pyarrow.csv.InvalidRow) -> str:
            cause = (
                f"it has {row.actual_columns} field(s), not {row.expected_columns}. Check its "
                f"separators and quotes: {row.text!r}"
            )
            is_blank = not row.text.strip(f" \t\x1a{self._separator}")
            ragged[first + row.number - 1] = "" if is_blank else cause
            return "skip"

        content = pa.scalar(block).as_buffer()  # Arrow's own memory, which any thread may free.
        table = pyarrow.csv.read_csv(
            content,
            # With threads, a ragged row has no number.
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=content.size + 1, column_names=self._names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=note,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self._names, pa.string())),
        )
        columns = [column.combine_chunks() for column in table.columns]
        return pa.record_batch(columns, table.schema), ragged


def _blank_rows(batch: pa.RecordBatch) -> Array:
    is_blank = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        is_blank &= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() == 0
        if not is_blank.any():
            break
    return is_blank


def _flattened(name: str, column: pa.Array) -> Iterator[tuple[str, pa.Array]]:
    """Structs and lists of a fixed size become several columns: name.label, or name.0."""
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
        self._file, self._options, self._separator = file, options, _separator(options, path)
        self._encoder = codecs.getincrementalencoder(options.encoding)()
        empty = pa.RecordBatch.from_pylist([], schema)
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
