"""A model exactly at a limit runs, and one past it is refused."""

import subprocess
import sys

import numpy as np
import pytest

import sard
from sard import Limits

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>\n'
MB = 1 << 20
pytestmark = pytest.mark.parametrize("backend", ["cpu", "reference"])


def run(text, backend, limits=None, /, **feeds):
    session = sard.Session((HEADER + text).encode(), backend=backend, limits=limits, threads=1)
    return session.run(None, feeds)[0]


def nested_ifs(depth):
    nodes = f"y{depth} = Neg(x)"
    for i in reversed(range(depth)):
        other = f"e () => (float z{i}) {{ z{i} = Abs(x) }}"
        inner = f"t () => (float y{i + 1}) {{ {nodes} }}"
        nodes = f"y{i} = If(c) <then_branch = {inner}, else_branch = {other}>"
    return f"g (float x, bool c) => (float y0) {{ {nodes} }}"


def nested_calls(depth):
    head = '<domain: "my", opset_import: ["": 21, "my": 1]>'
    callees = [f"my.F{i}" for i in range(1, depth)] + ["Neg"]
    functions = (f"{head} F{i} (x) => (y) {{ y = {name}(x) }}" for i, name in enumerate(callees))
    return "g (float x, bool c) => (float y) { y = my.F0(x) }" + "\n".join(functions)


@pytest.mark.parametrize("make", [nested_ifs, nested_calls])
@pytest.mark.parametrize("depth", [1, Limits().max_depth])
def test_depth(backend, make, depth):
    limits = Limits(max_depth=depth)
    assert run(make(depth), backend, limits, x=2.0, c=True) == -2
    with pytest.raises(sard.LimitError, match="depth"):
        run(make(depth + 1), backend, limits, x=2.0, c=True)


def test_rank(backend):
    def declared(rank):
        return f"g (float{[1] * rank} x) => (y) {{ y = Neg(x) }}"

    rank = Limits().max_rank
    assert run(declared(rank), backend, x=np.ones([1] * rank, "f")).shape == (1,) * rank
    with pytest.raises(sard.LimitError, match="rank"):
        run(declared(rank + 1), backend)
    from_data = "g (int64[n] shape) => (y) { y = ConstantOfShape(shape) }"
    assert run(from_data, backend, shape=[1] * rank).ndim == rank
    with pytest.raises(sard.LimitError, match="rank"):
        run(from_data, backend, shape=[1] * (rank + 1))


@pytest.mark.parametrize("in_function", [False, True])
def test_nodes(backend, in_function):
    def chain(count):
        own = (count - 1) // 2 if in_function else count
        nodes = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(own))
        if not in_function:
            return f"g (float v0) => (v{count}) {{ {nodes} }}"
        head = '<domain: "my", opset_import: ["": 21]>'
        calls = f"a = my.F(v0) b = my.F(a) y = Neg(b) {'z = Neg(y)' * (count % 2 == 0)}"
        return f"g (float v0) => (y) {{ {calls} }} {head} F (v0) => (v{own}) {{ {nodes} }}"

    assert run(chain(101), backend, Limits(max_nodes=101), v0=1.0) == -1
    with pytest.raises(sard.LimitError, match="nodes"):
        run(chain(102), backend, Limits(max_nodes=101), v0=1.0)


def test_memory(backend):
    text = "g (uint8[n] x) => (y) { y = BitwiseNot(x) }"
    assert run(text, backend, Limits(max_memory=MB), x=np.full(MB, 254, np.uint8)).sum() == MB
    with pytest.raises(sard.LimitError, match="max_memory"):
        run(text, backend, Limits(max_memory=MB), x=np.zeros(MB + 1, np.uint8))


def loop(start, step):
    return f"""g (float[n] x, string text) => (y) {{
        trips = Constant<value_int = 1000000000>() start = {start}
        y = Loop(trips, , start) <body = b (int64 i, bool go, old) => (bool go, new) {{ {step} }}>
    }}"""


def repeated(nodes):
    return f"""g (float[n] x, string text) => (y)
        <int64[1] many = {{10000}}, int64[1] row = {{1}}> {{ {nodes} }}"""


GROWING = {
    "a tensor in a loop": loop("Identity(x)", "new = Concat<axis = 0>(old, old)"),
    "a sequence in a loop": loop("SequenceEmpty()", "t = Neg(x) new = SequenceInsert(old, t)"),
    "branch results in a loop": loop(
        "SequenceEmpty()",
        "t = If(go) <then_branch = a () => (p) { p = Neg(x) },"
        " else_branch = e () => (q) { q = Abs(x) }> new = SequenceInsert(old, t)",
    ),
    "a string in a loop": loop("Identity(text)", "new = StringConcat(old, old)"),
    "strings in a loop": loop(
        "SequenceEmpty<dtype = 8>()", "t = StringConcat(text, text) new = SequenceInsert(old, t)"
    ),
    "expanded strings": repeated("y = Expand(text, many)"),
    "gathered strings": repeated(
        "i = ConstantOfShape<value = int64[1] {0}>(many) t = Reshape(text, row) y = Gather(t, i)"
    ),
    "selected strings": repeated(
        "c = ConstantOfShape<value = bool[1] {1}>(many) y = Where(c, text, text)"
    ),
    "the taps of a resize": repeated(
        's = Constant<value_ints = [900000]>() y = Resize<mode = "cubic">(x, , , s)'
    ),
}


@pytest.mark.parametrize("name", GROWING)
def test_memory_counts_whatever_grows(backend, name):
    feeds = {"x": np.ones(25_000, "f"), "text": np.array("a" * 100_000, object)}
    with pytest.raises(sard.LimitError, match="max_memory"):
        run(GROWING[name], backend, Limits(max_memory=4 * MB), **feeds)


def test_results_that_the_caller_keeps_do_not_count(backend):
    text = HEADER + "g (float[n] x) => (y, s) { y = Neg(x) s = SequenceConstruct(x) }"
    session = sard.Session(text.encode(), backend=backend, limits=Limits(max_memory=MB))
    kept = [session.run(None, {"x": np.full(MB // 16, i, "f")}) for i in range(10)]
    assert [(y[0], s[0][0]) for y, s in kept] == [(-i, i) for i in range(10)]


def test_folding_stays_within_the_limit(backend):
    names = [f"y{i}" for i in range(10)]
    nodes = (f"{y} = ConstantOfShape<value = float[1] {{{y[1]}}}>(size)" for y in names)
    text = f"g () => ({', '.join(names)}) <int64[1] size = {{{MB // 8}}}> {{ {' '.join(nodes)} }}"
    model = sard.Model.from_text(HEADER + text)
    with pytest.raises(sard.LimitError, match="max_memory"):
        sard.Session(model, backend=backend, limits=Limits(max_memory=2 * MB)).run(None, {})
    model.optimize(limits=Limits(max_memory=2 * MB))
    assert len(model.graph.nodes) == 6


def test_a_session_gives_its_memory_back(backend):
    script = """if True:
        import sys, sard
        resident = lambda: int(open("/proc/self/statm").read().split()[1])
        session = sard.Session(sys.argv[1].encode(), backend=sys.argv[2])
        session.run(None, {"x": [1], "size": [1]})
        before = resident()
        session.run(None, {"x": [1], "size": [1 << 22]})
        during = resident()
        session.release_memory()
        assert resident() - before < (during - before) / 8
        assert session.run(None, {"x": [1], "size": [2]})[0].tolist() == [1, 1]
    """
    text = HEADER + "g (float[1] x, int64[1] size) => (y) { y = Expand(x, size) }"
    subprocess.run([sys.executable, "-c", script, text, backend], check=True)
