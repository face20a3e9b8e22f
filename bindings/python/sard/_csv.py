"""CSV files, read in batches. Every column is read as text, so none is altered."""

from __future__ import annotations

import codecs
import io
import itertools
import re
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ._errors import FormatError, InputError, short_repr
from ._tables import Chunk
from ._types import Array

_BLOCK_CHARACTERS = 1 << 20
_LONGEST_ROW = 1 << 26
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ROWS_INSPECTED = 30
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

    def separator_for(self, path: str) -> str:
        return self.separator or ("\t" if re.search(r"\.tsv(\.\w+)?$", path, re.I) else ",")


def _filled(row: list[str]) -> int:
    return sum(bool(field.strip()) for field in row)


def _parse(
    text: str,
    separator: str,
    names: list[str] | None = None,
    on_ragged: Callable[[pyarrow.csv.InvalidRow], str] | None = None,
) -> pa.Table:
    """Without `names`, the text is one row, and the columns are as many as its fields."""
    content = pa.scalar(text).as_buffer()  # Arrow's own memory, which any thread may free.
    possible = names or [f"f{at}" for at in range(text.count(separator) + 1)]
    return pyarrow.csv.read_csv(
        content,
        pyarrow.csv.ReadOptions(
            use_threads=False,  # With threads, a ragged row has no number.
            block_size=content.size + 1,
            column_names=names,
            autogenerate_column_names=not names,
        ),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=on_ragged,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(possible, pa.string())),
    )


def _cells(row: str, separator: str) -> list[str]:
    return [column[0].as_py() for column in _parse(row.rstrip("\r\n") + "\n", separator).columns]


class CsvReader:
    """Rows are numbered as a spreadsheet shows them, with the header and the empty ones."""

    def __init__(self, path: str, options: CsvOptions) -> None:
        self._path, self._options, self._separator = path, options, options.separator_for(path)
        self._start = (options.skip_rows or 0) + 1
        # People type a space after the separator, and Arrow would take a quote after it as text.
        padding = "" if self._separator == " " else " *+"
        field_start = f"(?<![^{re.escape(self._separator)}\r\n]){padding}"
        quoted = '"(?:[^"]++|"")*+"'
        self._quoted = re.compile(f"{field_start}({quoted})")
        self._closed = re.compile(f'(?:{field_start}{quoted}|(?!{field_start}")(?:[^" ]++|.))*+')

        with self._text() as (text, _):
            numbered = enumerate(self._blocks(text, 0), self._start)
            typed = (item for item in numbered if item[1].strip(f' \t\r\n"{self._separator}'))
            texts = dict(itertools.islice(typed, _ROWS_INSPECTED))
        if not texts:
            raise FormatError("it is empty. Give a table with a header.")
        number, first = next(iter(texts.items()))
        if "\0" in first:
            raise self._wrong_encoding()
        rows = {at: _cells(self._unpadded(row), self._separator) for at, row in texts.items()}
        header = rows[number]
        self._check_separator(header, list(texts.values())[:2])
        self._is_padded = any(cell.startswith(" ") for cell in header[1:]) or (
            self._unpadded(first) != first
        )
        if options.header is False:
            self._first_row, header = number, [""] * len(header)
        else:
            self._check_header(header, rows)
            self._first_row = number + 1
        self._names = [name.strip() or f"column{at + 1}" for at, name in enumerate(header)]
        # Spreadsheets leave empty columns with no name at the right.
        width = len(header)
        while (
            options.header is not False
            and width > 1
            and not any(_filled(row[width - 1 : width]) for row in rows.values())
        ):
            width -= 1
        self.schema = pa.schema((name, pa.string()) for name in self._names[:width])
        # pandas and R write their row labels first, under no name.
        labels = itertools.takewhile(lambda name: not name.strip(), header)
        self.index = self._names[: len(list(labels))] if _filled(header) else []

    @contextmanager
    def _text(self) -> Iterator[tuple[IO[str], pa.NativeFile]]:
        is_utf8 = codecs.lookup(self._options.encoding).name == "utf-8"
        encoding = "utf-8-sig" if is_utf8 else self._options.encoding
        file = pa.OSFile(self._path)
        unpacked = pa.input_stream(file, _COMPRESSIONS.get(Path(self._path).suffix.lower()))
        try:
            with io.TextIOWrapper(unpacked, encoding, newline="") as text:
                for _ in itertools.islice(text, self._start - 1):
                    pass
                yield text, file
        except UnicodeError:
            raise self._wrong_encoding() from None

    def _wrong_encoding(self) -> FormatError:
        return FormatError(
            f"it is not text in {self._options.encoding}. Set `encoding`: spreadsheets on Windows "
            "save cp1252, or utf-16 for Unicode text."
        )

    def _check_separator(self, header: list[str], first_rows: list[str]) -> None:
        for mark in () if self._options.separator else ",;\t|".replace(self._separator, ""):
            if mark not in first_rows[0]:
                continue
            try:
                widths = [len(_cells(row, mark)) for row in first_rows]
            except pa.ArrowInvalid:  # With that mark, a quote would not end.
                continue
            fits = len(header) == 1 or len(header) <= widths[0] == widths[-1]
            if fits and widths[0] > 1:
                skip = ", and `skip_rows` to 1" if header[0].startswith("sep=") else ""
                raise FormatError(
                    f"its first row is {short_repr(first_rows[0].strip())}, so the separator does "
                    f"not seem to be {self._separator!r}. Set `separator` to {mark!r}{skip}."
                )

    def _check_header(self, header: list[str], rows: dict[int, list[str]]) -> None:
        options = self._options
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
        first = self._start
        with self._text() as (text, file):
            for block in self._blocks(text, _BLOCK_CHARACTERS):
                batch, bad = self._batch(self._unpadded(block), first)
                end = first + batch.num_rows + len(bad)
                numbers = np.setdiff1d(np.arange(first, end), list(bad), assume_unique=True)
                first = end
                is_data = (numbers >= self._first_row) & ~_blank_rows(batch)
                spare = batch.select(range(len(self.schema), batch.num_columns))
                for at in np.flatnonzero(~_blank_rows(spare)).tolist():
                    is_data[at] = False
                    cells = [column[at].as_py() for column in batch.columns]
                    bad[int(numbers[at])] = (
                        "it has a value in a column with no name. Name that column, or check the "
                        f"row's separators: {self._separator.join(cells)!r}"
                    )
                batch = batch.select(range(len(self.schema)))
                yield Chunk(
                    batch if is_data.all() else batch.filter(is_data),
                    numbers[is_data],
                    file.tell() / file.size(),
                    {number: cause for number, cause in bad.items() if cause},
                )

    def _blocks(self, text: IO[str], characters: int) -> Iterator[str]:
        """Whole rows, of more than this many `characters`. Arrow's streaming reader lets an open
        quote swallow the rest of the file, and calls Python from its threads, which can abort a
        process that is ending."""
        line = self._start
        while block := text.read(characters) + text.readline():
            parts, size = [block], 0
            is_open = '"' in block and not self._closed.fullmatch(block)
            while is_open and size < _LONGEST_ROW and (more := text.readline()):
                parts.append(more)
                size, is_open = size + len(more), not self._closed.fullmatch('"' + more)
            block = "".join(parts)
            if is_open:
                line += block.count("\n", 0, next(self._closed.finditer(block)).end())
                raise FormatError(f"line {line} opens a quote that does not end. Close it.")
            line += block.count("\n")
            yield block

    def _unpadded(self, rows: str) -> str:
        return self._quoted.sub(r"\1", rows) if ' "' in rows else rows

    def _batch(self, block: str, first: int) -> tuple[pa.RecordBatch, dict[int, str]]:
        """The rows that have the right number of fields, and what is wrong with each other."""
        ragged = {}

        def note(row: pyarrow.csv.InvalidRow) -> str:
            cause = (
                f"it has {row.actual_columns} field(s), not {row.expected_columns}. Check its "
                f"separators and quotes: {row.text!r}"
            )
            is_blank = not row.text.strip(f' \t\x1a"{self._separator}')
            ragged[first + row.number - 1] = "" if is_blank else cause
            return "skip"

        table = _parse(block, self._separator, self._names, note)
        columns = [column.combine_chunks() for column in table.columns]
        if self._is_padded:
            columns = [pc.utf8_trim(column, " ") for column in columns]
        return pa.record_batch(columns, table.schema), ragged


def _blank_rows(batch: pa.RecordBatch) -> Array:
    is_blank = np.ones(batch.num_rows, bool)
    for column in batch.columns:
        is_blank &= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() == 0
        if not is_blank.any():
            break
    return is_blank
