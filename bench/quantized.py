"""Latency on zoo models that ONNX Runtime's own tools have quantised, side by side in one run.

    python quantized.py [NAME...] [--threads 2] [--at-least R] [--none-below R]

The first engine is held against the best of the others, as in speed.py. The quantised files are
kept beside the zoo's; making the 4-bit one needs the onnx_ir package.

Rounding makes engines differ, so each has its error against the float model. The first engine has
no time if that is over 1.5 times ONNX Runtime's, with or without its optimisations. A peer keeps
its time whatever its error.
"""

import argparse
import logging
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import zoo
from engines import ENGINES, open_onnxruntime
from speed import alone, outputs_at_two_sizes

ERROR_RATIO = 1.5


def write_static(name: str, target: Path) -> None:
    from onnxruntime import quantization

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        batches = iter([zoo.feeds(name)])

        def get_next(self) -> zoo.Feeds | None:
            return next(self.batches, None)

    # Unsigned activations are what its kernels for x86-64 are fastest with.
    quantization.quantize_static(
        zoo.model_path(name),
        target,
        Calibration(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def write_dynamic(name: str, target: Path) -> None:
    from onnxruntime import quantization

    quantization.quantize_dynamic(zoo.model_path(name), target)


def write_blocks(name: str, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantizer = MatMulNBitsQuantizer(
        onnx.load(zoo.model_path(name)), block_size=32, is_symmetric=True, accuracy_level=4
    )
    quantizer.process()
    onnx.save(quantizer.model.model, target)


WRITERS = {
    "resnet50": write_static,
    "mobilenet_v2": write_static,
    "bert_base": write_dynamic,
    "minilm": write_dynamic,
    "llama_135m_decode": write_blocks,
}


def model_path(name: str) -> Path:
    path = zoo.CACHE / f"{name}.quantized.onnx"
    if not path.exists():
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory(dir=zoo.model_path(name).parent) as folder:
            WRITERS[name](name, Path(folder) / path.name)
            (Path(folder) / path.name).replace(path)
    return path


def error_of(outputs: list[np.ndarray], exact: list[np.ndarray]) -> float:
    """The root of the mean square, relative to that of the output, for the worst output."""
    return max(
        float(np.linalg.norm(got - want) / np.linalg.norm(want))
        for got, want in zip(outputs, exact, strict=True)
    )


def yardsticks(name: str) -> tuple[list[np.ndarray], float]:
    """The float model's outputs, and the error that quantising it may cause."""

    def outputs(path: Path, plain: bool) -> list[np.ndarray]:
        return outputs_at_two_sizes(open_onnxruntime(path, 2, plain=plain), name)

    exact = outputs(zoo.model_path(name), True)
    errors = [error_of(outputs(model_path(name), plain), exact) for plain in (True, False)]
    return exact, ERROR_RATIO * min(errors)


def measure(engine: str, name: str, args: argparse.Namespace) -> tuple[float, list[np.ndarray]]:
    run, feeds = ENGINES[engine](model_path(name), args.threads), zoo.feeds(name)
    run(feeds)
    times: list[float] = []
    while len(times) < 5 or sum(times) < args.seconds:
        began = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - began)
    return statistics.median(times), outputs_at_two_sizes(run, name)


def compare(name: str, args: argparse.Namespace) -> float | None:
    """How many times as fast the first engine is as the best of the others."""
    exact, allowed = alone(yardsticks, name)
    times: dict[str, list[float]] = {engine: [] for engine in args.engines}
    errors = {}
    for _ in range(args.rounds):
        for engine in list(times):
            try:
                latency, outputs = alone(measure, engine, name, args)
                times[engine].append(latency)
                errors[engine] = error_of(outputs, exact)
            except Exception as error:
                print(f"{name}: {engine} failed: {' '.join(str(error).split())[:200]}")
                del times[engine]
    medians = {engine: statistics.median(rounds) for engine, rounds in times.items()}
    for engine, latency in medians.items():
        verdict = "" if errors[engine] <= allowed else f", over the limit of {allowed:.4f}"
        print(
            f"{name:22}{engine:13}{latency * 1e3:10.4f} ms   error {errors[engine]:.4f}{verdict}",
            flush=True,
        )
    ours = medians.pop(args.engines[0], None)
    if ours and medians and errors[args.engines[0]] <= allowed:
        return min(medians.values()) / ours
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WRITERS))
    parser.add_argument(
        "--engines", type=lambda s: s.split(","), default="sard,onnxruntime,openvino"
    )
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.0)
    parser.add_argument("--at-least", type=float, default=0.0, help="geometric mean of the ratios")
    parser.add_argument("--none-below", type=float, default=0.0, help="worst model's ratio")
    args = parser.parse_args()
    if unknown := set(args.names) - set(WRITERS):
        parser.error(f"{', '.join(sorted(unknown))}: choose from {', '.join(WRITERS)}")

    ratios = [ratio for name in args.names if (ratio := compare(name, args))]
    if len(ratios) < len(args.names):
        print(f"only {len(ratios)} of {len(args.names)} models could be compared")
        return 1
    mean = statistics.geometric_mean(ratios)
    print(f"{args.engines[0]} against the best peer: {mean:.2f}x; worst {min(ratios):.2f}x")
    return int(mean < args.at_least or min(ratios) < args.none_below)


if __name__ == "__main__":
    sys.exit(main())
