"""Batches, long inputs and changing shapes, beside the peers in one run.

    python bench/workloads.py [--threads 2] [--rounds 3]

Each engine runs alone in its own process, and they take turns. The exit status is 1 if sard is
behind the best peer on any workload.
"""

import argparse
import statistics
import sys
import time

import numpy as np
import zoo
from engines import ENGINES
from speed import TOLERANCE, alone

# A model, and the sizes of each call in one pass.
WORKLOADS: dict[str, tuple[str, list[dict[str, int]]]] = {
    "resnet50, batch 16": ("resnet50", [{"batch": 16}]),
    "minilm, batch 16": ("minilm", [{"batch": 16}]),
    "bert_base, 512 tokens": ("bert_base", [{"seq": 512}]),
    "llama_135m, 128-token prompt": ("llama_135m_decode", [{"seq": 128, "past": 0, "total": 128}]),
    "minilm, a new length each call": ("minilm", [{"seq": 8 + i * 37 % 61} for i in range(61)]),
}
COMPARED = ("sard", "onnxruntime", "openvino")


def measure(engine: str, workload: str, threads: int) -> tuple[float, np.ndarray]:
    """The median seconds for each call, and the last call's first output."""
    name, calls = WORKLOADS[workload]
    feeds = [zoo.feeds(name, False, **sizes) for sizes in calls]
    run = ENGINES[engine](zoo.model_path(name), threads)
    output = np.array(run(feeds[-1])[0])
    times: list[float] = []
    while len(times) < 3 or sum(times) * len(feeds) < 1:
        began = time.perf_counter()
        for call in feeds:
            run(call)
        times.append((time.perf_counter() - began) / len(feeds))
    return statistics.median(times), output


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    ratios = []
    for workload in WORKLOADS:
        rounds = [
            {engine: alone(measure, engine, workload, args.threads) for engine in COMPARED}
            for _ in range(args.rounds)
        ]
        results = {
            engine: (statistics.median(turn[engine][0] for turn in rounds), output)
            for engine, (_, output) in rounds[0].items()
        }
        want = results["onnxruntime"][1]
        limit = TOLERANCE["fp32"] * np.abs(want).max()
        np.testing.assert_allclose(results["sard"][1], want, rtol=0, atol=limit)
        ours, *peers = (seconds for seconds, _ in results.values())
        ratios.append(min(peers) / ours)
        times = "".join(
            f"  {engine} {result[0] * 1e3:8.2f} ms" for engine, result in results.items()
        )
        print(f"{workload:32}{times}  {ratios[-1]:.2f}x", flush=True)
    return int(min(ratios) < 1)


if __name__ == "__main__":
    sys.exit(main())
