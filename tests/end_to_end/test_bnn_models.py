"""ONNX models as millrace-bnn runs them, against NumPy and against stored results of PyTorch and Brevitas."""

import json
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")
from onnx_graphs import Graph  # noqa: E402

EXPORTS = Path(__file__).with_name("bnn_exports")
SAME = {"pads": [1, 1, 1, 1]}
KEPT_ZEROS = "Sign maps 0 to 0, and its input can be exactly zero"


def infer(apps, model, images, status=0):
    """Returns the logits, or None for a refusal, and the messages. Images have their channels last."""
    np.save(apps.folder / "images.npy", images)
    keys = [f'models=["{model}"]', "images=images.npy", "image.layout=channels_last", "output.logits=logits.f32"]
    messages = apps.run("bnn", "infer", *keys, "overwrite=true", status=status).stderr
    return None if status else np.fromfile(apps.folder / "logits.f32", np.float32).reshape(len(images), -1), messages


def run(apps, g, model=None, status=0, channels_last=False):
    (apps.folder / "model.onnx").write_bytes((model or g.model()).SerializeToString())
    images = g.image.array
    if images.ndim == 4 and not channels_last:
        images = np.ascontiguousarray(images.transpose(0, 2, 3, 1))
    return infer(apps, "model.onnx", images, status)


def check(apps, g, **options):
    logits, messages = run(apps, g, **options)
    expected = g.last.array.reshape(len(logits), -1)
    assert np.ptp(expected, axis=0).max() > 0
    # Rounding in float32 sums of up to 400 terms; one wrong bit changes a sum by 2.
    np.testing.assert_allclose(logits, expected, atol=1e-5 * np.abs(expected).max(), rtol=0)
    return messages


def join(g, parts):
    """Tests several branches in one run."""
    return g.Concat(*map(g.Flatten, parts), axis=1)


def test_the_trained_model_of_the_zoo(apps, shared):
    data = shared / "data/binary-networks"
    keys = [f"images={data}/t10k-images-idx3-ubyte.gz", f"labels={data}/t10k-labels-idx1-ubyte.gz"]
    result = apps.run("bnn", "infer", f'models=["{data}/TFC_1W1A.onnx"]', *keys, "summary=summary.json")
    assert json.loads((apps.folder / "summary.json").read_text())["correct"] == 9296
    assert "warning" not in result.stderr


@pytest.mark.parametrize("name", ["torchscript-9", "torchscript-13", "dynamo", "brevitas"])
def test_real_exports(apps, name):
    logits, messages = infer(apps, EXPORTS / f"{name}.onnx", np.load(EXPORTS / "images.npy"))
    assert "(LogSoftmax): left out" in messages
    assert KEPT_ZEROS not in messages
    log_softmax = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    np.testing.assert_allclose(log_softmax, np.load(EXPORTS / f"{name}.npy"), atol=2e-5)


@pytest.mark.parametrize("seed", range(6))
def test_random_networks(apps, seed):
    g = Graph((3, 19, 23), seed)
    draw = g.random.integers
    x = g.Conv(g.image, g.quarters(5, 3, 2, 3), g.quarters(5))
    for _ in range(2):
        x = g.Sign(g.norm(x)) if draw(2) else g.BipolarQuant(g.norm(x), 0.5)
        if draw(2):
            x = g.Pad(x, [0, 0, *draw(3, size=2), 0, 0, *draw(3, size=2)], float(draw(-1, 2)))
        outputs = draw(2, 70)
        weights = g.BipolarQuant(g.quarters(outputs, x.array.shape[1], *draw(1, 4, 2)), g.quarters(outputs, 1, 1, 1))
        x = g.Conv(x, weights, strides=draw(1, 3, 2).tolist(), pads=draw(3, size=4).tolist())
        if draw(2):
            x = g.MaxPool(x, kernel_shape=[2, 2], pads=draw(2, size=4).tolist())
    x = g.Flatten(g.BipolarQuant(g.norm(x), 1.0))
    g.norm(g.MatMul(x, g.Transpose(g.signs(7, x.array.shape[1]))))
    check(apps, g)


def test_ways_to_write_a_sign(apps):
    g = Graph()
    x, float32 = g.image, onnx.TensorProto.FLOAT
    sign = g.Sign(x)
    smooth = g.Mul(g.Tanh(x), x)
    clipped_above = g.Where(g.GreaterOrEqual(x, 0.0), 1.0, x)
    signs = [
        g.Quant(x, 0.5, 0.0, 1.0),
        g.Quant(x, 0.5, 0.0, 1.0, signed=0),
        g.BipolarQuant(g.Clip(x, -1.0, 1.0), g.signs(5, 1, 1) / 2),
        g.BipolarQuant(x, g.quarters(5, 1, 1)),
        g.Add(x, g.Sub(g.BipolarQuant(x, 1.0), x)),
        g.Add(g.Sub(g.BipolarQuant(x, 1.0), smooth), smooth),
        g.Add(g.Sub(smooth, smooth), g.BipolarQuant(x, 1.0)),
        g.Sign(g.Add(sign, 0.1)),
        g.Where(g.Equal(sign, 0.0), 1.0, sign),
        g.Where(g.Equal(sign, 0.0), -1.0, sign),
        g.Where(g.Equal(x, 0.0), 1.0, sign),
        g.Where(g.Less(x, 0.0), -1.0, clipped_above),
        g.Where(g.Less(clipped_above, 0.0), -1.0, clipped_above),
        g.Add(sign, g.Cast(g.Equal(x, 0.0), to=float32)),
        g.Sub(g.Cast(g.Greater(x, 0.0), to=float32), g.Cast(g.LessOrEqual(x, 0.0), to=float32)),
        g.Sign(g.Sub(sign, 0.1)),
        g.Sub(g.Mul(g.Cast(g.Not(g.Less(x, 0.0)), to=float32), 2.0), 1.0),
        g.Cast(g.Greater(x, g.quarters(5, 1, 1)), to=float32),
    ]
    for compare in (g.Greater, g.GreaterOrEqual, g.Less, g.LessOrEqual):
        signs += [g.Where(compare(x, 0.25), 1.0, -1.0), g.Where(compare(0.25, x), 1.0, -1.0)]
    join(g, [g.binary_conv(s, **SAME) for s in signs])
    assert "warning" not in check(apps, g)


def sums(g):
    return g.binary_conv(g.BipolarQuant(g.image, 1.0), **SAME)


def bits_norm(g, x):
    """Has its thresholds on whole numbers."""
    return g.BatchNormalization(x, g.signs(9), np.zeros(9), 4 * g.quarters(9), np.ones(9), epsilon=0.0)


ZEROS = {
    "image": lambda g: g.image,
    "sum": sums,
    "threshold": lambda g: bits_norm(g, sums(g)),
    "pooled": lambda g: g.Sub(g.AveragePool(g.MaxPool(sums(g), kernel_shape=[1, 2]), kernel_shape=[2, 2]), 0.5),
    "residual": lambda g: g.Add(g.Mul(sums(g), 0.3), g.Mul(sums(g), 0.3)),
    "relu": lambda g: g.Relu(g.norm(sums(g))),
    "real": lambda g: g.Conv(g.image, g.quarters(9, 5, 1, 1), g.quarters(9)),
}


@pytest.mark.parametrize("source", ZEROS)
def test_sign_keeps_zeros_and_says_so(apps, source):
    g = Graph()
    sign = g.Sign(ZEROS[source](g))
    assert (sign.array == 0).any()
    flat = g.Flatten(sign)
    join(g, [g.binary_conv(g.Mul(sign, 0.5), **SAME), g.MatMul(flat, g.signs(flat.array.shape[1], 3)), sign])
    assert f'node "{sign.name[:-4]}" (Sign): {KEPT_ZEROS}' in check(apps, g)


def test_sign_after_a_trained_norm_is_one_bit_and_is_reported(apps):
    g = Graph()
    g.binary_conv(g.Sign(g.norm(sums(g))))
    messages = check(apps, g)
    assert "Sign maps 0 to 0. Only chance" in messages
    assert KEPT_ZEROS not in messages


def test_zero_weights_groups_and_dilation_stay_exact(apps):
    g = Graph((6, 7, 6))
    x = g.BipolarQuant(g.image, 1.0)
    weights = g.Sign(g.quarters(4, 6, 3, 3))
    parts = [g.Conv(source, weights, g.quarters(4), **SAME) for source in (x, g.Sign(g.image), g.image)]
    join(g, [*parts, g.Conv(x, g.signs(4, 3, 2, 3), group=2), g.binary_conv(x, dilations=[3, 2])])
    assert "and 3 more: the weights are binary but for zeros" in check(apps, g)


def test_padding_and_pooling(apps):
    g = Graph()
    x, real = g.BipolarQuant(g.image, 1.0), g.image
    parts = [g.binary_conv(g.Pad(x, [0, 0, 1, 2, 0, 0, 0, 1], value)) for value in (0.0, 1.0, -1.0)]
    parts += [g.binary_conv(x, strides=[2, 2], auto_pad=mode) for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    padded = g.Pad(real, [0, 0, 1, 1, 0, 0, 1, 1], -1.0)
    parts += [
        g.binary_conv(padded, **SAME),
        g.binary_conv(g.BipolarQuant(padded, 1.0)),
        g.MaxPool(padded, kernel_shape=[2, 3]),
        g.MaxPool(real, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
        g.AveragePool(real, kernel_shape=[2, 3], strides=[2, 2], ceil_mode=1),
        *(g.AveragePool(real, kernel_shape=[3, 3], count_include_pad=count, **SAME) for count in (0, 1)),
        g.GlobalAveragePool(x),
        g.ReduceMean(real, axes=[-1, -2], keepdims=0),
        g.ReduceMean(g.ReduceMean(real, axes=[3], keepdims=0), axes=[2]),
        g.Pad(g.Slice(real, [0, 0], [2**63 - 1] * 2, [2, 3], [2, 2]), [0, 2, 0, 0, 0, 1, 0, 0]),
        g.binary_conv(g.Concat(x, real, x, axis=1)),
        g.Gather(g.Gather(g.GlobalAveragePool(real), 0, axis=2), -1, axis=2),
    ]
    join(g, parts)
    check(apps, g)


def test_real_operators_and_flattened_orders(apps):
    g = Graph()
    x = g.image
    batch = g.Unsqueeze(g.Gather(g.Shape(x), 0), [0])
    flat = g.Reshape(x, g.Concat(batch, [-1], axis=0))
    channels_last = g.Transpose(x, perm=[0, 2, 3, 1])
    weights = g.Gather(g.Slice(g.quarters(9, 210), [-2], [-100], [0], [-2]), [[-1, 0, 2]])
    parts = [
        g.Gemm(flat, g.Reshape(weights, [3, -1]), g.quarters(3), transB=1, alpha=0.5, beta=2.0),
        g.MatMul(g.Reshape(channels_last, [0, -1]), g.Cast(g.signs(210, 3).astype(np.int8), to=1)),
        g.MatMul(g.BipolarQuant(g.norm(flat), 1.0), g.Cast(g.quarters(210, 3).astype(np.float16), to=1)),
        g.Add(flat, g.Flatten(channels_last)),
        g.Div(g.Sub(g.quarters(5), channels_last), 3.0),
        g.PRelu(x, g.quarters(5, 1, 1)),
        g.Max(g.LeakyRelu(x, alpha=0.5), -0.5),
        g.Quant(x, 0.5, 1.0, 3.0, narrow=1),
        g.Conv(x, g.Quant(g.quarters(2, 5, 1, 1), 0.5, 0.0, 3.0, signed=0)),
    ]
    join(g, parts)
    check(apps, g)


def test_channels_last_input_and_a_fixed_batch(apps):
    g = Graph((7, 6, 3))
    g.binary_conv(g.Transpose(g.Sub(g.image, g.quarters(3)), perm=[0, 3, 1, 2]))
    check(apps, g, model=g.model(batch=8), channels_last=True)


def test_a_flat_input_that_is_viewed_as_an_image(apps):
    g = Graph((3 * 6 * 5,))
    g.Conv(g.Reshape(g.image, [-1, 3, 6, 5]), g.Tile(g.signs(2, 1, 3, 1), [2, 3, 1, 2]))
    np.save(apps.folder / "rows.npy", g.image.array)
    (apps.folder / "model.onnx").write_bytes(g.model().SerializeToString())
    apps.run("bnn", "infer", "models=model.onnx", "images=rows.npy", "output.logits=logits.f32")
    assert np.array_equal(np.fromfile(apps.folder / "logits.f32", np.float32), g.last.array.ravel())


def test_joined_zeros_and_a_squeezed_batch_of_one(apps):
    g = Graph()
    zeros, weights = np.zeros((1, 2, 7, 6)), g.signs(9, 3)
    joined = g.unchecked("Concat", zeros, g.image, zeros, axis=1)
    g.unchecked("MatMul", g.unchecked("Squeeze", g.unchecked("GlobalMaxPool", joined)), weights)
    assert np.array_equal(run(apps, g, g.model(batch=1))[0], g.image.array.max((2, 3)) @ weights[2:7])


def test_external_data(apps):
    g = Graph()
    g.norm(sums(g))
    model = g.model()
    onnx.save(model, str(apps.folder / "model.onnx"), save_as_external_data=True, location="w.data", size_threshold=0)
    check(apps, g, model=model)
    data = apps.folder / "w.data"
    data.write_bytes(data.read_bytes()[:-1])
    assert "that file is truncated" in run(apps, g, model, status=2)[1]
    data.unlink()
    assert "w.data" in run(apps, g, model, status=2)[1]
    model.graph.initializer[0].external_data[0].value = "../w.data"
    assert "must lie in or below the model's folder" in run(apps, g, model, status=2)[1]


def claim_huge_weights(g, dims):
    g.binary_conv(g.image)
    g.initializers[0].dims[:] = dims


REFUSALS = {
    'node "erf0" (Erf): this operator is not supported': lambda g: g.unchecked("Erf", g.image),
    'node "tanh0" (Tanh): this operator is not supported': lambda g: g.Add(g.Tanh(g.image), g.image),
    "only a choice between two constants": lambda g: g.Where(g.Less(g.image, 0.0), -1.0, g.image),
    'of the domain "my.ops"': lambda g: g.unchecked("Relu", g.image, domain="my.ops"),
    '(Relu): attribute "leak" is not supported': lambda g: g.unchecked("Relu", g.image, leak=0.1),
    '"mode" = "reflect"': lambda g: g.unchecked("Pad", g.image, [0] * 8, mode="reflect"),
    "only as the last node": lambda g: g.Relu(g.unchecked("Softmax", g.Flatten(g.image))),
    "one value per channel": lambda g: g.Add(g.image, g.quarters(7, 6)),
    "the batch must stay the first axis": lambda g: g.Reshape(g.image, [5, -1]),
    "[9, 4, 3, 3] in 1 group(s) do not fit": lambda g: g.unchecked("Conv", g.image, g.signs(9, 4, 3, 3)),
    "(Conv): a weight is not finite": lambda g: g.unchecked("Conv", g.image, np.full((2, 5, 1, 1), np.nan)),
    "but 1620 are stored": lambda g: claim_huge_weights(g, [2**20, 5, 3, 3]),
    "exceeds the limit of 134217728 values": lambda g: claim_huge_weights(g, [2**62, 2**62, 3, 3]),
    "more than a file of this size": lambda g: g.unchecked("Add", g.image, g.unchecked("ConstantOfShape", [10**8])),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(apps, message):
    g = Graph()
    REFUSALS[message](g)
    messages = run(apps, g, status=2)[1]
    assert "model.onnx: node " in messages
    assert message in messages
