#!/usr/bin/env python3
"""Measures each app's growth to ten times its usual size, and what --profile or another run beside it
costs it. Prints Markdown tables.

The two sides run in turn, and the fastest run of each counts, since other load only ever adds time.
"""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import workloads
from measure import SOURCE, BenchmarkError, processor, table_head, table_row
from workloads import Workload, step_seconds


def sizes(scratch: Path) -> dict[str, tuple[str, Workload, Workload]]:
    """For each app: the two sizes in words, the usual one and the large one."""
    return {
        "atmos": ("T42 L20; T85 L50", workloads.atmosphere(42, 60), large_atmosphere()),
        "fit": ("16,384 points; 163,840", workloads.fit([64, 64], 16384, 60), workloads.fit([64, 64], 163840, 10)),
        "train": ("mlearn Si; 10 copies", workloads.training(scratch, 1, 1), workloads.training(scratch, 10, 1)),
        "md": ("8000 atoms; 80,000", workloads.dynamics([10] * 3, 30), workloads.dynamics([25, 20, 20], 8)),
        "bnn": ("batches of 16; 160", workloads.resnet(16, 4), workloads.resnet(160, 1)),
        "heat": ("1024 × 1024; 1024 × 10,240", workloads.heat(1024, 300), workloads.heat(10240, 30)),
    }


def large_atmosphere() -> Workload:
    arguments = workloads.atmosphere(85, 10).arguments
    return Workload("atmos", ["grid.levels=50" if word.startswith("grid.levels") else word for word in arguments])


def fastest(runs: Sequence[dict[str, Any]]) -> float:
    return min(map(step_seconds, runs))


def growth(options: argparse.Namespace, cases: dict[str, tuple[str, Workload, Workload]]) -> None:
    print(table_head("app", "sizes", "ms a step or image", "ratio", "peak MB", "ratio"))
    for app, (words, *both) in cases.items():
        sides = list(zip(*([workload.run(options.bin) for workload in both] for _ in range(options.repeats or 2))))
        usual, large = (1e3 * fastest(runs) for runs in sides)
        little, much = (runs[0]["peak_memory_bytes"] / 1e6 for runs in sides)
        memory = f"{little:.0f}; {much:.0f}", f"{much / little:.1f}"
        print(table_row([app, words, f"{usual:.4g}; {large:.4g}", f"{large / usual:.1f}", *memory]), flush=True)


def profiling(options: argparse.Namespace, cases: dict[str, tuple[str, Workload, Workload]]) -> None:
    print(table_head("app", "regions a second", "cost of --profile", "with a trace"))
    for app, (_, usual, _) in cases.items():
        flags: list[list[str]] = [[], ["--profile"], ["profile.trace=trace.json"]]
        rounds = [[usual.run(options.bin, *words) for words in flags] for _ in range(options.repeats or 7)]
        plain, *profiled = zip(*rounds)
        timed = [row for row in profiled[0][0]["profile"] if row["depth"] == 0]
        calls = sum(row["calls"] for row in profiled[0][0]["profile"])
        costs = (f"{100 * (fastest(runs) / fastest(plain) - 1):+.1f} %" for runs in profiled)
        print(table_row([app, f"{calls / sum(row['seconds'] for row in timed):.0f}", *costs]), flush=True)


def together(workload: Workload, folder: Path) -> float:
    """The seconds in which two such runs end, if they start at once."""
    with ThreadPoolExecutor(2) as pool:
        return float(max(run["elapsed_seconds"] for run in pool.map(workload.run, [folder] * 2)))


def sharing(options: argparse.Namespace, cases: dict[str, tuple[str, Workload, Workload]]) -> None:
    print(table_head("app", "two default runs, s", "two on half the cores each", "ratio"))
    small = {
        "atmos, T21": workloads.atmosphere(21, 1000),
        "md, 216 atoms": workloads.dynamics([3] * 3, 3000),
        "fit, 1,024 points": workloads.fit([64, 64], 1024, 3000),
    }
    longer = {"atmos": workloads.atmosphere(42, 300), "md": workloads.dynamics([10] * 3, 100)}
    longer |= {"bnn": workloads.resnet(16, 30), "heat": workloads.heat(1024, 3000)}
    chosen = {**{app: longer.get(app, usual) for app, (_, usual, _) in cases.items()}, **small}
    for app, workload in chosen.items():
        if app.partition(",")[0] not in cases:
            continue
        sides = workload, replace(workload, threads=max(1, workloads.CORES // 2))
        rounds = [[together(side, options.bin) for side in sides] for _ in range(options.repeats or 2)]
        default, apart = map(min, zip(*rounds))
        print(table_row([app, f"{default:.2f}", f"{apart:.2f}", f"{default / apart:.2f}"]), flush=True)


def main() -> None:
    parts = {"growth": growth, "profiling": profiling, "sharing": sharing}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--apps", nargs="+", help="such as atmos md (default: all)")
    parser.add_argument("--repeats", type=int, help="default: 7 for profiling, and otherwise 2")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        cases = sizes(Path(scratch))
        if unknown := set(options.apps or []) - set(cases):
            parser.error(f"{min(unknown)} is none of {', '.join(cases)}")
        for part in options.parts:
            parts[part](options, {app: cases[app] for app in options.apps or cases})
            print()
    print(processor())


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, FileNotFoundError) as error:
        sys.exit(str(error))
