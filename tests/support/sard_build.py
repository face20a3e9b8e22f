"""The CMake build under test, and a way to run the tools that work on it."""

import os
import re
import subprocess
from pathlib import Path

from sard_command import ROOT

BUILD = (ROOT / os.environ.get("SARD_BUILD", "build/test")).resolve()


def run(*command, cwd=None, **variables):
    """Its stdout. It cannot find the build's module or library by the environment."""
    hidden = ("PYTHONPATH", "LD_LIBRARY_PATH")
    environment = {k: v for k, v in os.environ.items() if k not in hidden} | variables
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shared_libraries(binary):
    """Where the loader finds each library that `binary` needs, by name."""
    listing = run("ldd", binary)
    assert "not found" not in listing
    return {name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (\S+)", listing)}
