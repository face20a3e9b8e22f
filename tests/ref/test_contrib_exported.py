"""Operators that exporters wrote outside the standard, against ONNX Runtime."""

import numpy as np
import onnx
import pytest

import sard
from support.contrib_case import DOMAIN, assert_contrib, contrib_model, floats
from support.op_case import assert_agrees, assert_close, make_feeds, make_model, run_op, run_oracle

IMAGE = floats(2, 3, 4, 5)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    attrs = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    assert_contrib("GridSample", [IMAGE, floats(2, 3, 3, 2)], attrs, opsets=[16])


@pytest.mark.parametrize("upper", [0, 1])
@pytest.mark.parametrize("k", [None, np.array(-1), np.array(2)])
def test_trilu(k, upper):
    assert_contrib("Trilu", [IMAGE, k], {"upper": upper})


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_inverse(dtype):
    matrices = floats(2, 3, 4, 4, dtype=dtype) / 4 + np.eye(4, dtype=dtype)[::-1] * 2
    matrices[..., 0, 0] = 0
    assert_agrees("Inverse", 1, [matrices], {}, 1, DOMAIN)


def test_a_singular_matrix_has_no_finite_inverse():
    (y,) = run_op("Inverse", 1, [np.float32([[1, 2], [2, 4]])], {}, 1, DOMAIN)
    assert not np.isfinite(y).any()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "euclidean"])
def test_distances(metric, dtype):
    inputs = [floats(3, 4, dtype=dtype), floats(5, 4, dtype=dtype)]
    assert_contrib("CDist", inputs, {"metric": metric})


def test_distances_far_from_the_origin_are_exact():
    points = np.float32([[0, 0], [3, 4]]) + 1e6
    want = np.float32([[0, 5], [5, 0]])
    assert_contrib("CDist", [points, points], {"metric": "euclidean"}, oracle=[want], atol=0)


def test_distances_of_no_points():
    (y,) = run_op("CDist", 1, [floats(0, 4), floats(5, 4)], {}, 1, DOMAIN)
    assert y.shape == (0, 5)


@pytest.mark.parametrize("attrs", [{}, {"seed": -7, "positive": 0}])
@pytest.mark.parametrize("dtype", ["i4", "u4", "i8", "u8", "f4", "f8", "U"])
def test_murmur_hash(dtype, attrs):
    words = [["", "a", "é", "abc"], ["abcd", "abcde", "日本語", "a longer text"]]
    x = np.array(words) if dtype == "U" else np.abs(floats(2, 4) * 1e6).astype(dtype)
    assert_agrees("MurmurHash3", 1, [x], attrs, 1, DOMAIN)


WITHDRAWN = [
    ("Affine", {}),
    ("Affine", {"alpha": 2.0, "beta": -0.5}),
    ("ImageScaler", {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
    ("Crop", {"border": [1, 0, 2, 1]}),
    ("Crop", {"border": [0, 2, 0, 0]}),
    ("Crop", {"border": [2, 1, 0, 0], "scale": [2, 3]}),
]


@pytest.mark.parametrize(("op_type", "attrs"), WITHDRAWN)
def test_withdrawn_operators_run_and_convert(op_type, attrs):
    want = assert_agrees(op_type, 7, [IMAGE], attrs)
    for opset, standard in [(7, True), (13, False)]:
        model = sard.load(make_model(op_type, 7, [IMAGE], attrs).SerializeToString())
        model.convert(opset, standard=standard)
        proto = onnx.load_from_string(model.to_bytes())
        assert op_type not in [node.op_type for node in proto.graph.node]
        assert_close(run_oracle(proto, {"x0": IMAGE}), want)


@pytest.mark.parametrize("symbolic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs"),
    [
        ("Crop", [IMAGE], {"border": [1, 1, 0, 0], "scale": [4, 3]}),
        ("Crop", [IMAGE], {"border": [1, 1]}),
        ("ImageScaler", [IMAGE[:, :1]], {"bias": [1.0, 2.0]}),
        ("CDist", [floats(3, 4), floats(5, 1)], {}),
        ("CDist", [floats(3, 4), floats(5, 4)], {"metric": "cosine"}),
        ("Inverse", [IMAGE], {}),
    ],
)
def test_refusals(op_type, inputs, attrs, symbolic):
    model = contrib_model(op_type, inputs, attrs, symbolic=symbolic)
    with pytest.raises(sard.Error, match=op_type):
        sard.Session(model.SerializeToString()).run(None, make_feeds(model, inputs))


@pytest.mark.parametrize("op_type", ["QuickGelu", "Inverse"])
def test_a_node_runs_without_the_import_of_its_domain(op_type):
    x = floats(3, 3)
    model = contrib_model(op_type, [x])
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    want = run_oracle(model, {"x0": x})
    del model.opset_import[1]
    content = model.SerializeToString()
    for backend in ("cpu", "reference"):
        assert_close(sard.Session(content, backend=backend).run(None, {"x0": x}), want)
    with pytest.raises(sard.ModelError, match="no opset is imported"):
        sard.load(content).check()
