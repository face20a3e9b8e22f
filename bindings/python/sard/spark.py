"""Scores Apache Spark's DataFrames. It needs `pip install sard[spark]`, on the workers too."""

from __future__ import annotations

import functools
import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyspark import SparkContext, SparkFiles, TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_type, to_arrow_schema, to_arrow_type
from pyspark.sql.types import StringType, StructField, StructType

from ._errors import InputError, UnsupportedError, short_repr
from ._model import Model, Source, load
from ._scorer import Columns, Faults, Inputs, Outputs, Scorer
from ._session import Session

__all__ = ["score"]

_MODELS_IN_A_WORKER = 4
_COLUMNS_THAT_NAME_A_ROW = 4
_shipped: set[tuple[str, str]] = set()  # Applications, and their models.


def score(
    model: Source | Model,
    frame: DataFrame,
    *,
    inputs: Inputs | None = None,
    outputs: Outputs | None = None,
    keep: Columns | None = None,
    error_column: str | None = None,
    allow_missing: bool = False,
    batch_size: int | None = None,
    precision: str = "fp32",
) -> DataFrame:
    """The kept columns and the model's outputs, for each row. See `sard.scoring.score`.

    Only the driver needs to see the model's files. A bad row fails the job, unless `error_column`
    is given: then the row has null outputs, and the cause in that column.
    """
    model = model if isinstance(model, Model) else load(model)
    scorer = Scorer(
        model,
        to_arrow_schema(frame.schema),
        inputs=inputs,
        outputs=outputs,
        keep=keep,
        allow_missing=allow_missing,
        batch_size=batch_size,
    )
    fields = [frame.schema[name] for name in scorer.kept]
    for result in scorer.results:
        if result.element == pa.uint64():
            raise UnsupportedError(
                f"output {short_repr(result.value)} is uint64, which Spark lacks. Cast it in the "
                "model, or choose other values with `outputs`."
            )
        fields.append(StructField(result.column, from_arrow_type(result.field.type)))
    types = [to_arrow_type(field.dataType) for field in fields[len(scorer.kept) :]]
    if error_column in scorer.schema.names:
        raise InputError(f"the result has a column {error_column!r}. Give another `error_column`.")
    if error_column is not None:
        fields.append(StructField(error_column, StringType()))
    schema = StructType(fields)
    names = schema.names
    file = _ship(model, frame.sparkSession.sparkContext)

    def score_partition(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        task = TaskContext.get()
        assert task
        session = _session(file, scorer.values, task.cpus(), precision)
        done = 0
        for given in batches:
            batch = given.rename_columns(scorer.columns)
            scored, faults = scorer.score(session, batch)
            if faults and error_column is None:
                at, cause = min(faults.items())
                row = batch.select(scorer.kept[:_COLUMNS_THAT_NAME_A_ROW]).slice(at, 1).to_pylist()
                raise InputError(
                    f"partition {task.partitionId()}, row {done + at + 1}"
                    f"{f' {short_repr(row[0])}' if scorer.kept else ''}: {cause} "
                    "To set such rows aside, give `error_column`."
                )
            results = scored.columns[len(scorer.kept) :]
            columns = [column.cast(type) for column, type in zip(results, types, strict=True)]
            if error_column is not None:
                columns = _with_bad_rows(columns, faults, batch.num_rows)
            done += batch.num_rows
            yield pa.record_batch([*map(batch.column, scorer.kept), *columns], names)

    # Spark would parse the dots and backticks in names, so the columns go by their positions.
    aliases = {name: f"column{at}" for at, name in enumerate(frame.columns)}
    positional = frame.toDF(*(f"column{at}" for at in range(len(frame.columns))))
    needed = positional.select(*(aliases[name] for name in scorer.columns))
    return needed.mapInArrow(score_partition, schema)


def _with_bad_rows(columns: list[pa.Array], faults: Faults, rows: int) -> list[pa.Array]:
    if not faults:
        return [*columns, pa.nulls(rows, pa.string())]
    is_bad = np.isin(np.arange(rows), list(faults))
    positions = pa.array(np.cumsum(~is_bad) - 1, mask=is_bad)
    causes = pa.array(map(faults.get, range(rows)), pa.string())
    return [*(column.take(positions) for column in columns), causes]


@functools.cache
def _outbox() -> tempfile.TemporaryDirectory[str]:
    """It lasts as long as the driver, which serves its files to executors that start later."""
    return tempfile.TemporaryDirectory(prefix="sard-")


def _ship(model: Model, context: SparkContext) -> str:
    """Sends files, not a broadcast, so that the workers of an executor map one copy."""
    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory(prefix="sard-") as folder:
        model.save(Path(folder, "model.onnx"))
        for path in sorted(Path(folder).iterdir()):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    name = f"sard-{digest.hexdigest()[:32]}.onnx"
    if (context.applicationId, name) not in _shipped:
        outbox = Path(_outbox().name)
        model.save(outbox / name)
        for path in outbox.glob(f"{name}*"):
            context.addFile(str(path))
        _shipped.add((context.applicationId, name))
    return name


@functools.lru_cache(_MODELS_IN_A_WORKER)
def _session(file: str, values: tuple[str, ...], threads: int, precision: str) -> Session:
    return Session(SparkFiles.get(file), threads=threads, precision=precision, outputs=values)
