"""A session owns its weights, and a model gives the ones that it was loaded with, or an error."""

import os
import pickle
import resource
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from sard_command import report

import sard

SIZE = 160
# A table, packed and plain weights, a scale that is folded, a subgraph's weight and a default.
TEXT = f"""<ir_version: 10, opset_import: ["": 21]>
g (int64[n] i, float[n, {SIZE}] x, bool go, float[1] shift) => (y) <float[1] shift = {{0}}> {{
  rows = Gather(table, i)
  turned = Transpose(w)
  a = MatMul(rows, turned)
  b = MatMul(x, v)
  sum = Sum(a, b, shift)
  y = If(go) <
    then_branch = t () => (p) {{ p = MatMul(sum, inner) }},
    else_branch = e () => (q) {{ m = ReduceMax(plain) q = Mul(sum, m) }}>
}}"""
FEEDS = {"i": np.int64([3, 150]), "x": np.ones((2, SIZE), "f"), "go": np.array(True)}
RUNS = [
    FEEDS,
    FEEDS | {"go": np.array(False)},
    FEEDS | {"i": np.int64([7])},  # These two need a second plan.
    FEEDS | {"shift": np.float32([2])},
]


def write(path: Path, seed: int, external: bool) -> Path:
    """Returns the file that has the weights."""
    rng = np.random.default_rng(seed)
    model = onnx.parser.parse_model(TEXT)
    branch = next(a.g for a in model.graph.node[-1].attribute if a.name == "then_branch")
    for name in ("table", "w", "v", "plain", "inner"):
        values = rng.integers(-3, 4 + seed, (SIZE, SIZE)).astype("f")
        graph = branch if name == "inner" else model.graph
        graph.initializer.append(numpy_helper.from_array(values, name))
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=external, location="w.bin")
    return path.with_name("w.bin") if external else path


def answers(session: sard.Session) -> list[list[float]]:
    return [session.run(None, feeds)[0].tolist() for feeds in RUNS]


def copy_with_old_date(other: Path, file: Path) -> None:
    status = file.stat()
    shutil.copyfile(other, file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))


Change = Callable[[Path, Path], object]
WRITES: dict[str, Change] = {
    "overwritten": shutil.copyfile,
    "overwritten, with the old date": copy_with_old_date,
    "emptied": lambda _, file: os.truncate(file, 0),
}
RENAMES: dict[str, Change] = {
    "replaced": os.replace,
    "deleted": lambda _, file: file.unlink(),
    "moved": lambda _, file: file.rename(file.with_name("moved")),
    "linked": lambda _, file: os.link(file, file.with_name("link")),
}


@pytest.mark.parametrize("change", WRITES | RENAMES)
@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize("backend", ["cpu", "reference"])
def test_nothing_that_happens_to_the_file_matters_to_a_session(
    tmp_path: Path, change: str, external: bool, backend: str
) -> None:
    path = tmp_path / "m.onnx"
    file, other = write(path, 0, external), write(tmp_path / "other/m.onnx", 1, external)
    expected = answers(sard.Session(onnx.load(path).SerializeToString(), backend="reference"))
    session = sard.Session(path, backend=backend)
    assert file not in [link.resolve() for link in Path("/proc/self/fd").iterdir()]
    (WRITES | RENAMES)[change](other, file)
    assert answers(session) == expected


@pytest.mark.parametrize("change", WRITES)
@pytest.mark.parametrize("external", [False, True])
def test_a_model_names_the_file_that_was_written_to(
    tmp_path: Path, change: str, external: bool
) -> None:
    path = tmp_path / "m.onnx"
    file, other = write(path, 0, external), write(tmp_path / "other/m.onnx", 1, external)
    model, copy = sard.load(path), sard.load(path, copy=True)
    expected = answers(sard.Session(path))
    assert report("info", path, "--copy") == report("info", path)
    WRITES[change](other, file)
    table = model.graph.initializers[1]
    uses: list[Callable[[], object]] = [
        lambda: sard.Session(model),
        table.numpy,
        lambda: bytes(table.data),
        lambda: pickle.dumps(model),
        model.to_bytes,
        lambda: model.save(tmp_path / "saved.onnx"),
        lambda: model.save(tmp_path / "saved.onnxtxt"),
    ]
    for use in uses:
        with pytest.raises(sard.FileError, match=f'{file.name}" has changed'):
            use()
    assert not list(tmp_path.glob("sa*"))
    assert answers(sard.Session(copy)) == expected


@pytest.mark.parametrize("change", RENAMES)
@pytest.mark.parametrize("external", [False, True])
def test_a_model_outlives_the_name_of_its_file(tmp_path: Path, change: str, external: bool) -> None:
    path = tmp_path / "m.onnx"
    file, other = write(path, 0, external), write(tmp_path / "other/m.onnx", 1, external)
    model, expected = sard.load(path), answers(sard.Session(path))
    RENAMES[change](other, file)
    assert answers(sard.Session(model)) == expected


@pytest.mark.parametrize("suffix", ["npy", "npz", "pb"])
def test_tensors_from_a_file_are_their_own(tmp_path: Path, suffix: str) -> None:
    path, values = tmp_path / f"t.{suffix}", np.arange(50_000, dtype="f")
    if suffix == "pb":
        onnx.save_tensor(numpy_helper.from_array(values), str(path))
    else:
        (np.save if suffix == "npy" else np.savez)(path, values)
    (loaded,) = sard.load_tensors(path).values()
    os.truncate(path, 0)
    np.testing.assert_array_equal(loaded, values)


def run_limited(code: str, limit: int, value: int, folder: Path) -> str:
    done = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=folder,
        preexec_fn=lambda: resource.setrlimit(limit, (value, value)),
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def sum_of(count: int) -> onnx.ModelProto:
    names = [f"w{i}" for i in range(count)]
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g () => (y) {{ s = Sum({", ".join(names)}) y = ReduceMax<keepdims = 0>(s) }}""")
    for name in names:
        model.graph.initializer.append(numpy_helper.from_array(np.ones(20_000, "f"), name))
    return model


def test_a_model_may_have_more_files_than_the_process_may_open(tmp_path: Path) -> None:
    path = tmp_path / "m.onnx"
    onnx.save(sum_of(100), path, save_as_external_data=True, all_tensors_to_one_file=False)
    code = """if True:
        import sard
        model = sard.load("m.onnx")
        print(sard.Session(model).run(None, {})[0])
        open("w99", "r+b").write(b"other")
        try:
            sard.Session(model)
        except sard.FileError as error:
            print('w99" has changed' in str(error))
    """
    assert run_limited(code, resource.RLIMIT_NOFILE, 40, tmp_path).split() == ["100.0", "True"]


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="A sanitizer needs all the address space.")
@pytest.mark.parametrize("copy", [False, True])
def test_far_data_needs_no_address_space(tmp_path: Path, copy: bool) -> None:
    model, offset = sum_of(1), 9 << 30
    weight = model.graph.initializer[0]
    with (tmp_path / "w.bin").open("wb") as file:
        file.seek(offset)
        file.write(weight.raw_data)
    onnx.external_data_helper.set_external_data(weight, "w.bin", offset)
    weight.ClearField("raw_data")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    code = f"import sard; print(sard.Session(sard.load('m.onnx', copy={copy})).run(None, {{}})[0])"
    assert run_limited(code, resource.RLIMIT_AS, 2 << 30, tmp_path) == "1.0"
