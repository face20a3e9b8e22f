"""Subgraphs, local functions and sparse initializers, from a model to its results."""

import numpy as np
import onnx.parser
import pytest
from onnx import helper, numpy_helper

import sard
from support.draws import counting, ints
from support.op_case import assert_close, run_oracle

X = counting(2, 3)
YES, NO = np.array(True), np.array(False)


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def check(model, *cases):
    """Runs each case, which is feeds and outputs, one after another in the same sessions.

    Where the outputs are None, ONNX Runtime gives them.
    """
    for backend in ("reference", "cpu"):
        session = sard.Session(model.SerializeToString(), backend=backend)
        for feeds, want in cases:
            assert_close(session.run(None, feeds), want or run_oracle(model, feeds))


def types(model):
    session = sard.Session(model.SerializeToString())
    return [str(session.type_of(output.name)) for output in model.graph.output]


def count(value):
    return np.array(value, np.int64)


def test_if_reads_outer_values_and_keeps_what_both_branches_say():
    model = parse("""
        main (bool c, float[n, 3] x) => (y) {
            t = Neg(x)
            y = If(c) <
                then_branch = yes () => (a) { a = Concat<axis = 1>(x, t) },
                else_branch = no () => (b) { b = Identity(t) }
            >
        }""")
    assert types(model) == ["float[n, ?]"]
    check(model, *[({"c": c, "x": X}, [np.hstack([X, -X]) if c else -X]) for c in (YES, NO, YES)])


@pytest.mark.parametrize("axis", [2, 2**63 - 1])
def test_a_faulty_branch_fails_only_when_it_is_taken(axis):
    text = f"""<ir_version: 6, opset_import: ["": 11]> main (bool c, float[1, 1] x) => (y) {{
        y = If(c) <then_branch = yes () => (a) {{ a = Neg(x) }},
                   else_branch = no () => (b) {{ b = ReduceMin<axes = [{axis}]>(x) }}> }}"""
    session, x = sard.Session(text.encode()), np.float32([[3]])
    assert session.run(None, {"c": YES, "x": x})[0].tolist() == [[-3]]
    with pytest.raises(sard.Error, match=str(axis)):
        session.run(None, {"c": NO, "x": x})


def test_if_with_a_known_condition_ignores_the_other_branch():
    model = parse("""
        main (float[n, 3] x) => (y) {
            one = Constant<value_ints = [1]>()
            width = Shape<start = 1>(x)
            c = Equal(width, one)
            y = If(c) <
                then_branch = yes () => (a) { a = Squeeze(x, one) },
                else_branch = no () => (b) { b = Neg(x) }
            >
        }""")
    assert types(model) == ["float[n, 3]"]
    check(model, ({"x": X}, [-X]))


GROWING = """
    main (float[n, 3] x, float[k] w) => (kept, grown, rows) {
        trips = Size(w)
        yes = Constant<value = bool {1}>()
        kept, grown, rows = Loop(trips, yes, x, x) <
            body = step (int64 i, bool c, a, b) => (go, a2, b2, row) {
                go = Identity(c)
                a2 = Add(a, x)
                b2 = Concat<axis = 0>(b, x)
                row = Transpose(a)
            }
        >
    }"""


def test_loop_widens_only_what_changes():
    assert types(parse(GROWING)) == ["float[n, 3]", "float[?, 3]", "float[k, 3, n]"]


def test_loop_has_its_inferred_shapes_at_any_trip_count():
    def case(k):
        rows = (counting(k, 1, 1) + 1) * X.T
        return {"x": X, "w": counting(k)}, [X * (k + 1), np.tile(X, (k + 1, 1)), rows]

    check(parse(GROWING), *map(case, (3, 0, 1, 5)))


@pytest.mark.parametrize("length", [2, 8])
def test_loop_finds_a_change_that_takes_several_iterations_to_arrive(length):
    values = [f"v{i}" for i in range(length)]
    shifts = " ".join(f"n{i} = Identity(v{i + 1})" for i in range(length - 1))
    model = parse(f"""
        main (int64 trips, float[1] x) => (y0) {{
            {", ".join(f"y{i}" for i in range(length))} =
            Loop(trips, "", {", ".join("x" * length)}) <
                body = step (i, c, {", ".join(values)})
                => (c, {", ".join(values).replace("v", "n")}) {{
                    {shifts}
                    n{length - 1} = Concat<axis = 0>({values[-1]}, x)
                }}
            >
        }}""")
    assert types(model)[0] in ("float[?]", "float[...]")
    check(model, ({"trips": count(length + 1), "x": counting(1)}, [np.zeros(3, np.float32)]))


COUNTDOWN = """
    main (int64 trips, bool go, int64 start) => (left, seen) {{
        one = Constant<value_int = 1>()
        left, seen = Loop({}, start) <
            body = step (int64 i, bool c, int64 v) => (bool more, int64 next, int64 index) {{
                next = Sub(v, one)
                more = Greater(next, one)
                index = Identity(i)
            }}
        >
    }}"""


@pytest.mark.parametrize(
    ("limits", "trips", "go", "want"),
    [
        ("trips, go", 9, YES, 3),
        ("trips, go", 2, YES, 2),
        ("trips, go", -1, YES, 0),
        ("trips, go", 9, NO, 0),
        ('"", go', 0, YES, 3),
        ('trips, ""', 9, NO, 9),
    ],
)
def test_loop_ends_as_its_inputs_say(limits, trips, go, want):
    feeds = {"trips": count(trips), "go": go, "start": count(4)}
    check(parse(COUNTDOWN.format(limits)), (feeds, [count(4 - want), np.arange(want)]))


def test_endless_loop_is_refused():
    feeds = {"trips": count(1), "go": YES, "start": count(4)}
    with pytest.raises(sard.RunError, match="never ends"):
        check(parse(COUNTDOWN.format('"", ""')), (feeds, None))


def test_fault_in_a_body_names_the_iteration():
    model = parse("""
        main (int64 trips, float[2] x) => (y) {
            y = Loop(trips, "") <body = step (int64 i, bool c) => (c, item) { item = Gather(x, i) }>
        }""")
    with pytest.raises(sard.RunError, match=r"Loop.*iteration 2.*Gather.*from -2 to 1"):
        check(model, ({"trips": count(3), "x": counting(2)}, None))


def test_loop_builds_a_sequence_of_separate_tensors():
    model = parse("""
        main (int64 trips, float[n, 3] x) => (items) {
            empty = SequenceEmpty()
            items, last = Loop(trips, "", empty, x) <
                body = step (i, c, s, v) => (c, longer, next) {
                    next = Add(v, v)
                    longer = SequenceInsert(s, next)
                }
            >
        }""")
    cases = [({"trips": count(k), "x": X}, [[X * 2 ** (i + 1) for i in range(k)]]) for k in (4, 0)]
    check(model, *cases)


def test_a_sequence_that_grows_in_two_ways():
    model = parse("""
        main (float[n, 3] x) => (stem, left, right) {
            negative = Neg(x)
            one = SequenceConstruct(x)
            stem = SequenceInsert(one, x)
            left = SequenceInsert(stem, x)
            right = SequenceInsert(stem, negative)
        }""")
    check(model, ({"x": X}, [[X, X], [X, X, X], [X, X, -X]]))


def test_nested_control_flow_reads_values_from_every_level():
    model = parse("""
        main (int64 trips, float[n, 3] x) => (float[n, 3] y) {
            two = Constant<value_int = 2>()
            y = Loop(trips, "", x) <
                body = outer (int64 i, bool c, float[n, 3] a) => (bool go, float[n, 3] a2) {
                    go = Identity(c)
                    a2 = Loop(i, "", a) <
                        body = inner (int64 j, bool d, float[n, 3] b) => (bool on, float[n, 3] b2) {
                            on = Identity(d)
                            early = Less(j, two)
                            b2 = If(early) <
                                then_branch = yes () => (float[n, 3] p) { p = Add(b, x) },
                                else_branch = no () => (float[n, 3] q) { q = Add(b, a) }
                            >
                        }
                    >
                }
            >
        }""")
    assert types(model) == ["float[n, 3]"]
    check(model, *[({"trips": count(5), "x": counting(n, 3)}, None) for n in (2, 7)])


def test_deeply_nested_loops_are_inferred_without_exponential_work():
    nodes = "r0 = Concat<axis = 0>(v0, x)"
    for level in range(1, 25):
        inner = level - 1
        body = f"g{level} (i{level}, c{level}, v{inner}) => (c{level}, r{inner}) {{ {nodes} }}"
        nodes = f'r{level} = Loop(trips, "", x) <body = {body}>'
    model = parse(f"main (int64 trips, float[1] x) => (r24) {{ {nodes} }}")
    check(model, ({"trips": count(1), "x": counting(1)}, [np.zeros(2, np.float32)]))


@pytest.mark.parametrize("seed", range(8))
def test_scan_axes_and_directions(seed):
    rng = np.random.default_rng(seed)
    axis, out_axis = rng.integers(-3, 3, 2)
    backward, out_backward = rng.integers(0, 2, 2)
    dims = ["n", "3"]
    dims.insert(axis % 3, "t")
    model = parse(f"""
        main (float[n, 3] start, float[{", ".join(dims)}] x) => (total, sums) {{
            total, sums = Scan(start, x) <
                num_scan_inputs = 1,
                scan_input_axes = [{axis}], scan_input_directions = [{backward}],
                scan_output_axes = [{out_axis}], scan_output_directions = [{out_backward}],
                body = step (s, item) => (next, out) {{ next = Add(s, item) out = Identity(next) }}
            >
        }}""")
    dims.remove("t")
    dims.insert(out_axis % 3, "t")
    assert types(model) == ["float[n, 3]", f"float[{', '.join(dims)}]"]

    def case(steps):
        x = counting(steps, 2, 3)
        sums = (X + np.cumsum(x[:: 1 - 2 * backward], 0))[:: 1 - 2 * out_backward]
        feeds = {"start": X, "x": np.moveaxis(x, 0, axis)}
        return feeds, [X + x.sum(0), np.moveaxis(sums, 0, out_axis)]

    check(model, case(4), case(0))


def test_scan_of_opset_8_pads_short_samples():
    model = parse(
        """
        main (int64[b] lengths, float[b, 1] start, float[b, t, 1] x) => (total, sums) {
            total, sums = Scan(lengths, start, x) <
                num_scan_inputs = 1, directions = [1],
                body = step (s, item) => (next, out) { next = Add(s, item) out = Identity(next) }
            >
        }""",
        opset=8,
    )
    assert types(model) == ["float[b, 1]", "float[b, t, 1]"]
    feeds = {"lengths": ints(2, 0), "start": np.float32([[10], [20]]), "x": counting(2, 3, 1)}
    want = [np.float32([[11], [20]]), np.float32([[11, 11, 0], [0, 0, 0]])[..., None]]
    nothing = {name: value[:0] for name, value in feeds.items()}, [value[:0] for value in want]
    check(model, (feeds, want), nothing)


def test_sequence_map_takes_sequences_of_one_length():
    model = parse("""
        main (seq(float[]) a, seq(float[]) b, float bias) => (y) {
            y = SequenceMap(a, b, bias) <body = item (p, q, r) => (out) { out = Sum(p, q, r) }>
        }""")
    bias = np.array(1, np.float32)
    check(
        model,
        ({"a": [X, X[0]], "b": [X, X[1]], "bias": bias}, [[2 * X + 1, X[0] + X[1] + 1]]),
        ({"a": [], "b": [], "bias": bias}, [[]]),
    )
    with pytest.raises(sard.ShapeError, match="lengths of the sequences are 1 and 0"):
        check(model, ({"a": [X], "b": [], "bias": bias}, None))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (
            """If(c) <then_branch = a () => (p) { p = Neg(x) },
                      else_branch = b () => (q) { q = Shape(x) }>""",
            "Give both one type",
        ),
        ('Loop("", c, x) <body = g (i, d) => (d, r) { r = Neg(x) }>', "Give it 3 inputs"),
        ('Loop("", c, x) <body = g (i, d, v) => (d, r) { r = Shape(v) }>', "Keep its type"),
        ("Scan(x) <num_scan_inputs = 2, body = g (v) => (r) { r = Neg(v) }>", "Make it 1 to 1"),
    ],
)
def test_refusal(node, message):
    with pytest.raises(sard.Error, match=message):
        types(parse(f"main (bool c, float[2] x) => (y) {{ y = {node} }}"))


def test_functions_with_references_defaults_and_overloads():
    imports = 'domain: "local", opset_import: ["": 21, "local": 1]'
    model = parse(f"""
        main (bool c, float[n, 3] x) => (by_default, given, overloaded, nested) {{
            by_default = local.Scale(x)
            given = local.Scale<factor = 5.0>(x)
            overloaded = local.Scale:negated(x)
            nested = local.Maybe<amount = 7.0>(c, x)
        }}
        <{imports}>
        Scale <factor: float = 2.0> (v) => (r) {{
            k = Constant<value_float: float = @factor>()
            r = Mul(v, k)
        }}
        <{imports}, overload: "negated">
        Scale (v) => (r) {{ r = Neg(v) }}
        <{imports}>
        Maybe <amount> (when, v) => (r) {{
            r = If(when) <
                then_branch = yes () => (k) {{ k = local.Scale<factor: float = @amount>(v) }},
                else_branch = no () => (x) {{ x = local.Scale(v) }}
            >
        }}""")
    assert types(model) == ["float[n, 3]"] * 4
    check(model, *[({"c": c, "x": X}, [2 * X, 5 * X, -X, X * (7 if c else 2)]) for c in (YES, NO)])


def test_sparse_initializers_in_a_graph_and_a_branch():
    def sparse(name, indices):
        values = numpy_helper.from_array(np.float32([5, 7]), name)
        return helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [2, 3])

    model = parse("""
        main (bool c, float[2, 3] x) => (y) {
            y = If(c) <
                then_branch = yes () => (a) { a = Add(x, inner) },
                else_branch = no () => (b) { b = Add(x, outer) }
            >
        }""")
    model.graph.sparse_initializer.append(sparse("outer", ints(1, 5)))
    model.graph.node[0].attribute[0].g.sparse_initializer.append(
        sparse("inner", ints([0, 0], [1, 1]))
    )
    check(
        model,
        ({"c": YES, "x": X}, [np.float32([[5, 1, 2], [3, 11, 5]])]),
        ({"c": NO, "x": X}, [np.float32([[0, 6, 2], [3, 4, 12]])]),
    )


def test_a_sparse_constant_is_dense_only_in_a_run_that_has_the_memory():
    def model_with(dims):
        model = parse("main (int64[1] i) => (float[1] y) { c = Constant() y = Gather(c, i) }")
        values, indices = map(numpy_helper.from_array, (np.float32([5]), ints(3)))
        sparse = helper.make_sparse_tensor(values, indices, dims)
        model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
        return model

    huge = sard.load(model_with([2**50]).SerializeToString())
    huge.check()
    assert huge.infer()["c"].type.shape == (2**50,)
    large = model_with([2**21])
    check(large, ({"i": ints(3)}, [np.float32([5])]), ({"i": ints(4)}, [np.float32([0])]))
    for backend in ("reference", "cpu"):
        options = {"backend": backend, "limits": sard.Limits(max_memory=2**20)}
        with pytest.raises(sard.LimitError, match="max_memory"):
            sard.Session(large.SerializeToString(), **options).run(None, {"i": ints(3)})


def test_subgraphs_of_ir_version_3_list_their_initializers_as_inputs():
    model = parse(
        """
        main (int64 n, bool c, float[2, 3] x) => (float[2, 3] y) {
            y = Loop(n, c, x) <body = turn (int64 i, bool go, float[2, 3] v, float two) => (
                bool on, float[2, 3] next
            ) <float two = {2}> {
                on = Identity(go)
                next = If(go) <
                    then_branch = yes (float one) => (float[2, 3] a) <float one = {1}> {
                        twice = Mul(v, two)
                        a = Add(twice, one)
                    },
                    else_branch = no () => (float[2, 3] b) { b = Identity(v) }
                >
            }>
        }""",
        opset=8,
    )
    model.ir_version = 3
    check(model, ({"n": count(2), "c": YES, "x": X}, [4 * X + 3]))
