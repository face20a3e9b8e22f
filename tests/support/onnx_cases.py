"""The test cases of the installed onnx package.

For the operators it has programs that make the cases. Those run once, into the user's cache.
"""

import json
import multiprocessing
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

SHIPPED = Path(onnx.__file__).parent / "backend" / "test" / "data"
MADE = Path.home() / ".cache" / "sard" / f"onnx-{onnx.__version__}" / "node"


def _plain(value):
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if value is None:
        return None
    array = np.asarray(value)
    return array.astype(object) if array.dtype.kind == "U" else array


def _write_cases():
    from onnx.backend.test.case.node import collect_testcases

    warnings.simplefilter("ignore")
    MADE.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=MADE.parent) as scratch:
        for case in collect_testcases(None):
            folder = Path(scratch, "node", case.name)
            folder.mkdir(parents=True)
            onnx.save(case.model, folder / "model.onnx")
            (folder / "data.pickle").write_bytes(pickle.dumps(_plain(case.data_sets[0])))
            (folder / "data.json").write_text(json.dumps({"rtol": case.rtol, "atol": case.atol}))
        if not MADE.exists():
            Path(scratch, "node").rename(MADE)


def _folders():
    if not MADE.exists():
        # onnx makes its cases only once in a process, and its test runner needs them too.
        child = multiprocessing.get_context("fork").Process(target=_write_cases)
        child.start()
        child.join()
    return [*sorted(MADE.iterdir()), *sorted((SHIPPED / "simple").iterdir())]


FOLDERS = _folders()
MODEL_FILES = [folder / "model.onnx" for folder in FOLDERS] + sorted(SHIPPED.glob("light/*.onnx"))


def _read(path, type):
    message, convert = {
        "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
        "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
        "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    }[type.WhichOneof("value")]
    return convert(message.FromString(path.read_bytes()))


def read_case(folder):
    """The feeds and the expected outputs."""
    graph = onnx.load(folder / "model.onnx").graph
    weights = {tensor.name for tensor in graph.initializer}
    fed = [value for value in graph.input if value.name not in weights]
    if folder.parent == MADE:
        inputs, outputs = pickle.loads((folder / "data.pickle").read_bytes())
        return {x.name: value for x, value in zip(fed, inputs, strict=True)}, outputs
    data = folder / "test_data_set_0"
    feeds = {x.name: _read(data / f"input_{i}.pb", x.type) for i, x in enumerate(fed)}
    return feeds, [_read(data / f"output_{i}.pb", y.type) for i, y in enumerate(graph.output)]


def is_random(folder):
    """The specification names no generator, so only types and shapes are fixed."""
    name = folder.name
    return "bernoulli" in name or ("training_dropout" in name and "zero_ratio" not in name)


def tolerances(folder, expected):
    """The case's rtol and atol. A 16-bit float gets a few steps of its own precision."""
    file = folder / "data.json"
    stated = json.loads(file.read_text()) if file.exists() else {}
    dtype = expected.dtype.name if isinstance(expected, np.ndarray) else ""
    rtol = max(stated.get("rtol", 1e-3), {"float16": 2**-8, "bfloat16": 2**-6}.get(dtype, 0))
    return rtol, max(stated.get("atol", 0), 1e-6)
