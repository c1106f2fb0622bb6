#!/usr/bin/env python3
"""Writes an int8 ResNet-18 and a Bi-Real-18 with random weights, and times ONNX Runtime on the first."""

import argparse
import json
import os
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

IMAGE = (3, 224, 224)
WIDTHS = (64, 64, 128, 128, 256, 256, 512, 512)


class Graph:
    """Batch norms are folded into the weights and biases, as an exporter leaves them."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def constant(self, values: Any) -> str:
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, np.float32), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(op, inputs, [name], **attributes))
        return name

    def convolve(self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, binary: bool = False) -> str:
        weights = self.random.normal(size=(outputs, inputs, size, size))
        if binary:
            x = self.add("Where", self.add("GreaterOrEqual", x, self.constant(0)), self.constant(1), self.constant(-1))
            weights = np.sign(weights)
        terms = self.constant(weights / np.sqrt(weights[0].size)), self.constant(self.random.normal(0, 0.1, outputs))
        return self.add("Conv", x, *terms, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[size // 2] * 4)

    def real_block(self, x: str, inputs: int, outputs: int) -> str:
        stride = outputs // inputs
        shortcut = x if stride == 1 else self.convolve(x, inputs, outputs, 1, stride)
        x = self.add("Relu", self.convolve(x, inputs, outputs, 3, stride))
        return self.add("Relu", self.add("Add", self.convolve(x, outputs, outputs, 3), shortcut))

    def binary_block(self, x: str, inputs: int, outputs: int) -> str:
        shortcut = x
        if outputs != inputs:
            pooled = self.add("AveragePool", x, kernel_shape=[2, 2], strides=[2, 2])
            shortcut = self.convolve(pooled, inputs, outputs, 1)
        x = self.add("Add", self.convolve(x, inputs, outputs, 3, outputs // inputs, binary=True), shortcut)
        return self.add("Add", self.convolve(x, outputs, outputs, 3, binary=True), x)


def write_resnet(path: Path, binary: bool) -> None:
    g = Graph()
    x = g.convolve("image", 3, 64, 7, 2)
    x = g.add("MaxPool", x if binary else g.add("Relu", x), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for inputs, outputs in zip((64, *WIDTHS), WIDTHS):
        x = (g.binary_block if binary else g.real_block)(x, inputs, outputs)
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    x = g.add("Gemm", x, g.constant(g.random.normal(0, 512**-0.5, (512, 1000))), g.constant(np.zeros(1000)))
    image = onnx.helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", *IMAGE])
    logits = onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, ["batch", 1000])
    graph = onnx.helper.make_graph(g.nodes, path.stem, [image], [logits], g.constants)
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), path)


def random_input(batch: int) -> dict[str, Any]:
    return {"image": np.random.default_rng(1).standard_normal((batch, *IMAGE), np.float32)}


class Calibration:
    def __init__(self) -> None:
        self.batches = iter([random_input(2)])

    def get_next(self) -> Any:
        return next(self.batches, None)


def write(folder: Path, images: int) -> None:
    write_resnet(folder / "bireal.onnx", binary=True)
    write_resnet(folder / "float32.onnx", binary=False)
    types = {"activation_type": quantization.QuantType.QUInt8, "weight_type": quantization.QuantType.QInt8}
    quantization.quantize_static(folder / "float32.onnx", folder / "int8.onnx", Calibration(), **types)
    np.save(folder / "images.npy", np.random.default_rng(2).integers(0, 256, (images, 224, 224, 3), np.uint8))


def measure(folder: Path, images: int) -> None:
    """Prints the time of an image at the fastest of three batches."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("OMP_NUM_THREADS", len(os.sched_getaffinity(0))))
    runner = onnxruntime.InferenceSession(folder / "int8.onnx", options, providers=["CPUExecutionProvider"])
    times = {}
    for batch in (1, 4, 16):
        inputs, runs = random_input(batch), max(1, images // batch // 2)
        runner.run(None, inputs)
        start = time.perf_counter()
        for _ in range(runs):
            runner.run(None, inputs)
        times[batch] = 1e3 * (time.perf_counter() - start) / (runs * batch)
    best = min(times, key=lambda batch: times[batch])
    print(json.dumps({"version": onnxruntime.__version__, "batch": best, "ms": times[best]}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "measure"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("images", type=int)
    arguments = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    (write if arguments.action == "write" else measure)(arguments.folder, arguments.images)
