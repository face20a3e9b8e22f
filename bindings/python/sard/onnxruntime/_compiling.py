"""From a model and its SessionOptions to a Session."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Iterator

from .. import _core
from .._errors import FileError, InputError, UnsupportedError
from .._graph import Graph, Node, StoredTensor, ValueInfo
from .._model import Model, Source, load
from .._origin import load_repeatably
from .._session import Session
from .._types import ValueType
from ._entries import DATA_FOLDER, SAVED_DATA_FILE, STRICT_INFERENCE, check_entries
from ._enums import GraphOptimizationLevel
from ._environment import defaults
from ._options import SessionOptions


def compile_model(source: Source, options: SessionOptions) -> tuple[Session, Model]:
    """Also returns the model without its nodes and weights, for what it declares."""
    check_entries(options._entries)
    cancel = options._cancelled.token
    folder = options._entries.get(DATA_FOLDER, "")
    if isinstance(source, str | os.PathLike):
        model, reload = load_repeatably(source, folder=folder)
    else:
        model, reload = load(source, external_data_folder=folder), None
    gives_weights = options._files or options._initializers or options._external_initializers
    if gives_weights:
        _give_weights(model, options)
    if options._denotations:
        for value in model.graph.inputs:
            _fix_denoted_sizes(value, options._denotations)
    if options._entries.get(STRICT_INFERENCE) == "1":
        model.copy().infer_shapes(strict=True)

    outline = _core.outline(model)
    # ONNX Runtime ignores the names that a model lacks.
    used = {size for value in outline.graph.inputs for size in value.type.shape or ()}
    dims = {name: size for name, size in options._dims.items() if name in used}
    threads = options.intra_op_num_threads if options.use_per_session_threads else defaults.threads
    session = Session(model, threads=max(threads, 0), dims=dims, seed=defaults.seed, cancel=cancel)
    if reload and not (gives_weights or options._denotations):
        session._reload = reload  # In place of the model, which would hold its files open.
    if options.optimized_model_filepath:
        _save(model, dims, options)
    return session, outline


def _give_weights(model: Model, options: SessionOptions) -> None:
    graphs = [g for node in model.graph.walk() for x in node.attributes for g in x.graphs]
    weights = [tensor for graph in (model.graph, *graphs) for tensor in graph.initializers]
    if absent := set(options._external_initializers) - {tensor.name for tensor in weights}:
        raise InputError(
            f"add_external_initializers gave {sorted(absent)}, which the model lacks. "
            "Give the names of its initializers."
        )
    arrays = options._external_initializers | options._initializers
    for tensor in weights:
        if (array := arrays.get(tensor.name)) is None:
            continue
        if ValueType.of(array) != tensor.type:
            raise InputError(
                f"the initializer {tensor.name!r} is {tensor.type}, but the options give "
                f"{ValueType.of(array)}. Give a value of the same type and shape."
            )
        tensor.assign(array)
    files = {os.path.normpath(name): content for name, content in options._files.items()}
    for tensor in _stored_tensors(model):
        location = os.path.normpath(tensor.external_data.get("location", ""))
        if location in files:
            _read_from_memory(tensor, location, files[location])


def _stored_tensors(model: Model) -> Iterator[StoredTensor]:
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


def _read_from_memory(tensor: StoredTensor, location: str, content: bytes) -> None:
    start, length = (tensor.external_data.get(key, "") for key in ("offset", "length"))
    if not (start + length or "0").isdecimal() or int(start or 0) + int(length or 0) > len(content):
        raise FileError(
            f"the weight {tensor.name!r} has the offset {start!r} and the length {length!r} in "
            f"{location!r}, but the options give {len(content)} bytes. Give the whole file."
        )
    rest = memoryview(content)[int(start or 0) :]
    tensor.data = _core.Bytes(rest[: int(length) if length else _byte_size(tensor)])
    tensor.encoding, tensor.external_data, tensor.data_fault = "raw", {}, ""


def _byte_size(tensor: StoredTensor) -> int:
    return math.prod(tensor.dims) * tensor.element_type.dtype.itemsize


def _fix_denoted_sizes(value: ValueInfo, sizes: dict[str, int]) -> None:
    dims = list(value.type.dims or ())
    for axis, denotation in enumerate(value.type.dim_denotations):
        if (size := sizes.get(denotation.lower())) is None:
            continue
        if isinstance(given := dims[axis], int) and given >= 0 and given != size:
            raise InputError(
                f"the options fix {denotation} at {size}, but input {value.name!r} is "
                f"{value.type}. Use {given}, or leave that override out."
            )
        dims[axis] = size
        value.type = dataclasses.replace(value.type, dims=tuple(dims))


def _save(model: Model, dims: dict[str, int], options: SessionOptions) -> None:
    path = os.fspath(options.optimized_model_filepath)
    if path.endswith(".ort") and options._entries.get("session.save_model_format") != "ONNX":
        raise UnsupportedError(
            f"optimized_model_filepath is {path!r}, but sard does not write ONNX Runtime's own "
            "format. End the name in .onnx."
        )
    data_file, possible = options._entries.get(SAVED_DATA_FILE), os.path.basename(path) + ".data"
    if data_file and data_file != possible:
        raise UnsupportedError(
            f"the config entry {SAVED_DATA_FILE!r} is {data_file!r}, but sard names that file "
            f"after the model. Use {possible!r}."
        )
    if dims:
        model.fix_dims(dims)
    if options.graph_optimization_level != GraphOptimizationLevel.ORT_DISABLE_ALL:
        model.optimize()
    model.save(path, weights="external" if data_file else "auto")
