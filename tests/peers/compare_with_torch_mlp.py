#!/usr/bin/env python3
"""Runs PyTorch and millrace-nnp fit in turn on full-batch Adam steps of three networks, and prints a Markdown table.

Installs PyTorch into the cache on first use. Use an otherwise idle machine.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import (
    CACHE,
    SOURCE,
    BenchmarkError,
    mlp_fit,
    processor,
    record_comparison,
    run_app,
    table_head,
    table_row,
    with_range,
)

# Hidden layers, points, and timed steps on processors. A GPU takes 1000.
CASES = [([64, 64], 1024, 500), ([64, 64], 65536, 15), ([256, 256, 256, 256], 65536, 2)]


def install_torch() -> Path:
    """Returns a Python that has it."""
    folder = CACHE / "torch-peers"
    python = folder / "bin/python"
    if not (folder / ".complete").exists():
        print(f"Installing torch in {folder}", file=sys.stderr)
        try:
            subprocess.run([sys.executable, "-m", "venv", folder], stdout=sys.stderr, check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "torch", "numpy"], stdout=sys.stderr, check=True)
        except subprocess.CalledProcessError as error:
            raise BenchmarkError("could not install PyTorch; --python names a Python that has it") from error
        (folder / ".complete").touch()
    return python


def ask(peer: "subprocess.Popen[str]", **request: object) -> dict[str, Any]:
    assert peer.stdout is not None
    print(json.dumps(request), file=peer.stdin, flush=True)
    line = peer.stdout.readline()
    if not line:
        raise BenchmarkError(f"PyTorch exited with {peer.wait()}")
    return dict(json.loads(line))


def compare(options: argparse.Namespace, peer: "subprocess.Popen[str]") -> None:
    print(table_head("network", "points", "PyTorch, ms a step", "Millrace, ms a step", "speed-up"))
    for hidden, points, cpu_steps in CASES:
        widths, steps = [1, *hidden, 1], 1000 if options.cuda else cpu_steps
        theirs, ours = [], []
        for _ in range(options.repeats):
            answer = ask(peer, widths=widths, points=points, precision=options.precision, steps=steps)
            theirs.append(1e3 * answer["seconds_per_step"])
            summary = run_app(options.bin / "millrace-nnp", mlp_fit(hidden, points, options.precision, 2 + 2 * steps))
            ours.append(1e3 * summary["seconds_per_step"])
        speed_up = statistics.median(theirs) / statistics.median(ours)
        record_comparison(f"fit {'-'.join(map(str, widths))}, {points} points", "PyTorch", "ms a step", theirs, ours)
        cells = ["-".join(map(str, widths)), points, with_range(theirs), with_range(ours), f"{speed_up:.1f}"]
        print(table_row(cells), flush=True)
    print(f"\nMedian and range of {options.repeats} runs in {options.precision} precision. {answer['setup']}; ", end="")
    print(f"Millrace on {summary['backend']} with {summary['threads']} threads; {processor()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--precision", default="single", choices=["single", "double"])
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--cuda", action="store_true", help="run both on the GPU")
    parser.add_argument("--bin", type=Path, help="folder of the apps (default: that of ./bootstrap build)")
    parser.add_argument("--python", type=Path, help="a Python that already has PyTorch")
    options = parser.parse_args()
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    options.bin = options.bin or SOURCE / "build" / ("cuda" if options.cuda else "openmp") / "bin"
    script = Path(__file__).with_name("torch_mlp_step_time.py")
    command = [str(options.python or install_torch()), str(script), "cuda" if options.cuda else "cpu"]
    # Settings that hold OpenBLAS to older kernels would handicap it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as peer:
        compare(options, peer)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
