"""Tree ensembles, linear models and SVMs, on both their kernels."""

import itertools

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, make_model, run_op

ML = "ai.onnx.ml"
NAN, INF = np.nan, np.inf
f32, i64 = np.float32, np.int64

STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.5, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
}


def stump(prefix, weights):
    leaves = {"treeids": [0, 0], "nodeids": [1, 2], "ids": [0, 0], "weights": weights}
    return STUMP | {f"{prefix}_{name}": value for name, value in leaves.items()}


@pytest.mark.parametrize(
    ("weights", "transform", "scores"),
    [
        ([0.25, 0.75], "NONE", [[0.75, 0.25], [0.25, 0.75]]),
        ([-1.0, 0.25], "NONE", [[1, -1], [-0.25, 0.25]]),
        ([0.0, np.log(3)], "LOGISTIC", [[0.5, 0.5], [0.25, 0.75]]),
    ],
)
def test_one_score_serves_two_classes(weights, transform, scores):
    attrs = stump("class", weights) | {"classlabels_int64s": [4, 9], "post_transform": transform}
    got = run_op("TreeEnsembleClassifier", 3, [f32([[0], [1]])], attrs, 2, ML)
    assert_close(got, [i64([4, 9]), f32(scores)])


@pytest.mark.parametrize(
    ("transform", "x", "want"),
    [
        ("SOFTMAX_ZERO", [0, 5, 5], [0, 0.5, 0.5]),
        ("SOFTMAX", [1000, 1000, -1000], [0.5, 0.5, 0]),
        ("PROBIT", [0.5, 0.975, 1e-9], [0, 1.959964, -5.997807]),
    ],
)
def test_transforms(transform, x, want):
    attrs = {"coefficients": np.eye(3).ravel().tolist(), "targets": 3, "post_transform": transform}
    assert_close(run_op("LinearRegressor", 1, [f32(x)], attrs, 1, ML), [f32([want])])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [7, 0, 0]}, "node 7 of tree 0"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes with the id 1"),
        ({"nodes_featureids": [1, 0, 0]}, "read feature 1"),
        ({"nodes_featureids": [-1, 0, 0]}, "nodes_featureids holds -1"),
        ({"nodes_values": [1.0]}, "nodes_values has 1 elements"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, '"BRANCH"'),
        ({"target_ids": [0, 1]}, "holds 1, which is out of range"),
        ({"base_values": [1.0, 2.0]}, "base_values has 2"),
    ],
)
def test_a_broken_tree_is_refused(change, message):
    with pytest.raises(sard.Error, match=message):
        run_op(
            "TreeEnsembleRegressor", 3, [f32([[0]])], stump("target", [1.0, 2.0]) | change, 1, ML
        )


@pytest.mark.parametrize(
    ("op", "attrs", "message"),
    [
        ("LinearRegressor", {"coefficients": [1.0, 2.0, 3.0]}, "fitted on 3"),
        ("LinearRegressor", {"coefficients": [1.0, 2.0], "targets": 0}, "0 vectors"),
        (
            "SVMRegressor",
            {"support_vectors": [1.0, 2.0], "n_supports": 1, "rho": [0.0]},
            "coefficients has 0",
        ),
    ],
)
def test_a_broken_linear_model_is_refused(op, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 1, [f32([[1, 2]])], attrs, 1, ML)


VALUES = [-INF, -1.5, -0.0, 0.0, 1e-45, 0.1, 1.0, 2.0, INF]


def random_forest(rng, dtype, trees):
    """Attributes of a TreeEnsemble with every kind of test. Branches may share children."""
    size, leaves = 12, 8
    count = trees * size
    modes = rng.integers(0, 7, count)
    members = [[*rng.choice(VALUES, rng.integers(1, 6)), NAN] for _ in range(sum(modes == 6))]
    attrs = {
        "n_targets": 3,
        "tree_roots": list(range(0, count, size)),
        "nodes_modes": np.uint8(modes),
        "nodes_splits": dtype(rng.choice(VALUES, count)),
        "nodes_featureids": rng.integers(0, 4, count).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, count).tolist(),
        "membership_values": dtype(np.concatenate(members)) if members else None,
        "leaf_targetids": rng.integers(0, 3, leaves).tolist(),
        "leaf_weights": dtype(rng.integers(-99, 99, leaves)),
    }
    for side in ("true", "false"):
        child = np.arange(count) + rng.integers(1, 5, count)
        is_leaf = child // size != np.arange(count) // size
        attrs[f"nodes_{side}leafs"] = i64(is_leaf).tolist()
        attrs[f"nodes_{side}nodeids"] = np.where(is_leaf, child % leaves, child).tolist()
    return attrs


def walk(attrs, x):
    """onnx.reference pairs sets with nodes in the order of its walk, so it is no oracle here."""
    tests = [np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal, np.isin]
    operands, modes = list(attrs["nodes_splits"]), attrs["nodes_modes"]
    if 6 in modes:
        members = attrs["membership_values"]
        sets = np.split(members, np.flatnonzero(np.isnan(members)))[:-1]
        for node, values in zip(np.flatnonzero(modes == 6), sets, strict=True):
            operands[node] = values
    y = np.zeros((len(x), attrs["n_targets"]), x.dtype)
    for row, node in itertools.product(range(len(x)), attrs["tree_roots"]):
        at, is_leaf = node, False
        while not is_leaf:
            value = x[row, attrs["nodes_featureids"][at]]
            missing = np.isnan(value) and attrs["nodes_missing_value_tracks_true"][at]
            side = "true" if missing or tests[modes[at]](value, operands[at]) else "false"
            at, is_leaf = attrs[f"nodes_{side}nodeids"][at], attrs[f"nodes_{side}leafs"][at]
        y[row, attrs["leaf_targetids"][at]] += attrs["leaf_weights"][at]
    return y


@pytest.mark.parametrize("dtype", [f32, np.float64])
@pytest.mark.parametrize(("rows", "trees"), [(0, 1), (1, 37), (16, 1), (53, 17)])
def test_trees_agree(dtype, rows, trees):
    rng = np.random.default_rng([rows, trees])
    x, attrs = dtype(rng.choice([*VALUES, NAN], (rows, 4))), random_forest(rng, dtype, trees)
    assert_agrees("TreeEnsemble", 5, [x], attrs, 1, ML, oracle=[walk(attrs, x)])


@pytest.mark.parametrize("mode", ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ"])
def test_double_thresholds_are_exact_on_floats(mode):
    x = f32([[0.1], [np.nextafter(f32(0.1), f32(0))]])
    attrs = stump("target", [1.0, 0.0]) | {
        "nodes_modes": [f"BRANCH_{mode}", "LEAF", "LEAF"],
        "nodes_values": None,
        "nodes_values_as_tensor": np.float64([0.1, 0, 0]),
    }
    want = [[mode[0] in "GN"], [mode[0] in "LN"]]
    assert_close(run_op("TreeEnsembleRegressor", 3, [x], attrs, 1, ML), [f32(want)])


@pytest.mark.parametrize(
    ("aggregate", "want"), [("SUM", 15), ("AVERAGE", 12.5), ("MIN", 12), ("MAX", 13)]
)
def test_aggregates(aggregate, want):
    attrs = {name: value * 2 for name, value in stump("target", [2.0, 0.0]).items()} | {
        "nodes_treeids": [5, 5, 5, 1, 1, 1],
        "target_treeids": [5, 5, 1, 1],
        "target_weights": [2.0, 0.0, 3.0, 0.0],
        "base_values": [10.0],
        "aggregate_function": aggregate,
    }
    assert_close(run_op("TreeEnsembleRegressor", 1, [f32([[0]])], attrs, 1, ML), [f32([[want]])])


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
def test_svms_agree(kernel):
    rng = np.random.default_rng(list(kernel.encode()))
    x = f32(rng.normal(size=(7, 5)))
    for classes, probabilities in [(2, False), (2, True), (4, False), (4, True)]:
        vectors, pairs = 3 * classes, classes * (classes - 1) // 2
        shared = {
            "kernel_type": kernel,
            "kernel_params": [0.2, 0.5, 2.0],
            "support_vectors": rng.normal(size=vectors * 5).tolist(),
        }
        attrs = shared | {
            "classlabels_strings": list("abcd"[:classes]),
            "vectors_per_class": [3] * classes,
            "coefficients": rng.normal(size=vectors * (classes - 1)).tolist(),
            "rho": rng.normal(size=pairs).tolist(),
        }
        if probabilities:
            attrs |= {"prob_a": [-0.5] * pairs, "prob_b": rng.normal(size=pairs).tolist()}
        assert_agrees("SVMClassifier", 1, [x], attrs, 2, ML, atol=2e-5)
    attrs = shared | {
        "n_supports": vectors,
        "coefficients": attrs["coefficients"][:vectors],
        "rho": [0.1],
    }
    for one_class in (0, 1):
        assert_agrees("SVMRegressor", 1, [x], attrs | {"one_class": one_class}, 1, ML)


def test_results_depend_neither_on_threads_nor_on_other_rows():
    rng = np.random.default_rng(0)
    x = f32(rng.normal(size=(5003, 4)))
    forest = random_forest(rng, f32, 20) | {"leaf_weights": f32(rng.normal(size=8))}
    linear = {"targets": 9, "coefficients": rng.normal(size=36).tolist()}
    for op, attrs in [("TreeEnsemble", forest), ("LinearRegressor", linear)]:
        content = make_model(op, 5, [x], attrs, 1, ML, symbolic=True).SerializeToString()
        alone, shared = sard.Session(content, threads=1), sard.Session(content, threads=3)
        want = alone.run(None, {"x0": x})[0]
        assert_close(want, sard.Session(content, backend="reference").run(None, {"x0": x})[0])
        np.testing.assert_array_equal(shared.run(None, {"x0": x})[0], want)
        np.testing.assert_array_equal(shared.run(None, {"x0": x[:1]})[0], want[:1])
