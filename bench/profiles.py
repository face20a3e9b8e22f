"""For each model: its share of time in reference kernels, and whether threads change any bit.

    python bench/profiles.py [NAME...]

The exit status is 1 if a share is above 2%, or if the outputs differ between 1, 2 and 8 threads.
"""

import sys

import zoo

import sard


def holds(name: str) -> bool:
    feeds, outputs = zoo.feeds(name), []
    for threads in (8, 1, 2):
        session = sard.Session(zoo.model_path(name), threads=threads)
        runs = [session.run(None, given) for given in (zoo.feeds(name, grown=True), feeds)]
        outputs.append([array.tobytes() for run in runs for array in run])
    profiles = [session.profile(feeds) for _ in range(5)]
    steps = [min(same, key=lambda step: step.seconds) for same in zip(*profiles, strict=True)]
    share = sum(s.seconds for s in steps if not s.tuned) / sum(s.seconds for s in steps)
    same = outputs[0] == outputs[1] == outputs[2]
    print(f"{name:22}{share:7.2%} in reference kernels, bits {'equal' if same else 'DIFFER'}")
    return same and share <= 0.02


if __name__ == "__main__":
    results = [holds(name) for name in sys.argv[1:] or zoo.names()]
    sys.exit(int(not all(results)))
