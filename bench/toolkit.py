"""Times loading, checking and inferring beside onnx and ONNX Runtime's SymPy tool.

    python bench/toolkit.py [files] [symbolic] [scaling] [large]

Each measurement runs in a process of its own. Memory is how far its peak grew during the job.
The exit status is 1 if a target is missed.
"""

import argparse
import multiprocessing
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import zoo
from onnx import helper

import sard

Job = Callable[[], object]


class Reading(NamedTuple):
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds * 1000:10.1f} ms {self.megabytes:8.1f} MB"


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def read_once(prepare: Callable[[Path], Job], path: Path) -> Reading:
    job = prepare(path)
    before, began = peak_megabytes(), time.perf_counter()
    job()
    return Reading(time.perf_counter() - began, peak_megabytes() - before)


def measure(prepare: Callable[[Path], Job], path: Path, repeats: int = 3) -> Reading:
    """The fastest of a few runs of the job that `prepare` returns."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        reading = min(pool.submit(read_once, prepare, path).result() for _ in range(repeats))
    print(f"{prepare.__name__:16}{path.stem:20}{reading}", flush=True)
    return reading


def sard_from_file(path: Path) -> Job:
    def job() -> None:
        model = sard.load(path)
        model.check()
        model.infer_shapes()

    return job


def onnx_from_file(path: Path) -> Job:
    def job() -> None:
        model = onnx.load(path)
        onnx.checker.check_model(model)
        onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True)

    return job


def sard_in_memory(path: Path) -> Job:
    return sard.load(path).infer_shapes


def sympy_in_memory(path: Path) -> Job:
    from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

    model = onnx.load(path)
    return lambda: SymbolicShapeInference.infer_shapes(model, auto_merge=True)


def verdict(claim: str, value: float, holds: bool) -> bool:
    print(f"  {'met' if holds else 'MISSED'}: {claim}: {value:.1f}")
    return holds


def files(name: str) -> bool:
    path = zoo.model_path(name)
    ours, theirs = measure(sard_from_file, path), measure(onnx_from_file, path)
    faster, smaller = theirs.seconds / ours.seconds, theirs.megabytes / max(ours.megabytes, 0.1)
    fast = verdict("times faster than onnx, at least 10", faster, faster >= 10)
    return verdict("times less memory than onnx, at least 10", smaller, smaller >= 10) and fast


def symbolic(name: str) -> bool:
    path = zoo.model_path(name)
    faster = measure(sympy_in_memory, path, 1).seconds / measure(sard_in_memory, path).seconds
    return verdict("times faster than the SymPy tool, at least 100", faster, faster >= 100)


def chain(length: int, folder: Path) -> Path:
    ends = [
        helper.make_tensor_value_info(f"v{i}", onnx.TensorProto.FLOAT, ["batch", 16])
        for i in (0, length)
    ]
    graph = helper.make_graph([], "chain", ends[:1], ends[1:])
    for i in range(length):
        graph.node.add(op_type="Add", input=[f"v{i}", f"v{i // 2}"], output=[f"v{i + 1}"])
    path = folder / f"chain_{length}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), path)
    return path


def scaling(nodes: int, folder: Path) -> bool:
    few, many = (measure(sard_from_file, chain(n, folder)) for n in (nodes // 10, nodes))
    ratio = many.seconds / few.seconds
    return verdict("times as long for ten times the nodes, at most 15", ratio, ratio <= 15)


def large(layers: int, width: int, folder: Path) -> bool:
    """Each layer rotates the features by one place, so the right output is known."""
    rotation = np.roll(np.eye(width, dtype=np.float32), 1, axis=1)
    builder = sard.GraphBuilder("large", opset=21)
    value = builder.input("x", "float32", ["batch", width])
    for _ in range(layers):
        value = builder.add("MatMul", value, builder.constant(rotation))
    builder.output(value, "y")
    path = folder / "large.onnx"
    builder.build().save(path)
    del builder, value
    print(f"saved {sum(file.stat().st_size for file in folder.glob('large.*')) / 1e9:.2f} GB")

    megabytes = measure(sard_from_file, path, 1).megabytes
    x = np.arange(2 * width, dtype=np.float32).reshape(2, width)
    error = float(np.abs(sard.Session(path).run(None, {"x": x})[0] - np.roll(x, layers, 1)).max())
    right = verdict("largest error of the run, 0", error, error == 0)
    return verdict("MB to check and infer, under 200", megabytes, megabytes < 200) and right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="all four by default")
    parser.add_argument("--tiny", action="store_true", help="only try the script, on small models")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, tiny = Path(scratch), args.tiny
        parts: dict[str, Callable[[], bool]] = {
            "files": lambda: files("tiny_mlp" if tiny else "bert_base"),
            "symbolic": lambda: symbolic("tiny_mlp" if tiny else "llama_135m_decode"),
            "scaling": lambda: scaling(1000 if tiny else 1_000_000, folder),
            "large": lambda: large(45, 32 if tiny else 4096, folder),
        }
        if unknown := set(args.parts) - set(parts):
            parser.error(f"there is no part {min(unknown)}; choose from {', '.join(parts)}")
        met = [parts[name]() for name in args.parts or parts]
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
