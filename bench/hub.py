"""Every ONNX file of four models on huggingface.co, beside ONNX Runtime, as a Markdown table.

    python hub.py [MODEL...] [--cases 3] [--time] [--folder DIR]

An fp32 file must be within 1e-3 of ONNX Runtime's largest value. Any other file is held against the
fp32 one in ONNX Runtime, and its error may be 1.5 times that of ONNX Runtime on the same file.
Kokoro amplifies rounding, so it is judged by spectra, and its fp32 file also with the phases fixed.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from engines import Run, open_onnxruntime, open_sard
from huggingface_hub import hf_hub_download, list_repo_files
from tokenizers import Tokenizer

import sard

Feeds = dict[str, Any]
Arrays = list[Any]
TOLERANCE, RATIO = 1e-3, 1.5
SENTENCES = ["Good morning.", "The train leaves at noon.", "It rained all week in the hills."]
PHONEMES = ["ɡʊd mˈɔːɹnɪŋ.", "ðə tɹˈeɪn lˈiːvz æt nˈuːn.", "ɪt ɹˈeɪnd ˈɔːl wˈiːk ɪn ðə hˈɪlz."]  # noqa: RUF001
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


class Published(NamedTuple):
    repository: str
    feeds: Callable[[str, Path, int], Feeds]  # From the repository, the file and a case's number.
    fp32: str = "onnx/model.onnx"
    amplifies_from: str = ""  # Part of the name of the first node after the sensitive stage.


def read_json(repository: str, name: str) -> Any:
    return json.loads(Path(hf_hub_download(repository, name)).read_text(encoding="utf-8"))


def text_feeds(repository: str, path: Path, case: int) -> Feeds:
    """A sentence, for whichever of the usual inputs the file has. Any cache is empty."""
    tokenizer: Any = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer = tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer  # Version 1.
    encoding = tokenizer.encode(SENTENCES[case])
    ids = np.array([encoding.ids[: sum(encoding.attention_mask)]])
    known = {
        "input_ids": ids,
        "tokens": ids,
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.arange(ids.size)[None],
    }
    feeds = {}
    for value in onnx.load(path, load_external_data=False).graph.input:
        declared = value.type.tensor_type
        empty = np.zeros([1, *(dim.dim_value for dim in declared.shape.dim[1:])])
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type)
        feeds[value.name] = (empty if empty.ndim == 4 else known[value.name]).astype(dtype)
    return feeds


def piper_feeds(repository: str, _path: Path, case: int) -> Feeds:
    table = read_json(repository, f"{VOICE}.json")["phoneme_id_map"]
    ids = [table[sign][0] for sign in "_".join(f"^{PHONEMES[case]}$")]
    no_noise = np.array([0, 1, 0], np.float32)
    return {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": no_noise}


def kokoro_feeds(repository: str, _path: Path, case: int) -> Feeds:
    table = read_json(repository, "tokenizer.json")["model"]["vocab"]
    style = np.random.default_rng(case).normal(0, 0.1, (1, 256)).astype(np.float32)
    ids = [table[sign] for sign in f"${PHONEMES[case]}$"]
    return {"input_ids": np.array([ids]), "style": style, "speed": np.ones(1, np.float32)}


MODELS = {
    "minilm": Published("Xenova/all-MiniLM-L6-v2", text_feeds),
    "piper": Published("rhasspy/piper-voices", piper_feeds, VOICE),
    "kokoro": Published(
        "onnx-community/Kokoro-82M-v1.0-ONNX", kokoro_feeds, amplifies_from="noise_convs"
    ),
    "smollm2": Published("HuggingFaceTB/SmolLM2-135M-Instruct", text_feeds),
}


def download(model: Published) -> list[Path]:
    """The files in the folder of the fp32 one."""
    names = list_repo_files(model.repository)
    folder = Path(model.fp32).parent
    chosen = [name for name in names if Path(name).parent == folder and ".onnx" in name]
    return [Path(hf_hub_download(model.repository, name)) for name in chosen]


def largest_error(got: Arrays, want: Arrays) -> float:
    """Relative to the largest value, in the worst case."""
    pairs = list(zip(got, want, strict=True))
    if any(a.shape != b.shape for a, b in pairs):
        return np.inf
    return float(np.max([np.abs(a - b).max() / np.abs(b).max() for a, b in pairs]))


def rms_error(got: Arrays, want: Arrays) -> float:
    a, b = (np.concatenate([x.ravel() for x in arrays], dtype=float) for arrays in (got, want))
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def spectra(sound: Any, count: int) -> Any:
    """Magnitudes in `count` even steps, as rounded durations may change the length a little."""
    samples, size = sound.ravel(), 1024
    starts = np.linspace(0, samples.size - size, count).astype(int)
    return np.abs(np.fft.rfft(samples[starts[:, None] + np.arange(size)] * np.hanning(size)))


def spectral_error(got: Arrays, want: Arrays) -> float:
    counts = [sound.size // 256 for sound in want]
    return rms_error(list(map(spectra, got, counts)), list(map(spectra, want, counts)))


def first_outputs(run: Run, cases: list[Feeds]) -> Arrays:
    return [np.array(run(feeds)[0]) for feeds in cases]


def nudged(feeds: Feeds) -> Feeds:
    """With the style changed in its last bit."""
    return feeds | {"style": np.nextafter(feeds["style"], np.float32(np.inf))}


def error_with_fixed_phases(path: Path, marker: str, feeds: Feeds, threads: int) -> float:
    """Both engines take the result of the sensitive stage from ONNX Runtime."""
    model = onnx.load(path)
    graph = model.graph
    cut = next(n.input[0] for n in graph.node if marker in n.name and n.op_type == "Conv")
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.onnx")
        graph.output.add(name=cut)
        onnx.save(model, copy)
        want, *_, phases = open_onnxruntime(copy, threads, plain=True)(feeds)
        graph.node.remove(next(node for node in graph.node if cut in node.output))
        graph.initializer.append(onnx.numpy_helper.from_array(phases, cut))
        onnx.save(model, copy)
        return largest_error(first_outputs(open_sard(copy, threads), [feeds]), [want])


def speed_ratio(ours: Run, theirs: Run, feeds: Feeds) -> float:
    """The engines take turns, each after a pause in which the other's threads stop spinning."""

    def median_time(run: Run) -> float:
        time.sleep(0.3)
        times: list[float] = []
        while len(times) < 3 or sum(times) < 0.5:
            began = time.perf_counter()
            run(feeds)
            times.append(time.perf_counter() - began)
        return statistics.median(times)

    return statistics.median(median_time(theirs) / median_time(ours) for _ in range(3))


class Row(NamedTuple):
    measure: str
    ours: float | None
    theirs: float | None
    passes: bool | None = None  # None if the row only explains another.


def within_ratio(measure: str, ours: float, theirs: float) -> Row:
    return Row(measure, ours, theirs, ours <= RATIO * theirs)


def compare(model: Published, path: Path, fp32: Path, args: argparse.Namespace) -> Iterator[Row]:
    toolkit = sard.load(path)
    toolkit.check()
    toolkit.infer_shapes()
    cases, fp32_cases = (
        [model.feeds(model.repository, file, case) for case in range(args.cases)]
        for file in (path, fp32)
    )
    plain = open_onnxruntime(fp32, args.threads, plain=True)
    ours, theirs = open_sard(path, args.threads), open_onnxruntime(path, args.threads)
    want = first_outputs(plain, fp32_cases)
    got, peer = first_outputs(ours, cases), first_outputs(theirs, cases)

    if path != fp32:
        name, error = ("spectra", spectral_error) if model.amplifies_from else ("RMS", rms_error)
        yield within_ratio(name, error(got, want), error(peer, want))
        return
    largest = largest_error(got, want)
    verdict = None if model.amplifies_from else largest <= TOLERANCE
    yield Row("largest", largest, largest_error(peer, want), verdict)
    if model.amplifies_from:
        moved = first_outputs(plain, list(map(nudged, cases)))
        yield Row("largest, style nudged", None, largest_error(moved, want))
        spread = max(spectral_error(peer, want), spectral_error(moved, want))
        yield within_ratio("spectra", spectral_error(got, want), spread)
        fixed = error_with_fixed_phases(path, model.amplifies_from, cases[0], args.threads)
        yield Row("largest, phases fixed", fixed, None, fixed <= TOLERANCE)
    if args.time:
        speed = speed_ratio(ours, theirs, cases[-1])
        yield Row("speed", speed, 1, speed >= 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--cases", type=int, choices=(1, 2, 3), default=3, help="sentences to run")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--time", action="store_true", help="sard must not be slower in fp32")
    parser.add_argument("--folder", type=Path, help="one model's files, in place of the hub's")
    args = parser.parse_args()
    if not set(args.models) <= set(MODELS) or (args.folder and len(args.models) != 1):
        parser.error(f"choose among {', '.join(MODELS)}, and just one with --folder")

    print("| Model | File | Measure | sard | ONNX Runtime | Verdict |")
    print("| --- | --- | --- | --- | --- | --- |")
    verdicts = []
    for model in map(MODELS.__getitem__, args.models):
        files = list(args.folder.iterdir()) if args.folder else download(model)
        paths = sorted(path for path in files if path.suffix == ".onnx")
        if not paths:
            print(f"| {model.repository} | none to download | | | | |")
        for path in paths:
            for row in compare(model, path, path.with_name(Path(model.fp32).name), args):
                figures = ["" if x is None else f"{x:.3g}" for x in (row.ours, row.theirs)]
                verdicts.append({None: "", True: "passes", False: "FAILS"}[row.passes])
                cells = [model.repository, path.name, row.measure, *figures, verdicts[-1]]
                print(f"| {' | '.join(cells)} |", flush=True)
    return int("FAILS" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
