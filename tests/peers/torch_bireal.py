"""Exports a Bi-Real-18 with random weights by both of PyTorch's exporters. check_bnn_models.py runs this.

Usage: torch_bireal.py OUTPUT_FOLDER. Writes bireal-images.npy and, for each exporter, bireal-EXPORTER.onnx with
ONNX Runtime's logits in bireal-EXPORTER.npy. PyTorch's own are in bireal-pytorch.npy.
"""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

IMAGES = 16


def with_gradient_of(value: Tensor, smooth: Tensor) -> Tensor:
    """The straight-through estimator, which stays in the exported graph."""
    return smooth + (value - smooth).detach()


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.weight = nn.Parameter(0.05 * torch.randn(outputs, inputs, 3, 3))
        self.norm = nn.BatchNorm2d(outputs)
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            projection = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.shortcut = nn.Sequential(nn.AvgPool2d(stride), projection, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        signs = with_gradient_of(torch.sign(x), x.clamp(-1, 1))
        scale = self.weight.abs().mean(dim=(1, 2, 3), keepdim=True)
        weight = with_gradient_of(scale * torch.sign(self.weight), self.weight.clamp(-1, 1))
        return self.norm(nn.functional.conv2d(signs, weight, stride=self.stride, padding=1)) + self.shortcut(x)


def bireal18() -> nn.Module:
    layers = [nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64), nn.MaxPool2d(3, 2, 1)]
    inputs = 64
    for outputs in (64, 128, 256, 512):
        for _ in range(4):
            layers.append(Block(inputs, outputs, outputs // inputs))
            inputs = outputs
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000))


def made_up_images() -> Tensor:
    """Noise over smooth patches of colour, so that the images differ in their means as well."""
    patches = nn.functional.interpolate(torch.rand(IMAGES, 3, 3, 3), size=224, mode="bilinear")
    return (215 * patches + 40 * torch.rand(IMAGES, 3, 224, 224)).to(torch.uint8)


def main() -> None:
    folder = Path(sys.argv[1])
    torch.manual_seed(1)
    network, pixels = bireal18(), made_up_images()
    np.save(folder / "bireal-images.npy", pixels.permute(0, 2, 3, 1).contiguous().numpy())
    images = pixels / 255
    with torch.no_grad():
        for norm in network.modules():
            if isinstance(norm, nn.BatchNorm2d):
                norm.momentum = 1
                norm.weight.uniform_(-0.5, 1.5)
                norm.bias.uniform_(-0.5, 0.5)
        network(images[:8])  # sets the batch norms' statistics
        np.save(folder / "bireal-pytorch.npy", network.eval()(images).numpy())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    for exporter in ("torchscript", "dynamo"):
        path = folder / f"bireal-{exporter}.onnx"
        torch.onnx.export(network, (images[:1],), path, input_names=["image"], dynamo=exporter == "dynamo")
        session = onnxruntime.InferenceSession(path, options)
        logits = [session.run(None, {"image": image[None].numpy()})[0][0] for image in images]
        np.save(path.with_suffix(".npy"), np.array(logits))


if __name__ == "__main__":
    main()
