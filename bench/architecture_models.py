"""Exports architectures that the zoo lacks, with seeded weights and few layers.

    python bench/architecture_models.py FOLDER [--as script11 dynamo18 ...] [--only NAME...]

It needs torch, torchvision, transformers and onnxscript. Each model is written by both of PyTorch's
exporters, at old and new opsets, with its inputs beside it. architectures.py then runs the folder.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torchvision import models

SPELLINGS = ("script11", "script14", "script17", "dynamo18", "dynamo23")
Case = tuple[Any, torch.Tensor]


class Net(nn.Module):  # type: ignore[misc]
    """A function of the input and of some layers."""

    def __init__(self, function: Callable[..., Any], *layers: Any) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: torch.Tensor) -> Any:
        return self.function(x, *self.layers)


def residual(*layers: Any) -> Net:
    return Net(lambda x, body: x + body(x), nn.Sequential(*layers))


def photo(size: int = 224) -> torch.Tensor:
    return torch.randn(1, 3, size, size)


def convnext() -> Case:
    stage = models.convnext.CNBlockConfig
    return models.ConvNeXt([stage(96, 192, 1), stage(192, None, 1)], layer_scale=0.5), photo()


def swin() -> Case:
    return models.SwinTransformer([4, 4], 96, [2, 1], [3, 6], [7, 7]), photo()


def densenet() -> Case:
    return models.DenseNet(32, (3, 3), 64), photo()


def shufflenet() -> Case:
    return models.ShuffleNetV2([2, 2, 2], [24, 116, 232, 464, 1024]), photo()


def regnet() -> Case:
    blocks = models.regnet.BlockParams([1, 2], [48, 104], [8, 8], [1.0, 1.0], [2, 2], 0.25)
    return models.RegNet(blocks), photo()


def resnext() -> Case:
    blocks = models.ResNet(models.resnet.Bottleneck, [1] * 4, groups=32, width_per_group=4)
    return nn.Sequential(*list(blocks.children())[:6]), photo()


def inception() -> Case:
    parts = models.inception
    layers = parts.InceptionA(192, 32), parts.InceptionB(256), parts.InceptionC(736, 128)
    return nn.Sequential(*layers), torch.randn(1, 192, 35, 35)


def unet() -> Case:
    def block(inputs: int, outputs: int) -> Any:
        return nn.Sequential(
            nn.GroupNorm(8, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, 1, 1)
        )

    def forward(x: Any, stem: Any, down: Any, middle: Any, up: Any, head: Any) -> Any:
        skip = stem(x)
        low = middle(down(functional.max_pool2d(skip, 2)))
        wide = functional.interpolate(low, scale_factor=2.0)
        return head(torch.cat([skip, up(low), wide], 1))

    layers = nn.Conv2d(3, 32, 3, 1, 1), block(32, 64), residual(block(64, 64))
    return Net(forward, *layers, nn.ConvTranspose2d(64, 32, 2, 2), block(128, 8)), photo(128)


def style_transfer() -> Case:
    def block(inputs: int, outputs: int, stride: int) -> Any:
        conv = nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="reflect")
        return nn.Sequential(conv, nn.InstanceNorm2d(outputs, affine=True), nn.ReLU())

    up = nn.ConvTranspose2d(64, 32, 4, 2, 1, groups=2), nn.Mish(), block(32, 3, 1)
    return nn.Sequential(
        block(3, 32, 1), block(32, 64, 2), residual(block(64, 64, 1)), *up
    ), photo()


def detector() -> Case:
    def conv(inputs: int, outputs: int, size: int = 1, stride: int = 1) -> Any:
        plain = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return nn.Sequential(plain, nn.BatchNorm2d(outputs), nn.SiLU())

    def forward(x: Any, stem: Any, inner: Any, join: Any, head: Any, bins: Any) -> Any:
        x = torch.cat([x[..., i::2, j::2] for j in (0, 1) for i in (0, 1)], 1)
        left, right = stem(x).chunk(2, 1)
        x = join(torch.cat([left, right, inner(right), functional.max_pool2d(right, 5, 1, 2)], 1))
        boxes, classes = head(x).flatten(2).split([64, 80], 1)
        boxes = bins(boxes.reshape(1, 4, 16, -1).transpose(2, 1).softmax(1))
        return torch.cat([boxes.reshape(1, 4, -1), classes.sigmoid()], 1)

    stem = nn.Sequential(conv(12, 32, 3, 2), conv(32, 64, 3, 2))
    ends = conv(128, 64), nn.Conv2d(64, 144, 1), nn.Conv2d(16, 1, 1)
    return Net(forward, stem, residual(conv(32, 32, 3), conv(32, 32, 3)), *ends), photo(320)


def video() -> Case:
    def conv(inputs: int, outputs: int, groups: int = 1) -> Any:
        plain = nn.Conv3d(inputs, outputs, 3, 1, 1, groups=groups)
        return nn.Sequential(plain, nn.BatchNorm3d(outputs), nn.ReLU())

    middle = nn.MaxPool3d(2), residual(conv(32, 32), conv(32, 32, 32))
    ends = nn.ConvTranspose3d(32, 16, 2, 2), nn.AvgPool3d(2), nn.AdaptiveAvgPool3d(1)
    return nn.Sequential(conv(3, 32), *middle, *ends), torch.randn(1, 3, 8, 56, 56)


def super_resolution() -> Case:
    def conv(inputs: int, outputs: int) -> Any:
        return nn.Conv2d(inputs, outputs, 3, 1, 1)

    body = conv(3, 32), nn.PReLU(32), residual(conv(32, 32), nn.PReLU(), conv(32, 32))
    up = conv(32, 128), nn.PixelShuffle(2), nn.PReLU(32), conv(32, 12), nn.PixelShuffle(2)
    return nn.Sequential(*body, *up), photo(64)


def tagger() -> Case:
    def forward(x: Any, embed: Any, gru: Any, head: Any) -> Any:
        return head(gru(embed(x))[0]).log_softmax(-1)

    gru = nn.GRU(128, 128, 2, batch_first=True, bidirectional=True)
    net = Net(forward, nn.Embedding(1000, 128), gru, nn.Linear(256, 17))
    return net, torch.randint(1000, (2, 64))


def transformer(kind: str, x: torch.Tensor, **sizes: Any) -> Case:
    import transformers

    model = getattr(transformers, kind)
    return Net(lambda x, body: body(x)[0], model(model.config_class(**sizes))), x


def wav2vec2() -> Case:
    sizes = {"hidden_size": 192, "num_attention_heads": 3, "intermediate_size": 768}
    sound = torch.randn(1, 16000)
    return transformer("Wav2Vec2Model", sound, num_hidden_layers=1, conv_dim=[128] * 7, **sizes)


def t5() -> Case:
    tokens = torch.randint(1000, (1, 128))
    return transformer("T5EncoderModel", tokens, vocab_size=1000, num_layers=1, d_ff=1024)


def gpt2() -> Case:
    sizes = {"vocab_size": 1000, "n_layer": 1, "n_embd": 256, "n_head": 4, "use_cache": False}
    return transformer("GPT2Model", torch.randint(1000, (1, 128)), **sizes)


ARCHITECTURES = (
    *(convnext, swin, densenet, shufflenet, regnet, resnext, inception, unet, style_transfer),
    *(detector, video, super_resolution, tagger, wav2vec2, t5, gpt2),
)


def export(net: Any, x: torch.Tensor, spelling: str, path: Path) -> None:
    dynamo = spelling.startswith("dynamo")
    torch.onnx.export(
        net,
        (x,),
        path,
        input_names=["x"],
        opset_version=int(spelling[-2:]),
        dynamo=dynamo,
        external_data=False,
        verbose=False,
        # An open batch size leaves the older exporter's shape arithmetic in the graph.
        dynamic_axes=None if dynamo else {"x": {0: "batch"}},
    )
    np.savez(path.with_suffix(".npz"), x=x.numpy())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--as", dest="spellings", nargs="+", choices=SPELLINGS, default=SPELLINGS)
    parser.add_argument("--only", nargs="+", default=[make.__name__ for make in ARCHITECTURES])
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore")
    for spelling in arguments.spellings:
        for make in ARCHITECTURES:
            path = arguments.folder / f"{make.__name__}.{spelling}.onnx"
            if path.exists() or make.__name__ not in arguments.only:
                continue
            torch.manual_seed(0)
            net, x = make()
            try:
                export(net.eval(), x, spelling, path)
            except torch.onnx.OnnxExporterError as error:  # An old opset lacks some operators.
                print(f"{path.name} was not written: {str(error).splitlines()[0]}", flush=True)


if __name__ == "__main__":
    main()
