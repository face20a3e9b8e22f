"""Judges many random graphs: python -m random_graphs COUNT [--first SEED] [--jobs N]"""

import argparse
import multiprocessing
import secrets
import sys
import traceback

from random_graphs.cases import Case
from random_graphs.judge import describe, faults


def report(seed):
    case = Case(seed)
    try:
        found = list(faults(case))
    except Exception:
        found = [traceback.format_exc(limit=-3)]
    return "\n".join([f"Seed {seed}:", *found, describe(case)]) if found else None


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=secrets.randbelow(10**12))
    parser.add_argument("--jobs", type=int)
    options = parser.parse_args()
    print(f"Seeds from {options.first}", flush=True)
    found = 0
    with multiprocessing.Pool(options.jobs) as pool:
        seeds = range(options.first, options.first + options.count)
        for text in filter(None, pool.imap(report, seeds, 16)):
            found += 1
            print(text, flush=True)
    print(f"{found} of {options.count} graphs gave a different answer")
    return found > 0


sys.exit(main())
