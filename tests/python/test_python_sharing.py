"""One session in several threads, and in several processes."""

import copy
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sard

HEADER = '<ir_version: 10, opset_import: ["": 21, "my": 1]>'
ONE = np.ones(2, np.float32)
COUNTER = f"{HEADER} g (float[n] x, float[n] s) => (y, t) {{ t = Add(s, x) y = Neg(t) }}".encode()


def calling(kernel, body="y = my.Call(x)", inputs="", **options):
    """A session whose runs call `kernel(x)`."""
    registry = sard.registry.copy()
    ports = {"inputs": [sard.Port("x", "T")], "outputs": [sard.Port("y", "T")]}
    constraints = [sard.TypeConstraint("T", sard.FLOAT_TYPES)]
    registry.register(
        sard.define_operator(
            "Call",
            "my",
            **ports,
            constraints=constraints,
            infer=lambda context: context.set_output(0, context.input(0)),
            kernel=lambda _, x: (kernel(x), x)[1],
        )
    )
    text = f"{HEADER} g (float[2] x {inputs}) => (y) {{ {body} }}"
    return sard.Session(text.encode(), registry=registry, **options)


def in_threads(session, count):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda i: session.run(None, {"x": i * ONE})[0], range(count)))


def test_threads_run_at_once():
    meeting = threading.Barrier(3, timeout=60)
    session = calling(lambda _: meeting.wait())
    for each in (session, session, session.clone()):
        assert [y.tolist() for y in in_threads(each, 3)] == [[0, 0], [1, 1], [2, 2]]
        each.release_memory()


def test_runs_that_overlap_draw_different_numbers():
    meeting = threading.Barrier(3, timeout=60)
    body = "t = my.Call(x) y = RandomUniformLike(t)"
    drawn = {y.tobytes() for y in in_threads(calling(lambda _: meeting.wait(), body, seed=5), 3)}
    assert len(drawn) == 3
    assert calling(id, body, seed=5).run(None, {"x": ONE})[0].tobytes() in drawn


class Held:
    """Keeps a run of zeros inside its kernel, for as long as the `with` lasts."""

    def __init__(self, *arguments, **options):
        self.inside, self.go = threading.Event(), threading.Event()
        self.session = calling(self.kernel, *arguments, **options)

    def kernel(self, x):
        if not x.any():
            self.inside.set()
            self.go.wait()

    def __enter__(self):
        self.run = ThreadPoolExecutor(1).submit(self.session.run, None, {"x": 0 * ONE})
        assert self.inside.wait(60)
        return self.session

    def __exit__(self, *_):
        self.go.set()
        assert self.run.result()[0].tolist() == [0, 0]


@pytest.mark.parametrize("cause", ["state", "limit", "attached"])
def test_threads_take_turns_where_they_must_and_a_deadline_ends_the_wait(cause):
    if cause == "state":
        held = Held("y = my.Call(x) t = Add(s, x)", ", float[2] s", state={"s": "t"})
    else:
        held = Held(limits=sard.Limits(max_memory=1 << 20 if cause == "limit" else None))
    if cause == "attached":
        held.session.attach_output("y", np.zeros_like(ONE))
    with held as session, pytest.raises(sard.CancelledError):
        session.run(None, {"x": ONE}, sard.CancelToken(0.05))


def test_one_run_is_not_disturbed_by_what_happens_to_another():
    with Held(limits=sard.Limits(max_rank=8)) as session:
        with pytest.raises(sard.CancelledError):
            session.run(None, {"x": ONE}, sard.CancelToken(0))
        with pytest.raises(sard.InputError):
            session.run(None, {})
        session.release_memory()
        assert session.run(None, {"x": ONE})[0].tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_has_the_lanes_that_its_parent_was_using():
    with Held() as session:
        if (child := os.fork()) == 0:
            try:
                with ThreadPoolExecutor(1) as pool:
                    os._exit(int(pool.submit(session.run, None, {"x": ONE}).result()[0].sum()))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2


def again(session):
    return pickle.loads(pickle.dumps(session))


def test_a_pickle_has_the_options(mlp, tmp_path):
    mlp.save(tmp_path / "m.onnx")
    for source in (mlp, mlp.to_bytes(), tmp_path / "m.onnx"):
        session = sard.Session(source, threads=3, outputs=iter(["h"]), dims={"batch": 1})
        for copied in (again(session), again(again(session.clone())), copy.deepcopy(session)):
            assert (copied.threads, copied.inputs) == (3, session.inputs)
            assert copied.run(["h"], {"x": [[1, -2, 3]]})[0].tolist() == [[2, -4]]


def test_a_pickle_has_the_state():
    session = sard.Session(COUNTER, state={"s": "t"})
    for expected in (-1, -2):
        copied = again(again(session))
        for each in (copied, session):
            assert [y.tolist() for y in each.run(None, {"x": ONE})] == [[expected] * 2]
    session.reset_state()
    assert again(session).run(None, {"x": ONE[:1]})[0].tolist() == [-1]


def folded():
    """Its weight is folded with a scale, so a session does not keep it as it was."""
    random, g = np.random.default_rng(0), sard.GraphBuilder("g", 21)
    weights, scale = random.normal(size=(64, 64, 3, 3)), random.uniform(1, 2, (64, 1, 1))
    y = g.Conv(g.input("x", "float", [1, 64, 8, 8]), weights.astype(np.float32))
    g.output(g.Mul(y, scale.astype(np.float32)), "y")
    return g.build()


@pytest.mark.parametrize("kind", [sard.Session, sard.InferenceSession])
def test_a_pickle_has_the_weights_that_the_session_was_made_with(kind, tmp_path):
    model, path = folded(), tmp_path / "m.onnx"
    feeds = model.random_inputs()
    model.save(path, weights="external")
    sessions = [kind(model.to_bytes()), kind(path), sard.Session(model)]
    (want,) = sessions[0].run(None, feeds)
    model.graph.initializers.clear()
    pickles = list(map(pickle.dumps, sessions))
    with open(tmp_path / "m.onnx.data", "r+b") as file:
        file.write(bytes(64))
    with pytest.raises(sard.FileError, match="has changed"):
        pickle.dumps(sessions[1])
    path.unlink()
    for content in pickles:
        np.testing.assert_array_equal(pickle.loads(content).run(None, feeds)[0], want)


def test_a_session_that_has_all_its_weights_needs_no_file(mlp, tmp_path):
    mlp.save(tmp_path / "m.onnx")
    session = sard.Session(tmp_path / "m.onnx", input_shapes={"x": [1, 3]})
    onnx.save(
        onnx.parser.parse_model(f"{HEADER} g (float x) => (float x) {{}}"), tmp_path / "m.onnx"
    )
    assert again(session).run(None, {"x": [[1, 2, 3]]})[0].tolist() == [[2, 4]]


def test_a_registry_of_its_own_is_not_pickled():
    with pytest.raises(sard.UnsupportedError, match="registry"):
        pickle.dumps(calling(id))
