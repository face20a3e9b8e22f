"""Sard beside onnx and ONNX Runtime, and as a back end of onnx."""

import itertools
import subprocess
import sys
import unittest

import numpy as np
import onnx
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
