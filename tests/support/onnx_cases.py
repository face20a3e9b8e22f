"""The test cases that ship inside the onnx package."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
FOLDERS = [
    folder
    for group in ("node", "simple", "pytorch-converted", "pytorch-operator")
    for folder in sorted((DATA / group).iterdir())
]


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
