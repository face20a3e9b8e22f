"""The Rust and Go bindings of ONNX Runtime give the same answers on sard's library."""

import shutil
import sys

import pytest
from sard_build import BUILD, run
from sard_command import ROOT

pytestmark = pytest.mark.packaging

LINTERS = {
    "rust": [
        ["cargo", "fmt", "--check"],
        ["cargo", "clippy", "--target-dir=.", "--", "-Dwarnings"],
    ],
    "go": [["gofmt", "-d", "."], ["go", "vet"]],
}


@pytest.mark.parametrize(("language", "tool"), [("rust", "cargo"), ("go", "go")])
def test_a_client_agrees_and_passes_its_linters(language, tool):
    if not shutil.which(tool):
        pytest.skip(f"{tool} is not installed")
    script = [sys.executable, ROOT / "bench" / "c_library.py"]
    table = run(*script, language, "--light", "--rounds=1", PYTHONPATH=BUILD / "python")
    assert "digits, 10 runs | within" in table
    for linter in LINTERS[language]:
        assert run(*linter, cwd=ROOT / "build" / "c_clients" / language) == ""
