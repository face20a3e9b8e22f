"""Converts each zoo model, and checks that ONNX Runtime gives the same outputs at two sizes.

python bench/zoo_conversion.py [--opsets 13,17,21,24] [MODEL ...]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
import zoo

import sard

TOLERANCE = 1e-4  # Of an output's largest element.


def outputs(path: Path, name: str) -> list[np.ndarray]:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return [y for grown in (False, True) for y in session.run(None, zoo.feeds(name, grown))]


def error(got: np.ndarray, want: np.ndarray) -> float:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return np.inf
    difference = np.abs(got.astype(np.float64) - want).max(initial=0)
    return float(difference / max(np.abs(want).max(initial=0), 1e-30))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=zoo.names())
    parser.add_argument("--opsets", default="13,17,21,24")
    arguments = parser.parse_args()

    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        converted = Path(scratch) / "converted.onnx"
        for name in arguments.models:
            wanted = outputs(zoo.model_path(name), name)
            for opset in map(int, arguments.opsets.split(",")):
                model = sard.load(zoo.model_path(name))
                model.convert(opset)
                model.save(converted)
                pairs = zip(outputs(converted, name), wanted, strict=True)
                worst = np.max([error(got, want) for got, want in pairs])
                failures += not worst <= TOLERANCE
                print(
                    f"{name:24} opset {opset}: {len(model.graph.nodes):5} nodes, error {worst:.1e}"
                )
    print(f"{failures} conversion(s) changed the outputs")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
