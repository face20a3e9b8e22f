"""What the commands that are written in Python share."""

from __future__ import annotations

import importlib.util
import re
import sys
from collections.abc import Iterable, Mapping


def lacks_extra(extra: str, packages: Iterable[str]) -> bool:
    """If so, it tells the user what to install."""
    missing = [name for name in packages if not importlib.util.find_spec(name)]
    if missing:
        remedy = f"Run: pip install {' '.join(missing)}"
        print(f"error: {extra} needs {', '.join(missing)}. {remedy}", file=sys.stderr)
    return bool(missing)


def with_flags(message: str, flags: Mapping[str, str]) -> str:
    """Messages name options as Python does, in backticks. `flags` has those spelled otherwise."""
    return re.sub(
        r"`([a-z_]+)`", lambda name: flags.get(name[1], "--" + name[1].replace("_", "-")), message
    )
