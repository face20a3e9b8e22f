"""Scoring batches of Arrow rows. Files and Spark share all of this."""

from __future__ import annotations

import difflib
import fnmatch
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from ._errors import InputError, RunError, ShapeError, UnsupportedError, short_repr
from ._feeds import Blame, Feed, list_shapes, row_sizes
from ._lists import as_lists, is_list
from ._model import Model
from ._results import Result
from ._session import Session
from ._tables import empty_batch
from ._types import Array

Columns: TypeAlias = str | Iterable[str]
Inputs: TypeAlias = Columns | Mapping[str, Columns]
Outputs: TypeAlias = Columns | Mapping[str, str]
Faults: TypeAlias = dict[int, str]  # What is wrong with each bad row, by its position.
_Piece: TypeAlias = tuple[Array, list[pa.Array]]  # The positions of some rows, and their results.

_ELEMENTS_IN_A_RUN = 1 << 18
_MOST_ROWS_IN_A_RUN = 2048
_ROWS_OF_OPEN_SIZE = 32
# What pandas' index is called once another program, or pandas itself, has read and saved it.
_FORMER_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0(\.\d+)?")


def _listed(names: Columns) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _select(wanted: Columns, names: list[str]) -> list[str]:
    """Each item is a name, a range as in "first:last", or a pattern as in "pixel*"."""
    exact = {name: at for at, name in enumerate(names)}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        loose.setdefault(name.strip().casefold(), []).append(at)

    def find(name: str) -> int | None:
        alike = loose.get(name.strip().casefold(), [])
        return exact.get(name, alike[0] if len(alike) == 1 else None)

    selected = []
    for item in _listed(wanted):
        first, last = (find(end) for end in item.partition(":")[::2])
        if (position := find(item)) is not None:
            selected.append(names[position])
        elif ":" in item and first is not None and last is not None and first <= last:
            selected += names[first : last + 1]
        elif matches := fnmatch.filter(names, item):
            selected += matches
        else:
            close = difflib.get_close_matches(item, names, 1)
            raise InputError(
                f"there is no column {short_repr(item)}. "
                + (f"Did you mean {short_repr(close[0])}? " if close else "")
                + f"The columns are {short_repr(names)}."
            )
    return selected


def _map_inputs(
    inputs: Inputs | None, needed: list[str], names: list[str], no_features: set[str]
) -> dict[str, list[str]]:
    if inputs is not None and not isinstance(inputs, Mapping):
        if len(needed) != 1:
            raise InputError(f"the model has the inputs {short_repr(needed)}. Name each of them.")
        inputs = {needed[0]: inputs}
    given = dict(inputs or {})
    for name in given.keys() - set(needed):
        raise InputError(
            f"the model has no input {short_repr(name)}. Its inputs are {short_repr(needed)}."
        )
    if len(needed) == 1 and not given and needed[0] not in names:
        return {needed[0]: [name for name in names if name not in no_features]}
    mapping = {}
    for name in needed:
        try:
            mapping[name] = _select(given.get(name, name), names)
        except InputError as error:
            raise InputError(
                f"input {short_repr(name)}: {error} Name its columns with `inputs`."
            ) from None
    return mapping


class Scorer:
    """How a table's columns meet a model. It holds no weights, so it is cheap to send."""

    def __init__(
        self,
        model: Model,
        schema: pa.Schema,
        *,
        inputs: Inputs | None,
        outputs: Outputs | None,
        keep: Columns | None,
        allow_missing: bool,
        batch_size: int | None,
        decimal: str = ".",
        index: Iterable[str] = (),
    ) -> None:
        if batch_size is not None and batch_size < 1:
            raise InputError(f"`batch_size` is {batch_size}. Give 1 or more.")
        if outputs is not None and not isinstance(outputs, Mapping):
            outputs = {name: name for name in _listed(outputs)}
        # This back end packs no weights, and only the inferred types are wanted here.
        session = Session(model, backend="reference", threads=1, outputs=outputs and list(outputs))
        columns = outputs or {output.name: output.name for output in session.outputs}
        self.results = [Result.of(model, session, *pair) for pair in columns.items()]
        self.values = tuple(result.value for result in self.results)

        types = {input.name: input.type for input in session.inputs}
        if not types:
            raise UnsupportedError("the model takes no inputs, so it cannot score rows.")
        for name, type in types.items():
            if type.kind != "tensor" or type.dims == ():
                raise UnsupportedError(
                    f"input {short_repr(name)} is {short_repr(str(type))}, but columns can fill "
                    "only a tensor with the rows on its first axis. Export the model with one."
                )
        names: list[str] = schema.names
        kept = _select(keep or (), names)
        no_features = {*kept, *index, *filter(_FORMER_INDEX.fullmatch, names)}
        mapping = _map_inputs(inputs, list(types), names, no_features)
        read = {column for columns in mapping.values() for column in columns}
        if keep is None:
            kept = [name for name in names if name not in read]
        self.kept = list(dict.fromkeys(kept))
        used = read.union(kept)
        self.columns = [name for name in names if name in used]
        if twice := _repeated(self.columns):
            raise InputError(f"several columns are named {short_repr(twice[0])}. Rename them.")
        self.feeds = [
            Feed(name, type, tuple(mapping[name]), allow_missing, decimal)
            for name, type in types.items()
        ]
        for feed in self.feeds:
            if not feed.columns:
                raise InputError(f"{feed}, and has no column. Name its columns with `inputs`.")
            feed.check(schema)

        self.schema = pa.schema([*map(schema.field, self.kept), *(r.field for r in self.results)])
        if twice := _repeated(self.schema.names):
            raise InputError(
                f"the result would have two columns named {short_repr(twice[0])}. Rename the "
                "output with `outputs`, or leave the column out of `keep`."
            )
        firsts = [type.dims[0] for type in types.values() if type.dims]
        self._fixed_rows = next((n for n in firsts if isinstance(n, int) and n > 0), None)
        self.batch_size = batch_size or self._fitting_batch_size()

    def _fitting_batch_size(self) -> int:
        elements = 0
        for sizes in [row_sizes(f.type) for f in self.feeds] + [r.sizes for r in self.results]:
            if sizes is None or None in sizes:
                return _ROWS_OF_OPEN_SIZE
            elements += math.prod(filter(None, sizes))
        return max(1, min(_ELEMENTS_IN_A_RUN // elements, _MOST_ROWS_IN_A_RUN))

    def score(self, session: Session, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, Faults]:
        """The results of the good rows, in order. `session` must compute `values`."""
        faults: Faults = {}
        pieces: list[_Piece] = []
        for rows in self._groups(batch, faults):
            group = batch if len(rows) == batch.num_rows else batch.take(rows)
            blame, known = _blamer(faults, rows), len(faults)
            feeds = {feed.name: feed.tensor(group, blame) for feed in self.feeds}
            if len(faults) > known:
                is_good = np.array([row not in faults for row in rows.tolist()])
                rows, feeds = rows[is_good], _part(feeds, is_good)
            step = self._fixed_rows or self.batch_size
            for first in range(0, len(rows), step):
                part = slice(first, first + step)
                pieces += self._run(session, rows[part], _part(feeds, part), faults)
        if not pieces:
            return empty_batch(self.schema), faults

        positions, results = zip(*pieces, strict=True)
        rows = np.concatenate(positions)
        columns = [pa.concat_arrays(parts) for parts in zip(*results, strict=True)]
        if np.any(rows[1:] < rows[:-1]):
            columns = [column.take(np.argsort(rows)) for column in columns]
        kept = [batch.column(name) for name in self.kept]
        if faults:
            kept = [column.take(np.sort(rows)) for column in kept]
        return pa.RecordBatch.from_arrays(kept + columns, self.schema.names), faults

    def _groups(self, batch: pa.RecordBatch, faults: Faults) -> list[Array]:
        """Rows whose lists have the same shapes run together, as padding could change results."""
        rows = np.arange(batch.num_rows)
        levels = []
        for name in (column for feed in self.feeds for column in feed.columns):
            if is_list(batch.column(name).type):
                blame = _blamer(faults, rows, f"column {short_repr(name)}: ")
                levels += list_shapes(as_lists(batch.column(name)), blame)
        rows = np.delete(rows, list(faults))
        if not levels or not len(rows):
            return [rows] if len(rows) else []
        rows = rows[np.lexsort([level[rows] for level in levels])]
        changes = np.diff(np.stack(levels)[:, rows]).any(axis=0)
        return np.split(rows, np.flatnonzero(changes) + 1)

    def _run(
        self, session: Session, rows: Array, feeds: dict[str, Array], faults: Faults
    ) -> Iterator[_Piece]:
        """If the model fails, halving finds the rows that are to blame."""
        count, size = len(rows), self._fixed_rows or len(rows)
        padded = feeds if size == count else _part(feeds, np.arange(size) % count)
        try:
            tensors = session.run(self.values, padded)
        except (RunError, ShapeError, InputError) as error:
            if count == 1:
                faults[int(rows[0])] = str(error)
                return
            for half in (slice(count // 2), slice(count // 2, None)):
                yield from self._run(session, rows[half], _part(feeds, half), faults)
            return
        columns = []
        for result, tensor in zip(self.results, tensors, strict=True):
            if tensor.shape[:1] != (size,):
                raise ShapeError(
                    f"for {size} rows, output {short_repr(result.value)} has the shape "
                    f"{list(tensor.shape)}, so its first axis does not hold the rows. Choose other "
                    "values with `outputs`."
                )
            columns.append(result.array(tensor[:count]))
        yield rows, columns


def _repeated(names: list[str]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


def _blamer(faults: Faults, rows: Array, place: str = "") -> Blame:
    return lambda at, cause: faults.setdefault(int(rows[at]), place + cause)


def _part(feeds: dict[str, Array], rows: slice | Array) -> dict[str, Array]:
    return {name: tensor[rows] for name, tensor in feeds.items()}
