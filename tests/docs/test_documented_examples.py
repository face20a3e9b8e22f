"""Runs the `sh` and `python` examples of each page, in order, in a folder with small models."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from language_models import TURN, write_reciter
from sard_command import DIGITS, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def script_of(page):
    """One Python program, so that later examples see the names and files of earlier ones."""
    return "\n".join(
        code
        if language == "python"
        else f"__import__('subprocess').run(['bash', '-ec', {code!r}], check=True)"
        for language, code in EXAMPLE.findall(page.read_text())
    )


@pytest.mark.parametrize("page", [p for p in PAGES if script_of(p)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    for name in ("digits.onnx", "digit.png", "labels.txt"):
        shutil.copy(DIGITS / name, tmp_path)
    write_reciter(tmp_path / "chat-model", [*b"Fine.", TURN])
    (tmp_path / "page.py").write_text(script_of(page))
    # An example's `python` is the one that has sard's dependencies.
    folders = [os.path.dirname(program) for program in (shutil.which("sard"), sys.executable)]
    path = os.pathsep.join([*folders, os.environ["PATH"]])
    done = subprocess.run(
        [sys.executable, "page.py"],
        cwd=tmp_path,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "code", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_site_builds_with_no_broken_link_or_anchor(tmp_path):
    words = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    done = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "truncate_state" in (tmp_path / "reference/python.html").read_text()
    assert "sard_session_run" in (tmp_path / "source/include/sard/sard.h.html").read_text()
