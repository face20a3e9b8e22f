import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from model_files import from_text
from PIL import Image
from sard_command import sard

GREYS = {"photos/a.png": 10, "photos/c/x=d.PNG": 20, "photos/e.png": 30}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = "g (uint8[1,1,h,w] x, uint8 k) => (uint8[1,1,h,w] y) { y = Add(x, k) }"
    onnx.save(from_text(graph), "m.onnx")
    np.save("k.npy", np.uint8(1))
    Path("photos/c").mkdir(parents=True)
    for name, grey in GREYS.items():
        Image.new("L", (grey, 2), grey).save(name)
    Path("photos/notes.txt").write_text("no image")
    Path("photos/._a.png").write_text("no image")


def run(*arguments):
    command = ["sard", "run", "m.onnx", "-i", "k=k.npy", "-i", "x=photos/", "--json", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, list(map(json.loads, done.stdout.splitlines())), done.stderr


def test_each_image_has_its_line_and_its_file():
    status, lines, errors = run("-o", "results")
    assert (status, errors) == (0, "")
    assert [(line["file"], line["outputs"][0]["max"] - 1) for line in lines] == [*GREYS.items()]
    for name, grey in GREYS.items():
        saved = np.load(name.replace("photos", "results") + ".npz")["y"]
        np.testing.assert_array_equal(saved, np.full((1, 1, 2, grey), grey + 1))
    text = sard("run", "m.onnx", "-i", "k=k.npy", "-i", "x=photos")
    assert [line for line in text.splitlines() if "photos" in line] == list(GREYS)


@pytest.mark.parametrize(
    ("name", "content"), [("b.png", b"\x89PNG\r\n"), ("b.jpg", b""), ("b.webp", b"RIFF")]
)
def test_a_bad_image_is_named(name, content):
    Path("photos", name).write_bytes(content)
    status, lines, errors = run()
    assert (status, len(lines)) == (1, 1)
    assert f'"photos/{name}"' in errors
    status, lines, errors = run("--skip-bad")
    assert (status, [line["file"] for line in lines]) == (0, list(GREYS))
    assert f'"photos/{name}"' in errors and "skipped 1 of 4" in errors


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--skip-bad", "--mean", "1,2"], 1, "--mean has 2 numbers"),
        (["-o", "out.npz"], 2, "-o takes a folder"),
        (["-o", "k.npy/results", "--skip-bad"], 1, "cannot make the folder"),
        (["-i", "photos/c"], 2, "only one -i"),
        (["-i", "x=photos/a.png"], 1, "given twice"),
    ],
)
def test_refusals(arguments, status, message):
    given, lines, errors = run(*arguments)
    assert (given, lines, errors.count(message)) == (status, [], 1)
