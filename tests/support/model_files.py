"""Small models, and the pieces for writing odd ones by hand."""

import numpy as np
from onnx import numpy_helper, parser

W = (np.arange(512, dtype=np.float32).reshape(16, 32) % 7 - 3) / 4
B = np.arange(32, dtype=np.float32)
X = np.arange(32, dtype=np.float32).reshape(2, 16) - 9
Y = X @ W + B


def from_text(graph):
    return parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')


def dense(scale=1):
    """Computes Y from X."""
    model = from_text("g (float[n,16] x) => (float[n,32] y) { t = MatMul(x, w) y = Add(t, b) }")
    weights = {"w": W * scale, "b": B * scale}
    model.graph.initializer.extend(numpy_helper.from_array(w, name) for name, w in weights.items())
    return model


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload
