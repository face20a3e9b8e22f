"""A session holds about what its job needs."""

import subprocess
import sys

import numpy as np
import pytest

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21]>\n'
MB = 1 << 20
pytestmark = pytest.mark.parametrize("backend", ["cpu", "reference"])

PRELUDE = """if True:
    import sys, numpy as np, sard
    def status(field):
        line = next(x for x in open("/proc/self/status") if x.startswith(field))
        return int(line.split()[1]) / 1024
    limits = sard.Limits(max_memory=int(sys.argv[3]))
    session = sard.Session(sys.argv[1].encode(), backend=sys.argv[2], threads=1, limits=limits)
"""


def megabytes(script: str, graph: str, backend: str, limit: int = 4096 * MB) -> float:
    """What the script prints. It has a process of its own, whose memory nothing else has used."""
    words = [sys.executable, "-c", PRELUDE + script, HEADER + graph, backend, str(limit)]
    return float(subprocess.check_output(words))


def session_of(graph: str, backend: str, limit: int) -> sard.Session:
    limits = sard.Limits(max_memory=limit)
    return sard.Session((HEADER + graph).encode(), backend=backend, limits=limits, threads=1)


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Neg(x)",
        "t = Neg(x) y = Flatten(t)",
        "t = Neg(x) y = SequenceConstruct(t)",
        """c = Constant<value = bool {1}>()
        y = If(c) <then_branch = a () => (p) { p = Neg(x) },
                   else_branch = b () => (q) { q = Abs(x) }>""",
    ],
)
def test_a_kept_output_holds_its_own_size(backend: str, nodes: str) -> None:
    script = """
    large = np.ones((512, 1024), "f")
    for _ in range(2):
        session.run(None, {"x": large})
    before, kept = status("VmRSS"), []
    for _ in range(10):
        session.run(None, {"x": large})
        kept.append(session.run(None, {"x": large[:1]}))
    print(status("VmRSS") - before)
    """
    assert megabytes(script, f"g (float[n, 1024] x) => (y) {{ {nodes} }}", backend) < 8


def test_kept_outputs_of_changing_sizes_stay_apart(backend: str) -> None:
    session = session_of("g (float[n] x) => (y) { y = Neg(x) }", backend, 100 * MB)
    sizes = np.random.default_rng(0).choice([0, 1, 70, 1000, 1200, 9000], 200)
    kept = {}
    for i, size in enumerate(sizes):
        kept[i] = session.run(None, {"x": np.full(size, i, "f")})[0]
        if i % 3:
            del kept[i]
    assert all(y.size == sizes[i] and (y == -i).all() for i, y in kept.items())


def test_an_earlier_output_leaves_room_for_a_later_one(backend: str) -> None:
    session = session_of("g (uint8[n] x) => (y) { y = BitwiseNot(x) }", backend, MB)
    kept = [session.run(None, {"x": np.zeros(size, "B")})[0] for size in (MB, MB, 10, MB)]
    assert [y.size for y in kept] == [MB, MB, 10, MB]


def test_a_long_and_a_wide_input_do_not_reserve_their_product(backend: str) -> None:
    script = """
    before = status("VmSize")
    for shape in [(1, 1, 400), (1, 400, 1), (400, 1, 1)] * 2:
        session.run(None, {"x": np.ones(shape, "f")})
    print(status("VmSize") - before)
    """
    graph = (
        "g (float[a, b, c] x) => (y) { p = Softmax(x) q = Softmax<axis = 1>(p) y = ReduceMax(q) }"
    )
    assert megabytes(script, graph, backend) < 8


def loop(step: str, carried: bool = True) -> str:
    operands, ports = (", e", ", s") if carried else ("", "")
    return f"""g (float[n] x) => (y) <int64 trips = {{1000000000}}> {{
        e = SequenceEmpty()
        y = Loop(trips, ""{operands}) <
            body = b (int64 i, bool go{ports}) => (bool go, t) {{ {step} }}>
    }}"""


@pytest.mark.parametrize(
    "graph, size",
    [
        (loop("v = Neg(x) t = SequenceInsert(s, v)"), 1),
        (loop("t = SequenceInsert(s, x)"), 1),
        (loop("t = Neg(x)", carried=False), 1),
        ("g (float[n] x) => (y) { y = SplitToSequence(x) }", 100_000),
    ],
    ids=["new items", "one item", "a scan output", "a split"],
)
def test_many_small_tensors_stay_near_the_limit(backend: str, graph: str, size: int) -> None:
    script = f"""
    x = np.ones({size}, "f")
    before = status("VmRSS")
    try:
        session.run(None, {{"x": x}})
    except sard.LimitError:
        print(status("VmHWM") - before)
    """
    assert megabytes(script, graph, backend, 16 * MB) < 20


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Hardmax(x)",
        "y = LpNormalization(x)",
        "y = Det(x)",
        "y = Bernoulli(x)",
        "y = Unique(x)",
        'y = Einsum<equation = "ij->">(x)',
        "k = Constant<value_ints = [1]>() f = Flatten<axis = 0>(x) y, i = TopK(f, k)",
    ],
)
def test_the_working_copies_of_a_kernel_count(backend: str, nodes: str) -> None:
    """The input and the output fit, but no copy in 64 bits beside them."""
    graph, x = f"g (float[n, n] x) => (y) {{ {nodes} }}", np.eye(128, dtype="f")
    with pytest.raises(sard.LimitError, match="max_memory"):
        session_of(graph, "reference", x.nbytes * 3 // 2).run(None, {"x": x})
    session = session_of(graph, backend, 30 * x.nbytes)
    for _ in range(20):  # Each run gives them back.
        session.run(None, {"x": x})


def test_the_copy_of_a_result_counts(backend: str) -> None:
    session = session_of("g (float[n] x) => (y) { y = Identity(x) }", backend, MB)
    with pytest.raises(sard.LimitError, match=r'output "y".*max_memory'):
        session.run(None, {"x": np.ones(MB, "f")})
