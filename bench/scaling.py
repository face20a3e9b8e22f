"""How much faster each model gets with more threads.

    python bench/scaling.py [NAME...] [--threads 8,16] [--steps]

Up to the machine's cores, real threads are timed. For any number there is also a SIMULATION: the
work is cut up for that many threads, each task is timed on one core, and the pool's schedule is
replayed with the cost of a barrier that was measured on real threads. It leaves out memory
bandwidth, the traffic between cores' caches and the clock's slowing, so it is an upper bound.

"repeated" is how much longer all the tasks take together than the work does uncut.
"""

import argparse
import contextlib
import heapq
import os
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import zoo

import sard

CORES = sorted(os.sched_getaffinity(0))
# One is over in microseconds, and the other is a chain of small steps.
INHERENTLY_SERIAL = ("tiny_mlp", "bilstm")


@dataclass
class Step:
    label: str
    serial: float
    loops: list[list[float]]

    @property
    def total(self) -> float:
        return self.serial + sum(map(sum, self.loops))


@contextlib.contextmanager
def one_core() -> Iterator[None]:
    """A session that starts here has no workers, whatever its number of threads."""
    os.sched_setaffinity(0, CORES[-1:])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CORES)


def quickest(profiles: list[list[sard.StepProfile]]) -> list[Step]:
    """Each step as it was in the run where it took the least time."""
    best = (min(same, key=lambda step: step.seconds) for same in zip(*profiles, strict=True))
    return [
        Step(f"{s.kernel} {s.output_type}", s.seconds - sum(map(sum, s.loops)), s.loops)
        for s in best
    ]


def record(name: str, threads: int, rounds: int) -> tuple[list[Step], list[Step]]:
    """The steps uncut and cut up, from runs that take turns."""
    feeds = zoo.feeds(name)
    with one_core():
        sessions = [sard.Session(zoo.model_path(name), threads=count) for count in (1, threads)]
        runs = [[session.profile(feeds) for session in sessions] for _ in range(rounds)]
    return quickest([run[0] for run in runs]), quickest([run[1] for run in runs])


def replay(tasks: list[float], threads: int) -> float:
    """A thread takes its own share from the front, and then the others' from the back."""
    count = min(threads, len(tasks))
    cuts = [-(-len(tasks) * t // count) for t in range(count + 1)]
    shares = [deque(tasks[cuts[t] : cuts[t + 1]]) for t in range(count)]
    free = [(0.0, thread) for thread in range(count)]
    for _ in tasks:
        now, thread = free[0]
        share = next(s for s in shares[thread:] + shares[:thread] if s)
        seconds = share.popleft() if share is shares[thread] else share.pop()
        heapq.heapreplace(free, (now + seconds, thread))
    return max(free)[0]


def simulate(step: Step, threads: int, barrier: float) -> float:
    return step.serial + sum(replay(tasks, threads) + barrier for tasks in step.loops)


def measure_barrier() -> float:
    """What a short loop on all real threads takes beyond its tasks."""
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[N] x) => (float[N] y) {y = Exp(x)}'
    session = sard.Session(sard.Model.from_text(text), threads=len(CORES))
    feeds = {"x": np.zeros(1024, np.float32)}
    while not session.profile(feeds)[0].loops:
        feeds["x"] = np.tile(feeds["x"], 2)
    steps = [session.profile(feeds)[0] for _ in range(2000)]
    return statistics.median(s.seconds - replay(s.loops[0], len(CORES)) for s in steps)


def real_speedup(name: str, threads: int, rounds: int) -> float:
    feeds, best = zoo.feeds(name), {1: float("inf"), threads: float("inf")}
    sessions = {count: sard.Session(zoo.model_path(name), threads=count) for count in best}
    for _ in range(2 * rounds):
        for count, session in sessions.items():
            start = time.perf_counter()
            session.run(None, feeds)
            best[count] = min(best[count], time.perf_counter() - start)
    return best[1] / best[threads]


def print_losses(uncut: list[Step], cut: list[Step], threads: int, barrier: float) -> None:
    losses: dict[str, float] = {}
    for before, step in zip(uncut, cut, strict=True):
        lost = simulate(step, threads, barrier) - before.total / threads
        losses[step.label] = losses.get(step.label, 0) + lost
    whole = sum(simulate(step, threads, barrier) for step in cut)
    for label, lost in sorted(losses.items(), key=lambda item: -item[1])[:6]:
        print(f"    {lost / whole:6.1%} of the run is lost in {label}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", default="2,8,16")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--steps", action="store_true", help="list the steps that scale worst")
    args = parser.parse_args()
    if len(CORES) < 2:
        sys.exit("The cost of a barrier is measured on real threads, so this needs two cores.")
    barrier = measure_barrier()
    print(f"A barrier of {len(CORES)} threads takes {barrier * 1e6:.2f} us.")
    for threads in map(int, args.threads.split(",")):
        print(f"\n{threads} threads{'simulated':>24}  repeated      real")
        speedups = []
        for name in args.names or [n for n in zoo.names() if n not in INHERENTLY_SERIAL]:
            uncut, cut = record(name, threads, args.rounds)
            alone = sum(step.total for step in uncut)
            speedups.append(alone / sum(simulate(step, threads, barrier) for step in cut))
            repeated = sum(step.total for step in cut) / alone - 1
            real = real_speedup(name, threads, args.rounds) if threads <= len(CORES) else None
            print(f"{name:24}{speedups[-1]:9.2f}x{repeated:10.1%}", f"{real:8.2f}x" if real else "")
            if args.steps:
                print_losses(uncut, cut, threads, barrier)
        print(f"{'geometric mean':24}{statistics.geometric_mean(speedups):9.2f}x")


if __name__ == "__main__":
    main()
