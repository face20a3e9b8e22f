"""Small models to quantise, and how their results are judged."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import sard

MODES = {"dynamic": 0.03, "static": 0.05, "int4": 0.15, "float16": 0.002}  # With their errors.


def draw(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def build(text, opset=17, **weights):
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> g {text}')
    proto.graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in weights.items())
    return sard.load(proto.SerializeToString())


def proto_of(model):
    return onnx.load_from_string(model.to_bytes())


def operators(proto):
    return Counter(node.op_type for node in proto.graph.node)


def run(model, feeds):
    return onnxruntime.InferenceSession(model.to_bytes()).run(None, feeds)[0]


def error(got, expected):
    return np.linalg.norm(got - expected) / np.linalg.norm(expected)


def quantized(model, *arguments, **options):
    result = model.copy()
    result.quantize(*arguments, **options)
    result.check()
    onnx.checker.check_model(proto_of(result), full_check=True)
    return result


def convolutions():
    model = build(
        """(float[n, 4, 8, 8] x) => (float[n, 10] y) <float zero = {0}, float six = {6}> {
          a = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)  b = Relu(a)
          c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
          d = Conv<pads = [1, 1, 1, 1], group = 8>(c, w2, b2)  e = Clip(d, zero, six)
          f = Conv(e, w3)  g = Add(f, c)  h = Relu(g)
          i = GlobalAveragePool(h)  j = Flatten(i)  y = Gemm<transB = 1>(j, w4, b4) }""",
        w1=draw(8, 4, 3, 3) / 6,
        b1=draw(8),
        w2=draw(8, 1, 3, 3) / 3,
        b2=draw(8, seed=1),
        w3=draw(8, 8, 1, 1) / 3,
        w4=draw(10, 8),
        b4=draw(10),
    )
    return model, {"x": draw(16, 4, 8, 8)}


def tied_transformer():
    model = build(
        """(int64[n, t] ids) => (float[n, t, 50] y) {
          a = Gather(table, ids)  b = LayerNormalization(a, gain)
          c = MatMul(b, up)  d = Add(shift, c)  e = Relu(d)  f = MatMul(e, down)  g = Add(f, a)
          head = Transpose(table)  y = MatMul(g, head) }""",
        table=draw(50, 40),
        gain=np.ones(40, np.float32),
        up=draw(40, 72) / 6,
        shift=draw(72),
        down=draw(72, 40) / 8,
    )
    return model, {"ids": np.random.default_rng(0).integers(0, 50, (8, 9))}


def branches():
    model = build(
        """(float[n, 64] x, bool flag) => (float[n, 64] y) {
          b = MatMul(x, w)  a = MatMul(b, w)
          y = If(flag) <
            then_branch = t () => (float[n, 64] p) { p = MatMul(a, w) },
            else_branch = e () => (float[n, 64] q) { r = Relu(a)  q = MatMul(r, w) }> }""",
        w=draw(64, 64) / 8,
    )
    return model, {"x": draw(32, 64), "flag": np.array(False)}


def product(weights, opset=17, bias=None):
    k, n = weights.shape
    bias = np.zeros(n, np.float32) + 0.5 if bias is None else bias
    text = f"(float[n, {k}] x) => (float[n, {n}] y) {{ y = Gemm(x, w, b) }}"
    return build(text, opset, w=weights, b=bias)
