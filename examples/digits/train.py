"""Train the demo's digit classifier, and write digits.onnx, digit.png and labels.txt beside this.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), from
the UCI Machine Learning Repository, https://doi.org/10.24432/C50P49, under CC BY 4.0. These 1,797
images of 8 x 8 pixels come with scikit-learn. digit.png is one of them, enlarged.

Needs numpy, onnx, pillow and scikit-learn. The training itself is plain NumPy.
"""

from pathlib import Path

import numpy as np
import numpy.typing as npt
import onnx
import onnx.parser
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from sklearn.datasets import load_digits

Floats = npt.NDArray[np.float32]
Labels = npt.NDArray[np.int64]
Weights = dict[str, Floats]

FOLDER = Path(__file__).parent
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 512)}
HELD_OUT = 297
EPOCHS = 20
BATCH = 50
GRAPH = """
<ir_version: 8, opset_import: ["": 17], producer_name: "examples/digits/train.py">
digits (float[batch, 1, 8, 8] image) => (float[batch, 10] probabilities) {
  [conv1] edges = Conv <pads = [1, 1, 1, 1]> (image, conv1_weight, conv1_bias)
  [relu1] edges_on = Relu (edges)
  [conv2] strokes = Conv <pads = [1, 1, 1, 1]> (edges_on, conv2_weight, conv2_bias)
  [relu2] strokes_on = Relu (strokes)
  [pool] pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (strokes_on)
  [flatten] features = Flatten (pooled)
  [dense] logits = Gemm <transB = 1> (features, dense_weight, dense_bias)
  [softmax] probabilities = Softmax (logits)
}
"""


def windows(x: Floats) -> Floats:
    """The 3 x 3 pixels around each one, as [batch, channel, y, x, 3, 3]."""
    return sliding_window_view(np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]), (3, 3), axis=(2, 3))


def convolve(x: Floats, kernel: Floats) -> Floats:
    result: Floats = np.einsum("ncyxij,ocij->noyx", windows(x), kernel, optimize=True)
    return result


def evaluate(w: Weights, images: Floats, labels: Labels) -> tuple[Floats, Weights]:
    """The probabilities, and the gradients of their mean cross-entropy."""
    count = len(images)
    edges = np.maximum(convolve(images, w["conv1_weight"]) + w["conv1_bias"][:, None, None], 0)
    strokes = np.maximum(convolve(edges, w["conv2_weight"]) + w["conv2_bias"][:, None, None], 0)
    blocks = strokes.reshape(count, -1, 4, 2, 4, 2)
    pooled = blocks.max(axis=(3, 5), keepdims=True)
    features = pooled.reshape(count, -1)
    logits = features @ w["dense_weight"].T + w["dense_bias"]
    probabilities = np.exp(logits - logits.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)

    d_logits = (probabilities - np.eye(10, dtype=np.float32)[labels]) / count
    d_pooled = (d_logits @ w["dense_weight"]).reshape(pooled.shape)
    d_strokes = (d_pooled * (blocks == pooled)).reshape(strokes.shape) * (strokes > 0)
    mirrored = w["conv2_weight"][:, :, ::-1, ::-1].swapaxes(0, 1)
    d_edges = convolve(d_strokes, mirrored) * (edges > 0)
    gradients = {"dense_weight": d_logits.T @ features, "dense_bias": d_logits.sum(axis=0)}
    for layer, x, d_y in (("conv1", images, d_edges), ("conv2", edges, d_strokes)):
        gradients[f"{layer}_weight"] = np.einsum(
            "ncyxij,noyx->ocij", windows(x), d_y, optimize=True
        )
        gradients[f"{layer}_bias"] = d_y.sum(axis=(0, 2, 3))
    return probabilities, gradients


def train(images: Floats, labels: Labels) -> Weights:
    """Gradient descent with momentum, from He's initialisation, at a falling rate."""
    random = np.random.default_rng(0)
    weights: Weights = {}
    for layer, shape in SHAPES.items():
        spread = np.sqrt(2 / np.prod(shape[1:]))
        weights[f"{layer}_weight"] = random.normal(0, spread, shape).astype(np.float32)
        weights[f"{layer}_bias"] = np.zeros(shape[0], np.float32)
    velocity = {name: np.zeros_like(weight) for name, weight in weights.items()}
    for epoch in range(EPOCHS):
        for batch in random.permutation(len(images)).reshape(-1, BATCH):
            _, gradients = evaluate(weights, images[batch], labels[batch])
            for name, gradient in gradients.items():
                velocity[name] = 0.9 * velocity[name] + gradient
                weights[name] -= 0.04 * (1 - epoch / EPOCHS) * velocity[name]
    return weights


def main() -> None:
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    weights = train(images[:-HELD_OUT], digits.target[:-HELD_OUT])
    images, labels = images[-HELD_OUT:], digits.target[-HELD_OUT:]
    right = evaluate(weights, images, labels)[0].argmax(axis=1) == labels
    print(f"{right.sum()} of {HELD_OUT} held-out images are classified correctly")

    model = onnx.parser.parse_model(GRAPH)
    model.doc_string = (
        "Classifies handwritten digits, white (1) on black (0). Trained on Optical Recognition of "
        "Handwritten Digits by E. Alpaydin and C. Kaynak, UCI Machine Learning Repository, "
        "CC BY 4.0."
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, FOLDER / "digits.onnx")
    first_seven = (images[labels == 7][0, 0] * 255).round().astype(np.uint8)
    Image.fromarray(first_seven.repeat(8, axis=0).repeat(8, axis=1)).save(FOLDER / "digit.png")
    (FOLDER / "labels.txt").write_text("".join(f"{name}\n" for name in NAMES))


if __name__ == "__main__":
    main()
