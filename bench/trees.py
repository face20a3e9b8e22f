"""Tree ensembles from scikit-learn, on sard and ONNX Runtime, side by side in one run.

    python trees.py [--threads 2] [--trees 100] [--seconds 1] [--at-least R]

A ratio above 1 means that sard is ahead. The engines take turns, and must give the same outputs.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from engines import Run, open_onnxruntime, open_sard
from skl2onnx import to_onnx
from sklearn import ensemble
from sklearn.datasets import make_classification

FITTED_ROWS = 5_000
TIMED_ROWS = 10_000
TURNS = 3


def models(trees: int, x: Any, y: Any) -> Iterator[tuple[str, Any]]:
    classifiers = {
        "forest": ensemble.RandomForestClassifier(trees, random_state=0),
        "boosted": ensemble.GradientBoostingClassifier(
            n_estimators=trees, max_features="sqrt", random_state=0
        ),
    }
    for name, classifier in classifiers.items():
        classifier.fit(x, y)
        yield name, to_onnx(classifier, x, options={"zipmap": False})
        yield f"{name} with ZipMap", to_onnx(classifier, x)


def probabilities(outputs: list[Any]) -> Any:
    scores = outputs[1]
    return (
        [[row[key] for key in sorted(row)] for row in scores]
        if isinstance(scores, list)
        else scores
    )


def latency(run: Run, batches: list[dict[str, Any]], seconds: float) -> float:
    time.sleep(seconds / 2)  # The other engine's threads spin for a while after its turn.
    times = []
    end = time.perf_counter() + seconds
    for feeds in itertools.cycle(batches):
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
        if start > end:
            break
    return statistics.median(times)


def compare(runs: list[Run], x: Any, rows: int, seconds: float) -> list[float]:
    # With the same row every time, the processor would learn its path through the trees.
    batches = [{"X": x[first : first + rows]} for first in range(0, len(x), rows)]
    ours, theirs = (probabilities(run(batches[0])) for run in runs)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    turns = [[latency(run, batches, seconds / TURNS) for run in runs] for _ in range(TURNS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=1, help="for each engine in each case")
    parser.add_argument("--at-least", type=float, default=0, help="fail if a ratio is lower")
    args = parser.parse_args()

    x, y = make_classification(
        FITTED_ROWS + TIMED_ROWS, 30, n_informative=15, n_classes=3, random_state=0
    )
    x = x.astype(np.float32)
    ratios = []
    print(f"{'model':<22}{'rows':>7}{'sard, ms':>12}{'onnxruntime, ms':>18}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name, model in models(args.trees, x[:FITTED_ROWS], y[:FITTED_ROWS]):
            path = Path(folder, f"{name}.onnx")
            path.write_bytes(model.SerializeToString())
            runs = [open_sard(path, args.threads), open_onnxruntime(path, args.threads)]
            for rows in (1, TIMED_ROWS):
                ours, theirs = compare(runs, x[FITTED_ROWS:], rows, args.seconds)
                ratios.append(theirs / ours)
                print(
                    f"{name:<22}{rows:>7}{ours * 1e3:>12.4f}{theirs * 1e3:>18.4f}{ratios[-1]:>8.2f}"
                )
    return int(min(ratios) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
