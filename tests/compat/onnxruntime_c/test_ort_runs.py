"""Runs, with arrays, in the background and with bindings, alike in both libraries."""

import ctypes as c
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from ort_client import FAIL, HANDLE, INT, QUIET, SIZE, TEXT, Status, at, floats

TWO = "g (float[n] x) => (float[n] y, float[n] z) { y = Neg(x) z = Add(x, x) }"
COUNT = """g (int64 trips, float[1] start) => (float[1] y) {
    y = Loop(trips, , start) <body = step (int64 i, bool on, float[1] x)
            => (bool go, float[1] next) {
        go = Identity(on)
        one = Constant<value = float[1] {1}>()
        next = Add(x, one)
    }>
}"""
ENDLESS = {"trips": np.array(2**62), "start": floats(0)}
SHORT = {"trips": np.array(3), "start": floats(0)}
CALLBACK = c.CFUNCTYPE(None, HANDLE, HANDLE, SIZE, HANDLE)
PATIENCE = 120  # Seconds, after which a test fails rather than hang.


def test_any_outputs_in_any_order_and_they_last(api):
    session = api.session(TWO)
    kept = api.run_for_values(session, {"x": floats(1, 2)}, ["z", "y"])
    assert api.run(session, {"x": floats(5, 6)}, ["z"]) == [[10, 12]]
    assert api.run(session, {"x": floats()}, ["y"]) == [[]]
    api.release(Session=session)
    assert list(map(api.take, kept)) == [[2, 4], [-1, -2]]


def test_an_output_of_the_callers_is_written_once(api):
    session, y = api.session(TWO), floats(0, 0)
    assert api.run(session, {"x": floats(1, 2)}, {"y": y, "z": None}) == [[-1, -2], [2, 4]]
    assert api.run(session, {"x": floats(3, 4)}, ["y"]) == [[-3, -4]]
    assert y.tolist() == [-1, -2]


def test_an_output_may_lie_over_any_input(ours):
    reverse = """g (float[4] x, seq(float[]) items) => (float[4] y, float[4] z)
        <int64[4] order = {3, 2, 1, 0}, int64 first = {0}> {
        item = SequenceAt(items, first)
        y = Gather(item, order)
        z = Gather(x, order)
    }"""
    x, item = floats(1, 2, 3, 4), floats(5, 6, 7, 8)
    ours.run(ours.session(reverse), {"x": x, "items": [item]}, {"y": item, "z": x})
    assert (x.tolist(), item.tolist()) == ([4, 3, 2, 1], [8, 7, 6, 5])
    ours.run(ours.session(TWO), {"x": x}, {"y": x, "z": item})
    assert (x.tolist(), item.tolist()) == ([-4, -3, -2, -1], [8, 6, 4, 2])


def test_a_cache_that_is_both_past_and_present(ours, theirs):
    """As onnxruntime-genai holds it: one buffer, of the greatest length."""
    attention = """g (float[1, n, 16] q, float[1, n, 8] k, float[1, n, 8] v,
            float[1, 1, past, 8] keys, float[1, 1, past, 8] values, int32[1] last, int32 total)
        => (float[1, n, 16] y, float[1, 1, all, 8] new_keys, float[1, 1, all, 8] new_values) {
        y, new_keys, new_values = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1>(q, k, v, keys, values, last, total)
    }"""

    def generate(api):
        session, random, total = api.session(attention), np.random.default_rng(0), 0
        caches = np.zeros((2, 1, 1, 6, 8), np.float32)
        keys, values = map(api.value, caches)
        for count in (3, 1, 1):
            total += count
            q, k, v = (random.standard_normal((1, count, w), np.float32) for w in (16, 8, 8))
            lengths = {"last": np.int32([total - 1]), "total": np.array(total, np.int32)}
            feeds = {"q": q, "k": k, "v": v, "keys": keys, "values": values, **lengths}
            outputs = {"y": None, "new_keys": keys, "new_values": values}
            yield api.take(api.run_for_values(session, feeds, outputs)[0])
        yield caches

    for got, expected in zip(generate(ours), generate(theirs), strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)


def test_a_scalar_may_have_the_shape_of_one_element(api):
    session = api.session("g (float[n] x, float scale) => (float[n] y) { y = Mul(x, scale) }")
    assert api.run(session, {"x": floats(1, 2), "scale": floats(3)}, ["y"]) == [[3, 6]]


@pytest.mark.parametrize(
    ("feeds", "outputs"),
    [
        ({}, ["y"]),
        ({"x": floats(1), "other": floats(1)}, ["y"]),
        ({"x": np.array([1])}, ["y"]),
        ({"x": np.ones((1, 1), np.float32)}, ["y"]),
        ({"x": floats(1)}, []),
        ({"x": floats(1)}, ["y", "other"]),
        ({"x": floats(1)}, {"z": None, "y": floats(0, 0)}),
        ({"x": floats(1)}, {"y": np.array([0])}),
        ({"x": floats(1)}, {"y": np.array(["text"])}),
    ],
)
def test_a_wrong_run_fails_and_harms_no_later_one(api, feeds, outputs):
    session, arguments = api.session(TWO), api.run_arguments(feeds, outputs)
    before = list(arguments[-1])
    with pytest.raises(Status):
        api.Run(session, None, *arguments)
    assert list(arguments[-1]) == before
    assert api.run(session, {"x": floats(1, 2, 3)}, ["y"]) == [[-1, -2, -3]]


def test_run_options(api):
    options = api.CreateRunOptions(HANDLE)
    api.RunOptionsSetRunTag(options, "mine")
    api.RunOptionsSetRunLogSeverityLevel(options, QUIET)
    api.RunOptionsSetRunLogVerbosityLevel(options, 2)
    api.AddRunConfigEntry(options, "memory.enable_memory_arena_shrinkage", "cpu:0")
    with pytest.raises(Status):
        api.AddRunConfigEntry(options, "", "of no key")
    assert api.RunOptionsGetRunTag(options, TEXT) == "mine"
    assert api.RunOptionsGetRunLogSeverityLevel(options, INT) == QUIET
    assert api.RunOptionsGetRunLogVerbosityLevel(options, INT) == 2
    assert api.plain(TEXT, "GetRunConfigEntry", options, "memory.enable_memory_arena_shrinkage")
    assert api.plain(TEXT, "GetRunConfigEntry", options, "other") is None
    assert api.run(api.session(TWO), {"x": floats(1)}, ["y"], options) == [[-1]]
    api.release(RunOptions=options)


def test_threads_share_a_session(api):
    session = api.session(TWO)

    def work(n):
        x = np.arange(n, dtype=np.float32)
        return all(api.run(session, {"x": x}, ["z"]) == [(2 * x).tolist()] for _ in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 9)))


def test_only_a_seed_makes_random_numbers_repeat(ours):
    def draws(attributes):
        graph = f"g () => (float[8] y) {{ y = RandomUniform<shape = [8]{attributes}>() }}"
        return [ours.run(ours.session(graph), {}, ["y"]) for _ in range(2)]

    first, second = draws(", seed = 1.0")
    assert first == second
    first, second = draws("")
    assert first != second


def threaded_session(api, model):
    options = api.CreateSessionOptions(HANDLE)
    api.SetIntraOpNumThreads(options, 3)
    api.AddSessionConfigEntry(options, "session.intra_op.allow_spinning", "0")
    return api.session(model, options)


def start(api, session, feeds, options=None, then=lambda: None):
    """Returns what waits for the outputs of a background run."""
    arguments, done = api.run_arguments(feeds, ["y"]), queue.Queue()

    @CALLBACK
    def callback(state, outputs, count, status):
        then()
        done.put((state, at(outputs, HANDLE, count), status))

    def wait():
        state, outputs, status = done.get(timeout=PATIENCE)
        assert state == 42 and len(outputs) == (0 if status else 1)
        api.check(status)
        return list(map(api.take, outputs))

    api.kept += [callback, arguments]
    api.RunAsync(session, options, *arguments, callback, 42)
    return wait


def test_terminate_stops_runs_until_it_is_taken_back(api):
    session, options = threaded_session(api, COUNT), api.CreateRunOptions(HANDLE)
    endless = start(api, session, ENDLESS, options)
    api.RunOptionsUnsetTerminate(options)  # This must not cut the run off from its flag.
    api.RunOptionsSetTerminate(options)
    for stopped in (endless, lambda: api.run(session, SHORT, ["y"], options)):
        with pytest.raises(Status, match="terminate flag") as error:
            stopped()
        assert error.value.code == FAIL
    api.RunOptionsUnsetTerminate(options)
    assert start(api, session, SHORT, options)() == [[3]]


def test_short_runs_pass_an_endless_one(ours):
    session, options = ours.session(COUNT), ours.CreateRunOptions(HANDLE)
    endless = start(ours, session, ENDLESS, options)
    try:
        assert start(ours, session, SHORT)() == [[3]]
        assert ours.run(session, SHORT, ["y"]) == [[3]]
    finally:
        ours.RunOptionsSetTerminate(options)
    with pytest.raises(Status, match="terminate flag"):
        endless()


def test_releasing_a_session_waits_for_its_background_runs(ours):
    session, ended = threaded_session(ours, TWO), []
    waits = [
        start(ours, session, {"x": floats(n)}, then=lambda: ended.append(1)) for n in range(20)
    ]
    ours.release(Session=session)
    assert len(ended) == 20
    assert [wait() for wait in waits] == [[[-n]] for n in range(20)]


def test_a_callback_may_release_its_session(ours):
    session = ours.session(TWO)
    wait = start(ours, session, {"x": floats(1)}, then=lambda: ours.release(Session=session))
    assert wait() == [[-1]]


def bound_outputs(api, binding):
    names, lengths, count = api.GetBoundOutputNames(binding, api.allocator, HANDLE, HANDLE, SIZE)
    values, count = api.GetBoundOutputValues(binding, api.allocator, HANDLE, SIZE)
    found = {}
    for length, value in zip(at(lengths, SIZE, count), at(values, HANDLE, count), strict=True):
        found[c.string_at(names, length).decode()] = value
        names += length
    return found


def test_a_binding(api):
    session, x, y = api.session(TWO), floats(1, 2), floats(0, 0)
    binding, options = api.CreateIoBinding(session, HANDLE), api.CreateRunOptions(HANDLE)
    value = api.value(x)
    api.BindInput(binding, "x", value)
    api.release(Value=value)
    api.BindOutputToDevice(binding, "z", api.cpu)
    api.BindOutput(binding, "y", api.value(y))
    api.SynchronizeBoundInputs(binding)
    api.RunWithBinding(session, options, binding)
    api.SynchronizeBoundOutputs(binding)
    outputs = bound_outputs(api, binding)
    assert [(name, api.read(x)) for name, x in outputs.items()] == [("z", [2, 4]), ("y", [-1, -2])]

    # The values that were fetched once show each later run.
    x[:] = 5, 6
    api.RunWithBinding(session, options, binding)
    assert (api.read(outputs["z"]), y.tolist()) == ([10, 12], [-5, -6])

    api.plain(None, "ClearBoundInputs", binding)
    with pytest.raises(Status):
        api.RunWithBinding(session, options, binding)
    api.plain(None, "ClearBoundOutputs", binding)
    assert bound_outputs(api, binding) == {}
    api.release(IoBinding=binding)


def test_a_bound_output_follows_the_shape_of_the_input(ours):
    session = ours.session(TWO)
    binding = ours.CreateIoBinding(session, HANDLE)
    ours.BindOutputToDevice(binding, "y", ours.cpu)
    for x in (floats(1), floats(2, 3)):
        ours.BindInput(binding, "x", ours.value(x))
        ours.RunWithBinding(session, None, binding)
        assert ours.take(bound_outputs(ours, binding)["y"]) == (-x).tolist()
