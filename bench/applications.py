"""Runs ONNX Runtime's applications unchanged on both engines, and compares answers and times.

    python bench/applications.py [NAME ...] [--time]

It needs the `applications` extra. The first run downloads and exports the models. Text and integers
must be equal, and floats within 1e-3 of the largest value. With --time, each program runs three
times on each engine, in turns. "First" is from the start of the process to its first answer, and
"again" is the same task once more. The exit status is 1 if an application fails or disagrees.
"""

import argparse
import multiprocessing
import os
import pickle
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import application_programs
import numpy as np
from application_programs import PROGRAMS, Answers
from hub import RATIO, TOLERANCE, largest_error, spectral_error

LAUNCHERS = {"onnxruntime": [], "sard": ["-m", "sard.onnxruntime"]}


class Outcome(NamedTuple):
    answers: Answers
    first_seconds: float
    again_seconds: list[float]


def prepare(name: str, folder: Path) -> None:
    """In a process of its own, which takes PyTorch's threads and memory with it."""
    for needed in PROGRAMS[name][1]:
        if not (folder / needed).exists():
            maker = multiprocessing.Process(
                target=application_programs.prepare, args=(needed, folder)
            )
            maker.start()
            maker.join()
            if maker.exitcode:
                raise RuntimeError(f"{needed} could not be made")


def run(name: str, engine: str, folder: Path, repeats: int) -> Outcome:
    with tempfile.NamedTemporaryFile() as result:
        program = [application_programs.__file__, name, str(folder), result.name, str(repeats)]
        start = time.monotonic()
        done = subprocess.run(
            [sys.executable, *LAUNCHERS[engine], *program], capture_output=True, text=True
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            raise RuntimeError(f"it fails on {engine}")
        used, answers, answered_at, seconds = pickle.load(result)
    if used != engine:
        raise RuntimeError(f"it ran on {used}, and not on {engine}")
    return Outcome(answers, answered_at - start, seconds)


def compare(got: Answers, want: Answers) -> tuple[bool, str]:
    """Whether they agree, and by what measure."""
    if "nudged" in want:
        # Kokoro amplifies rounding, so the yardstick is how far a last bit moves ONNX Runtime.
        ours, theirs = (
            spectral_error([x], [want["plain"]]) for x in (got["plain"], want["nudged"])
        )
        agrees = got["plain"].shape == want["plain"].shape and ours <= RATIO * theirs
        return agrees, f"spectra {ours:.2f}, its own {theirs:.2f}"
    floats = [key for key, x in want.items() if isinstance(x, np.ndarray) and x.dtype.kind == "f"]
    for key in want.keys() - floats:
        if not np.array_equal(got[key], want[key]):
            return False, f"{key} is {got[key]!r}, and not {want[key]!r}"
    if not floats:
        return True, "equal"
    error = largest_error([got[key] for key in floats], [want[key] for key in floats])
    return error <= TOLERANCE, f"{error:.0e}"


def measure(name: str, folder: Path, timed: bool) -> tuple[bool, list[str]]:
    prepare(name, folder)
    agrees, how = compare(*(run(name, x, folder, 0).answers for x in ("sard", "onnxruntime")))
    cells = [how]
    if timed:  # The runs above have downloaded the files and read them into the cache.
        rounds = [[run(name, x, folder, 3) for x in ("sard", "onnxruntime")] for _ in range(3)]
        engines = list(zip(*rounds, strict=True))
        first = [statistics.median(x.first_seconds for x in runs) for runs in engines]
        again = [statistics.median(s for x in runs for s in x.again_seconds) for runs in engines]
        cells += [f"{seconds:.3f}" for seconds in first + again]
    return agrees, cells


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PROGRAMS), help=", ".join(PROGRAMS))
    parser.add_argument("--time", action="store_true")
    cache = Path.home() / ".cache" / "sard" / "applications"
    parser.add_argument("--folder", type=Path, default=cache, help="where exported models are kept")
    args = parser.parse_args()
    if not set(args.names) <= set(PROGRAMS):
        parser.error(f"choose among {', '.join(PROGRAMS)}")
    args.folder.mkdir(parents=True, exist_ok=True)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"

    columns = ["Application", "Agrees", "Difference"]
    if args.time:
        columns += [f"{when}, {x} (s)" for when in ("First", "Again") for x in ("sard", "ORT")]
    print(f"| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    verdicts = []
    for name in args.names:
        try:
            agrees, cells = measure(name, args.folder, args.time)
        except RuntimeError as error:
            agrees, cells = False, [str(error)]
        print(f"| {name} | {'yes' if agrees else 'NO'} | {' | '.join(cells)} |", flush=True)
        verdicts.append(agrees)
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
