"""Sard beside onnx and ONNX Runtime, and in their place."""

import dataclasses
import itertools
import subprocess
import sys
import unittest

import numpy as np
import onnx
import onnxruntime
import pytest

import sard
import sard.backend

X = np.array([[1, -2, 3]], np.float32)


def python(*words, cwd):
    done = subprocess.run([sys.executable, *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("order", list(itertools.permutations(["onnx", "onnxruntime", "sard"])))
def test_imports_in_any_order(order, mlp, tmp_path):
    mlp.save(tmp_path / "mlp.onnx")
    script = f"""if True:
        import {", ".join(order)}
        onnxruntime.disable_telemetry_events()
        onnx.checker.check_model("mlp.onnx", full_check=True)
        for engine in (onnxruntime, sard):
            print(engine.InferenceSession("mlp.onnx").run(None, dict(x=[[1.0, 2.0, 3.0]]))[0])
    """
    assert python("-c", script, cwd=tmp_path) == "[[2. 4.]]\n[[2. 4.]]"


def test_a_first_session_imports_nothing(mlp, tmp_path):
    mlp.save(tmp_path / "mlp.onnx")
    script = """if True:
        import sard, sys
        before = set(sys.modules) - {"onnx", "onnxruntime", "ml_dtypes"}
        sard.Session("mlp.onnx").run(None, {"x": sys.modules["numpy"].ones((1, 3), "float32")})
        print(sorted(set(sys.modules) - before))
    """
    assert python("-c", script, cwd=tmp_path) == "[]"


def test_inference_session_answers_as_onnx_runtime_does(mlp):
    mlp.metadata["author"], mlp.doc, mlp.model_version = "me", "A model.", 3
    items = sard.ValueType.sequence(sard.ValueType.map("int64", sard.ValueType("float", [])))
    mlp.graph.inputs.append(sard.ValueInfo("w", sard.ValueType("float", [3, 2])))
    labels = {"classlabels_int64s": [7, 8]}
    mlp.graph.nodes.append(sard.Node("ZipMap", ["y"], ["z"], labels, domain="ai.onnx.ml"))
    mlp.graph.outputs.append(sard.ValueInfo("z", items))
    mlp.opsets.append(sard.Opset("ai.onnx.ml", 1))
    answers = []
    for ort in (onnxruntime, sard):
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
        session = ort.InferenceSession(mlp.to_bytes(), options, providers=["CPUExecutionProvider"])
        values = session.get_inputs() + session.get_outputs()
        values += session.get_overridable_initializers()
        meta = session.get_modelmeta()
        answers.append(
            [
                [(value.name, value.type, value.shape) for value in values],
                [getattr(meta, field.name) for field in dataclasses.fields(sard.ModelMetadata)],
                session.run(output_names=["z"], input_feed={"x": X}),
                session.get_providers(),
            ]
        )
    assert answers[1] == answers[0]


def test_inference_session_options(mlp, tmp_path):
    options = sard.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.add_free_dimension_override_by_name("batch", 2)
    options.add_free_dimension_override_by_name("absent", 2)
    with pytest.warns(UserWarning, match="CUDA"):
        session = sard.InferenceSession(mlp.to_bytes(), options, [("CUDAExecutionProvider", {})])
    assert session.get_inputs()[0].shape == [2, 3]
    assert sard.verify(mlp, sard.load(tmp_path / "optimized.onnx"))


def test_backend_runs_models_and_nodes(mlp):
    proto = onnx.load_from_string(mlp.to_bytes())
    for inputs in ([X], X, {"x": X}):
        assert sard.backend.prepare(proto).run(inputs)["y"].tolist() == [[2, 0]]
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"], doc_string="long" * 100)
    assert sard.backend.run_node(node, [X, np.float32(0)])[0].tolist() == [[0, -2, 0]]
    old = onnx.helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert sard.backend.run_node(old, [X], opset_version=6)[0].tolist() == [[1, 0, 3]]
    assert sard.backend.is_compatible(proto)
    assert not sard.backend.is_compatible(proto, "CUDA")


def test_backend_suits_the_runner_of_onnx():
    from onnx.backend.test import BackendTest

    cases = BackendTest(sard.backend).test_cases["OnnxBackendNodeModelTest"]
    result = unittest.TestResult()
    for name in ("test_add_cpu", "test_identity_opt_cpu", "test_sequence_insert_at_back_cpu"):
        cases(name).run(result)
    assert (result.testsRun, result.errors + result.failures + result.skipped) == (3, [])
