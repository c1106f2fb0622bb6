#!/usr/bin/env python3
"""Runs ONNX Runtime's int8 ResNet-18, millrace-bnn bench and Bi-Real-18 through infer in turn, and prints a table.

Installs ONNX Runtime into the cache on first use. Both programs follow OMP_NUM_THREADS. Use an otherwise idle machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import (
    SOURCE,
    BenchmarkError,
    processor,
    python_with,
    record_comparison,
    run_app,
    table_head,
    table_row,
    with_range,
)

BATCH = 16


def run_peer(options: argparse.Namespace, action: str, folder: Path) -> str:
    command = [options.python, Path(__file__).with_name("onnxruntime_resnet18.py"), action, folder, str(options.images)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"ONNX Runtime exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def compare(options: argparse.Namespace, folder: Path) -> None:
    run_peer(options, "write", folder)
    cases = {
        f"binary ResNet-18, batch {BATCH}": ["bench", f"repeats={options.images // BATCH}"],
        f"Bi-Real-18, batch {BATCH}": ["infer", f"models={folder}/bireal.onnx", f"images={folder}/images.npy"],
    }
    theirs = []
    ours: dict[str, list[float]] = {case: [] for case in cases}
    for _ in range(options.repeats):
        answer = json.loads(run_peer(options, "measure", folder))
        theirs.append(answer["ms"])
        for case, arguments in cases.items():
            summary = run_app(options.bin / "millrace-bnn", [*arguments, f"batch={BATCH}", f"kernel={options.kernel}"])
            ours[case].append(1e3 / summary["images_per_second"])

    peer = f"ONNX Runtime {answer['version']}, int8 ResNet-18"
    print(table_head("program", "ms an image", "Millrace's speed-up"))
    print(table_row([f"{peer}, batch {answer['batch']}", with_range(theirs), ""]))
    for case, times in ours.items():
        print(table_row([case, with_range(times), f"{statistics.median(theirs) / statistics.median(times):.1f}"]))
        record_comparison(case=case, peer=peer, unit="ms an image", theirs=theirs, ours=times)
    print(f"\nMedian and range of {options.repeats} runs, without loading the models. ", end="")
    print(f"Millrace with {summary['kernel']} kernels and {summary['threads']} threads; {processor()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--images", type=int, default=512, help="in each of Millrace's runs (default: 512)")
    parser.add_argument("--kernel", default="auto", help="Millrace's kernel path")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--python", type=Path, help="a Python that already has onnxruntime and onnx")
    options = parser.parse_args()
    if options.repeats < 1 or options.images < BATCH:
        parser.error(f"--repeats must be positive, and --images at least {BATCH}")
    options.python = options.python or python_with("onnxruntime-peer", "onnxruntime", "onnx")
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
