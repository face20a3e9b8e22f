"""Print the Python packages that building and an extra need, by default the tests'."""

import sys
import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = settings["project"]
needed = settings["build-system"]["requires"] + project["dependencies"]
extra = sys.argv[1] if len(sys.argv) > 1 else "test"
print(*needed, *project["optional-dependencies"][extra], sep="\n")
