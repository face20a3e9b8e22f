"""ONNX Runtime's fused activations, normalisations and products, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import sard
from support.contrib_case import (
    DOMAIN,
    assert_contrib,
    assert_rewrites,
    contrib_model,
    floats,
    run_onnxruntime,
)
from support.op_case import assert_agrees, assert_close, make_feeds, make_model, run_op

X, SKIP = floats(2, 3, 8), floats(2, 3, 9)[..., 1:].copy()
SCALE, SHIFT, BIAS = floats(3, 8)
IMAGE, FILTERS = floats(1, 4, 6, 5), floats(6, 2, 3, 3)
CONV = {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 1]}


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Gelu", [X], {}),
        ("BiasGelu", [X, BIAS], {}),
        ("FastGelu", [X], {}),
        ("FastGelu", [X, BIAS], {}),
        ("QuickGelu", [X], {}),
        ("QuickGelu", [X], {"alpha": 1.0}),
        ("SkipLayerNormalization", [X, SKIP, SCALE], {}),
        ("SkipLayerNormalization", [X, SKIP[0], SCALE, SHIFT, BIAS], {"epsilon": 0.5}),
        ("SkipSimplifiedLayerNormalization", [X, SKIP[:1], SCALE, BIAS], {"epsilon": 0.5}),
        ("FusedMatMul", [X, floats(8, 4)], {"alpha": 0.25}),
        ("FusedMatMul", [X, SKIP], {"transA": 1}),
        ("FusedMatMul", [X, BIAS], {"transB": 1}),
        ("FusedMatMul", [floats(5, 2, 3, 4), floats(2, 3, 4, 6)], {"transBatchA": 1}),
        ("FusedMatMul", [floats(2, 3, 4), floats(5, 2, 4)], {"transBatchB": 1, "transB": 1}),
        ("TransposeMatMul", [X, SKIP], {"transB": 1, "alpha": 2.0}),
        ("FusedGemm", [X[0], SKIP[1]], {"transB": 1, "activation": "Relu"}),
        (
            "FusedGemm",
            [X[0], SKIP[1], BIAS],
            {"transA": 1, "beta": 2.0, "activation": "LeakyRelu", "activation_alpha": 0.3},
        ),
        (
            "FusedGemm",
            [X[0], floats(8, 2)],
            {"activation": "Selu", "activation_alpha": 0.3, "activation_gamma": 2.0},
        ),
        ("FusedConv", [IMAGE, FILTERS], CONV),
        (
            "FusedConv",
            [IMAGE, FILTERS, floats(6), floats(1, 6, 3, 5)],
            CONV | {"activation": "Relu"},
        ),
        *[
            (
                "FusedConv",
                [IMAGE, FILTERS],
                CONV | {"activation": name, "activation_params": values},
            )
            for name, values in {
                "Tanh": None,
                "Sigmoid": None,
                "LeakyRelu": [0.2],
                "Clip": [-1.0, 2.0],
                "HardSigmoid": [0.1, 0.3],
            }.items()
        ],
    ],
)
def test_agrees(op_type, inputs, attrs):
    assert_contrib(op_type, inputs, attrs)


def test_operators_that_onnxruntime_runs_only_on_a_gpu():
    weights = floats(8, 8)
    want = run_onnxruntime("FastGelu", [X @ weights, BIAS])
    assert_contrib("GemmFastGelu", [X, weights, BIAS], oracle=want)
    left, right = np.split(X + BIAS, 2, -1)
    assert_contrib("BiasSplitGelu", [X, BIAS], oracle=[left * run_onnxruntime("Gelu", [right])[0]])


@pytest.mark.parametrize("op_type", ["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"])
@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_skip_gives_its_statistics_and_sum(op_type, dtype):
    inputs = [x.astype(dtype) for x in (X, SKIP, SCALE, BIAS)]
    tolerances = {"rtol": 2**-8} if dtype == "f2" else {}  # Each sum is rounded.
    assert_contrib(op_type, inputs, {}, 4, **tolerances)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("has_mask", [False, True])
def test_embeddings(has_segments, has_mask):
    ids, segments = np.int32([[4, 0, 9], [1, 1, 3]]), np.int32([[0, 0, 1], [0, 1, 1]])
    inputs = [ids, segments, floats(10, 8), floats(5, 8), floats(2, 8), SCALE, SHIFT]
    if not has_segments:
        inputs[1] = inputs[4] = None
    if has_mask:
        inputs += [np.int32([[1, 1, 1], [1, 1, 0]]), np.int32([[2, 3, 4]])]
    assert_contrib("EmbedLayerNormalization", inputs, {"epsilon": 1e-3}, 3)


@pytest.mark.parametrize(
    ("op_type", "opset", "inputs", "attrs", "num_outputs"),
    [
        ("LayerNormalization", 11, [X, SCALE, SHIFT], {}, 1),
        ("LayerNormalization", 14, [X, SKIP[0]], {"axis": 1, "epsilon": 0.5}, 3),
        ("SimplifiedLayerNormalization", 14, [X, SCALE], {}, 1),
        ("SimplifiedLayerNormalization", 21, [X, SKIP[0]], {"axis": -2, "epsilon": 0.5}, 2),
    ],
)
def test_strays_in_the_default_domain(op_type, opset, inputs, attrs, num_outputs):
    want = assert_agrees(op_type, opset, inputs, attrs, num_outputs)
    model = make_model(op_type, opset, inputs, attrs, num_outputs)
    assert_rewrites(model, make_feeds(model, inputs), want, (11, 17, 23))
    findings = sard.load(model.SerializeToString()).findings()
    assert any("convert --standard" in finding.message for finding in findings)


def test_shapes_follow_from_the_body():
    model = sard.Model.from_text("""<ir_version: 8, opset_import: ["": 11, "com.microsoft": 1]>
        g (float[n, 4, h, w] x, float[6, 4, 3, 3] k) => (y) {
            y = com.microsoft.FusedConv<strides = [2, 1], activation = "Relu">(x, k)
        }""")
    model.infer_shapes()
    assert str(model.graph.outputs[0].type) == "float[n, 6, (h + 1)//2 - 1, w - 2]"


def test_bodies_expand_in_subgraphs_and_functions():
    text = """<ir_version: 8, opset_import: ["": 15, "com.microsoft": 1, "local": 1]>
        g (float[2, 3, 8] x, bool c) => (float[2, 3, 8] y) {
            y = If(c) <then_branch = a () => (float[2, 3, 8] p) { p = com.microsoft.Gelu(x) },
                       else_branch = b () => (float[2, 3, 8] q) { q = local.Twice(x) }>
        }
        <domain: "local", opset_import: ["": 15, "com.microsoft": 1]>
        Twice (u) => (w) { v = com.microsoft.Gelu(u) w = com.microsoft.Gelu(v) }"""
    model = onnx.parser.parse_model(text)
    once = run_onnxruntime("Gelu", [X])
    for condition, want in ((True, once), (False, run_onnxruntime("Gelu", once))):
        feeds = {"x": X, "c": np.array(condition)}
        assert_close(sard.Session(model.SerializeToString()).run(None, feeds), want)
        assert_rewrites(model, feeds, want)


def test_converting_the_opset_alone_keeps_the_operator():
    model = sard.load(contrib_model("Gelu", [X]).SerializeToString())
    model.convert(21)
    assert [(node.domain, node.op_type) for node in model.graph.nodes] == [(DOMAIN, "Gelu")]


def test_an_operator_with_no_rewrite_is_refused():
    model = sard.load(contrib_model("Unheard", [X]).SerializeToString())
    with pytest.raises(sard.UnsupportedError, match=r"Unheard.* has no rewrite"):
        model.convert(21, standard=True)


def test_the_tuned_path_takes_the_body():
    inputs = [IMAGE, floats(16, 4, 3, 3), floats(16)]
    model = contrib_model("FusedConv", inputs, {"activation": "Relu"}, opset=11, constants=(1, 2))
    steps = sard.Session(model.SerializeToString()).profile(make_feeds(model, inputs))
    assert all(step.tuned for step in steps)
    assert "Relu" not in [step.op_type for step in steps]


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("FusedConv", [IMAGE, FILTERS], CONV | {"activation": "Exp"}, 'the activation is "Exp"'),
        ("FusedConv", [IMAGE, FILTERS], CONV | {"activation": "Clip"}, "two activation_params"),
        ("BiasGelu", [X, floats(5)], {}, "BiasGelu.*5"),
        ("BiasGelu", [X, BIAS.astype("f2")], {}, "same element type"),
        ("Gelu", [X], {"approximate": "tanh"}, "approximate"),
    ],
)
def test_refusals(op_type, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op_type, 1, inputs, attrs, 1, DOMAIN)
