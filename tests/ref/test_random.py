"""Operators that draw random numbers."""

import numpy as np
import pytest

import sard
from support.op_case import assert_close, make_model, run_op

COUNT = 20_000
f32 = np.float32


def draw(op, inputs, seed=1.0, **attrs):
    return run_op(op, 22, inputs, attrs | {"seed": seed})[0]


def test_normal():
    x = draw("RandomNormal", [], shape=[COUNT], mean=3.0, scale=2.0)
    assert x.dtype == f32
    assert (x.mean(), x.std()) == pytest.approx((3, 2), abs=0.06)
    assert np.mean(np.abs(x - 3) < 2) == pytest.approx(0.6827, abs=0.015)


def test_uniform_stays_below_1_even_in_half_precision():
    x = draw("RandomUniformLike", [np.zeros(COUNT, np.float16)])
    assert x.dtype == np.float16
    assert 0 <= x.min() < x.max() < 1
    assert np.histogram(f32(x), 4, (0, 1))[0] / COUNT == pytest.approx([0.25] * 4, abs=0.015)


def test_a_seed_decides_the_numbers():
    a, b, c = (draw("RandomUniform", [], seed, shape=[8]).tolist() for seed in (1.0, 1.0, 1.5))
    assert a == b != c


def test_without_a_seed_each_run_differs():
    session = sard.Session(make_model("RandomNormal", 22, [], {"shape": [8]}).SerializeToString())
    assert session.run(None, {})[0].tolist() != session.run(None, {})[0].tolist()


def test_bernoulli():
    x = draw("Bernoulli", [np.tile(f32([0, 0.3, 1]), (COUNT, 1))], dtype=9)
    assert x.dtype == bool
    assert x.mean(0).tolist() == [0, pytest.approx(0.3, abs=0.015), 1]


def test_multinomial():
    x = draw("Multinomial", [f32([[-np.inf, 1000, 1000 + np.log(3), -np.inf]])], sample_size=COUNT)
    assert (x.dtype, x.shape, set(x[0])) == (np.int32, (1, COUNT), {1, 2})
    assert np.mean(x == 2) == pytest.approx(0.75, abs=0.015)


def test_dropout():
    x = np.full(COUNT, 3, f32)
    y, mask = run_op("Dropout", 22, [x, f32(0.25), np.bool_(True)], {"seed": 1}, 2)
    assert mask.mean() == pytest.approx(0.75, abs=0.015)
    assert_close(y, f32(mask * 4))
    assert_close(run_op("Dropout", 22, [x, f32(0.25), np.bool_(False)], {}, 2), [x, x > 0])
    assert_close(run_op("Dropout", 6, [x], {"is_test": 1}, 2), [x, x / 3])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Dropout", [f32([1]), f32(1), np.bool_(True)], {}, "ratio is 1"),
        ("Multinomial", [f32([[np.nan, 1]])], {}, "no class can be drawn"),
        ("Multinomial", [f32([[]])], {}, "no class can be drawn"),
        ("RandomNormal", [], {"shape": [-1]}, "negative"),
        ("RandomNormalLike", [np.int32([1])], {}, "int32"),
    ],
)
def test_refusal(op, inputs, attrs, message):
    with pytest.raises(sard.Error, match=message):
        run_op(op, 22, inputs, attrs)
