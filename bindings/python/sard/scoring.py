"""Scores Parquet, Arrow and CSV files of any size. It needs `pip install sard[scoring]`."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from ._csv import CsvOptions, CsvReader
from ._csv_writer import CsvWriter
from ._errors import Error, FileError, FormatError, InputError, short_repr
from ._model import Model, PathLike, Source, load, path_text
from ._progress import ProgressBar
from ._scorer import Columns, Faults, Inputs, Outputs, Scorer
from ._session import Session
from ._tables import ArrowReader, ArrowWriter, Chunk, ParquetReader, ParquetWriter, Reader, Writer

__all__ = ["CsvOptions", "ScoreReport", "score"]

_RUNS_IN_A_CHUNK = 8
_LONGEST_CAUSE = 600
_REJECT_FIELDS = [pa.field("sard_row", pa.int64()), pa.field("sard_error", pa.string())]


@dataclass(frozen=True, slots=True)
class ScoreReport:
    scored: int
    rejected: int
    first_fault: str | None  # The first row that was set aside, and why.


def score(
    model: Source | Model,
    source: PathLike,
    destination: PathLike,
    *,
    inputs: Inputs | None = None,
    outputs: Outputs | None = None,
    keep: Columns | None = None,
    rejects: PathLike | None = None,
    allow_missing: bool = False,
    csv: CsvOptions | None = None,
    batch_size: int | None = None,
    threads: int = 0,
    precision: str = "fp32",
    progress: bool = True,
) -> ScoreReport:
    """Runs the model on each row of `source`, and replaces `destination` whole or not at all.

    `inputs` gives each input's columns, as names, ranges ("a:d") or patterns ("pixel*"). By default
    an input reads the column of its name, or a lone input all but `keep` and pandas' index.
    `outputs` picks the model's values, or maps them to column names. The `keep` columns come before
    them: by default, those that no input reads.

    A bad row raises an InputError, unless `rejects` names a file for such rows. A missing value is
    bad, unless `allow_missing` turns it into NaN or "". `progress` shows only on a terminal.
    """
    csv = csv or CsvOptions()
    source, destination = path_text(source), path_text(destination)
    targets = [destination] if rejects is None else [destination, path_text(rejects)]
    if len({os.path.realpath(path) for path in [source, *targets]}) <= len(targets):
        raise InputError("the data, the result and `rejects` must be different files. Rename one.")
    if os.path.isdir(source):
        raise FileError(f"{short_repr(source)} is a folder. Score each of its files in turn.")
    model = model if isinstance(model, Model) else load(model)

    with ExitStack() as files, ExitStack() as stack:
        with _about(source):
            reader = _open(source, stack.enter_context(pa.OSFile(source)), csv)
        scorer = Scorer(
            model,
            reader.schema,
            inputs=inputs,
            outputs=outputs,
            keep=keep,
            allow_missing=allow_missing,
            batch_size=batch_size,
            decimal=csv.decimal,
            index=reader.index,
        )
        # All writers finish before any file takes its place.
        schemas = [scorer.schema, _reject_schema(reader.schema)]
        writers = [
            stack.enter_context(_writing(path, files.enter_context(_replacing(path)), schema, csv))
            for path, schema in zip(targets, schemas, strict=False)
        ]
        session = Session(model, threads=threads, precision=precision, outputs=scorer.values)
        bar = stack.enter_context(closing(ProgressBar(progress)))
        columns = scorer.columns if rejects is None else None
        chunks = _chunks(source, reader, columns, _RUNS_IN_A_CHUNK * scorer.batch_size)

        scored, rejected, first_fault = 0, 0, None
        for chunk in stack.enter_context(closing(chunks)):
            results, faults = scorer.score(session, chunk.batch)
            causes = {int(chunk.numbers[at]): why for at, why in faults.items()} | chunk.unreadable
            if causes:
                first_fault = first_fault or _first_fault(source, causes)
                if rejects is None:
                    raise InputError(f"{first_fault} To set such rows aside, give `rejects`.")
                with _about(targets[1]):
                    writers[1].write_batch(_rejected(chunk, faults, causes))
            if results.num_rows:
                with _about(destination):
                    writers[0].write_batch(results)
            scored, rejected = scored + results.num_rows, rejected + len(causes)
            bar.show("scoring", chunk.progress, 1)
        if rejected and not scored:
            raise InputError(f"every row is bad. The first is in {first_fault}")
    return ScoreReport(scored, rejected, first_fault)


def _first_fault(source: str, causes: dict[int, str]) -> str:
    number, cause = min(causes.items())
    cause = cause if len(cause) <= _LONGEST_CAUSE else cause[:_LONGEST_CAUSE] + "..."
    return f"{short_repr(source)}, row {number}: {cause}"


def _reject_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([*_REJECT_FIELDS, *(field.with_nullable(True) for field in schema)])


def _rejected(chunk: Chunk, faults: Faults, causes: dict[int, str]) -> pa.RecordBatch:
    numbers = sorted(causes)
    positions = {int(chunk.numbers[at]): at for at in faults}
    rows = chunk.batch.take(pa.array(map(positions.get, numbers), pa.int64()))
    columns = [numbers, [causes[number] for number in numbers], *rows.columns]
    return pa.record_batch(columns, schema=_reject_schema(rows.schema))


@contextmanager
def _about(path: str) -> Iterator[None]:
    """Names the file in errors, and brings Arrow's and the system's into sard's family."""
    try:
        yield
    except Error as error:
        raise type(error)(f"{short_repr(path)}: {error}") from None
    except (OSError, pa.ArrowException) as error:
        if number := getattr(error, "errno", None):
            raise FileError(f"{short_repr(path)}: {os.strerror(number)}.") from None
        raise FormatError(f"{short_repr(path)}: {short_repr(str(error))}") from None


def _open(path: str, file: pa.NativeFile, csv: CsvOptions) -> Reader:
    start = file.read(6)
    file.seek(0)
    if start.startswith(b"PAR1"):
        return ParquetReader(file)
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        return ArrowReader(file, is_stream=start != b"ARROW1")
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise FormatError("it is a workbook or an archive. Save the table as CSV or Parquet.")
    return CsvReader(path, csv)


def _chunks(
    path: str, reader: Reader, columns: list[str] | None, rows: int
) -> Generator[Chunk, None, None]:
    with _about(path):
        yield from reader.chunks(columns, rows)


@contextmanager
def _replacing(path: str) -> Iterator[IO[bytes]]:
    """A hidden file, which takes the place of `path` if all goes well."""
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise FileError(f"{short_repr(path)} is not a plain file. Give another name.")
    draft = target.with_name(f".sard-{secrets.token_hex(8)}")
    with _about(path):
        file = draft.open("xb")
    try:
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        yield file
        with _about(path):
            draft.replace(target)
    finally:
        with suppress(OSError):
            file.close()
        draft.unlink(missing_ok=True)


@contextmanager
def _writing(path: str, file: IO[bytes], schema: pa.Schema, csv: CsvOptions) -> Iterator[Writer]:
    writer: Writer
    with _about(path):
        match Path(path).suffix.lower():
            case ".parquet":
                writer = ParquetWriter(file, schema)
            case ".arrow" | ".feather":
                writer = ArrowWriter(file, schema)
            case ".csv" | ".tsv":
                writer = CsvWriter(path, file, schema, csv)
            case _:
                raise InputError("its ending is unknown. Use .parquet, .arrow, .csv or .tsv.")
    try:
        yield writer
    except BaseException:
        with suppress(OSError, pa.ArrowException):  # The first error is the one to tell.
            writer.close()
        raise
    with _about(path):
        writer.close()
        file.flush()
        os.fsync(file.fileno())
