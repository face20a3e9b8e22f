"""Checks one of ONNX Runtime's own operators: as it is, and rewritten in standard operators."""

import numpy as np
import onnx

import sard
from support.op_case import assert_agrees, assert_close, make_feeds, make_model, run_oracle

DOMAIN = "com.microsoft"


def floats(*shape, dtype="f4"):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def contrib_model(op_type, inputs, attrs=None, num_outputs=1, *, opset=17, **options):
    """A model of one node, in which the default domain has this opset."""
    model = make_model(op_type, 1, inputs, attrs, num_outputs, DOMAIN, **options)
    model.opset_import[0].version = opset
    return model


def assert_rewrites(model, feeds, want, opsets=(13, 23), **tolerances):
    """ONNX's own checker must accept each result."""
    for opset in opsets:
        rewritten = sard.load(model.SerializeToString())
        rewritten.convert(opset, standard=True)
        rewritten.infer_shapes()
        content = rewritten.to_bytes()
        proto = onnx.load_from_string(content)
        assert [(x.domain, x.version) for x in proto.opset_import] == [("", opset)]
        onnx.checker.check_model(proto, full_check=True)
        got = sard.Session(content, backend="reference").run(None, feeds)
        assert_close(got, want, what=f"rewritten in opset {opset}: outputs", **tolerances)


def assert_contrib(
    op_type,
    inputs,
    attrs=None,
    num_outputs=1,
    *,
    oracle="onnxruntime",
    opsets=(13, 23),
    **tolerances,
):
    """As `assert_agrees`, and then the rewrites. Returns sard's outputs."""
    got = assert_agrees(op_type, 1, inputs, attrs, num_outputs, DOMAIN, oracle=oracle, **tolerances)
    model = contrib_model(op_type, inputs, attrs, num_outputs)
    assert_rewrites(model, make_feeds(model, inputs), got, opsets, **tolerances)
    return got


def run_onnxruntime(op_type, inputs, attrs=None, num_outputs=1, **options):
    model = contrib_model(op_type, inputs, attrs, num_outputs, **options)
    return run_oracle(model, make_feeds(model, inputs))
