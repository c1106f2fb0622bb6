#!/usr/bin/env python3
"""Checks millrace-bnn against Brevitas, PyTorch and ONNX Runtime on models that they export. Prints Markdown tables.

mnist    trains binary convolutional networks with Brevitas on 8,000 of MNIST's test images, and tests on the rest
bireal   exports a Bi-Real-18 for 224 x 224 images, with random weights
exports  exports tiny networks in several ways, as in tests/end_to_end/bnn_exports

Installs the peers into the cache on first use. Exits with status 1 if a check fails.
"""

import argparse
import gzip
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from compare_with_torch_mlp import install_torch
from measure import SOURCE, BenchmarkError, run_app, table_head, table_row

Array = Any
PACKAGES = ["brevitas", "onnx", "onnxoptimizer", "onnxruntime", "onnxscript"]
MEMBERS = ["plain-1", "plain-2", "plain-3"]
TRAINING_IMAGES = 8000
# Of the largest logit. Rounding in float32 stays far below this, and one different sign lands far above.
TOLERANCE = 1e-4


def install_peers() -> Path:
    python = install_torch()
    mark = python.parents[1] / ".complete-bnn"
    if not mark.exists():
        if subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES], check=False).returncode != 0:
            raise BenchmarkError(f"could not install {', '.join(PACKAGES)}; --python names a Python that has them")
        mark.touch()
    return python


def make(options: argparse.Namespace, last_file: str, script: str, *arguments: object) -> None:
    """Runs a peer's script, unless an earlier run left its last file."""
    if (options.folder / last_file).exists():
        return
    command = [options.python or install_peers(), Path(__file__).with_name(script), *arguments]
    if subprocess.run([str(word) for word in command], stdout=sys.stderr, check=False).returncode != 0:
        raise BenchmarkError(f"{script} failed")


def infer(options: argparse.Namespace, names: Sequence[str], images: str, *keys: str) -> Array:
    """The scores by image and class."""
    models = json.dumps([str(options.folder / f"{name}.onnx") for name in names])
    scores = options.folder / "scores.f32"
    files = [f"models={models}", f"images={options.folder / images}", f"output.logits={scores}", "overwrite=true"]
    summary = run_app(options.bin / "millrace-bnn", ["infer", *files, *keys])
    return np.fromfile(scores, np.float32).reshape(summary["images"], -1)


def differences(ours: Array, theirs: Array) -> Array:
    return np.abs(ours - theirs).max(1) / np.abs(theirs).max()


def same_classes(ours: Array, theirs: Array) -> int:
    return int((ours.argmax(1) == theirs.argmax(1)).sum())


def held_out(path: Path, header_bytes: int, *shape: int) -> Array:
    values = np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header_bytes)
    return values.reshape(-1, *shape)[TRAINING_IMAGES:]


def check_mnist(options: argparse.Namespace) -> bool:
    np.save(options.folder / "mnist.npy", held_out(options.mnist / "t10k-images-idx3-ubyte.gz", 16, 28, 28))
    labels = held_out(options.mnist / "t10k-labels-idx1-ubyte.gz", 8)
    rows, passed = [], True
    for name in [*MEMBERS, "residual-1"]:
        make(options, f"{name}.npy", "brevitas_networks.py", options.mnist, options.folder, name)
        ours, theirs = infer(options, [name], "mnist.npy"), np.load(options.folder / f"{name}.npy")
        right = [float((logits.argmax(1) == labels).mean()) for logits in (ours, theirs)]
        passed &= right[0] >= 0.95 and same_classes(ours, theirs) == len(labels)
        rows.append([name, *(f"{100 * share:.2f} %" for share in right), same_classes(ours, theirs)])
    for rule in ("mean", "vote", "max"):
        classes = infer(options, MEMBERS, "mnist.npy", f"ensemble.rule={rule}").argmax(1)
        rows.append([f"the {len(MEMBERS)} plain ones, `{rule}`", f"{100 * (classes == labels).mean():.2f} %", "", ""])
    print(table_head("network", "right in Millrace", "right in Brevitas", f"same class, of {len(labels)}"))
    print(*map(table_row, rows), sep="\n", end="\n\n")
    return passed


def check_bireal(options: argparse.Namespace) -> bool:
    make(options, "bireal-dynamo.npy", "torch_bireal.py", options.folder)
    print(table_head("exporter", "beside ONNX Runtime", "images that agree", "their largest difference", "same class"))
    passed = True
    for exporter in ("torchscript", "dynamo"):
        theirs = np.load(options.folder / f"bireal-{exporter}.npy")
        ours = infer(options, [f"bireal-{exporter}"], "bireal-images.npy", "image.mean=0", "image.deviation=1")
        for program, logits in (("Millrace", ours), ("PyTorch", np.load(options.folder / "bireal-pytorch.npy"))):
            apart = differences(logits, theirs)
            close = apart[apart < TOLERANCE]
            cells = [f"{len(close)} of {len(apart)}", f"{close.max(initial=0):.1e}", same_classes(logits, theirs)]
            print(table_row([exporter, program, *cells]))
        passed &= bool((differences(ours, theirs) < TOLERANCE).mean() >= 0.5)
    print()
    return passed


def check_exports(options: argparse.Namespace) -> bool:
    make(options, "brevitas.npy", "torch_tiny_exports.py", options.folder)
    print(table_head("export", "largest difference from PyTorch"))
    passed = True
    for name in ("torchscript-9", "torchscript-13", "dynamo", "brevitas"):
        logits = infer(options, [name], "images.npy")
        log_softmax = logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)
        apart = differences(log_softmax, np.load(options.folder / f"{name}.npy")).max()
        passed &= bool(apart < TOLERANCE)
        print(table_row([name, f"{apart:.1e}"]))
    print()
    return passed


def main() -> None:
    checks = {"mnist": check_mnist, "bireal": check_bireal, "exports": check_exports}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("checks", nargs="+", choices=list(checks))
    parser.add_argument("--mnist", type=Path, help="folder of t10k-images-idx3-ubyte.gz and t10k-labels-idx1-ubyte.gz")
    parser.add_argument("--folder", type=Path, default=SOURCE / "build/bnn-models", help="keeps models for later runs")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--python", type=Path, help="a Python that already has the peers")
    options = parser.parse_args()
    if "mnist" in options.checks and not options.mnist:
        parser.error("mnist needs --mnist")
    options.folder = options.folder.resolve()
    options.folder.mkdir(parents=True, exist_ok=True)
    failed = [name for name in options.checks if not checks[name](options)]
    if failed:
        raise BenchmarkError(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, OSError) as error:
        sys.exit(str(error))
