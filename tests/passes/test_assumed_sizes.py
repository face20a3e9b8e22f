"""No back end and no transform changes an answer by assuming something of a size."""

import itertools

import numpy as np
import pytest
from model_files import from_text

import sard

PAST_INT32 = 2**31 + 5


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def empty(length):
    return np.zeros((0, length), np.float32)


def load(graph):
    return sard.load(from_text("g " + graph).SerializeToString())


def sessions(graph):
    optimized, converted = load(graph), load(graph)
    optimized.optimize()
    converted.convert(18)
    for model, backend in itertools.product(
        (load(graph), optimized, converted), ("cpu", "reference")
    ):
        yield sard.Session(model, backend=backend)


def with_length(nodes, constants):
    return f"(float[0, n] x) => (y) <{constants}> {{ s = Shape <start = 1> (x) {nodes} }}"


# Each graph, with inputs for which the usual assumption holds, fails, and holds again.
CASES = {
    "one name for two axes": (
        """(float[n, n] x) => (y) <int64[2] k = {1, 0}> {
          s = Shape(x) t = Gather(s, k) y = Reshape(x, t) }""",
        [({"x": ramp(a, b)}, ramp(b, a)) for a, b in [(2, 2), (2, 3), (3, 3)]],
    ),
    "one name for two inputs that broadcast": (
        "(float[n] x, float[n] z) => (y) { s = Shape(z) y = Expand(x, s) }",
        [({"x": ramp(a) + 1, "z": ramp(3)}, want) for a, want in [(3, [1, 2, 3]), (1, [1, 1, 1])]],
    ),
    "a name that is an expression": (
        '(float[n] x, float["n + 1"] z) => (y) { a = Shape(x) b = Shape(z) y = Sub(b, a) }',
        [({"x": ramp(2), "z": ramp(b)}, [b - 2]) for b in (3, 7)],
    ),
    "a graph that works only where one name differs": (
        """(float[n, 1] x, float[n, 1] z) => (y) <float[1, 1] one = {9}> {
          t = Concat <axis = 0> (x, one) y = Concat <axis = 1> (t, z) }""",
        [({"x": ramp(1, 1), "z": ramp(2, 1)}, [[0, 0], [9, 1]])],
    ),
    "a proof in a branch that need not run": (
        """(float[n, 1] x, float[n, 1] z, bool c) => (y) {
          t = If(c) <then_branch = p () => (u) { u = Concat <axis = 1> (x, z) },
                     else_branch = q () => (v) { v = Neg(x) }>
          a = Shape <end = 1> (t) b = Shape <end = 1> (z) e = Shape <end = 1> (x)
          y = Concat <axis = 0> (a, b, e) }""",
        [({"x": ramp(2, 1), "z": ramp(5, 1), "c": np.array(False)}, [2, 5, 2])],
    ),
    "a proof that no output needs": (
        """(float[n, 1] x, float[n, 1] z) => (y) {
          dead = Concat <axis = 1> (x, z) a = Size(x) b = Size(z) y = Sub(a, b) }""",
        [({"x": ramp(2, 1), "z": ramp(5, 1)}, -3)],
    ),
    "a subgraph that borrows a name": (
        """(float[n] x, float[m] z) => (y) <int64 one = {1}> {
          last, y = Loop(one, "", z) <body = b (int64 i, bool c, float[n] v)
            => (bool c, float[n] v, int64 d) { p = Size(v) q = Size(x) d = Sub(p, q) }> }""",
        [({"x": ramp(2), "z": ramp(5)}, [3])],
    ),
    "a ragged sequence": (
        """(seq(float[n, 4]) x) => (y) <int64 i = {0}, int64 j = {1}> {
          a = SequenceAt(x, i) b = SequenceAt(x, j) p = Shape(a) q = Shape(b)
          y = Concat <axis = 0> (p, q) }""",
        [
            ({"x": [ramp(*a), ramp(*b)]}, [*a, *b])
            for a, b in [((2, 4), (5, 4)), ((2, 4), (1, 3)), ((1, 4), (6,))]
        ],
    ),
    "an optional that shares a name": (
        """(optional(float[n]) x, float[n] z) => (y) {
          t = OptionalGetElement(x) a = Size(t) b = Size(z) y = Sub(a, b) }""",
        [({"x": ramp(2), "z": ramp(5)}, -3)],
    ),
    "stale declarations": (
        "(float[n] x) => (int64[1] y) <float[1] t> { t = Neg(x) y = Shape(t) }",
        [({"x": ramp(4)}, [4])],
    ),
    "a computed 0 in a Reshape": (
        "(float[a, b] x, float[k, j] z) => (y) { t = Shape(z) r = Reshape(x, t) y = Shape(r) }",
        [
            ({"x": ramp(2, 3), "z": ramp(*z)}, want)
            for z, want in [((3, 2), [3, 2]), ((0, 3), [2, 3]), ((0, 0), [2, 3]), ((6, 1), [6, 1])]
        ],
    ),
    "a computed 0 beside a -1": (
        """(float[a, b] x, float[k] z) => (y) <int64[1] rest = {-1}> {
          s = Shape(z) t = Concat <axis = 0> (s, rest) r = Reshape(x, t) y = Shape(r) }""",
        [({"x": ramp(2, 3), "z": ramp(k)}, want) for k, want in [(3, [3, 2]), (0, [2, 3])]],
    ),
    "a computed entry that is -1 or 0": (
        """(float[a, b] x, float[k] z) => (y) <int64[1] two = {2}> {
          s = Shape(z) d = Sub(s, two) t = Concat <axis = 0> (d, two) r = Reshape(x, t)
          y = Shape(r) }""",
        [({"x": ramp(3, 2), "z": ramp(k)}, [3, 2]) for k in (5, 1, 2)],
    ),
    "a Reshape's size that comes from data": (
        """(float[a, b] x, int64[k] z) => (y) <int64[1] rest = {-1}> {
          found = NonZero(z) s = Shape <start = 1> (found) t = Concat <axis = 0> (s, rest)
          r = Reshape(x, t) y = Shape <end = 1> (r) }""",
        [({"x": ramp(2, 3), "z": np.array(z)}, want) for z, want in [([1, 1, 1], [3]), ([0], [2])]],
    ),
    "int32 that wraps": (
        with_length(
            "c = Cast <to = 6> (s) p = Mul(c, k) y = Mod(p, m)",
            "int32 k = {1000000}, int32 m = {5}",
        ),
        [({"x": empty(n)}, np.int32([n]) * np.int32(10**6) % 5) for n in (3, 3000, 4)],
    ),
    "int64 that wraps": (
        with_length("p = Mul(s, k) y = Mod(p, m)", f"int64 k = {{{5 * 2**50}}}, int64 m = {{5}}"),
        [({"x": empty(n)}, np.int64([n]) * np.int64(5 * 2**50) % 5) for n in (3, 3000)],
    ),
    "a size past int32": (
        with_length("c = Cast <to = 6> (s) y = Less(c, zero)", "int32 zero = {0}"),
        [({"x": empty(n)}, [n == PAST_INT32]) for n in (3, PAST_INT32)],
    ),
    "a Slice that ends at the end of int32": (
        """(float[0, n] x) => (y) <int64[1] a = {0}, int64[1] b = {2147483647}, int64[1] k = {1}> {
          t = Slice(x, a, b, k) y = Shape(t) }""",
        [({"x": empty(n)}, [0, min(n, 2**31 - 1)]) for n in (3, PAST_INT32)],
    ),
    "a Slice that starts at the start of int32": (
        f"""(float[0, n] x) => (y) <int64[1] a = {{{-(2**31)}}}, int64[1] b = {{{2**62}}},
          int64[1] k = {{1}}> {{ t = Slice(x, a, b, k) y = Shape(t) }}""",
        [({"x": empty(n)}, [0, min(n, 2**31)]) for n in (3, PAST_INT32)],
    ),
    "a size that float cannot hold": (
        with_length(
            "f = Cast <to = 1> (s) c = Cast <to = 7> (f) y = Sub(s, c)", "int64 unused = {0}"
        ),
        [({"x": empty(n)}, [want]) for n, want in [(3, 0), (2**24 + 1, 1)]],
    ),
    "division of a negative size": (
        with_length("d = Sub(s, k) y = Div(d, m)", "int64 k = {10}, int64 m = {4}"),
        [({"x": empty(n)}, [int((n - 10) / 4)]) for n in (0, 5, 9, 10, 19)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_answer_stays(name):
    graph, runs = CASES[name]
    for session in sessions(graph):
        for feeds, want in runs:
            np.testing.assert_array_equal(session.run(None, feeds)[0], want)


def test_an_axis_past_the_limit_is_refused():
    with pytest.raises(sard.LimitError, match=r"2\^48"):
        sard.Session(load("(float[0, n] x) => (y) { y = Shape(x) }")).run(None, {"x": empty(2**50)})


@pytest.mark.parametrize(
    ("proof", "is_proved"), [("Concat <axis = 1> (x, z)", True), ("Add(x, z)", False)]
)
def test_only_an_operator_that_needs_equal_sizes_proves_them(proof, is_proved):
    model = load(
        f"(float[n, 2] x, float[n, 2] z) => (t, y) {{ t = {proof} s = Shape(z) y = Expand(x, s) }}"
    )
    assert ("Expand" not in model.optimize().after.operators) == is_proved


def test_fixing_a_name_leaves_an_output_of_that_name_true():
    model = load("(float[n] x) => (int64[1, n] y) { y = NonZero(x) }")
    model.fix_dims({"n": 3})
    assert model.graph.outputs[0].type.shape == (1, "n")


def test_sizes_that_operators_fix_are_solved_for():
    model = load(
        """(float[b, s, 8] x, float[b, past, width] cache, float[b, depth] z, float[flat] f)
          => (kept, y, r) <float[3, 1] w = {1, 2, 3}, int64[2] t = {4, 5}> {
          kept = Concat <axis = 1> (cache, x) y = MatMul(z, w) r = Reshape(f, t) }"""
    )
    feeds = model.random_inputs()
    assert [feeds[name].shape for name in ("cache", "z", "f")] == [(1, 1, 8), (1, 3), (20,)]
    del feeds["cache"]
    session = sard.Session(model, state={"cache": "kept"}, outputs=["kept"])
    assert [session.run(None, feeds)[0].shape for _ in range(2)] == [(1, 1, 8), (1, 2, 8)]


def test_the_width_of_an_attention_cache_is_solved_for():
    proto = from_text(
        """g (float[b, s, 16] q, float[b, s, 8] k, float[b, 1, past, width] keys,
              float[b, 1, past, width] values, int64[b, total] attention_mask) => (y, pk, pv)
          <int64 one = {1}, int64[1] axis = {1}> {
          count = ReduceSum <keepdims = 0> (attention_mask, axis) less = Sub(count, one)
          last = Cast <to = 6> (less) m = Shape(attention_mask) n = Gather(m, one)
          all = Cast <to = 6> (n)
          y, pk, pv = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1>
            (q, k, k, keys, values, last, all) }"""
    )
    proto.opset_import.add(domain="com.microsoft", version=1)
    model = sard.load(proto.SerializeToString())
    feeds = model.random_inputs()
    assert feeds.pop("keys").shape == feeds.pop("values").shape == (1, 1, 1, 8)
    session = sard.Session(model, state={"keys": "pk", "values": "pv"})
    assert session.run(None, feeds)[0].shape == (1, 1, 16)


def branches(then, otherwise):
    return load(
        f"""(float[2] x, float[3] z, bool c) => (float[?] y) {{
          y = If(c) <then_branch = p () => (float[?] u) {{ u = {then} }},
                     else_branch = q () => (float[?] v) {{ v = {otherwise} }}> }}"""
    )


def test_a_branch_that_does_not_fit_fails_only_when_it_is_taken():
    model = branches("Add(x, z)", "Neg(x)")
    model.check()
    model.copy().infer_shapes(strict=True)
    model.copy().convert(17)
    model.optimize()
    session, feeds = sard.Session(model), {"x": ramp(2), "z": ramp(3)}
    assert session.run(None, {**feeds, "c": np.array(False)})[0].tolist() == [0, -1]
    with pytest.raises(sard.ShapeError, match="broadcast"):
        session.run(None, {**feeds, "c": np.array(True)})


@pytest.mark.parametrize(
    ("then", "otherwise"), [("Add(x, z)", "Mul(x, z)"), ("Add(x, c)", "Neg(x)")]
)
def test_two_misfits_or_a_wrong_type_are_still_faults(then, otherwise):
    with pytest.raises(sard.ShapeError):
        branches(then, otherwise).check()


def test_an_accumulator_may_start_empty():
    graph = """(float[1, 2] x, int64 trips) => (y) <float[0] none = {}, int64 zero = {0}> {
      y = Loop(trips, "", none) <body = b (int64 i, bool c, all) => (bool c, more) {
        first = Equal(i, zero)
        more = If(first) <then_branch = p () => (u) { u = Identity(x) },
                          else_branch = q () => (v) { v = Concat <axis = 0> (all, x) }> }> }"""
    for session in sessions(graph):
        assert (
            session.run(None, {"x": ramp(1, 2), "trips": np.array(3)})[0].tolist() == [[0, 1]] * 3
        )
