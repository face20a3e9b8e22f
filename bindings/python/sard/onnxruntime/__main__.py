"""Runs a Python program unchanged, with sard behind `import onnxruntime`."""

import argparse
import importlib.util
import os
import runpy
import shutil
import sys

from ._alias import ALIAS, PACKAGE, install


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m sard.onnxruntime",
        "%(prog)s (SCRIPT | -m MODULE) [ARGUMENT ...]\n       %(prog)s --library",
        __doc__,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    add("--library", action="store_true", help="print the path of sard's libonnxruntime.so")
    add("words", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.library:
        library = os.path.join(PACKAGE, "lib", "libonnxruntime.so")
        if not os.path.exists(library):
            parser.exit(1, f"{library} is missing. Build all targets, or install sard again.\n")
        print(library)
    elif not arguments.words:
        parser.error("there is nothing to run. Give a script, or -m and a module.")
    else:
        run(parser, arguments.is_module, arguments.words)


def run(parser: argparse.ArgumentParser, is_module: bool, words: list[str]) -> None:
    target = words[0]
    if not is_module:
        if not os.path.exists(target):  # A command that pip has installed is a script too.
            target = shutil.which(target) or parser.error(
                f"there is no script {target!r}. Give its path, or -m and a module."
            )
        if not sys.flags.safe_path:  # `python -m` put the working folder there.
            sys.path[0] = os.path.dirname(os.path.realpath(target))
    install()
    # For the Python programs that this one starts.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [ALIAS, os.getenv("PYTHONPATH")]))
    sys.argv[:] = words
    if is_module:
        if not importlib.util.find_spec(target.partition(".")[0]):
            parser.error(f"there is no module {target!r}. Install it, or give a script's path.")
        names = runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        names = runpy.run_path(os.path.abspath(target), run_name="__main__")
    # Threads and exit handlers that outlive the script may still pickle its functions.
    vars(sys.modules["__main__"]).update(names)


if __name__ == "__main__":
    main()
