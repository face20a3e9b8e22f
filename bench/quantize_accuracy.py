"""Compares the errors of sard's quantiser and ONNX Runtime's, on real weights and real data.

    python bench/quantize_accuracy.py [--models NAME...] [--modes MODE...]

Every model runs in ONNX Runtime, on data that calibration has not seen. The error is the norm of
the output's difference from fp32, over the norm of that output. The exit status is 1 if, in some
mode, sard's default is further from fp32 than the best of ONNX Runtime's settings.

The sentences are from Python's language reference, and the photos from scikit-image and
scikit-learn. Needs those two, onnx-ir, and what the examples for these two models need.
"""

import argparse
import logging
import random
import re
import runpy
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization as ort
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.quantization.onnx_model import ONNXModel
from onnxruntime.transformers.float16 import convert_float_to_float16
from PIL import Image, ImageOps

import sard

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
MODES = ["dynamic", "static", "int4", "float16"]
CALIBRATION_PHOTOS = ["astronaut.png", "rocket.jpg", "camera.png", "grass.png", "china.jpg"]
EVALUATION_PHOTOS = [
    "chelsea.png",
    "coffee.png",
    "motorcycle_left.png",
    "coins.png",
    "brick.png",
    "flower.jpg",
]

Feeds = dict[str, Any]


@dataclass
class Case:
    path: Path
    calibration: list[Feeds]
    evaluation: list[Feeds]


Quantizer = Callable[[Case, Path], None]


def minilm() -> Case:
    example = runpy.run_path(str(EXAMPLES / "sentence_search.py"))
    prose = " ".join(" ".join(topics.values()).split())
    sentences = sorted(set(re.findall(r"(?<=\. )[A-Z][a-z ,]{40,140}\.", prose)))
    random.Random(0).shuffle(sentences)
    tokenize = partial(example["tokenize"], example["load_tokenizer"]())
    evaluation = [tokenize([sentence]) for sentence in sentences[48:148]]
    return Case(Path(example["model_path"]()), [tokenize(sentences[:48])], evaluation)


def resnet18() -> Case:
    example = runpy.run_path(str(EXAMPLES / "photo_classification.py"))
    draw = random.Random(0).uniform

    def crop(name: str) -> Feeds:
        in_sklearn = name in ("china.jpg", "flower.jpg")
        folder = files("sklearn") / "datasets/images" if in_sklearn else files("skimage") / "data"
        photo = Image.open(str(folder / name))
        left, top, right, bottom = (int(draw(0, 0.3) * side) for side in photo.size * 2)
        return {"image": example["prepare"](ImageOps.crop(photo, (left, top, right, bottom)))}

    calibration = [crop(name) for name in CALIBRATION_PHOTOS * 4]
    return Case(example["model_path"](), calibration, [crop(n) for n in EVALUATION_PHOTOS * 5])


def with_sard(case: Case, path: Path, mode: Any, uses_data: bool = False, **options: Any) -> None:
    model = sard.load(case.path)
    model.quantize(mode, case.calibration if uses_data else None, measured_runs=0, **options)
    model.save(path)


def load_for_peer(case: Case) -> onnx.ModelProto:
    loaded = sard.load(case.path)
    if loaded.opsets[0].version < 13:  # Scales by channel need it, and the peer does not convert.
        loaded.convert(13)
    model = onnx.load_from_string(loaded.to_bytes())
    del model.graph.value_info[:]  # The peer transposes weights, and leaves their old shapes here.
    return model


def peer_dynamic(case: Case, path: Path, **options: Any) -> None:
    ort.quantize_dynamic(load_for_peer(case), path, **options)


def peer_static(case: Case, path: Path, **options: Any) -> None:
    feeds = iter(case.calibration)
    reader = type("Reader", (), {"get_next": lambda _: next(feeds, None)})()
    ort.quantize_static(load_for_peer(case), path, reader, **options)


def peer_int4(case: Case, path: Path, **options: Any) -> None:
    model = ONNXModel(load_for_peer(case))
    model.replace_gemm_with_matmul()  # It would leave a Gemm as it is.
    quantizer = MatMulNBitsQuantizer(model.model, block_size=32, **options)
    quantizer.process()
    onnx.save(quantizer.model.model, path)


def peer_float16(case: Case, path: Path) -> None:
    onnx.save(convert_float_to_float16(load_for_peer(case), keep_io_types=True), path)


def settings_of(mode: str) -> tuple[dict[str, Quantizer], dict[str, Quantizer]]:
    """Sard's, with its default first, and ONNX Runtime's."""
    ours = partial(with_sard, mode=mode, uses_data=mode == "static")
    unsigned = {"per_channel": True, "weight_type": ort.QuantType.QUInt8}
    if mode == "dynamic":
        return {
            "default": ours,
            "with data": partial(ours, uses_data=True),
            "signed weights": partial(ours, signed_weights=True),
        }, {
            "default": peer_dynamic,
            "per channel, 7 bits": partial(peer_dynamic, per_channel=True, reduce_range=True),
            "per channel, uint8": partial(peer_dynamic, **unsigned),
        }
    if mode == "static":
        careful = partial(
            peer_static,
            **unsigned,
            activation_type=ort.QuantType.QUInt8,
            op_types_to_quantize=["Conv", "Gemm", "MatMul", "Relu"],
            extra_options={
                "MatMulConstBOnly": True,
                "OpTypesToExcludeOutputQuantization": ["Gemm", "MatMul"],
            },
        )
        return {
            "default": ours,
            "range": partial(ours, calibration="range"),
            "percentile": partial(ours, calibration="percentile"),
            "signed weights": partial(ours, signed_weights=True),
        }, {
            "default": peer_static,
            "per channel, uint8, layers only": careful,
            "the same by percentile": partial(
                careful, calibrate_method=ort.CalibrationMethod.Percentile
            ),
        }
    if mode == "int4":
        return {"default": ours, "with data": partial(ours, uses_data=True)}, {
            "default": peer_int4,
            "symmetric": partial(peer_int4, is_symmetric=True),
        }
    # Without data, only the weights would be float16.
    return {"with data": partial(ours, uses_data=True)}, {"default": peer_float16}


def outputs_of(path: Path, case: Case) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, feeds)[0].ravel() for feeds in case.evaluation])


def compare(name: str, case: Case, mode: str, exact: Any) -> bool:
    errors: dict[str, list[float]] = {}
    for tool, settings in zip(("sard", "ONNX Runtime"), settings_of(mode), strict=True):
        for label, quantize in settings.items():
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / "model.onnx"
                quantize(case, path)
                error = np.linalg.norm(outputs_of(path, case) - exact) / np.linalg.norm(exact)
                size = path.stat().st_size / 1e6
            errors.setdefault(tool, []).append(float(error))
            print(f"{name:10}{mode:9}{tool:14}{label:33}{size:5.1f} MB {error:8.3%}", flush=True)
    return errors["sard"][0] <= min(errors["ONNX Runtime"])


def main() -> int:
    cases = {"minilm": minilm, "resnet18": resnet18}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=cases, default=cases)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    passed = []
    for name in arguments.models:
        case = cases[name]()
        exact = outputs_of(case.path, case)
        passed += [compare(name, case, mode, exact) for mode in arguments.modes]
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
