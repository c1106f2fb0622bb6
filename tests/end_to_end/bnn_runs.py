"""Small ONNX models for millrace-bnn, written with NumPy alone since GPU hosts lack onnx, and a way to run them."""

import csv
import json
from types import SimpleNamespace

import numpy as np


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def message(*fields):
    """Protobuf's encoding of (field number, value) pairs, for integers, text and nested messages."""
    encoded = b""
    for number, value in fields:
        data = value.encode() if isinstance(value, str) else value
        if isinstance(data, bytes):
            encoded += varint(8 * number + 2) + varint(len(data)) + data
        else:
            encoded += varint(8 * number) + varint(data)
    return encoded


def write_onnx(path, input_shape, classes, steps):
    """Each step is an operator and its constant operands, applied to the result of the step before."""

    def port(name, shape):
        axes = [(1, message((2, "batch"))), *((1, message((1, size))) for size in shape)]
        return message((1, name), (2, message((1, message((1, 1), (2, message(*axes)))))))

    graph = []
    for index, (operator, *operands) in enumerate(steps):
        inputs = [f"x{index}"]
        for operand in operands:
            inputs.append(f"c{index}_{len(inputs)}")
            values = np.asarray(operand, "<f4")
            axes = [(1, size) for size in values.shape]
            graph.append((5, message(*axes, (2, 1), (8, inputs[-1]), (9, values.tobytes()))))
        domain = [(7, "qonnx.custom_op.general")] if operator in ("BipolarQuant", "MultiThreshold") else []
        names = [*((1, name) for name in inputs), (2, f"x{index + 1}"), (3, f"node{index}")]
        graph.append((1, message(*names, (4, operator), *domain)))
    graph += [(2, "graph"), (11, port("x0", input_shape)), (12, port(f"x{len(steps)}", [classes]))]
    operator_sets = [(8, message((2, 13))), (8, message((1, "qonnx.custom_op.general"), (2, 1)))]
    path.write_bytes(message((1, 8), (7, message(*graph)), *operator_sets))
    return path.name


def write_mirror(path, *shape):
    """A model whose logits are its input, in the order (channel, row, column)."""
    return write_onnx(path, shape, int(np.prod(shape)), [("Flatten",)])


def write_perceptron(path, input_shape, hidden, thresholds, output, scale, bias):
    """Pixels from 128 up are +1. `hidden` and `output` hold +-1."""
    sign = ("BipolarQuant", 1)
    steps = [("Flatten",), ("Sub", 0.5), sign, ("MatMul", hidden), ("Sub", thresholds), sign, ("MatMul", output)]
    return write_onnx(path, input_shape, len(bias), [*steps, ("Mul", scale), ("Add", bias)])


def perceptron_logits(images, hidden, thresholds, output, scale, bias):
    signs = np.where(images.reshape(len(images), -1) >= 128, 1, -1)
    return (np.where(signs @ hidden >= thresholds, 1, -1) @ output) * scale + bias


def write_one_logit_case(folder):
    """Three members whose one logit is the sum of a row, times 1, 1 and -1.25. Returns the keys."""
    np.save(folder / "rows.npy", np.float32([[1, 1, 1, 1], [-1, -1, -1, -1], [1, 1, 1, -1], [1, -1, 1, -1]]))
    np.save(folder / "labels.npy", [1, 0, 1, 0])
    names = [
        write_onnx(folder / f"m{member}.onnx", (4,), 1, [("MatMul", np.full((4, 1), scale))])
        for member, scale in enumerate([1, 1, -1.25])
    ]
    return [f"models={json.dumps(names)}", "images=rows.npy", "labels=labels.npy"]


def infer(apps, *keys, **options):
    """Runs `infer`, and returns all that it wrote."""
    outputs = ["output=out.csv", "output.logits=out.f32", "summary=out.json", "overwrite=true"]
    result = apps.run("bnn", "infer", *outputs, *keys, **options)
    with (apps.folder / "out.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return SimpleNamespace(
        rows=rows,
        table=(apps.folder / "out.csv").read_bytes(),
        scores=np.fromfile(apps.folder / "out.f32", "<f4").reshape(len(rows), -1),
        summary=json.loads((apps.folder / "out.json").read_text()),
        stdout=result.stdout,
        stderr=result.stderr,
    )
