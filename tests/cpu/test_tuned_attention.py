"""The tuned attention, rotary and cache kernels, against the reference back end."""

import numpy as np
import pytest
from op_case import assert_close, make_feeds, make_model

import sard


def floats(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)


def checked_steps(model, feeds):
    """The operators of the steps that do work, once all back ends and thread counts agree."""
    want = sard.Session(model, backend="reference").run(None, feeds)
    session = sard.Session(model, threads=1)
    got = session.run(None, feeds)
    assert_close(got, want, 1e-4, 2e-5)
    np.testing.assert_equal(sard.Session(model, threads=3).run(None, feeds), got)
    return [s.op_type + "*" * (not s.tuned) for s in session.profile(feeds) if s.kernel != "view"]


def graph_steps(nodes, **feeds):
    inputs = ", ".join(f"{sard.ValueType.of(x)} {name}" for name, x in feeds.items())
    text = f'<ir_version: 10, opset_import: ["" : 20]> g ({inputs}) => (y) {{ {nodes} }}'
    return checked_steps(text.encode(), feeds)


def node_steps(op_type, opset, inputs, attrs, num_outputs=1, domain=""):
    model = make_model(op_type, opset, inputs, attrs, num_outputs, domain, symbolic=True)
    return checked_steps(model.SerializeToString(), make_feeds(model, inputs))


@pytest.mark.parametrize("seed", range(40))
def test_the_standard_operator(seed):
    rng = np.random.default_rng(seed)
    batch, heads, group = (int(n) for n in rng.integers(1, 3, 3))
    queries, new, past = rng.choice([1, 3, 7, 100]), rng.choice([1, 9, 70]), rng.choice([0, 5, 290])
    size, value_size = rng.choice([4, 16, 21], 2)
    packed, cached = rng.integers(2, size=2)

    def vectors(count, length, width):
        return floats(
            rng, *((batch, length, count * width) if packed else (batch, count, length, width))
        )

    keys = new + past * cached
    shape = [(queries, keys), (batch, 1, 1, keys), (1, heads * group, queries, max(keys - 2, 1))][
        seed % 3
    ]
    mask = [None, floats(rng, *shape), rng.random(shape) < 0.7][rng.integers(3)]
    inputs = [vectors(heads * group, queries, size), vectors(heads, new, size)]
    inputs += [vectors(heads, new, value_size), mask]
    if cached:
        inputs += [
            floats(rng, batch, heads, past, size),
            floats(rng, batch, heads, past, value_size),
        ]
    elif seed % 2:
        inputs += [None, None, rng.integers(1, new + 1, batch)]
    attrs = {"is_causal": int(rng.integers(2)), "softcap": float(rng.choice([0, 2]))}
    if packed:
        attrs |= {"q_num_heads": heads * group, "kv_num_heads": heads}
    assert node_steps("Attention", 24, inputs, attrs, 3 if cached else 1) == ["Attention"]


@pytest.mark.parametrize("seed", range(40))
def test_grouped_queries(seed):
    rng = np.random.default_rng(seed)
    batch, heads, group = (int(n) for n in rng.integers(1, 3, 3))
    new, past, size = int(rng.choice([1, 5, 110])), int(rng.choice([0, 6, 280])), 16
    totals = rng.integers(new if past else 1, new + past + 1, batch)
    totals[0] = new + past
    capacity = past + (new + 3) * int(rng.integers(2))
    parts = [floats(rng, batch, new, count * size) for count in (heads * group, heads, heads)]
    inputs = parts if rng.integers(2) else [np.concatenate(parts, 2), None, None]
    inputs += [floats(rng, batch, heads, capacity, size) for _ in range(2)]
    inputs += [(totals - 1).astype(np.int32), np.array(new + past, np.int32)]
    inputs += [floats(rng, 400, 8 >> seed % 2) / 2, floats(rng, 400, 8 >> seed % 2) / 2, None]
    inputs += [floats(rng, batch, 1, new, new + past) if rng.integers(2) else None]
    inputs += [floats(rng, heads * group) if rng.integers(3) == 0 else None]
    attrs = {
        "num_heads": heads * group,
        "kv_num_heads": heads,
        "softcap": float(rng.choice([0, 2])),
    }
    attrs |= {
        name: int(rng.integers(2)) for name in ("do_rotary", "rotary_interleaved", "smooth_softmax")
    }
    attrs["local_window_size"] = int(rng.choice([-1, 3, 70]))
    assert node_steps("GroupQueryAttention", 1, inputs, attrs, 3, "com.microsoft") == [
        "GroupQueryAttention"
    ]


@pytest.mark.parametrize(
    "steps",
    [
        "c = Constant<value_float = -1e9>() m = Where(flags, s, c)",
        "c = Constant<value_float = -3.0>() w = Where(flags, c, s) m = Add(w, bias)",
        "c = Constant<value_float = 5.0>() d = Div(s, c) t = Tanh(d) u = Mul(t, c) "
        "m = Sub(u, bias)",
        "c = Constant<value_float = -1.0>() a = Add(bias, s) m = Max(a, c)",
        # A mask for each window, and one for each sample of heads that are joined to the batch.
        "wide = Constant<value_ints = [2, 3, 2, 7, 300]>() r = Reshape(s, wide) "
        "a = Add(r, windows) flat = Constant<value_ints = [6, 2, 7, 300]>() m = Reshape(a, flat)",
        "wide = Constant<value_ints = [3, 4, 7, 300]>() r = Reshape(s, wide) a = Add(r, windows) "
        "flat = Constant<value_ints = [6, 2, 7, 300]>() m = Reshape(a, flat)",
    ],
)
def test_each_spelling_of_a_mask_fuses(steps):
    rng = np.random.default_rng(0)
    found = graph_steps(
        f"kt = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, kt) {steps} "
        "p = Softmax(m) y = MatMul(p, v)",
        q=floats(rng, 6, 2, 7, 8),
        k=floats(rng, 6, 2, 300, 8),
        v=floats(rng, 6, 2, 300, 5),
        flags=rng.random((6, 1, 7, 300)) < 0.5,
        bias=floats(rng, 2, 1, 300),
        windows=floats(rng, 3, 1, 7, 300),
    )
    assert found == ["Attention"]


@pytest.mark.parametrize("index", [3, 2**63 - 1])
def test_a_part_that_a_stack_does_not_have_is_an_error(index):
    text = f"""<ir_version: 10, opset_import: ["" : 20]> g (float[n, 1, 2, 4, 4] x) => (y) {{
        at = Constant<value_int = {index}>() q = Gather(x, at)
        s = MatMul(q, q) p = Softmax(s) y = MatMul(p, q) }}"""
    with pytest.raises(sard.Error, match=str(index)):
        sard.Session(text.encode()).run(None, {"x": np.zeros((3, 1, 2, 4, 4), np.float32)})


def test_keys_are_read_through_a_transposition_of_joined_heads():
    rng = np.random.default_rng(0)
    nodes = """joined = Constant<value_ints = [-1, 7, 8]>()
        split = Constant<value_ints = [2, 3, 8, 7]>()
        a = Transpose<perm = [0, 2, 1, 3]>(k) b = Reshape(a, joined)
        c = Transpose<perm = [0, 2, 1]>(b)
        d = Reshape(c, split) s = MatMul(q, d) p = Softmax(s) y = MatMul(p, q)"""
    assert graph_steps(nodes, q=floats(rng, 2, 3, 7, 8), k=floats(rng, 2, 7, 3, 8)) == ["Attention"]


@pytest.mark.parametrize(("stored", "fuses"), [((2, 3, 1), True), ((2, 1, 3), False)])
def test_repeated_keys_are_read_through_such_a_transposition(stored, fuses):
    rng = np.random.default_rng(0)
    nodes = """wide = Constant<value_ints = [2, 3, 3, 7, 8]>()
        joined = Constant<value_ints = [-1, 7, 8]>() split = Constant<value_ints = [2, 9, 8, 7]>()
        a = Expand(k, wide) b = Reshape(a, joined) c = Transpose<perm = [0, 2, 1]>(b)
        d = Reshape(c, split) s = MatMul(q, d) p = Softmax(s) y = MatMul(p, q)"""
    found = graph_steps(nodes, q=floats(rng, 2, 9, 7, 8), k=floats(rng, *stored, 7, 8))
    assert (found == ["Attention"]) == fuses


def test_a_first_block_of_keys_may_be_hidden_whole():
    rng = np.random.default_rng(0)
    mask = np.zeros((4, 600), np.float32)
    mask[0, :500], mask[1], mask[2, 100:], mask[3] = -np.inf, -np.inf, -np.inf, np.nan
    nodes = "s = MatMul(q, k) m = Add(s, mask) p = Softmax(m) y = MatMul(p, v)"
    inputs = {"q": floats(rng, 4, 8), "k": floats(rng, 8, 600), "v": floats(rng, 600, 3)}
    assert "Attention" in graph_steps(nodes, mask=mask, **inputs)


@pytest.mark.parametrize(
    ("halves", "fuses"),
    [
        ("a, b = Split<axis = -1, num_outputs = 2>(x)", True),
        ("a = Slice(x, zero, half, last) b = Slice(x, half, end, last)", True),
        ("b = Slice(x, zero, half, last) a = Slice(x, half, end, last)", False),
    ],
)
def test_rotary_positions_fuse(halves, fuses):
    rng = np.random.default_rng(0)
    lists = {"zero": 0, "half": 10, "end": 99, "last": -1}
    nodes = " ".join(f"{name} = Constant<value_ints = [{n}]>()" for name, n in lists.items())
    nodes += f" {halves} n = Neg(b) t = Concat<axis = -1>(n, a) u = Mul(t, sines)"
    nodes += " w = Mul(cosines, x) y = Add(w, u)"
    tables = {"cosines": floats(rng, 2, 1, 5, 20), "sines": floats(rng, 5, 20)}
    found = graph_steps(nodes, x=floats(rng, 2, 3, 5, 20), **tables)
    assert (found == ["RotaryEmbedding"]) == fuses


@pytest.mark.parametrize("interleaved", [0, 1])
def test_the_rotary_operator(interleaved):
    rng = np.random.default_rng(0)
    inputs = [
        floats(rng, 2, 5, 72),
        floats(rng, 9, 10),
        floats(rng, 9, 10),
        rng.integers(9, size=(2, 5)),
    ]
    attrs = {"interleaved": interleaved, "num_heads": 3, "rotary_embedding_dim": 20}
    assert node_steps("RotaryEmbedding", 23, inputs, attrs) == ["RotaryEmbedding"]
