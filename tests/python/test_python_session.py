import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sard
from sard import ElementType, ValueInfo, ValueType

X = np.array([[1, -2, 3], [4, 5, 6]], np.float32)
Y = [[2, 0], [8, 10]]
ALL_TYPES = [x for x in ElementType if x]


def passing(type):
    """A function that sends a value through a model whose output is its input."""
    value = [ValueInfo("x", type)]
    session = sard.Session(sard.Model(sard.Graph([], value, value), 25))
    return lambda x: session.run(None, {"x": x})[0]


def test_takes_a_path_bytes_or_a_model(mlp, tmp_path):
    path = tmp_path / "modèle.onnx"
    mlp.save(path)
    content = mlp.to_bytes()
    for source in (mlp, path, str(path), content, bytearray(content), memoryview(content)):
        assert sard.Session(source).run(None, {"x": X})[0].tolist() == Y


def test_describes_its_values(mlp):
    session = sard.Session(mlp, outputs=["h", "y"], threads=1)
    assert session.inputs == [ValueInfo("x", ValueType("float", ["batch", 3]))]
    assert [value.name for value in session.outputs] == ["h", "y"]
    assert session.type_of("h").shape == ("batch", 2)
    assert session.threads == 1
    assert [x[0, 1] for x in session.run(["y", "h"], {"x": X})] == [0, -4]
    assert sard.Session(mlp, dims={"batch": 4}).type_of("y").shape == (4, 2)
    assert sard.Session(mlp, input_shapes={"x": (5, 3)}).type_of("y").shape == (5, 2)
    steps = sard.Session(mlp, backend="reference").profile({"x": X})
    assert [step.op_type for step in steps] == ["MatMul", "Relu"]


@pytest.mark.parametrize("type", ALL_TYPES, ids=str)
def test_every_element_type_crosses_both_ways(type):
    x = np.array(["", "é\0"] if type == ElementType.STRING else [1, 1], object).astype(type.dtype)
    y = passing(ValueType(type))(x)
    assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())
    assert ElementType.of(y.dtype) is type is ElementType.of(str(type))


def test_small_integers_keep_their_sign():
    g = sard.GraphBuilder("widen", 25)
    g.output(g.Cast(g.input("x", "int4"), to=ElementType.INT32))
    x = np.array([-8, -1, 7]).astype(ElementType.INT4.dtype)
    assert sard.Session(g.build()).run(None, {"x": x})[0].tolist() == [-8, -1, 7]


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X.astype(">f4"),
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        X.view(np.recarray),
        X.astype(int).tolist(),
        sard.to_dlpack(X),
    ],
    ids=["fortran", "strided", "swapped", "read-only", "unaligned", "subclass", "list", "dlpack"],
)
def test_any_layout_gives_the_same(mlp, x):
    assert sard.Session(mlp).run(None, {"x": x})[0].tolist() == Y


def test_plain_values_take_the_declared_type():
    floats, strings = ValueType("float"), ValueType("string")
    assert passing(floats)(2).dtype == np.float32
    assert passing(floats)(np.float32(2)).shape == ()
    assert passing(floats)(np.zeros((0, 3), np.float32)).shape == (0, 3)
    assert passing(ValueType("uint64"))([2**64 - 1]).tolist() == [2**64 - 1]
    assert passing(strings)(np.array(["ab", "c"])).tolist() == ["ab", "c"]
    assert passing(strings)([b"ab", b"\xff"]).tolist() == ["ab", "\udcff"]
    assert [x.tolist() for x in passing(ValueType.sequence(floats))([[1], X])] == [[1], X.tolist()]
    assert passing(ValueType.sequence(floats))([]) == []
    assert passing(ValueType.optional(floats))(None) is None
    assert passing(ValueType.optional(floats))(X).tolist() == X.tolist()
    assert passing(ValueType.map("string", floats))({"a": 1.5}) == {"a": 1.5}
    assert passing(ValueType.map("int64", floats))({}) == {}


@pytest.mark.parametrize(
    ("type", "x", "message"),
    [
        ("int64", [1.5], "int64 cannot hold"),
        ("uint8", [256], "uint8 cannot hold"),
        ("float", [[1], [1, 2]], "rows differ"),
        ("float", None, "Give an array"),
        ("float", np.zeros(1, "datetime64[s]"), "no element type"),
        ("float", np.zeros(1, np.longdouble), "no element type"),
        ("float", X.astype(np.float64), r"is double\[2, 3\], but the model expects float"),
        ("string", np.array([1], object), "Give a string"),
    ],
)
def test_refuses_a_value_that_would_change(type, x, message):
    with pytest.raises(sard.InputError, match=message):
        passing(ValueType(type))(x)


def test_refuses_wrong_names_and_options(mlp):
    session = sard.Session(mlp)
    for names, feeds, message in [
        (None, {"z": X}, r"no input \"z\".*float\[batch, 3\]"),
        (["h"], {"x": X}, r"no output 'h'.*outputs=\["),
        ("y", {"x": X}, "Give a list"),
        (None, [X], "Give a dict"),
    ]:
        with pytest.raises(sard.InputError, match=message):
            session.run(names, feeds)
    with pytest.raises(sard.InputError, match=r"backend: got 'gpu'.*'cpu', 'reference'"):
        sard.Session(mlp, backend="gpu")
    with pytest.raises(sard.InputError, match=r"threads: got 1\.5"):
        sard.Session(mlp, threads=1.5)
    with pytest.raises(sard.FileError, match="missing"):
        sard.Session("missing.onnx")
    with pytest.raises(sard.LimitError):
        sard.Session(mlp, limits=sard.Limits(max_memory=4)).run(None, {"x": X})


def test_forgets_its_inputs(mlp):
    session, x = sard.Session(mlp), X.copy()
    session.run(None, {"x": x})
    held = weakref.ref(x)
    del x
    assert held() is None
    with pytest.raises(sard.InputError, match="missing"):
        session.run(None, {})


def test_an_initializer_that_is_an_input_can_be_fed(mlp):
    mlp.graph.inputs.append(ValueInfo("w", ValueType("float", [3, 2])))
    session = sard.Session(mlp)
    assert session.run(None, {"x": X, "w": [[1, 0]] * 3})[0].tolist() == [[2, 0], [15, 0]]
    assert session.run(None, {"x": X})[0].tolist() == Y


@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_outputs_belong_to_the_caller(backend):
    g = sard.GraphBuilder("aliases", 21)
    x = g.input("x", "float", ["rows", 3])
    negated = g.Neg(x)
    for value in (g.Identity(x), g.Identity(X), g.Shape(x), negated, g.Flatten(negated)):
        g.output(value)
    session, x = sard.Session(g.build(), backend=backend), X.copy()
    want = [X.tolist(), X.tolist(), [2, 3], (-X).tolist(), (-X).tolist()]
    for _ in range(3):
        for output, wanted in zip(session.run(None, {"x": x}), want, strict=True):
            assert output.tolist() == wanted
            output[...] = 0
        del output
    kept = session.run(None, {"x": x})
    session.run(None, {"x": x + 1})
    del session
    gc.collect()
    assert [output.tolist() for output in kept] == want


def test_writes_into_an_attached_array(mlp):
    session, y = sard.Session(mlp), np.zeros((2, 2), np.float32)
    session.attach_output("y", y)
    assert session.run(None, {"x": X})[0] is y
    assert y.tolist() == Y
    with pytest.raises(sard.InputError, match="attached"):
        session.run(None, {"x": X[:1]})
    for wrong in (y.T, np.broadcast_to(y, (2, 2)), y.astype(np.float64), [0.0]):
        with pytest.raises(sard.InputError):
            session.attach_output("y", wrong)


def test_threads_may_share_a_session_or_clone_it(mlp):
    session = sard.Session(mlp)

    def work(rows):
        mine = session.clone() if rows % 2 else session
        x = np.full((rows, 3), rows, np.float32)
        return all((mine.run(None, {"x": x})[0] == 2 * rows).all() for _ in range(200))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(1, 7)))


@pytest.mark.parametrize("type", ["float", "bool", "uint16", "complex64", "bfloat16", "float8e5m2"])
def test_dlpack_shares_memory(type):
    x = X.astype(ElementType.of(type).dtype)
    y = sard.from_dlpack(sard.to_dlpack(x))
    assert (y.dtype, y.tolist()) == (x.dtype, x.tolist())
    assert np.shares_memory(x, y)


def test_dlpack_agrees_with_numpy():
    assert np.from_dlpack(sard.to_dlpack(X)).tolist() == X.tolist()
    assert sard.from_dlpack(X.T[::-1]).tolist() == X.T[::-1].tolist()
    assert not np.from_dlpack(sard.to_dlpack(np.frombuffer(b"abcd", np.int8))).flags.writeable
    with pytest.raises(sard.InputError, match="8 bits"):
        sard.to_dlpack(np.zeros(2, ElementType.INT4.dtype))


def test_memory_stays_flat(mlp, tmp_path):
    mlp.save(tmp_path / "mlp.onnx")
    script = """if True:
        import numpy, sard
        def work(loads, runs):
            for _ in range(loads):
                model = sard.load("mlp.onnx")
                model.graph.name = "unpacked"
                session = sard.Session(model, threads=1)
            for _ in range(runs):
                session.run(None, {"x": numpy.ones((2, 3), "float32")})
            return int(open("/proc/self/statm").read().split()[1])
        print(-work(100, 1000) + work(1000, 100_000))
    """
    pages = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    assert int(pages) < 100


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_runs(mlp, tmp_path):
    mlp.save(tmp_path / "mlp.onnx")
    script = """if True:
        import sard, threading
        session, started = sard.Session("mlp.onnx"), threading.Event()
        def serve():
            while session.run(None, {"x": [[1, 2, 3]]}):
                started.set()
        threading.Thread(target=serve, daemon=True).start()
        assert started.wait(60)
    """
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
