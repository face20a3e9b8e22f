"""Saves that cannot finish, and files that cannot be read."""

import resource
import signal
import subprocess
import sys

import numpy as np
import pytest

import sard

TEXT = '<ir_version: 10, opset_import: ["": 21]> g () => (y) { y = ReduceMax(w) }'
SAVE = """if True:
    import signal, sys, sard
    signal.signal(signal.SIGXFSZ, getattr(signal, sys.argv[1]))
    try:
        sard.load("new/m.onnx").save("m.onnx", weights=sys.argv[2])
    except sard.FileError as error:
        sys.exit(str(error))
"""


def save(path, value, weights):
    model = sard.Model.from_text(TEXT)
    model.graph.initializers.append(sard.StoredTensor(np.full(5000, value, "f"), "w"))
    model.save(path, weights=weights)


def result(model):
    return sard.Session(model, backend="reference").run(None, {})[0].item()


@pytest.mark.parametrize("weights", ["inside", "external"])
@pytest.mark.parametrize("room", [10, 19_999])
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_old_model(tmp_path, weights, room, killed):
    (tmp_path / "new").mkdir()
    save(tmp_path / "new" / "m.onnx", 2, weights)
    save(tmp_path / "m.onnx", 1, weights)
    before = set(tmp_path.iterdir())

    def limit():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    words = [sys.executable, "-B", "-c", SAVE, "SIG_DFL" if killed else "SIG_IGN", weights]
    done = subprocess.run(words, cwd=tmp_path, preexec_fn=limit, capture_output=True, text=True)
    assert result(tmp_path / "m.onnx") == 1
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert "free space" in done.stderr
        assert set(tmp_path.iterdir()) == before
    save(tmp_path / "m.onnx", 3, weights)
    assert result(tmp_path / "m.onnx") == 3
    assert set(tmp_path.iterdir()) == before


def test_a_copy_refuses_what_a_late_read_does(tmp_path):
    for path, cause in [(tmp_path, "directory"), (tmp_path / "none", "No such file")]:
        with pytest.raises(sard.FileError, match=cause):
            sard.load(path, copy=True)
