"""Trains small binary convolutional networks with Brevitas and exports them. check_bnn_models.py runs this.

Usage: brevitas_networks.py MNIST_FOLDER OUTPUT_FOLDER NAME...; a name is plain-SEED or residual-SEED.
Each name gives NAME.pt (the weights, reused if present), NAME.onnx and NAME.npy (logits of the held-out images).
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from brevitas import nn as qnn
from brevitas.export import export_qonnx
from brevitas.quant import SignedBinaryActPerTensorConst, SignedBinaryWeightPerTensorConst
from torch import Tensor, nn

TRAINING_IMAGES = 8000
EPOCHS = 5
BATCH = 50


def sign() -> nn.Module:
    return qnn.QuantIdentity(act_quant=SignedBinaryActPerTensorConst)


def binary_conv(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return qnn.QuantConv2d(inputs, outputs, 3, stride, 1, bias=False, weight_quant=SignedBinaryWeightPerTensorConst)


def plain() -> nn.Module:
    """Every weight is binary, and so is every activation but the image."""
    return nn.Sequential(
        qnn.QuantConv2d(1, 24, 5, 2, 2, bias=False, weight_quant=SignedBinaryWeightPerTensorConst),
        *(nn.BatchNorm2d(24), sign(), binary_conv(24, 32), nn.MaxPool2d(2)),
        *(nn.BatchNorm2d(32), sign(), binary_conv(32, 48)),
        *(nn.BatchNorm2d(48), sign(), nn.Flatten()),
        qnn.QuantLinear(48 * 7 * 7, 10, bias=False, weight_quant=SignedBinaryWeightPerTensorConst),
        nn.BatchNorm1d(10),
    )


class Block(nn.Module):
    """A binary convolution with a real shortcut, as in Bi-Real networks."""

    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(sign(), binary_conv(inputs, outputs, stride), nn.BatchNorm2d(outputs))
        self.shortcut: nn.Module = nn.Identity()
        if stride > 1:
            projection = nn.Conv2d(inputs, outputs, 1, bias=False)
            self.shortcut = nn.Sequential(nn.AvgPool2d(stride), projection, nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.branch(x) + self.shortcut(x)


def residual() -> nn.Module:
    """The first layer, the last layer and the shortcuts are real."""
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 5, 2, 2, bias=False), nn.BatchNorm2d(16)),
        *(Block(16, 16, 1), Block(16, 32, 2), Block(32, 32, 1)),
        *(nn.ReLU(), nn.Flatten(), nn.Linear(32 * 7 * 7, 10)),
    )


def train(network: nn.Module, images: Tensor, labels: Tensor) -> None:
    optimizer = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=EPOCHS * len(images) // BATCH)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()


def read_idx(path: Path, header_bytes: int) -> Tensor:
    return torch.from_numpy(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes).copy())


def main() -> None:
    mnist, folder = map(Path, sys.argv[1:3])
    images = read_idx(mnist / "t10k-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28) / 255
    labels = read_idx(mnist / "t10k-labels-idx1-ubyte.gz", 8).long()
    for name in sys.argv[3:]:
        kind, seed = name.split("-")
        torch.manual_seed(int(seed))
        network = {"plain": plain, "residual": residual}[kind]()
        weights = folder / f"{name}.pt"
        if weights.exists():
            network.load_state_dict(torch.load(weights))
        else:
            train(network, images[:TRAINING_IMAGES], labels[:TRAINING_IMAGES])
            torch.save(network.state_dict(), weights)
        network.eval()
        with torch.no_grad():
            logits = torch.cat([network(batch) for batch in images[TRAINING_IMAGES:].split(BATCH)])
        print(f"{name}: {int((logits.argmax(1) == labels[TRAINING_IMAGES:]).sum())} right", file=sys.stderr)
        export_qonnx(network, images[:1], export_path=str(folder / f"{name}.onnx"))
        np.save(folder / f"{name}.npy", logits.numpy())


if __name__ == "__main__":
    main()
