"""Print the Python packages that building and testing need, as pyproject.toml lists them."""

import tomllib
from pathlib import Path

settings = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
project = settings["project"]
needed = settings["build-system"]["requires"] + project["dependencies"]
print(*needed, *project["optional-dependencies"]["test"], sep="\n")
