"""Running sard's passes on models that are written or judged by the onnx package."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

import sard


def parse(opset, text, functions="", domains=""):
    """A model from the text of its graph."""
    local = ', "local": 1' if functions else ""
    ir = 14 if opset > 27 else 13 if opset > 22 else 10
    header = f'<ir_version: {ir}, opset_import: ["": {opset}{local}{domains}]>'
    return onnx.parser.parse_model(f"{header} main {text} {functions}")


def changed(proto, method, *arguments, **options):
    """The model after one of sard's methods. onnx's checker must accept it."""
    model = sard.load(proto.SerializeToString())
    getattr(model, method)(*arguments, **options)
    result = onnx.load_from_string(model.to_bytes())
    onnx.checker.check_model(result, full_check=True)
    return result


def run(proto, feeds):
    return sard.Session(proto.SerializeToString(), backend="reference").run(None, feeds)


def run_onnxruntime(proto, feeds):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feeds)


def op_types(proto):
    return [node.op_type for node in proto.graph.node if node.op_type != "Constant"]


def floats(values):
    return np.array(values, np.float32)
