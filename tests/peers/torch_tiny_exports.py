"""Exports tiny networks with random weights that use the idioms of published binary networks.

Usage: torch_tiny_exports.py OUTPUT_FOLDER. Writes images.npy, and NAME.onnx with PyTorch's logits in NAME.npy.
Run by `check_bnn_models.py exports`; tests/end_to_end/bnn_exports holds one such set.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
import torch
from brevitas import nn as qnn
from brevitas.export import export_qonnx
from brevitas.quant import Int8ActPerTensorFloat, Int8WeightPerChannelFloat, SignedBinaryWeightPerTensorConst
from brevitas_networks import binary_conv, sign
from torch import Tensor, nn
from torch.nn import functional
from torch_bireal import Block, with_gradient_of


def polynomial_sign(x: Tensor) -> Tensor:
    """Bi-Real's estimator, whose gradient is that of two parabolas."""
    below, negative, inside = ((x < limit).type(torch.float32) for limit in (-1, 0, 1))
    smooth = -below + (x * x + 2 * x) * (1 - below)
    smooth = smooth * negative + (2 * x - x * x) * (1 - negative)
    smooth = smooth * inside + (1 - inside)
    return torch.sign(x).detach() - smooth.detach() + smooth


class Idioms(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.BatchNorm2d(4), nn.MaxPool2d(2, ceil_mode=True))
        self.block = Block(4, 6, 2)
        self.weights = nn.Parameter(torch.randn(4, 6, 6, 3, 3))
        self.norms = nn.ModuleList(nn.BatchNorm2d(6) for _ in range(4))
        self.slope = nn.PReLU(6)
        self.classifier = nn.Linear(6 * 3 * 2, 5)

    def layer(self, i: int, signs: Tensor, padding: int = 1) -> Tensor:
        weight = with_gradient_of(torch.sign(self.weights[i]), torch.tanh(self.weights[i]))
        return self.norms[i](functional.conv2d(signs, weight, padding=padding))

    def forward(self, x: Tensor) -> Tensor:
        x = self.block(self.stem(x))
        x = self.slope(x + self.layer(0, polynomial_sign(x)))
        ones = torch.ones_like(x)
        x = x + self.layer(1, functional.pad(torch.where(x >= 0, ones, -ones), (1, 1, 1, 1), value=-1.0), 0)
        x = functional.hardtanh(x + self.layer(2, 2 * (x > 0).float() - 1))
        x = x + self.layer(3, torch.sign(torch.sign(x) + 0.1))
        return functional.log_softmax(self.classifier(x.view(x.size(0), -1)), dim=1)


def quantized() -> nn.Module:
    """Has 8 bits in its input and first weights, as the CIFAR-10 networks of the QONNX zoo have in their input."""
    return nn.Sequential(
        qnn.QuantIdentity(act_quant=Int8ActPerTensorFloat),
        *(qnn.QuantConv2d(3, 6, 3, weight_quant=Int8WeightPerChannelFloat), nn.BatchNorm2d(6), sign()),
        *(binary_conv(6, 7), nn.BatchNorm2d(7), sign(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout()),
        qnn.QuantLinear(7 * 4 * 3, 5, weight_quant=SignedBinaryWeightPerTensorConst),
        nn.LogSoftmax(dim=1),
    )


def calibrated(network: nn.Module, images: Tensor) -> nn.Module:
    with torch.no_grad():
        for norm in network.modules():
            if isinstance(norm, nn.BatchNorm2d):
                norm.momentum = 1
                norm.weight.uniform_(-1, 2)
                norm.bias.uniform_(-0.5, 0.5)
        network(images)
    return network.eval()


def finish(path: Path, network: nn.Module, images: Tensor) -> None:
    """Drops the exporter's stack traces, which hold paths, and stores the expected result."""
    model = onnx.load(path, load_external_data=False)
    graph = model.graph
    del graph.value_info[:]
    for part in (model, graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    path.write_bytes(model.SerializeToString())
    with torch.no_grad():
        np.save(path.with_suffix(".npy"), network(images).numpy())


def main() -> None:
    folder = Path(sys.argv[1])
    torch.manual_seed(1)
    images = torch.randn(4, 3, 11, 8)
    np.save(folder / "images.npy", images.permute(0, 2, 3, 1).contiguous().numpy())
    network = calibrated(Idioms(), images)
    open_batch = {"input_names": ["image"], "dynamic_axes": {"image": {0: "batch"}}, "dynamo": False}
    exports: dict[str, dict[str, object]] = {
        "torchscript-9": {"opset_version": 9, "dynamo": False},
        "torchscript-13": {"opset_version": 13, "do_constant_folding": False, **open_batch},
        "dynamo": {"dynamic_shapes": ({0: torch.export.Dim("batch")},), "dynamo": True},
    }
    for name, options in exports.items():
        torch.onnx.export(network, (images,), folder / f"{name}.onnx", **options)
        finish(folder / f"{name}.onnx", network, images)
    network = calibrated(quantized(), images)
    export_qonnx(network, images[:1], export_path=str(folder / "brevitas.onnx"), dynamo=False)
    finish(folder / "brevitas.onnx", network, images)


if __name__ == "__main__":
    main()
