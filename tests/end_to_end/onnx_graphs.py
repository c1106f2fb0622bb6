"""Builds ONNX graphs node by node, and evaluates each node with NumPy as the specifications define it."""

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper


def windows(x, fill, kernel_shape, strides=(1, 1), pads=(0, 0, 0, 0), dilations=(1, 1), auto_pad="NOTSET", ceil_mode=0):
    """(image, channel, row, column, kernel row, kernel column)"""
    spans = (np.array(kernel_shape) - 1) * dilations + 1
    size, before, after = np.array(x.shape[2:]), np.array(pads[:2]), np.array(pads[2:])
    if auto_pad.startswith("SAME"):
        total = np.maximum((np.ceil(size / strides).astype(int) - 1) * strides + spans - size, 0)
        before = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
        after = total - before
    if ceil_mode:
        after = after + (spans - size - before - after) % strides
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after)], constant_values=fill)
    return sliding_window_view(x, spans, (2, 3))[:, :, :: strides[0], :: strides[1], :: dilations[0], :: dilations[1]]


def conv(x, w, bias=0, group=1, **geometry):
    parts = zip(np.split(windows(x, 0, w.shape[2:], **geometry), group, 1), np.split(w, group))
    sums = np.concatenate([np.einsum("ncyxij,ocij->noyx", taps.astype(float), part) for taps, part in parts], 1)
    return sums + np.reshape(bias, (-1, 1, 1))


def batch_norm(x, *parameters, epsilon=1e-5):
    scale, bias, mean, variance = (p.reshape(-1, *[1] * (x.ndim - 2)) for p in parameters)
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias


def quant(x, scale, zero_point, bits, signed=1, narrow=0):
    y, levels = x / scale + zero_point, 2**bits
    low, high = (narrow - levels / 2, levels / 2 - 1) if signed else (0, levels - 1 - narrow)
    y = np.where(y >= 0, 1, -1) if signed and bits == 1 else np.round(np.clip(y, low, high))
    return (y - zero_point) * scale


def multi_threshold(
    x: np.ndarray,
    thresholds: np.ndarray,
    out_scale: float = 1,
    out_bias: float = 0,
    data_layout: str = "NCHW",
    **_: str,
) -> np.ndarray:
    shape = [-1] + [1] * (x.ndim - 2 if data_layout == "NCHW" else 0)
    return sum(x >= step.reshape(shape) for step in thresholds.T) * float(out_scale) + out_bias


def take_slice(x, starts, ends, axes, steps):
    index = [slice(None)] * x.ndim
    for axis, *limits in zip(axes, starts, ends, steps):
        index[axis] = slice(*limits)
    return x[tuple(index)]


REFERENCE = {
    "Abs": np.abs,
    "Add": np.add,
    "AveragePool": lambda x, count_include_pad=0, **geometry: np.nanmean(
        windows(x, 0 if count_include_pad else np.nan, **geometry), (4, 5)
    ),
    "BatchNormalization": batch_norm,
    "BipolarQuant": lambda x, scale: np.where(x >= 0, scale, -scale),
    "Cast": lambda x, to: x.astype(numpy_helper.to_array(helper.make_tensor("type", to, [], [0])).dtype),
    "Clip": np.clip,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": conv,
    "Div": np.divide,
    "Equal": np.equal,
    "Flatten": lambda x: x.reshape(len(x), -1),
    "Gather": lambda x, indices, axis=0: np.take(x, indices, axis),
    "Gemm": lambda x, w, c=0, alpha=1, beta=1, transB=0: alpha * x.astype(float) @ (w.T if transB else w) + beta * c,
    "GlobalAveragePool": lambda x: x.mean((2, 3), keepdims=True),
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "LeakyRelu": lambda x, alpha: np.where(x >= 0, x, alpha * x),
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "MatMul": lambda x, w: x.astype(float) @ w,
    "Max": np.maximum,
    "MaxPool": lambda x, **geometry: windows(x, -np.inf, **geometry).max((4, 5)),
    "Mul": np.multiply,
    "MultiThreshold": multi_threshold,
    "Not": np.logical_not,
    "Pad": lambda x, pads, value=0: np.pad(x, pads.reshape(2, -1).T, constant_values=value),
    "PRelu": lambda x, slope: np.where(x >= 0, x, slope * x),
    "Quant": quant,
    "ReduceMean": lambda x, axes, keepdims=1: x.mean(tuple(axes), keepdims=bool(keepdims)),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape: x.reshape([x.shape[i] if n == 0 else n for i, n in enumerate(shape)]),
    "Shape": lambda x: np.array(x.shape),
    "Sign": np.sign,
    "Slice": take_slice,
    "Sub": np.subtract,
    "Tanh": np.tanh,
    "Tile": np.tile,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
    "XnorPopcountMatMul": lambda x, w: (x[:, :, None] == w).sum(1, dtype=float),
}
QONNX = {"BipolarQuant", "MultiThreshold", "Quant", "XnorPopcountMatMul"}


class Value:
    def __init__(self, name, array):
        array = np.asarray(array)
        self.name, self.array = name, array.astype(np.float32) if array.dtype == np.float64 else array


class Graph:
    """g.Relu(g.image) adds a node. Inputs that are no Values become initializers. The last node gives the output."""

    def __init__(self, shape=(5, 7, 6), seed=0):
        self.random = np.random.default_rng(seed)
        self.image = Value("image", self.quarters(8, *shape))
        self.nodes, self.initializers, self.last = [], [], None

    def quarters(self, *shape):
        """Sums of such numbers are exact in any order, and often hit zero."""
        return self.random.integers(-8, 9, shape) / 4

    def signs(self, *shape):
        return self.random.choice([-1.0, 1.0], shape)

    def constant(self, array):
        value = Value(f"constant{len(self.initializers)}", array)
        self.initializers.append(numpy_helper.from_array(value.array, value.name))
        return value

    def unchecked(self, op, *inputs, **attributes):
        """Adds a node without evaluating it."""
        values = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
        name = f"{op.lower()}{len(self.nodes)}"
        attributes.setdefault("domain", "qonnx.custom_op.general" if op in QONNX else "")
        self.nodes.append(helper.make_node(op, [x.name for x in values], [name + "_out"], name, **attributes))
        self.last = Value(name + "_out", values[0].array)
        return self.last

    def __getattr__(self, op):
        def add(*inputs, **attributes):
            values = [x if isinstance(x, Value) else self.constant(x) for x in inputs]
            result = REFERENCE[op](*(x.array for x in values), **attributes)
            self.last = Value(self.unchecked(op, *values, **attributes).name, result)
            return self.last

        return add

    def norm(self, x):
        """A batch norm with positive, negative and zero scales."""
        channels = x.array.shape[1]
        scale, bias, mean = self.random.normal(size=(3, channels))
        return self.BatchNormalization(x, scale * (np.arange(channels) != 1), bias, mean, np.abs(mean) + 1)

    def binary_conv(self, x, outputs=9, **geometry):
        return self.Conv(x, self.signs(outputs, x.array.shape[1], 3, 3), **geometry)

    def model(self, batch="batch", opset=16):
        image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [batch, *self.image.array.shape[1:]])
        logits = helper.make_tensor_value_info(self.last.name, onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "test", [image], [logits], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
