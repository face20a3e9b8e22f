"""Reading a session's model again, long after the session has let go of its files."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

from ._errors import FileError
from ._graph import Graph, Node, StoredTensor
from ._model import Model, PathLike, load, path_text
from ._types import Limits


def stored_tensors(model: Model) -> Iterator[StoredTensor]:
    """Initializers and attributes, at any depth."""

    def in_graph(graph: Graph) -> Iterator[StoredTensor]:
        yield from graph.initializers
        for sparse in graph.sparse_initializers:
            yield from (sparse.values, sparse.indices)
        yield from in_nodes(graph.nodes)

    def in_nodes(nodes: list[Node]) -> Iterator[StoredTensor]:
        for attribute in (x for node in nodes for x in node.attributes):
            yield from attribute.tensors
            for graph in attribute.graphs:
                yield from in_graph(graph)

    yield from in_graph(model.graph)
    for function in model.functions:
        yield from in_nodes(function.nodes)


class Origin:
    """A model's file as it is now. Make it just before loading that file."""

    def __init__(self, path: PathLike, limits: Limits | None = None) -> None:
        self._path, self._limits = path_text(path), limits
        if not os.path.isabs(self._path):  # abspath would misread ".." after a link.
            self._path = os.path.join(os.getcwd(), self._path)
        self._time, self._stamp = time.time_ns(), _stamp(self._path)

    def load(self) -> Model:
        """Raises FileError unless it would be the same model."""
        if _stamp(self._path) == self._stamp:
            model = load(self._path, limits=self._limits)
            locations = {x.external_data.get("location") for x in stored_tensors(model)}
            folder = os.path.dirname(self._path)
            files = [os.path.join(folder, location) for location in locations if location]
            if _stamp(self._path) == self._stamp and all(map(self._is_older, files)):
                return model
        raise FileError(
            f"{self._path!r} or its data has changed since the session was made, and the session "
            "keeps some weights only in the form that it runs. Make a new session."
        )

    def _is_older(self, path: str) -> bool:
        stamp = _stamp(path)
        return stamp is not None and max(stamp[-1], os.lstat(path).st_ctime_ns) < self._time


def _stamp(path: str) -> tuple[int, ...] | None:
    """Unlike the date of modification, that of change cannot be set back."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
