"""Losses and optimisers."""

import numpy as np
import pytest

import sard
from support.op_case import assert_agrees, assert_close, run_op

TRAINING = "ai.onnx.preview.training"
NLL = "NegativeLogLikelihoodLoss"
f32, i64 = np.float32, np.int64


def test_the_mean_is_over_the_weights_of_targets_that_count():
    inputs = [f32([[-1, -2], [-4, -8], [-np.inf, 0]]), i64([0, 1, -100]), f32([1, 3])]
    assert_close(run_op(NLL, 22, inputs, {"ignore_index": -100}), [f32(25 / 4)])


@pytest.mark.parametrize("target", [-1, 2])
def test_a_target_out_of_range_is_refused(target):
    with pytest.raises(sard.RunError, match=f"target {target} is not one of the 2 classes"):
        run_op(NLL, 22, [f32([[0, 0]]), i64([target])])


@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_losses_agree(reduction):
    rng = np.random.default_rng(list(reduction.encode()))
    for rank in (2, 3, 5):
        x = rng.normal(size=rng.integers(3, 5, rank))
        targets = rng.integers(0, 3, (x.shape[0], *x.shape[2:]))
        inputs = [x, targets, rng.random(x.shape[1])][: rng.integers(2, 4)]
        attrs = {"reduction": reduction, "ignore_index": 1 if rank > 2 else None}
        assert_agrees(NLL, 13, inputs, attrs, oracle="reference", rtol=1e-6)
        assert_agrees(
            "SoftmaxCrossEntropyLoss", 13, inputs, attrs, 2, oracle="reference", rtol=1e-6
        )


@pytest.mark.parametrize(
    ("op", "states", "attrs"),
    [
        ("Adagrad", 1, {"decay_factor": 0.5}),
        ("Adam", 2, {"norm_coefficient_post": 0.125}),
        ("Momentum", 1, {"alpha": 0.75, "beta": 0.5, "mode": "nesterov"}),
    ],
)
def test_optimizers_agree(op, states, attrs):
    rng = np.random.default_rng(0)
    attrs = attrs | {"norm_coefficient": 0.25}
    for step in (0, 3):
        tensors = [f32(rng.random(shape)) for _ in range(2 + states) for shape in (3, (2, 2))]
        inputs = [f32(0.1), i64(step), *tensors]
        assert_agrees(op, 1, inputs, attrs, 2 + 2 * states, TRAINING, oracle="reference", rtol=1e-4)


def test_an_optimizer_needs_whole_groups_of_inputs():
    with pytest.raises(sard.ModelError, match=r"2 \+ 4n inputs and 3n outputs"):
        run_op("Adam", 1, [f32(1), i64(0), f32([1]), f32([1]), f32([1])], {}, 2, TRAINING)
