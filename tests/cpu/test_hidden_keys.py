"""A key that Attention hides is not read, and one that it sees counts as written."""

import numpy as np
import pytest

import sard
from support.converted import parse
from support.every_way import assert_every_way
from support.op_case import assert_close, run_op


def attend(q, k, v, visible, bias):
    y = np.zeros((*q.shape[:3], v.shape[3]))
    sharing = q.shape[1] // k.shape[1]
    for b, h, i in np.ndindex(q.shape[:3]):
        if (seen := visible[b, h, i]).any():
            keys, values = (x[b, h // sharing, seen].astype(float) for x in (k, v))
            scores = keys @ q[b, h, i] / np.sqrt(q.shape[3]) + bias[b, h, i, seen]
            weights = np.exp(scores - scores.max())
            y[b, h, i] = weights @ values / weights.sum()
    return y.astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_hidden_keys_do_not_leak(seed):
    rng = np.random.default_rng(seed)
    queries, keys = [(1, 9), (5, 7), (13, 70), (3, 530)][seed % 4]
    q, k, v = (
        rng.standard_normal((2, heads, length, size), np.float32)
        for heads, length, size in ((2, queries, 4), (1, keys, 4), (1, keys, 3))
    )
    shape = (2, 2, queries, keys)
    visible, bias = np.ones(shape, bool), np.zeros(shape)
    mask = lengths = None
    if kind := rng.integers(3):
        width = keys - rng.integers(2)
        mask = rng.random([(2, 1, 1, width), (queries, width), (width,)][rng.integers(3)]) < 0.6
        visible[..., width:] = False
        visible[..., :width] &= mask
        if kind == 2:
            mask = np.where(mask, rng.standard_normal(mask.shape), -np.inf).astype(np.float32)
            bias[..., :width] = mask
    places, positions = np.arange(keys), np.arange(queries)[:, None]
    if rng.integers(2):
        lengths = rng.integers(keys + 1, size=2)
        visible &= places < lengths[:, None, None, None]
        positions = positions + lengths[:, None, None, None] - queries
    attrs = {"is_causal": int(rng.integers(2)), "left_window_size": int(rng.choice([-1, -1, 2]))}
    if attrs["is_causal"]:
        visible &= places <= positions
    if attrs["left_window_size"] >= 0:
        visible &= places >= positions - 2

    unseen = ~visible.any((1, 2))[:, None]
    for x in (k, v):
        x[unseen] = rng.choice([np.nan, np.inf, -np.inf, 3e38], (unseen.sum(), 1))
    for value in (np.nan, np.inf, -np.inf):  # Some queries may see these.
        v[rng.integers(2), 0, rng.integers(keys), rng.integers(3)] = value
    k[0, 0, rng.integers(keys), 0] = np.nan
    with np.errstate(invalid="ignore"):
        want = attend(q, k, v, visible, bias)
    inputs = [q, k, v, mask, None, None, lengths]
    assert_every_way("Attention", 25, [13] * (seed < 24), inputs, attrs, [want])


@pytest.mark.parametrize("value", [1, 0.1, 255, 3e38])
def test_even_weights_neither_overflow_nor_miss_one(value):
    v = np.full((1, 1, 41, 2), value, np.float32)
    (y,) = run_op("Attention", 23, [np.zeros((1, 1, 5, 2), np.float32), v * 0, v])
    np.testing.assert_array_equal(y, v[:, :, :5])


@pytest.mark.parametrize("guard", ["w = Identity(p)", "n = IsNaN(p) w = Where(n, zero, p)"])
@pytest.mark.parametrize("queries", [2, 6])
def test_a_spelled_out_attention_keeps_its_nans(guard, queries):
    text = f"""(float[1,1,s,2] q, float[1,1,4,2] k, float[1,1,4,2] v, float[s,4] m)
        => (float[1,1,s,2] y) <float zero = {{0}}> {{
          t = Transpose<perm = [0, 1, 3, 2]>(k) a = MatMul(q, t) b = Add(a, m) p = Softmax(b)
          {guard} y = MatMul(w, v) }}"""
    rng = np.random.default_rng(0)
    q, k, v = (rng.standard_normal((1, 1, n, 2), np.float32) for n in (queries, 4, 4))
    mask = np.zeros((queries, 4), np.float32)
    mask[0], mask[1, 0] = -np.inf, np.nan
    for last in (1, np.nan):
        v[0, 0, 3, 1] = last
        reference, cpu = (
            sard.Session(parse(17, text).SerializeToString(), backend=name).run(
                None, {"q": q, "k": k, "v": v, "m": mask}
            )
            for name in ("reference", "cpu")
        )
        assert np.isnan(cpu[0][0, 0, 0, 0]) == ("Identity" in guard)
        assert_close(cpu, reference)


def test_a_bias_of_minus_infinity_hides_a_key_of_group_query_attention():
    x = np.ones((1, 3, 8), np.float32)
    odd = x * np.float32([2, np.nan, 4])[:, None]
    inputs = [x * 0, odd, odd, None, None, np.int32([2]), np.int32(3), None, None, None]
    bias = np.tile(np.float32([0, -np.inf, 0]), (1, 1, 3, 1))
    attrs = {"num_heads": 1, "kv_num_heads": 1}
    y, _, _ = run_op("GroupQueryAttention", 1, [*inputs, bias], attrs, 3, "com.microsoft")
    assert y[0, :, 0].tolist() == [2, 2, 3]
