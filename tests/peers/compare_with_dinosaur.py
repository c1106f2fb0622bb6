#!/usr/bin/env python3
"""Runs Dinosaur and Millrace in turn on Held-Suarez, with SIL3 and the same time step, and prints a Markdown table.

Installs Dinosaur into the cache on first use. On processors it times both of Dinosaur's transform classes, and reports
the faster one's time and the leaner one's memory. Use an otherwise idle machine.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import (
    HELD_SUAREZ,
    SOURCE,
    BenchmarkError,
    case_name,
    held_suarez,
    processor,
    python_with,
    record_comparison,
    run_app,
    table_head,
    table_row,
    with_range,
)

# Steps in one of Dinosaur's timed calls in single precision: a few seconds on two cores. Millrace takes more.
STEPS = {21: 288, 42: 144, 85: 12, 170: 3, 340: 3}
Measurement = dict[str, Any]


def install_dinosaur(version: str, cuda: bool) -> Path:
    name = f"dinosaur-{version}-{'cuda' if cuda else 'cpu'}"
    return python_with(name, f"dinosaur=={version}", "netCDF4", "jax[cuda13]" if cuda else "jax")


class Dinosaur(contextlib.AbstractContextManager["Dinosaur"]):
    """A process that compiles one case once, and sleeps between timed calls."""

    def __init__(self, python: Path, cuda: bool, arguments: Sequence[str]) -> None:
        # Settings that hold OpenBLAS to older kernels would handicap it.
        env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
        env.update(JAX_PLATFORMS="cuda" if cuda else "cpu", XLA_PYTHON_CLIENT_PREALLOCATE="false")
        command = [str(python), str(Path(__file__).with_name("dinosaur_step_time.py")), *arguments]
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def read(self) -> Measurement:
        assert self.process.stdout is not None
        line = self.process.stdout.readline()
        if not line:
            raise BenchmarkError(f"Dinosaur exited with {self.process.wait()}")
        return dict(json.loads(line))

    def measure(self) -> Measurement:
        print(file=self.process.stdin, flush=True)
        return self.read()


def milliseconds(runs: Sequence[Measurement]) -> list[float]:
    return [1e3 * run["seconds_per_step"] for run in runs]


def megabytes(runs: Sequence[Measurement]) -> float:
    return float(max(run["peak_memory_bytes"] for run in runs)) / 1e6


def compare(options: argparse.Namespace, truncation: int, precision: str) -> tuple[str, str]:
    """Returns the row of the table, and a description of what ran."""
    levels, dt = HELD_SUAREZ[truncation]
    steps = STEPS[truncation] * (6 if options.cuda else 1) // (3 if precision == "double" else 1)
    steps = options.steps or max(steps, 3)
    dtype = "float64" if precision == "double" else "float32"
    case = [f"--truncation={truncation}", f"--levels={levels}", f"--dt={dt}", f"--steps={steps}", f"--dtype={dtype}"]
    # On a GPU only the fast class can be held to full precision.
    classes = ["fast"] if options.cuda else ["fast", "real"]
    theirs: dict[str, list[Measurement]] = {name: [] for name in classes}
    ours = []
    with contextlib.ExitStack() as stack:
        peers = {
            name: stack.enter_context(Dinosaur(options.python, options.cuda, [*case, f"--transform={name}"]))
            for name in classes
        }
        for peer in peers.values():
            setup = peer.read()
        for _ in range(options.repeats):
            for name, peer in peers.items():
                theirs[name].append(peer.measure())
            ours.append(run_app(options.bin / "millrace-atmos", held_suarez(truncation, precision, 10 * steps)))

    best = min(classes, key=lambda name: statistics.median(milliseconds(theirs[name])))
    speed_up = statistics.median(milliseconds(theirs[best])) / statistics.median(milliseconds(ours))
    name = f"Held-Suarez {case_name(truncation)}, {precision}"
    record_comparison(name, "Dinosaur", "ms a step", milliseconds(theirs[best]), milliseconds(ours))
    memory = min(megabytes(runs) for runs in theirs.values()), megabytes(ours)
    cells = [case_name(truncation), precision, f"{with_range(milliseconds(theirs[best]))}, {best}"]
    cells += [with_range(milliseconds(ours)), f"{speed_up:.1f}"]
    cells += [f"{memory[0]:.0f}", f"{memory[1]:.0f}", f"{memory[1] / memory[0]:.2f}"]
    return table_row(cells), (
        f"Dinosaur {setup['dinosaur']} with JAX {setup['jax']} on {setup['device']}; "
        f"Millrace on {ours[0]['backend']} with {ours[0]['threads']} threads; {processor()}."
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truncations", type=int, nargs="+", default=[42, 85], choices=sorted(HELD_SUAREZ))
    parser.add_argument("--precisions", nargs="+", default=["single", "double"], choices=["single", "double"])
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--steps", type=int, default=0, help="in each of Dinosaur's runs; Millrace takes 10 times more")
    parser.add_argument("--cuda", action="store_true", help="run both on the GPU")
    parser.add_argument("--bin", type=Path, help="folder of the apps (default: that of ./bootstrap build)")
    parser.add_argument("--dinosaur", default="1.4.0", metavar="VERSION", help="to install (default: 1.4.0)")
    parser.add_argument("--python", type=Path, help="a Python that already has Dinosaur")
    options = parser.parse_args()
    if options.repeats < 1 or options.steps < 0:
        parser.error("--repeats and --steps must be positive")
    options.bin = options.bin or SOURCE / "build" / ("cuda" if options.cuda else "openmp") / "bin"
    if not (options.bin / "millrace-atmos").is_file():
        parser.error(f"{options.bin} has no millrace-atmos; run ./bootstrap build{' --cuda' if options.cuda else ''}")
    return options


def main() -> None:
    options = parse_arguments()
    options.python = options.python or install_dinosaur(options.dinosaur, options.cuda)
    times = "Dinosaur, ms a step", "Millrace, ms a step", "speed-up"
    print(table_head("case", "precision", *times, "Dinosaur, MB", "Millrace, MB", "memory ratio"), flush=True)
    for truncation in options.truncations:
        for precision in options.precisions:
            row, description = compare(options, truncation, precision)
            print(row, flush=True)
    print(f"\nMedian and range of {options.repeats} runs. Memory is the process's peak on the host.\n{description}")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
