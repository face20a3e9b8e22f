"""Say what a photo shows, with ResNet-18.

    python examples/photo_classification.py cat.jpg

Needs timm, onnxscript and pillow. The first run downloads the weights, which take 47 MB, and
exports them with PyTorch to ~/.cache/sard-examples.
"""

import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt
from PIL import Image, ImageOps

import sard

REPOSITORY = "timm/resnet18.a1_in1k"
FOLDER = Path.home() / ".cache" / "sard-examples" / "resnet18"
# As the weights were trained and evaluated.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def export() -> None:
    import timm
    import torch

    network = timm.create_model(f"hf-hub:{REPOSITORY}", pretrained=True).eval()
    program = torch.onnx.export(
        network,
        (torch.zeros(2, 3, SIZE, SIZE),),
        input_names=["image"],
        output_names=["scores"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )
    classes = timm.data.ImageNetInfo()
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / "labels.txt").write_text("\n".join(map(classes.index_to_description, range(1000))))
    sard.load(program.model_proto.SerializeToString()).save(FOLDER / "model.onnx")


def model_path() -> Path:
    if not (FOLDER / "model.onnx").exists():
        export()
    return FOLDER / "model.onnx"


def prepare(photo: Image.Image) -> npt.NDArray[np.float32]:
    """The middle of the photo, upright, as a batch of one."""
    photo = ImageOps.exif_transpose(photo).convert("RGB")
    square = ImageOps.fit(photo, (SIZE, SIZE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2)
    pixels = (np.asarray(square) / 255 - MEAN) / DEVIATION
    return np.ascontiguousarray(pixels.transpose(2, 0, 1)[None], np.float32)


def classify(session: sard.Session, photo: Image.Image) -> list[tuple[float, str]]:
    """The five likeliest classes, with their probabilities."""
    (scores,) = session.run(None, {"image": prepare(photo)})
    weights = np.exp(scores[0] - scores.max())
    labels = (FOLDER / "labels.txt").read_text().splitlines()
    return [(weights[i] / weights.sum(), labels[i]) for i in np.argsort(-weights)[:5]]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    for probability, label in classify(sard.Session(model_path()), Image.open(sys.argv[1])):
        print(f"{probability:6.1%}  {label}")
