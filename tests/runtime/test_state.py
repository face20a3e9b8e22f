"""A session with state must give what a caller gets who feeds the outputs back."""

import numpy as np
import pytest

import sard

STATE = {"past_k": "all_k", "past_v": "all_v"}
LAYERS = {
    "spelled out": """
        all_k = Concat<axis = 2>(past_k, k) all_v = Concat<axis = -2>(past_v, v)
        axis = Constant<value_ints = [2]>() wide = Constant<value_ints = [1, 1, 2, 1, 1]>()
        flat = Constant<value_ints = [0, 4, -1, 8]>()
        k1 = Unsqueeze(all_k, axis) k2 = Expand(k1, wide) k3 = Reshape(k2, flat)
        v1 = Unsqueeze(all_v, axis) v2 = Expand(v1, wide) v3 = Reshape(v2, flat)
        count = Shape<start = 2, end = 3>(all_k) zeros = ConstantOfShape(count)
        mask = CastLike(zeros, q)
        kt = Transpose<perm = [0, 1, 3, 2]>(k3) s = MatMul(q, kt) m = Add(s, mask)
        p = Softmax(m) y = MatMul(p, v3)""",
    "standard": 'y, all_k, all_v = Attention<is_causal = 1>(q, k, v, "", past_k, past_v)',
    "grouped": """
        flat = Constant<value_ints = [0, 0, -1]>() one = Constant<value_int = 1>()
        q1 = Transpose<perm = [0, 2, 1, 3]>(q) q2 = Reshape(q1, flat)
        k1 = Transpose<perm = [0, 2, 1, 3]>(k) k2 = Reshape(k1, flat)
        v1 = Transpose<perm = [0, 2, 1, 3]>(v) v2 = Reshape(v1, flat)
        old = Shape<start = 2, end = 3>(past_k) new = Shape<start = 2, end = 3>(k)
        batch = Shape<end = 1>(q) sum = Add(old, new) total = Cast<to = 6>(sum)
        less = Sub(sum, one) each = Expand(less, batch) last = Cast<to = 6>(each)
        y, all_k, all_v = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2>(
            q2, k2, v2, past_k, past_v, last, total)""",
    "read elsewhere": """
        all_k = Concat<axis = 2>(past_k, k) all_v = Concat<axis = 2>(past_v, v)
        a = Attention(q, all_k, all_v) b = ReduceSum<keepdims = 0>(past_k) y = Add(a, b)""",
}
COUNTER = b"""<ir_version: 10, opset_import: ["" : 21]>
g (float[n] x, float[n] total, int64 at) => (y, sum) { sum = Add(total, x) y = Gather(sum, at) }"""


def decoder(layer, kind="float"):
    fresh = "float[batch, 4, new, 8] q, float[batch, 2, new, 8] k, float[batch, 2, new, 8] v"
    return f"""<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>
        g ({fresh}, float[batch, 2, old, 8] past_k, float[batch, 2, old, 8] past_v)
        => (y, all_k, all_v) {{ {LAYERS[layer]} }}""".replace("float[", f"{kind}[").encode()


def tokens(rng, count):
    heads = {"q": 4, "k": 2, "v": 2}
    return {name: rng.standard_normal((3, n, count, 8), np.float32) for name, n in heads.items()}


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_cache_gives_what_feeding_back_gives(layer, backend):
    rng = np.random.default_rng(0)
    plain = sard.Session(decoder(layer), backend="reference")
    session = sard.Session(decoder(layer), backend=backend, state=STATE)
    assert [value.name for value in session.inputs + session.outputs] == ["q", "k", "v", "y"]
    past = dict.fromkeys(STATE, np.zeros((3, 2, 0, 8), np.float32))
    for step, count in enumerate([5, 1, 1, 1, 6, 1, 1, 1, 1, 1]):
        feeds = tokens(rng, count)
        if step == 6:  # Going back to an earlier point.
            past = {name: cache[:, :, :4] for name, cache in past.items()}
            feeds |= past
        if step == 8:
            session.release_memory()
        want, past["past_k"], past["past_v"] = plain.run(None, feeds | past)
        np.testing.assert_allclose(session.run(None, feeds)[0], want, atol=2e-5)
        for name, cache in past.items():
            np.testing.assert_array_equal(session.copy_of_state(name), cache)


@pytest.mark.parametrize("layer", LAYERS)
def test_only_a_cache_that_nothing_else_reads_grows_in_place(layer):
    def in_place(**options):
        session = sard.Session(decoder(layer), state=STATE, **options)
        steps = session.profile(tokens(np.random.default_rng(0), 2))
        return any("in place" in step.kernel for step in steps)

    assert in_place() == (layer != "read elsewhere")
    assert not in_place(outputs=["y", "all_k", "all_v"])


@pytest.mark.parametrize("layer", LAYERS)
def test_a_cache_of_float16_grows_in_place_and_keeps_its_type(layer):
    rng = np.random.default_rng(0)
    plain = sard.Session(decoder(layer))
    session = sard.Session(decoder(layer, "float16"), state=STATE)
    past = dict.fromkeys(STATE, np.zeros((3, 2, 0, 8), np.float32))

    def halves(feeds):
        return {name: x.astype(np.float16) for name, x in feeds.items()}

    for step, count in enumerate([5, 1, 1, 3, 1, 1]):
        feeds = halves(tokens(rng, count))
        floats = {name: x.astype(np.float32) for name, x in feeds.items()}
        if step in (3, 5):
            past = {name: cache[:, :, :4] for name, cache in past.items()}
        if step == 3:
            session.truncate_state(4)
        want, *present = plain.run(None, floats | past)
        (got,) = session.run(None, feeds | (halves(past) if step == 5 else {}))
        np.testing.assert_allclose(got, want, rtol=1e-3, atol=1e-4)
        past = dict(zip(STATE, present, strict=True))
        for name, cache in halves(past).items():
            np.testing.assert_array_equal(session.copy_of_state(name), cache, strict=True)
    copies = [step for step in session.profile(feeds) if step.output_type.dims == (3, 2, 6, 8)]
    in_place = all("in place" in step.kernel or step.kernel == "view" for step in copies)
    assert in_place == (layer != "read elsewhere")


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("length", [0, 1, 4, 7])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_cache_that_is_cut_back_goes_on_from_there(layer, length, backend):
    rng = np.random.default_rng(0)
    session = sard.Session(decoder(layer), backend=backend, state=STATE)
    session.truncate_state(0)
    for count in (5, 1, 1):
        session.run(None, tokens(rng, count))
    past = {name: session.copy_of_state(name)[:, :, :length] for name in STATE}
    session.truncate_state(length)
    for name, cache in past.items():
        np.testing.assert_array_equal(session.copy_of_state(name), cache)
    feeds = tokens(rng, 2)
    want, all_k, _ = sard.Session(decoder(layer), backend="reference").run(None, feeds | past)
    np.testing.assert_allclose(session.run(None, feeds)[0], want, atol=2e-5)
    np.testing.assert_array_equal(session.copy_of_state("past_k"), all_k)


@pytest.mark.parametrize("length", [-1, 4])
def test_a_cache_cannot_keep_positions_that_it_lacks(length):
    session = sard.Session(decoder("standard"), state=STATE)
    session.run(None, tokens(np.random.default_rng(0), 3))
    with pytest.raises(sard.InputError, match=f"has 3 position.*cannot keep {length}. Give 0 to 3"):
        session.truncate_state(length)


@pytest.mark.parametrize(
    "update",
    [
        "next_b = Add(b, x)",
        "next_b = Concat<axis = 0>(x, b)",
        "next_b = Concat<axis = 0>(a, x)",
        "less = Neg(b) next_b = Concat<axis = 0>(less, x)",
        """all = Concat<axis = 0>(b, x) first = Constant<value_ints = [-3]>()
           end = Constant<value_ints = [99]>() next_b = Slice(all, first, end)""",
    ],
)
def test_state_that_is_more_than_appended_to_is_not_cut(update):
    text = f"""<ir_version: 10, opset_import: ["" : 21]>
        g (float[1] x, float[n] a, float[m] b) => (y, next_a, next_b) {{
            y = Neg(x) next_a = Concat<axis = 0>(a, x) {update} }}"""
    session = sard.Session(text.encode(), state={"a": "next_a", "b": "next_b"})
    for x in (1, 2):
        session.run(None, {"x": np.float32([x])})
    with pytest.raises(sard.UnsupportedError, match='"b" cannot be cut back'):
        session.truncate_state(0)
    assert session.copy_of_state("a").tolist() == [1, 2]


def test_state_starts_as_zeros_and_outlives_a_failed_run():
    session = sard.Session(COUNTER, state={"total": "sum"})
    feeds = {"x": np.array([1, 2], np.float32), "at": np.array(1)}
    assert [session.run(None, feeds)[0] for _ in range(3)] == [2, 4, 6]
    with pytest.raises(sard.Error, match="out of range"):
        session.run(None, feeds | {"at": np.array(5)})
    assert session.run(None, feeds) == [8]
    assert session.clone().run(None, feeds) == [2]
    session.reset_state()
    assert session.run(None, {"x": np.ones(3, np.float32), "at": np.array(2)}) == [1]


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"sum": "total"}, '"sum", which is not an input'),
        ({"total": "summ"}, 'no such value. Did you mean "sum"'),
        ({"total": "y"}, r'"total" is float\[n\], but "y" is float\[\]'),
    ],
)
def test_a_mistaken_state_is_refused(state, message):
    feeds = {"x": np.ones(2, np.float32), "at": np.array(1)}
    with pytest.raises(sard.InputError, match=message):
        sard.Session(COUNTER, state=state).run(None, feeds)
