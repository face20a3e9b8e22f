"""Runs the sard command that is on the PATH."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DIGITS = ROOT / "examples" / "digits"


def sard(*arguments, status=0):
    """Its stdout or, if it is expected to fail, its stderr."""
    done = subprocess.run(["sard", *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout if status == 0 else done.stderr


def report(*arguments):
    return json.loads(sard(*arguments, "--json"))
