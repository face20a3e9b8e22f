"""Many threads run one model for long, with changing shapes and some bad inputs.

    python soak.py [--runs 100000] [--threads 8]

Every result is checked against NumPy, and every refusal by its class. Half of the threads share one
session, and the others have clones. It fails if memory grows after the first fifth of the runs.
"""

import argparse
import ctypes
import resource
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import sard

ROUNDS = 5
WORDS, WIDTH = 50, 32
MOST_GROWTH = 4 << 20
MODEL = """
    <ir_version: 10, opset_import: ["": 21]>
    soak (int64[batch, length] ids, int64[1] spare) => (float[batch, 32] y, float zero) {
        rows = Gather(table, ids)
        hidden = MatMul(rows, weights)
        active = Relu(hidden)
        axes = Constant<value_ints = [1]>()
        mean = ReduceMean<keepdims = 0>(active, axes)
        y = Softmax(mean)
        zeros = ConstantOfShape(spare)
        zero = ReduceSum<keepdims = 0>(zeros)
    }
"""
TABLE, WEIGHTS = (
    np.random.default_rng(rows).uniform(-1, 1, (rows, WIDTH)).astype(np.float32)
    for rows in (WORDS, WIDTH)
)


def open_session() -> sard.Session:
    model = sard.Model.from_text(MODEL)
    model.graph.initializers += [
        sard.StoredTensor(TABLE, "table"),
        sard.StoredTensor(WEIGHTS, "weights"),
    ]
    return sard.Session(model, threads=2, limits=sard.Limits(max_memory=16 << 20))


def run_once(session: sard.Session, random: np.random.Generator) -> str:
    """What happened, which is "wrong" unless it was what should."""
    ids = random.integers(WORDS, size=(random.integers(1, 9), random.integers(1, 33)))
    feeds = {"ids": ids, "spare": np.array([random.integers(100)])}
    cancel, expected = None, "right"
    match random.integers(40):
        case 0:
            ids[-1, -1], expected = WORDS, "RunError"
        case 1:
            feeds["ids"], expected = ids[0], "InputError"
        case 2:
            feeds["spare"], expected = np.array([1 << 30]), "LimitError"
        case 3:
            cancel, expected = sard.CancelToken(0), "CancelledError"
        case 4:
            session.release_memory()
    try:
        y, zero = session.run(None, feeds, cancel)
    except sard.Error as error:
        return expected if type(error).__name__ == expected else "wrong"
    if expected != "right":
        return "wrong"
    scores = np.exp(np.maximum(TABLE[ids] @ WEIGHTS, 0).mean(1))
    want = scores / scores.sum(1, keepdims=True)
    right = y.shape == want.shape and np.abs(y - want).max() < 1e-5 and zero == 0
    return "right" if right else "wrong"


def resident_bytes() -> int:
    ctypes.CDLL(None).malloc_trim(0)
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--threads", type=int, default=8)
    arguments = parser.parse_args()
    shared = open_session()
    sessions = [shared.clone() if i % 2 else shared for i in range(arguments.threads)]
    share = -(-arguments.runs // (ROUNDS * arguments.threads))

    def work(session: sard.Session, seed: int) -> Counter[str]:
        random = np.random.default_rng(seed)
        return Counter(run_once(session, random) for _ in range(share))

    outcomes: Counter[str] = Counter()
    memory = []
    with ThreadPoolExecutor(arguments.threads) as pool:
        for turn in range(ROUNDS):
            seeds = range(turn * len(sessions), (turn + 1) * len(sessions))
            outcomes = sum(pool.map(work, sessions, seeds), outcomes)
            memory.append(resident_bytes())
            print(f"{outcomes.total():>9} runs {memory[-1] / 1e6:8.1f} MB", flush=True)
    print(", ".join(f"{count} {name}" for name, count in outcomes.most_common()))
    return int(outcomes["wrong"] > 0 or memory[-1] - memory[0] > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
