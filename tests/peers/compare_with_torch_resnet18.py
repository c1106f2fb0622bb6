#!/usr/bin/env python3
"""Runs PyTorch and millrace-bnn bench in turn on ResNet-18, and prints a Markdown table of images per second.

Installs PyTorch into the cache on first use. Use an otherwise idle machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from compare_with_torch_mlp import install_torch
from measure import SOURCE, BenchmarkError, processor, record_comparison, run_app, table_head, table_row, with_range


def run_torch(options: argparse.Namespace) -> list[dict[str, Any]]:
    """One answer for each of its networks and modes."""
    command = [str(options.python), str(Path(__file__).with_name("torch_resnet18_rate.py")), "--samples=3"]
    command += [f"--device={'cuda' if options.cuda else 'cpu'}", f"--batch={options.batch}", "--modes", *options.modes]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        raise BenchmarkError(f"PyTorch exited with {result.returncode}")
    return [json.loads(line) for line in result.stdout.splitlines()]


def compare(options: argparse.Namespace) -> None:
    theirs: dict[str, list[float]] = defaultdict(list)
    ours = []
    bench = ["bench", f"batch={options.batch}", f"repeats={400 if options.cuda else 40}", f"kernel={options.kernel}"]
    for _ in range(options.repeats):
        for answer in run_torch(options):
            theirs[f"PyTorch {answer['torch']}, {answer['model']}, {answer['mode']}"].append(answer["images_per_s"])
        summary = run_app(options.bin / "millrace-bnn", bench)
        ours.append(summary["images_per_second"])

    print(table_head("program", "images/s", "Millrace's speed-up"))
    for name, rates in {**theirs, "Millrace": ours}.items():
        print(table_row([name, with_range(rates), f"{statistics.median(ours) / statistics.median(rates):.1f}"]))
    print(
        f"\nMedian and range of {options.repeats} runs at batch {options.batch}. PyTorch on {answer['device']}; ",
        end="",
    )
    print(f"Millrace on {summary['backend']} with {summary['threads']} threads; {processor()}.")
    fastest = max(theirs, key=lambda name: statistics.median(theirs[name]))
    record_comparison(
        case=f"binary ResNet-18 beside PyTorch, batch {options.batch}",
        peer=fastest,
        unit="ms an image",
        theirs=[1e3 / rate for rate in theirs[fastest]],
        ours=[1e3 / rate for rate in ours],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--batch", type=int, help="default: 16, or 256 with --cuda")
    parser.add_argument("--cuda", action="store_true", help="run both on the GPU")
    parser.add_argument("--kernel", default="auto", help="Millrace's kernel path")
    parser.add_argument(
        "--modes", nargs="+", choices=["eager", "compiled"], help="PyTorch's (default: eager, or compiled with --cuda)"
    )
    parser.add_argument("--bin", type=Path, help="folder of the apps (default: that of ./bootstrap build)")
    parser.add_argument("--python", type=Path, help="a Python that already has PyTorch")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    options.batch = options.batch or (256 if options.cuda else 16)
    options.modes = options.modes or ["compiled" if options.cuda else "eager"]
    options.bin = options.bin or SOURCE / "build" / ("cuda" if options.cuda else "openmp") / "bin"
    options.python = options.python or install_torch()
    compare(options)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
