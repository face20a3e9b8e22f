"""Programs for ONNX Runtime's C library, unchanged on that and on sard's, as a Markdown table.

    python bench/c_library.py [rust] [go] [genai] [--genai-model FOLDER] [--light] [--rounds 3]

It builds the clients in c_clients/ with cargo and go, compares their answers, and times each
process from start to end. The exit status is 1 if any answers differ. `genai` needs the package
onnxruntime-genai, and a folder from its model builder.

A 4-bit model may round its activations to 8 bits, which each engine does in its own way, so texts
part where two tokens are nearly tied. Both engines then follow one text, and their scores are held
against ONNX Runtime's without that rounding. As in hub.py, sard's error may be 1.5 times its own.

The Rust and Go clients take a model, a number of threads and one of runs. They read a line for each
input, as "sizes: elements", and print the first output as JSON: [sizes, elements].
"""

import argparse
import filecmp
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

BENCH = Path(__file__).resolve().parent
CLIENTS = BENCH / "c_clients"
BUILT = BENCH.parent / "build" / "c_clients"
BUILD_COMMANDS = {
    "rust": ["cargo", "build", "--quiet", "--target-dir", "."],
    "go": ["go", "build", "-o", "debug/client"],
}
TOLERANCE = 1e-4  # Of the largest value.
RATIO = 1.5


class Case(NamedTuple):
    name: str
    command: list[str]
    stdin: str
    # From the answers of sard and of ONNX Runtime: whether they agree, and how closely.
    compare: Callable[["Case", Any, Any], tuple[bool, str]]
    # Where no variable switches libraries, the command that runs on sard.
    command_on_sard: list[str] | None = None


def library_in(package: str, pattern: str) -> Path:
    spec = importlib.util.find_spec(package)
    for folder in (spec and spec.submodule_search_locations) or []:
        for path in Path(folder).glob(pattern):
            return path.resolve()
    sys.exit(f"The package {package} is missing, or lacks {pattern}. Install it.")


def build(language: str) -> Path:
    """In a copy, so that the sources stay clean."""
    folder = shutil.copytree(CLIENTS / language, BUILT / language, dirs_exist_ok=True)
    subprocess.run(BUILD_COMMANDS[language], cwd=folder, check=True)
    return folder / "debug" / "client"


def compare_tensors(case: Case, ours: Any, theirs: Any) -> tuple[bool, str]:
    if ours[0] != theirs[0]:
        return False, f"shape {ours[0]}, not {theirs[0]}"
    error = np.abs(np.subtract(ours[1], theirs[1])).max() / np.abs(theirs[1]).max()
    return bool(error <= TOLERANCE), f"within {error:.0e}"


def compare_texts(case: Case, ours: Any, theirs: Any) -> tuple[bool, str]:
    if ours["tokens"] == theirs["tokens"]:
        return True, "the same text"

    def scores(on_sard: bool, entries: dict[str, str]) -> Any:
        request = json.dumps({"tokens": theirs["tokens"][:-1], "entries": entries})
        return np.array(run(case._replace(stdin=request), on_sard)[1]["scores"])

    exact = scores(False, {"mlas.qnbit.force_fp32": "1"})
    our_error, their_error = (np.sqrt(np.mean((scores(x, {}) - exact) ** 2)) for x in (True, False))
    same = np.argmin(np.equal(ours["tokens"], theirs["tokens"]))
    how = f"the same {same} tokens; scores err by {our_error:.3f}, its own by {their_error:.3f}"
    return bool(our_error <= RATIO * their_error), how


def models(light: bool) -> Iterator[tuple[str, Path, list[Any], int]]:
    """Each one's name, file, inputs and number of runs."""
    random = np.random.default_rng(0)
    digits = BENCH.parent / "examples" / "digits" / "digits.onnx"
    yield "digits", digits, [random.random((1, 1, 8, 8), np.float32)], 10 if light else 10_000
    if not light:
        from huggingface_hub import hf_hub_download

        minilm = Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        ids = random.integers(1000, 30_000, (1, 32))
        yield "MiniLM", minilm, [ids, np.ones_like(ids), np.zeros_like(ids)], 100


def as_line(tensor: Any) -> str:
    return " ".join(map(str, [*tensor.shape, ":", *tensor.flat])) + "\n"


def cases(client: str, args: argparse.Namespace) -> Iterator[Case]:
    threads = str(args.threads)
    if client == "genai":
        script = [str(CLIENTS / "generate.py"), args.genai_model, threads, str(args.tokens)]
        name, command = f"onnxruntime-genai, {args.tokens} tokens", [sys.executable, *script]
        yield Case(f"{name}, by ORT_LIB_PATH", command, "{}", compare_texts)
        switched = [sys.executable, "-m", "sard.onnxruntime", *script]
        yield Case(f"{name}, from Python", command, "{}", compare_texts, switched)
        return
    program = build(client)
    for name, model, inputs, runs in models(args.light):
        command = [str(program), str(model), threads, str(runs)]
        stdin = "".join(map(as_line, inputs))
        yield Case(f"{client.title()}, {name}, {runs} runs", command, stdin, compare_tensors)


def run(case: Case, on_sard: bool) -> tuple[float, Any]:
    library = (
        library_in("sard", "onnxruntime/lib/libonnxruntime.so")
        if on_sard
        else library_in("onnxruntime", "capi/libonnxruntime.so.*")
    )
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    if not case.command_on_sard:
        variables |= dict.fromkeys(["ORT_DYLIB_PATH", "ORT_LIB_PATH"], str(library))
    command = case.command_on_sard if on_sard and case.command_on_sard else case.command
    began = time.perf_counter()
    done = subprocess.run(
        command, input=case.stdin, env=variables, stdout=subprocess.PIPE, text=True, check=True
    )
    seconds, answer = time.perf_counter() - began, json.loads(done.stdout)
    # Where the others fail, onnxruntime-genai silently turns to another library.
    if isinstance(answer, dict) and not any(filecmp.cmp(library, x) for x in answer["libraries"]):
        sys.exit(f"{case.name} loaded {answer['libraries']}, and not {library}.")
    return seconds, answer


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("clients", nargs="*", help="by default, all that can be run")
    parser.add_argument("--genai-model", metavar="FOLDER")
    parser.add_argument("--light", action="store_true", help="download no model, and run briefly")
    parser.add_argument("--tokens", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    possible = [*BUILD_COMMANDS, *(["genai"] if args.genai_model else [])]
    if not set(args.clients) <= set(possible):
        parser.error(f"choose among {', '.join(possible)}. genai needs --genai-model.")

    print("| Program | Answers | sard, s | ONNX Runtime, s |\n| --- | --- | --- | --- |")
    all_agree = True
    for client in args.clients or possible:
        for case in cases(client, args):
            rounds = [[run(case, True), run(case, False)] for _ in range(args.rounds)]
            agrees, how = case.compare(case, *(answer for _, answer in rounds[0]))
            ours, theirs = (statistics.median(turn[side][0] for turn in rounds) for side in (0, 1))
            verdict = how if agrees else f"DIFFER: {how}"
            print(f"| {case.name} | {verdict} | {ours:.2f} | {theirs:.2f} |", flush=True)
            all_agree &= agrees
    return int(not all_agree)


if __name__ == "__main__":
    sys.exit(main())
