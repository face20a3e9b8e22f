"""Architectures that the zoo lacks: are they right, tuned, and as fast as the peers?

    python bench/architecture_models.py FOLDER      once, where PyTorch is installed
    python bench/architectures.py FOLDER [NAME...] [--threads 2] [--speech] [--untimed]

Any model in the folder is run, if an .npz file of its inputs lies beside it. --speech adds two
trained text-to-speech models from the Hugging Face hub. The exit status is 1 if sard disagrees with
ONNX Runtime, spends over 2% of its time in reference kernels, or is behind the best peer.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from engines import ENGINES
from speed import TOLERANCE, alone
from zoo import Feeds

COMPARED = ("sard", "onnxruntime", "openvino")
# Its vocoder takes the phase of silent bins, so no two engines give the same samples.
ONLY_THE_SHAPE_AGREES = {"kokoro"}


def speech_models() -> dict[str, tuple[Path, Feeds]]:
    from huggingface_hub import hf_hub_download

    rng = np.random.default_rng(0)
    phonemes = rng.integers(1, 100, (1, 60))
    voice = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    noiseless = np.array([0, 1, 0], np.float32)
    style = rng.standard_normal((1, 256), np.float32) / 10
    return {
        "piper": (
            Path(hf_hub_download("rhasspy/piper-voices", voice)),
            {"input": phonemes, "input_lengths": np.array([60]), "scales": noiseless},
        ),
        "kokoro": (
            Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")),
            {"input_ids": phonemes[:, :20], "style": style, "speed": np.ones(1, np.float32)},
        ),
    }


def measure(
    engine: str, path: Path, feeds: Feeds, threads: int, timed: bool
) -> tuple[float, list[np.ndarray]]:
    """The median seconds for a call, and its outputs."""
    run = ENGINES[engine](path, threads)
    outputs = [np.array(output) for output in run(feeds)]
    times: list[float] = []
    while timed and (len(times) < 3 or sum(times) < 0.3):
        began = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - began)
    return statistics.median(times or [0.0]), outputs


def reference_share(path: Path, feeds: Feeds, threads: int) -> tuple[float, list[str]]:
    """The share of time in reference kernels, and their operators."""
    import sard

    session = sard.Session(path, threads=threads)
    profiles = [session.profile(feeds) for _ in range(3)]
    steps = [min(same, key=lambda step: step.seconds) for same in zip(*profiles, strict=True)]
    slow = [step for step in steps if not step.tuned and step.kernel != "view"]
    slow.sort(key=lambda step: -step.seconds)
    share = sum(step.seconds for step in slow) / sum(step.seconds for step in steps)
    return share, list(dict.fromkeys(step.op_type for step in slow))


def holds(name: str, path: Path, feeds: Feeds, threads: int, timed: bool) -> bool:
    results = {}
    for engine in COMPARED if timed else COMPARED[:2]:
        try:
            results[engine] = alone(measure, engine, path, feeds, threads, timed)
        except RuntimeError:  # OpenVINO lacks some operators of new opsets.
            if engine != "openvino":
                raise
    pairs = list(zip(results["sard"][1], results["onnxruntime"][1], strict=True))
    good = all(got.shape == want.shape for got, want in pairs)
    line = f"{name:28}" + ("" if good else " the shapes DIFFER")
    if good and name not in ONLY_THE_SHAPE_AGREES:
        error = max(np.abs(got - want).max() / np.abs(want).max() for got, want in pairs)
        good = error <= TOLERANCE["fp32"]
        line += f" error {error:.0e}"
    share, operators = alone(reference_share, path, feeds, threads)
    line = f"{line:40} ref {share:5.1%}"
    if timed:
        ours, *peers = (seconds for seconds, _ in results.values())
        good = good and share <= 0.02 and ours <= min(peers)
        line += f"  {min(peers) / ours:.2f}x"
        line += "".join(f"  {key} {result[0] * 1e3:7.2f} ms" for key, result in results.items())
    print(line, *operators[:3], flush=True)
    return good


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="parts of the names to run; all by default")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--speech", action="store_true")
    parser.add_argument("--untimed", action="store_true", help="check the results alone")
    args = parser.parse_args()
    cases = {
        path.stem: (path.with_suffix(".onnx"), dict(np.load(path)))
        for path in sorted(args.folder.glob("*.npz"))
    } | (speech_models() if args.speech else {})
    results = [
        holds(name, path, feeds, args.threads, not args.untimed)
        for name, (path, feeds) in cases.items()
        if any(part in name for part in args.names or [""])
    ]
    return int(not results or not all(results))


if __name__ == "__main__":
    sys.exit(main())
