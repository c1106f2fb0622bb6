"""Layers of two bits and FINN's operators, against NumPy. Scales are powers of two, so all answers are exact."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pytest

pytest.importorskip("onnx")
from bnn_runs import infer
from onnx_graphs import Graph, Value

SAME = {"pads": [1, 1, 1, 1]}


def keys_of(apps: Any, g: Graph) -> list[str]:
    (apps.folder / "model.onnx").write_bytes(g.model().SerializeToString())
    np.save(apps.folder / "images.npy", np.ascontiguousarray(np.moveaxis(g.image.array, 1, -1)))
    return ["models=model.onnx", "images=images.npy", "image.layout=channels_last"]


def check(apps: Any, g: Graph, parts: list[Value], *keys: str) -> dict[str, Any]:
    expected = g.Concat(*map(g.Flatten, parts), axis=1).array
    run = infer(apps, *keys_of(apps, g), *keys)
    np.testing.assert_array_equal(run.scores, expected)
    assert "warning" not in run.stderr
    return dict(run.summary)


def operations(summary: dict[str, Any]) -> set[str]:
    return {row["region"].rpartition("::")[2] for row in summary["profile"]}


def thresholds(g: Graph, x: Value, steps: int, **attributes: Any) -> Value:
    """Unsorted, with ties among them and with the input."""
    return g.MultiThreshold(x, g.quarters(x.array.shape[1], steps), out_dtype="INT8", **attributes)


ACTIVATIONS: dict[str, Callable[[Graph], Value]] = {
    "unsigned": lambda g: g.Quant(g.Relu(g.image), 0.5, 0.0, 2.0, signed=0),
    "signed": lambda g: g.Quant(g.image, 0.5, 0.0, 2.0),
    "ternary": lambda g: g.Quant(g.image, 1.0, 0.0, 2.0, narrow=1),
    "zero point": lambda g: g.Quant(g.image, 0.5, 1.0, 2.0, signed=0),
    "counted": lambda g: g.Mul(g.Add(thresholds(g, g.image, 3), -2.0), 0.25),
    "falling, without zero": lambda g: thresholds(g, g.image, 3, out_scale=-2.0, out_bias=3.0),
    "pooled": lambda g: g.MaxPool(thresholds(g, g.image, 2, out_bias=-1.0), kernel_shape=[2, 2]),
    "pooled bits": lambda g: g.MaxPool(thresholds(g, g.image, 1), kernel_shape=[1, 2]),
}
SYMMETRIC = [(-1, 1), (-1, 0, 1), (-3, -1, 1, 3)]
LOPSIDED = [(-2, -1, 0, 1), (0, 1, 2, 3)]


def layers(g: Graph, x: Value, levels: tuple[int, ...]) -> list[Value]:
    scales = g.signs(70) * 2.0 ** g.random.integers(-3, 2, 70) * (np.arange(70) != 1)
    filters = g.random.choice(levels, (70, x.array.shape[1], 3, 3)) * scales.reshape(-1, 1, 1, 1)
    matrix = g.random.choice(levels, (x.array[0].size, 70)) * scales
    return [g.Conv(x, filters, g.quarters(70), strides=[1, 2], **SAME), g.MatMul(g.Flatten(x), matrix)]


@pytest.mark.parametrize("channels", [20, 64])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_two_bit_layers_run_as_planes(apps: Any, activation: str, channels: int) -> None:
    g = Graph((channels, 4, 5))
    x = ACTIVATIONS[activation](g)
    summary = check(apps, g, [part for levels in SYMMETRIC for part in layers(g, x, levels)], "--profile")
    assert {"bit_convolution", "real_convolution"} & operations(summary) == {"bit_convolution"}


@pytest.mark.parametrize("activation", ["unsigned", "ternary", "sign"])
def test_weights_that_are_not_symmetric(apps: Any, activation: str) -> None:
    g = Graph((20, 4, 5))
    x = g.BipolarQuant(g.image, 0.5) if activation == "sign" else ACTIVATIONS[activation](g)
    for levels in LOPSIDED:
        assert "bit_convolution" in operations(check(apps, g, layers(g, x, levels), "--profile"))


def test_what_planes_cannot_hold_runs_as_reals(apps: Any) -> None:
    g = Graph((20, 4, 5))
    two_bits = ACTIVATIONS["unsigned"](g)
    parts = layers(g, two_bits, (-2, -1, 0, 1, 2))
    parts += layers(g, g.Quant(g.image, 0.5, 0.0, 3.0), (-1, 1))
    parts += layers(g, g.Mul(two_bits, g.quarters(20, 1, 1)), (-1, 1))
    parts.append(g.binary_conv(g.Add(two_bits, 0.125), **SAME))
    assert "bit_convolution" not in operations(check(apps, g, parts, "--profile"))


def test_multithreshold_in_all_its_forms(apps: Any) -> None:
    g = Graph()
    x = g.image
    flat, last = g.Flatten(x), g.Transpose(x, perm=[0, 2, 3, 1])
    parts = [thresholds(g, x, steps, out_scale=0.5, out_bias=-3.0) for steps in (1, 2, 15, 16, 255)]
    parts += [
        g.MultiThreshold(x, g.quarters(1, 3)),
        g.MultiThreshold(x, [[-np.inf, 0.0, np.inf]]),
        g.MultiThreshold(x, [[np.inf]]),
        g.MultiThreshold(last, g.quarters(5, 3), data_layout="NHWC"),
        g.MultiThreshold(flat, g.quarters(210, 3), data_layout="NC"),
        g.MultiThreshold(g.Flatten(last), g.quarters(210, 1)),
        g.XnorPopcountMatMul(g.MultiThreshold(flat, [[0.0]]), g.random.choice([0.0, 1.0], (210, 7))),
    ]
    check(apps, g, parts)


def test_one_threshold_is_a_sign(apps: Any) -> None:
    g = Graph()
    bipolar = thresholds(g, g.image, 1, out_scale=2.0, out_bias=-1.0)
    agreements = g.XnorPopcountMatMul(g.Flatten(thresholds(g, g.image, 1)), g.random.choice([0.0, 1.0], (210, 7)))
    assert "real_convolution" not in operations(
        check(apps, g, [g.binary_conv(bipolar, **SAME), agreements], "--profile")
    )


def test_the_zoos_model_with_thresholds_for_its_quantizers(apps: Any, shared: Path) -> None:
    """As FINN converts it: each sign of an activation becomes a MultiThreshold."""
    onnx = pytest.importorskip("onnx")
    data = shared / "data/binary-networks"
    model = onnx.load(str(data / "TFC_1W1A.onnx"))
    constants = {tensor.name for tensor in model.graph.initializer}
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.zeros((1, 1), np.float32), "zero"))
    signs = [node for node in model.graph.node if node.op_type == "BipolarQuant" and node.input[0] not in constants]
    assert len(signs) == 4
    for node in signs:
        form = {"domain": "finn.custom_op.general", "out_dtype": "BIPOLAR", "out_scale": 2.0, "out_bias": -1.0}
        node.CopyFrom(onnx.helper.make_node("MultiThreshold", [node.input[0], "zero"], node.output, **form))
    onnx.save(model, str(apps.folder / "finn.onnx"))
    keys = [f"images={data}/t10k-images-idx3-ubyte.gz", f"labels={data}/t10k-labels-idx1-ubyte.gz"]
    assert infer(apps, "models=finn.onnx", *keys).summary["correct"] == 9296


REFUSALS: dict[str, Callable[[Graph], object]] = {
    "[4, 3] need a row for each of the 5 channels": lambda g: g.unchecked("MultiThreshold", g.image, g.quarters(4, 3)),
    "[5] need a row": lambda g: g.unchecked("MultiThreshold", g.image, g.quarters(5)),
    "[5, 0] need a row": lambda g: g.unchecked("MultiThreshold", g.image, g.quarters(5, 0)),
    "each of the 6 channels": lambda g: g.unchecked("MultiThreshold", g.image, g.quarters(5, 3), data_layout="NHWC"),
    '"data_layout" = "CHWN"': lambda g: g.unchecked("MultiThreshold", g.image, [[0.0]], data_layout="CHWN"),
    "does not have the layout": lambda g: g.unchecked(
        "MultiThreshold", g.Reshape(g.image, [0, 5, -1]), g.quarters(5, 3)
    ),
    "a threshold is not a number": lambda g: g.unchecked("MultiThreshold", g.image, [[np.nan]]),
    "input 2 must be a constant": lambda g: g.unchecked("MultiThreshold", g.image, g.image),
    "input 2 is missing": lambda g: g.unchecked("MultiThreshold", g.image),
    "do not fit the input": lambda g: g.unchecked("XnorPopcountMatMul", g.Flatten(g.image), np.ones((3, 3))),
    "(Im2Col): this operator of the domain": lambda g: g.unchecked("Im2Col", g.image, domain="qonnx.custom_op.general"),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(apps: Any, message: str) -> None:
    g = Graph()
    REFUSALS[message](g)
    messages = apps.run("bnn", "infer", *keys_of(apps, g), status=2).stderr
    assert "model.onnx: node " in messages
    assert message in messages
