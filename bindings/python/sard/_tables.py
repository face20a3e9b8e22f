"""Parquet and Arrow files, read and written in batches."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ._errors import FormatError
from ._types import Array

_READ_BUFFER_BYTES = 1 << 16  # For each column.
_ROW_GROUP_BYTES = 8 << 20


@dataclass(frozen=True)
class Chunk:
    batch: pa.RecordBatch
    numbers: Array  # Of its rows in the file, from 1.
    progress: float  # The share of the file that has been read.
    unreadable: dict[int, str] = field(default_factory=dict)  # Why, by the row's number.


class Reader(Protocol):
    schema: pa.Schema
    index: list[str]  # The columns that only label the rows.

    def chunks(self, columns: list[str] | None, rows: int) -> Iterator[Chunk]:
        """A chunk has at least these `columns`, or all, and about as many `rows`."""


class Writer(Protocol):
    def write_batch(self, batch: pa.RecordBatch) -> None: ...
    def close(self) -> None: ...


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([pa.nulls(0, field.type) for field in schema], schema)


def _pandas_index(schema: pa.Schema) -> list[str]:
    try:
        described = (schema.pandas_metadata or {}).get("index_columns", [])
        # An index that only counts is described by a dict, and has no column.
        return [name for name in described if isinstance(name, str)]
    except (ValueError, AttributeError, TypeError):
        raise FormatError("its notes from pandas are damaged. Save the table again.") from None


class ParquetReader:
    def __init__(self, file: pa.NativeFile) -> None:
        # By default, whole row groups are fetched ahead and kept.
        self._file = pq.ParquetFile(file, pre_buffer=False, buffer_size=_READ_BUFFER_BYTES)
        self.schema = self._file.schema_arrow
        self.index = _pandas_index(self.schema)

    def chunks(self, columns: list[str] | None, rows: int) -> Iterator[Chunk]:
        done, total = 0, self._file.metadata.num_rows
        # A batch that spans row groups cannot hold nested dictionaries.
        for group in range(self._file.num_row_groups):
            for batch in self._file.iter_batches(rows, [group], columns, use_threads=False):
                first, done = done, done + batch.num_rows
                yield Chunk(batch, np.arange(first, done) + 1, done / total)


class ArrowReader:
    def __init__(self, file: pa.NativeFile, is_stream: bool) -> None:
        reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        self.schema = reader.schema
        self.index = _pandas_index(self.schema)
        if is_stream:
            self._batches = ((batch, file.tell() / file.size()) for batch in reader)
        else:
            count = reader.num_record_batches
            self._batches = ((reader.get_batch(at), (at + 1) / count) for at in range(count))

    def chunks(self, columns: list[str] | None, rows: int) -> Iterator[Chunk]:
        done = 0
        for stored, progress in self._batches:
            stored.validate(full=True)  # Arrow trusts the offsets in a file.
            for first in range(0, stored.num_rows, rows):
                batch = stored.slice(first, rows)
                yield Chunk(batch, np.arange(batch.num_rows) + done + 1, progress)
                done += batch.num_rows


class ParquetWriter:
    """Gathers small batches, since each write makes a row group."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        # Scores rarely repeat, so a dictionary for them is wasted work.
        repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
        self._writer = pq.ParquetWriter(file, schema, use_dictionary=repeating)
        self._waiting: list[pa.RecordBatch] = []
        self._bytes = 0

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._waiting.append(batch)
        self._bytes += batch.get_total_buffer_size()
        if self._bytes >= _ROW_GROUP_BYTES:
            self._flush()

    def close(self) -> None:
        try:
            self._flush()
        finally:
            self._writer.close()

    def _flush(self) -> None:
        waiting, self._waiting, self._bytes = self._waiting, [], 0
        if waiting:
            self._writer.write_table(pa.Table.from_batches(waiting))


class ArrowWriter:
    """Decodes dictionaries, since they differ between batches and a file can hold only one."""

    def __init__(self, file: IO[bytes], schema: pa.Schema) -> None:
        self._schema = pa.schema(
            field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
            for field in schema
        )
        self._writer = pa.ipc.new_file(file, self._schema)

    def write_batch(self, batch: pa.RecordBatch) -> None:
        self._writer.write_batch(batch.cast(self._schema))

    def close(self) -> None:
        self._writer.close()
