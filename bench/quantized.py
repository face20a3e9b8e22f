"""Latency on zoo models that ONNX Runtime's own tools have quantised, side by side in one run.

    python quantized.py [NAME...] [--threads 2] [--at-least R] [--none-below R]

The first engine is held against the best of the others, as in speed.py. The quantised files are
kept beside the zoo's; making the 4-bit one needs the onnx_ir package.

Rounding makes engines differ, so each has its error against the float model. The first engine has
no time if that is over 1.5 times ONNX Runtime's, with or without its optimisations. A peer keeps
its time whatever its error.
"""

import logging
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import speed
import zoo
from engines import open_onnxruntime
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
    "efficientnet_b0": write_static,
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


def main() -> int:
    args = speed.arguments(__doc__, list(WRITERS))

    def results(name: str) -> dict[str, speed.Samples]:
        exact, allowed = alone(yardsticks, name)

        def check(engine: str, outputs: speed.Outputs) -> None:
            error = error_of(outputs, exact)
            print(f"{name:22}{engine:13}error {error:.4f}")
            assert engine != "sard" or error <= allowed, f"that is over {allowed:.4f}"

        return speed.race(name, model_path(name), check, args)

    return speed.judge(results, args)


if __name__ == "__main__":
    sys.exit(main())
