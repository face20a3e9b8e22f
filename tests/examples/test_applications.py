"""The light ones among bench/applications.py."""

import subprocess
import sys

import pytest
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError
from sard_command import ROOT


@pytest.mark.parametrize("name", ["magika", "piper-tts"])
def test_an_application_gives_the_same_answers_on_both_engines(name, tmp_path):
    if name == "piper-tts":
        try:
            voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
            hf_hub_download("rhasspy/piper-voices", voice)
        except LocalEntryNotFoundError:
            pytest.skip("the voice is not cached, and Hugging Face cannot be reached")
    words = [sys.executable, ROOT / "bench" / "applications.py", name, "--folder", tmp_path]
    done = subprocess.run(words, capture_output=True, text=True)
    assert f"| {name} | yes |" in done.stdout, done.stdout + done.stderr
