"""Holds every way of running a random graph to the graph as written."""

import numpy as np
import onnx
import onnxruntime

import sard
from random_graphs import bounds
from random_graphs.cases import ORDINARY

OPSETS = (11, 13, 17, 18, 23, 24)
# ONNX Runtime's functions are accurate only in absolute terms.
ONNXRUNTIME_SLACK = 1e-6


def fault_in(got, want, radius):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"is {got.dtype}{list(got.shape)}, not {want.dtype}{list(want.shape)}"
    with np.errstate(all="ignore"):
        wrong = bounds.distance(got, want) > radius
    wrong |= (radius == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
    if not wrong.any():
        return None
    at = tuple(int(i) for i in np.argwhere(wrong)[0])
    return f"has {got[at]!r} at {at}, not {want[at]!r} within {radius[at]:.3g}: {wrong.sum()} such"


def variants(case):
    """Pairs of a label and a session."""
    model = sard.load(case.model.SerializeToString())
    yield "reference", sard.Session(model, backend="reference", threads=1)
    yield "cpu", sard.Session(model, threads=case.draft.pick(1, 2, 16))
    optimized = model.copy()
    optimized.optimize()
    optimized.check()
    yield "optimize", sard.Session(optimized, backend="reference", threads=1)
    opset = case.draft.pick(*OPSETS)
    try:
        model.convert(opset=opset)
    except sard.UnsupportedError:
        return
    model.check()
    yield f"convert to {opset}", sard.Session(model, backend="reference", threads=1)
    model.optimize()
    yield f"convert to {opset}, optimize, cpu", sard.Session(model, threads=1)


def onnxruntime_session(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_reuse = False  # It would trust the names of sizes.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def faults_of_run(case, label, session, run, state):
    for name, got in zip(case.outputs, session.run(None, run.feeds), strict=True):
        if fault := fault_in(got, *state[name]):
            shapes = {name: array.shape for name, array in run.feeds.items()}
            yield f"{label}, on {run.kind} data of {shapes}: {name} {fault}"


def faults(case):
    states = [case.as_written(run.feeds) for run in case.runs]
    for label, session in variants(case):
        for run, state in zip(case.runs, states, strict=True):
            yield from faults_of_run(case, label, session, run, state)
    # ONNX Runtime skips casts to float16, and drops NaN in several operators.
    if case.draft.has_halves:
        return
    for run, state in zip(case.runs, states, strict=True):
        if run.kind in ORDINARY and all(np.isfinite(value).all() for value, _ in state.values()):
            state = case.as_written(run.feeds, ONNXRUNTIME_SLACK)
            yield from faults_of_run(
                case, "ONNX Runtime", onnxruntime_session(case.model), run, state
            )


def describe(case):
    graph = onnx.GraphProto()
    graph.CopyFrom(case.model.graph)
    for tensor in graph.initializer:
        if len(tensor.raw_data) > 32:
            tensor.ClearField("raw_data")
    return onnx.printer.to_text(graph)
