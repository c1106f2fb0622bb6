"""The CUDA build's binary networks on tensor cores, on one GPU and on two. All answers are exact."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest
from bnn_runs import infer, write_one_logit_case, write_onnx
from cuda_runs import gpu_count, sized, summary_of

EXPORTS = Path(__file__).with_name("bnn_exports")
ON_TENSOR_CORES = ["tensor_cores", "byte_tensor_cores"]


def mnist(shared):
    data = shared / "data/binary-networks"
    files = {"models": "TFC_1W1A.onnx", "images": "t10k-images-idx3-ubyte.gz", "labels": "t10k-labels-idx1-ubyte.gz"}
    return [f"{key}={data / name}" for key, name in files.items()]


def resnet(apps, shared, batch, *keys, **options):
    """Returns the summary, once the logits have been found to be the stored ones."""
    keys = [f"batch={batch}", "repeats=1", "output.logits=z.f32", "overwrite=true", *keys]
    summary = summary_of(apps, "bnn", "bench", *keys, **options)
    stored = (shared / "data/binary-networks/synthetic_resnet18_logits.f32").read_bytes()
    assert (apps.folder / "z.f32").read_bytes() == stored[: 4000 * batch]
    return summary


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_brevitas_network_classifies_mnist(apps, shared, ranks):
    summary = infer(apps, *mnist(shared), ranks=ranks).summary
    assert (summary["images"], summary["correct"]) == (10000, 9296)
    assert summary["kernel"] in ON_TENSOR_CORES


@pytest.mark.parametrize("name", ["brevitas", "dynamo"])
def test_convolutional_exports_give_their_frameworks_logits(apps, name):
    keys = [f"models={EXPORTS / name}.onnx", f"images={EXPORTS}/images.npy", "image.layout=channels_last"]
    logits = infer(apps, *keys).scores
    log_softmax = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    np.testing.assert_allclose(log_softmax, np.load(EXPORTS / f"{name}.npy"), atol=2e-5)


@pytest.mark.parametrize("kernel", ON_TENSOR_CORES)
def test_the_resnet_gives_the_stored_logits(apps, shared, kernel):
    assert resnet(apps, shared, sized(2, 8), f"kernel={kernel}")["kernel"] == kernel


@pytest.mark.parametrize("kernel", [*ON_TENSOR_CORES, "portable"])
def test_two_bit_layers_give_their_sums(apps: Any, kernel: str) -> None:
    random = np.random.default_rng(0)
    x = np.float32(random.integers(-8, 9, (20, 100)))
    np.save(apps.folder / "rows.npy", x)
    steps = []
    for outputs, levels in [(64, [-1, 0, 1]), (70, [-3, -1, 1, 3]), (10, [-2, -1, 0, 1])]:
        thresholds, weights = random.integers(-8, 9, (x.shape[1], 3)), random.choice(levels, (x.shape[1], outputs))
        steps += [("MultiThreshold", thresholds), ("MatMul", weights)]
        x = (x[:, :, None] >= thresholds).sum(2) @ weights
    model = write_onnx(apps.folder / "two_bits.onnx", (100,), 10, steps)
    np.testing.assert_array_equal(infer(apps, f"models={model}", "images=rows.npy", f"kernel={kernel}").scores, x)


@pytest.mark.parametrize(("rule", "scores"), [("mean", [1, -1, 0.5, 0]), ("vote", [1, -1, 1, -3])])
def test_one_logit_predicts_by_its_sign(apps, rule, scores):
    run = infer(apps, *write_one_logit_case(apps.folder), f"ensemble.rule={rule}")
    assert (run.scores[:, 0].tolist(), run.summary["correct"]) == (scores, 4)


@pytest.mark.parametrize("way", ["threads", "ranks"])
def test_two_gpus_give_one_gpus_scores(apps, source, way):
    if way == "threads" and gpu_count() < 2:
        pytest.skip("needs two GPUs")
    case = [source / "apps/bnn/cases/digits.toml", "batch=128"]
    one = infer(apps, *case)
    two = infer(apps, *case, "devices=2") if way == "threads" else infer(apps, *case, ranks=2)
    np.testing.assert_array_equal(two.scores, one.scores)
    assert two.summary["correct"] > 850
    assert two.summary["communication_seconds"] > 0 == one.summary["communication_seconds"]


def test_two_threads_share_the_resnets_batch(apps, shared):
    if gpu_count() < 2:
        pytest.skip("needs two GPUs")
    resnet(apps, shared, 2, "devices=2")
