"""Batches, long inputs, padding and changing shapes, beside the peers in one run.

    python bench/workloads.py [NAME...] [--threads 2] [--turns 5]

The engines take turns, as in speed.py. optimum-onnx exports the reranker, on the first run. The
exit status is 1 if sard is behind the best peer on any workload.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import zoo
from engines import ENGINES
from speed import TOLERANCE, Runner

COMPARED = ("sard", "onnxruntime", "openvino")
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
# A model, and the inputs of each call in one pass.
Workload = tuple[Path, list[zoo.Feeds]]


def from_zoo(name: str, *calls: dict[str, int]) -> Workload:
    return zoo.model_path(name), [zoo.feeds(name, False, **sizes) for sizes in calls]


def reranker() -> Workload:
    """Batches of 16 pairs, whose lengths are spread evenly from 16 to 128."""
    rng = np.random.default_rng(0)
    lengths = rng.permutation(np.linspace(16, 128, 16).round())[:, None]
    mask = (np.arange(128) < lengths).astype(np.int64)
    feeds = {
        "input_ids": rng.integers(1_000, 20_000, mask.shape) * mask,
        "attention_mask": mask,
        "token_type_ids": (np.arange(128) >= 8) * mask,
    }
    path = zoo.CACHE / "reranker" / "model.onnx"
    if not path.exists():
        export = ["export", "onnx", "--model", RERANKER, "--task", "text-classification"]
        command = [sys.executable, "-m", "optimum.commands.optimum_cli", *export, str(path.parent)]
        subprocess.run([*command, "--library-name", "transformers"], check=True)
    return path, [feeds]


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "resnet50_batch_16": partial(from_zoo, "resnet50", {"batch": 16}),
    "minilm_batch_16": partial(from_zoo, "minilm", {"batch": 16}),
    "bert_base_512_tokens": partial(from_zoo, "bert_base", {"seq": 512}),
    "llama_135m_prompt": partial(
        from_zoo, "llama_135m_decode", {"seq": 128, "past": 0, "total": 128}
    ),
    "minilm_new_lengths": partial(
        from_zoo, "minilm", *({"seq": 8 + i * 37 % 61} for i in range(61))
    ),
    "reranker_padded": reranker,
}


def serve(pipe: Connection, engine: str, workload: Workload, threads: int) -> None:
    path, calls = workload
    run = ENGINES[engine](path, threads)
    pipe.recv()
    pipe.send(np.array(run(calls[-1])[0]))
    while pipe.recv():
        began = time.perf_counter()
        for feeds in calls:
            run(feeds)
        pipe.send((time.perf_counter() - began) / len(calls))


def race(workload: Workload, threads: int, turns: int) -> list[tuple[float, ...]]:
    """For each engine, the seconds of a call in each turn."""
    runners = [Runner(serve, engine, workload, threads) for engine in COMPARED]
    try:
        ours, want, _ = (runner.ask("output") for runner in runners)
        np.testing.assert_allclose(ours, want, rtol=0, atol=TOLERANCE["fp32"] * np.abs(want).max())
        return list(zip(*([r.ask("turn") for r in runners] for _ in range(turns)), strict=True))
    finally:
        for runner in runners:
            runner.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    args = parser.parse_args()
    ratios = []
    for name in args.names:
        ours, *peers = samples = race(WORKLOADS[name](), args.threads, args.turns)
        best = min(peers, key=statistics.median)
        ratios.append(statistics.median(peer / own for peer, own in zip(best, ours, strict=True)))
        times = "".join(
            f"  {engine} {statistics.median(seconds) * 1e3:8.2f} ms"
            for engine, seconds in zip(COMPARED, samples, strict=True)
        )
        print(f"{name:22}{times}  {ratios[-1]:.2f}x", flush=True)
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
