"""Pipelines from scikit-learn, on sard and ONNX Runtime, side by side in one run.

    python pipelines.py [NAME...] [--threads 2] [--turns 5] [--at-least R]

A ratio above 1 means that sard is ahead. The engines take turns, and must give the same outputs.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from engines import Run, open_onnxruntime, open_sard
from skl2onnx import to_onnx
from sklearn.datasets import make_classification
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

FITTED_ROWS, TIMED_ROWS, BATCH = 2_000, 2_000, 500
TURN_SECONDS = 0.05

Data = tuple[np.ndarray, np.ndarray]


def numbers(dtype: type = np.float32) -> Data:
    rows = FITTED_ROWS + TIMED_ROWS
    x, y = make_classification(rows, 30, n_informative=15, n_classes=3, random_state=0)
    return x.astype(dtype), y


def sentences() -> Data:
    rng = np.random.default_rng(0)
    letters = list("etaoinshrdlucmfwyp")
    words = ["".join(rng.choice(letters, rng.integers(2, 9))) for _ in range(1_500)]
    x = [[" ".join(rng.choice(words, 20))] for _ in range(FITTED_ROWS + TIMED_ROWS)]
    return np.array(x, object), rng.integers(3, size=len(x))


def text(**options: Any) -> Any:
    return make_pipeline(TfidfVectorizer(**options), LogisticRegression(max_iter=20))


def scaled(classifier: Any) -> Any:
    return make_pipeline(StandardScaler(), classifier)


PIPELINES: dict[str, tuple[Any, Callable[[], Data]]] = {
    "forest": (RandomForestClassifier(random_state=0), numbers),
    "boosted": (GradientBoostingClassifier(max_features="sqrt", random_state=0), numbers),
    "logistic": (scaled(LogisticRegression()), numbers),
    "svm": (scaled(SVC()), numbers),
    "mlp": (scaled(MLPClassifier((256, 128), max_iter=3)), numbers),
    "mlp_float64": (scaled(MLPClassifier((256, 128), max_iter=3)), lambda: numbers(np.float64)),
    "neighbours": (KNeighborsClassifier(), numbers),
    "word_tfidf": (text(ngram_range=(1, 2), max_features=5_000), sentences),
    "character_tfidf": (text(analyzer="char", ngram_range=(1, 3)), sentences),
}


def export(name: str, folder: Path) -> tuple[Path, np.ndarray]:
    """The model, and rows that it has not seen."""
    pipeline, make_data = PIPELINES[name]
    x, y = make_data()
    fitted = x[:FITTED_ROWS]
    with warnings.catch_warnings(action="ignore"):  # The weights need not have converged.
        pipeline.fit(fitted[:, 0] if x.dtype == object else fitted, y[:FITTED_ROWS])
    options: dict[Any, dict[str, Any]] = {id(pipeline): {"zipmap": False}}
    if x.dtype == object:
        options[TfidfVectorizer] = {"locale": "C"}
    path = folder / f"{name}.onnx"
    example = fitted[:1].astype(str) if x.dtype == object else fitted[:1]
    path.write_bytes(to_onnx(pipeline, example, options=options).SerializeToString())
    return path, x[FITTED_ROWS:]


def latency(run: Run, batches: list[dict[str, Any]]) -> float:
    time.sleep(2 * TURN_SECONDS)  # The other engine's threads spin for a while after its turn.
    times: list[float] = []
    for feeds in itertools.cycle(batches):
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
        if len(times) > 2 and (len(times) > 500 or sum(times) > TURN_SECONDS):
            break
    return statistics.median(times)


def compare(runs: list[Run], x: np.ndarray, rows: int, turns: int) -> list[float]:
    # With the same row every time, the processor would learn its path through the trees.
    batches = [{"X": x[first : first + rows]} for first in range(0, len(x), rows)]
    ours, theirs = (run(batches[0])[1] for run in runs)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)
    taken = [[latency(run, batches) for run in runs] for _ in range(turns)]
    return [statistics.median(times) for times in zip(*taken, strict=True)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(PIPELINES))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--at-least", type=float, default=1, help="fail if a ratio is lower")
    args = parser.parse_args()

    ratios = []
    print(f"{'pipeline':<18}{'rows':>6}{'sard, ms':>12}{'onnxruntime, ms':>18}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.names:
            path, x = export(name, Path(folder))
            runs = [open_sard(path, args.threads), open_onnxruntime(path, args.threads)]
            for rows in (1, BATCH):
                ours, theirs = compare(runs, x, rows, args.turns)
                ratios.append(theirs / ours)
                times = f"{ours * 1e3:>12.4f}{theirs * 1e3:>18.4f}"
                print(f"{name:<18}{rows:>6}{times}{ratios[-1]:>8.2f}", flush=True)
    return int(min(ratios) < args.at_least)


if __name__ == "__main__":
    sys.exit(main())
