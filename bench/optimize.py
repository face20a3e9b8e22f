"""Times optimising in memory, beside onnxslim.

    python bench/optimize.py [NAME...]

The exit status is 1 if, over the models, sard takes more than a tenth of onnxslim's time.
"""

import argparse
import sys
import time

import onnx
import onnxslim
import zoo

import sard


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=zoo.names())
    ours = theirs = 0.0
    for name in parser.parse_args().names:
        model, proto = sard.load(zoo.model_path(name)), onnx.load(zoo.model_path(name))
        began = time.perf_counter()
        nodes = model.optimize().after.nodes
        between = time.perf_counter()
        slim_nodes = len(onnxslim.slim(proto).graph.node)
        ended = time.perf_counter()
        ours, theirs = ours + between - began, theirs + ended - between
        print(
            f"{name:22}sard {nodes:5} nodes {between - began:7.3f} s   "
            f"onnxslim {slim_nodes:5} nodes {ended - between:7.3f} s"
        )
    print(f"sard takes {ours / theirs:.1%} of onnxslim's time")
    return int(ours > theirs / 10)


if __name__ == "__main__":
    sys.exit(main())
