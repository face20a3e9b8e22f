"""Putting sard behind `import onnxruntime`, with the real one installed and without it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import sard

SWITCH = "-m", "sard.onnxruntime"
APP = """
import importlib.metadata, importlib.util, multiprocessing, subprocess, sys
import onnxruntime, sard
from onnxruntime.capi._pybind_state import InvalidArgument
from onnxruntime.capi.onnxruntime_inference_collection import InferenceSession

def work(session):
    assert onnxruntime.InferenceSession is InferenceSession is sard.InferenceSession
    return session.run(None, {"x": [[1, 2, 3]]})[0].tolist()

if __name__ == "__main__":
    assert importlib.util.find_spec("onnxruntime").origin == onnxruntime.__file__
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    assert onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument is InvalidArgument
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        print(pool.apply(work, [InferenceSession("mlp.onnx")]), sys.argv[2:])
"""


def python(*words, cwd, status=0, **environment):
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"} | environment
    done = subprocess.run(
        [sys.executable, *words], cwd=cwd, capture_output=True, text=True, env=environment
    )
    assert done.returncode == status, done.stdout + done.stderr
    return (done.stderr if status else done.stdout).strip()


@pytest.fixture
def folder(mlp, tmp_path):
    mlp.save(tmp_path / "mlp.onnx")
    (tmp_path / "app.py").write_text(APP)
    return tmp_path


@pytest.mark.parametrize(
    "words", [("app.py", "spawn"), ("app.py", "fork"), ("-m", "app", "forkserver")], ids=" ".join
)
def test_runs_a_program_and_its_children(words, folder):
    assert python(*SWITCH, *words, "-m", "--library", "--", cwd=folder) == (
        "[[2.0, 4.0]] ['-m', '--library', '--']"
    )


def test_install_reaches_spawned_children_that_never_call_it(folder):
    (folder / "work.py").write_text(APP)
    script = """if True:
        import sard.onnxruntime, multiprocessing
        sard.onnxruntime.install()
        sard.onnxruntime.install()
        import work
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(work.work, [work.InferenceSession("mlp.onnx")]))
    """
    assert python("-W", "error", "-c", script, cwd=folder) == "[[2.0, 4.0]]"


def test_works_without_the_real_one(folder):
    packages = folder / "packages"
    packages.mkdir()
    for path in [Path(sard.__file__).parent, *Path(np.__file__).parent.parent.glob("numpy*")]:
        (packages / path.name).symlink_to(path)
    alone = {"cwd": folder, "PYTHONPATH": str(packages)}
    assert "No module named 'onnxruntime'" in python("-S", "app.py", status=1, **alone)
    assert python("-S", *SWITCH, "app.py", "fork", **alone) == "[[2.0, 4.0]] []"


def test_a_script_sees_what_python_would_give_it(folder):
    (folder / "inner").mkdir()
    (folder / "inner/sibling.py").write_text("")
    (folder / "inner/main.py").write_text("""if True:
        import sibling, subprocess, sys
        assert sys.path[0].endswith("inner")
        child = "import onnxruntime; print(onnxruntime.InferenceSession.__module__[:4])"
        said = subprocess.check_output([sys.executable, "-c", child], text=True)
        sys.exit(f"{__name__} {sys.argv[1:]} {said}")
    """)
    assert python(*SWITCH, "inner/main.py", "-h", cwd=folder, status=1) == "__main__ ['-h'] sard"
    assert "no script 'absent.py'" in python(*SWITCH, "absent.py", cwd=folder, status=2)


def test_comes_before_a_copy_that_lies_beside_the_script(folder):
    (folder / "onnxruntime").mkdir()
    (folder / "onnxruntime/__init__.py").write_text("raise SystemExit('the copy')")
    assert python(*SWITCH, "app.py", "spawn", cwd=folder) == "[[2.0, 4.0]] []"


def test_another_python_that_has_no_sard_gets_its_own(folder):
    (folder / "onnxruntime.py").write_text("name = 'its own'")
    alias = Path(sard.__file__).parent / "onnxruntime" / "alias"
    words = "-S", "-P", "-c", "import onnxruntime; print(onnxruntime.name)"
    assert python(*words, cwd=folder, PYTHONPATH=f"{alias}:{folder}") == "its own"


def test_importing_sard_changes_nothing_and_a_late_install_warns(folder):
    script = """if True:
        import warnings, sard.onnxruntime, onnxruntime as real
        with warnings.catch_warnings(record=True) as said:
            sard.onnxruntime.install()
        import onnxruntime
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        print([x.InferenceSession is sard.InferenceSession for x in (real, onnxruntime)], len(said))
    """
    assert python("-c", script, cwd=folder) == "[False, True] 1"


def test_the_offline_tools_come_from_the_real_one(folder):
    (folder / "tools.py").write_text("""if True:
        import sys, numpy as np, onnxruntime, sard
        from onnxruntime import quantization as q

        class Data(q.CalibrationDataReader):
            feeds = iter([{"x": np.float32([[1, 2, 3]])}])
            def get_next(self):
                return next(self.feeds, None)

        q.quant_pre_process("mlp.onnx", "ready.onnx", skip_symbolic_shape=True)
        q.quantize_static("ready.onnx", "int8.onnx", Data())
        assert "onnxruntime_pybind11_state.cpython" not in open("/proc/self/maps").read()
        from onnxruntime.capi._pybind_state import quantize_matmul_4bits
        assert onnxruntime.InferenceSession is sard.InferenceSession
        assert onnxruntime.capi.onnxruntime_pybind11_state.OrtValue is sard.OrtValue
        (y,) = onnxruntime.InferenceSession("int8.onnx").run(None, {"x": [[1, 2, 3]]})
        print(y.round().tolist(), quantize_matmul_4bits.__name__)
    """)
    assert python(*SWITCH, "tools.py", cwd=folder) == "[[2.0, 4.0]] quantize_matmul_4bits"
