"""The wheel's `sard` script, which hands over to the real command.

It is outside the package so that the command does not wait for NumPy to load.
"""

import importlib.util
import os
import signal
import sys


def main() -> None:
    package = importlib.util.find_spec("sard")
    # An editable install has two folders: the sources, and what was built.
    for folder in (package and package.submodule_search_locations) or []:
        command = os.path.join(folder, "bin", "sard")
        if os.path.isfile(command):
            # Python ignores these, and the command would inherit that.
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
            os.execv(command, sys.argv)
    place = package.origin if package else "no package is found"
    sys.exit(f"sard: the package lacks bin/sard ({place}). Install it again, or check PYTHONPATH.")
