"""A pytest plugin that keeps the small models and tensors which the tests make, as fuzzing seeds.

SARD_SEEDS names the folder, which gets one of its own for each target.
"""

import contextlib
import hashlib
import io
import os
import weakref
from pathlib import Path

import numpy as np
import onnx
import onnx_cases
import pytest
from onnx import numpy_helper

import sard
import support.onnx_cases

SEEDS = Path(os.environ["SARD_SEEDS"])
LARGEST = 16384
seen = set()


def keep(target, content, kind=None):
    """Keeps the first content of each kind."""
    key = (target, kind or content)
    if len(content) <= LARGEST and key not in seen:
        seen.add(key)
        (SEEDS / target).mkdir(parents=True, exist_ok=True)
        (SEEDS / target / hashlib.sha1(content).hexdigest()).write_bytes(content)


def keep_tensor(array):
    kind = (array.dtype.name, array.ndim > 1)
    keep("tensor_file", numpy_helper.from_array(array).SerializeToString(), kind)
    array = array.astype(str) if array.dtype == object else array
    for save in (np.save, np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, array.T)
        keep("tensor_file", file.getvalue(), (save, kind))


def keep_model(model, feeds):
    proto = onnx.load_from_string(model.to_bytes())
    nodes = proto.graph.node
    operators = tuple(node.op_type for node in nodes)
    # The mutator changes numbers, types and shapes by itself, but cannot guess words.
    words = tuple((a.name, a.s, *a.strings) for node in nodes for a in node.attribute)
    ports = tuple((*map(bool, node.input), len(node.output)) for node in nodes)
    types = tuple(x.type.tensor_type.elem_type for x in proto.graph.input[:1])
    kind = (operators, words, ports)
    if len(operators) > 1 or ("model", kind) in seen:
        kind = (operators, types, bool(feeds), len(proto.graph.initializer) > 0)
    if ("model", kind) in seen:
        return
    for name, value in feeds.items():
        if isinstance(value, np.ndarray):
            proto.graph.initializer.append(numpy_helper.from_array(value, name))
            keep_tensor(value)
            keep("wire", sard.value_to_bytes([value]), value.dtype.name)
    keep("model", proto.SerializeToString(), kind)
    keep("wire", model.to_bytes(), operators)
    keep("text", model.to_text().encode(), operators)
    model.infer_shapes()
    graph = onnx.load_from_string(model.to_bytes()).graph
    for value in (*graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            keep("dim", dim.dim_param.encode())


def collect(source, feeds):
    # Many tests make faulty models on purpose.
    with contextlib.suppress(Exception):
        content = source.to_bytes() if isinstance(source, sard.Model) else source
        if isinstance(content, bytes | bytearray) and len(content) <= LARGEST:
            keep_model(load(content), feeds)


load, construct, run = sard.load, sard.Session.__init__, sard.Session.run
sources = weakref.WeakKeyDictionary()


def collecting_load(source, **options):
    collect(source, {})
    return load(source, **options)


def collecting_construct(session, model, **options):
    construct(session, model, **options)
    sources[session] = model


def collecting_run(session, names, feeds, **options):
    collect(sources.get(session), feeds)
    return run(session, names, feeds, **options)


def pytest_configure():
    # The models that come with the onnx package are not ours. Tests import this by either name.
    for cases in (onnx_cases, support.onnx_cases):
        cases.FOLDERS, cases.MODEL_FILES = [], []
    patch = pytest.MonkeyPatch()
    patch.setattr(sard, "load", collecting_load)
    patch.setattr(sard.Session, "__init__", collecting_construct)
    patch.setattr(sard.Session, "run", collecting_run)


def pytest_collection_modifyitems(items):
    """Takes a sample of each test's cases, as most differ only in their numbers."""
    cases = {}
    for item in items:
        cases.setdefault(item.nodeid.partition("[")[0], []).append(item)
    items[:] = [item for group in cases.values() for item in group[:: 1 + len(group) // 40]]
