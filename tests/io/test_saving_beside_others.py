"""A save damages no other model, and tidies up after saves that were killed."""

import fcntl
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard

TEXT = '<ir_version: 10, opset_import: ["": 21]> g () => (y) { y = Add(a, b) }'


def model_of(value: int) -> sard.Model:
    """Its answer is twice the value only if graph and data belong together."""
    model = sard.Model.from_text(TEXT)
    for name, size in (("a", 1), ("b", 30_000)):
        model.graph.initializers.append(sard.StoredTensor(np.full(size, value, "f"), name))
    return model


def save(path: Path, value: int) -> None:
    model_of(value).save(path, weights="external")


def value_in(path: Path) -> int:
    a, b = (int(tensor.numpy()[-1]) for tensor in sard.load(path).graph.initializers)
    assert a == b
    return a


def names(folder: Path) -> list[str]:
    return sorted(os.listdir(folder))


@pytest.mark.parametrize("name", ["backup.onnx", "m.onnx.bak", "old"])
@pytest.mark.parametrize("link", [False, True])
def test_a_copy_keeps_its_data(tmp_path: Path, name: str, link: bool) -> None:
    path, copy = tmp_path / "m.onnx", tmp_path / name
    save(path, 1)
    (os.link if link else shutil.copy)(path, copy)
    for value in (2, 3, 4):
        save(path, value)
        assert (value_in(copy), value_in(path)) == (1, value)
    assert names(tmp_path) == sorted([name, "m.onnx", "m.onnx.data", "m.onnx.1.data"])
    assert onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[1])[0] == 4


def test_a_link_to_the_model_follows_it(tmp_path: Path) -> None:
    save(tmp_path / "m.onnx", 1)
    (tmp_path / "latest.onnx").symlink_to("m.onnx")
    save(tmp_path / "m.onnx", 2)
    assert value_in(tmp_path / "latest.onnx") == 2
    assert names(tmp_path) == ["latest.onnx", "m.onnx", "m.onnx.data"]


def test_a_copy_that_was_kept_elsewhere_is_refused_with_newer_data(tmp_path: Path) -> None:
    path = tmp_path / "m.onnx"
    save(path, 1)
    old = path.read_bytes()
    save(path, 2)
    path.write_bytes(old)
    with pytest.raises(sard.FileError, match=r'm\.onnx\.data" was saved with another model'):
        sard.Session(path)
    save(path, 1)
    assert path.read_bytes() == old


@pytest.mark.parametrize("location", ["m.onnx.data", "w.bin", "parts/w.npy"])
def test_the_data_of_a_model_is_not_written_over(tmp_path: Path, location: str) -> None:
    path, data = tmp_path / "m.onnx", tmp_path / location
    data.parent.mkdir(exist_ok=True)
    proto = onnx.load_from_string(model_of(1).to_bytes())
    onnx.save(proto, path, save_as_external_data=True, location=location)
    for write in (
        lambda: sard.load(path).save(data),
        lambda: model_of(2).save(data, weights="inside"),
        lambda: save(data, 2),
        lambda: sard.save_npy(data, np.zeros(3)),
    ):
        with pytest.raises(sard.FileError, match="holds the weights of"):
            write()
    assert value_in(path) == 1
    path.unlink()
    model_of(2).save(data)
    assert value_in(data) == 2


def test_data_from_another_folder_is_not_written_over(tmp_path: Path) -> None:
    save(tmp_path / "m.onnx", 1)
    content = (tmp_path / "m.onnx").read_bytes()
    (tmp_path / "m.onnx").unlink()
    with pytest.raises(sard.FileError, match="holds the weights of"):
        sard.load(content, external_data_folder=tmp_path).save(tmp_path / "m.onnx.data")


def test_saves_and_loads_at_once_see_whole_models(tmp_path: Path) -> None:
    path = tmp_path / "m.onnx"
    save(path, 0)

    def work(value: int) -> None:
        for _ in range(15):
            save(path, value)
            assert value_in(path) in range(4)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert names(tmp_path) == ["m.onnx", "m.onnx.data"]


def test_leftovers_go_unless_they_are_in_use(tmp_path: Path) -> None:
    stale = ["sard-1-0.tmp", "sard-1-1.tmp.data", "sard-7-0.tmp.lock"]
    others = ["sard-1-2.tmp", "sard-notes.tmp", "sard-1-0.tmp.txt"]
    for name in stale + others:
        (tmp_path / name).write_text("partial")
    proto = onnx.load_from_string(model_of(1).to_bytes())
    onnx.save(proto, tmp_path / "a.onnx", save_as_external_data=True, location="sard-2-0.tmp.data")
    with (tmp_path / others[0]).open() as being_written:
        fcntl.flock(being_written, fcntl.LOCK_EX)
        model_of(2).save(tmp_path / "b.onnx")
        assert names(tmp_path) == sorted([*others, "a.onnx", "b.onnx", "sard-2-0.tmp.data"])
    sard.load(tmp_path / "a.onnx").save(tmp_path / "a.onnx")
    assert names(tmp_path) == sorted([*others[1:], "a.onnx", "a.onnx.data", "b.onnx"])
    assert value_in(tmp_path / "a.onnx") == 1
