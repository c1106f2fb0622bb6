#!/usr/bin/env python3
"""Measures what snapshots, statistics and ranks cost the atmosphere. Each pair is run in turn, several times."""

import argparse
import statistics
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import (
    HELD_SUAREZ,
    SOURCE,
    BenchmarkError,
    case_name,
    held_suarez,
    processor,
    run_app,
    table_head,
    table_row,
    with_range,
)


def compare(title: str, baseline: Callable[[], float], variant: Callable[[], float], repeats: int) -> None:
    pairs = [(baseline(), variant()) for _ in range(repeats)]
    before, after = zip(*pairs)
    ratio = statistics.median(after) / statistics.median(before)
    print(table_row([title, with_range(before), with_range(after), f"{ratio:.3f}"]), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--truncation", type=int, default=85, choices=sorted(HELD_SUAREZ), help="the grid")
    parser.add_argument("--precision", default="single", choices=["single", "double"], help="of the run")
    parser.add_argument("--days", type=int, default=2, help="simulated in each run")
    parser.add_argument("--repeats", type=int, default=5, help="runs of each setting")
    parser.add_argument("--scratch", type=Path, default=SOURCE / "build", help="a folder on the disk to write to")
    parser.add_argument("--only", choices=["snapshots", "statistics", "ranks"], help="one of the comparisons")
    options = parser.parse_args()
    if options.days < 1 or options.repeats < 1:
        parser.error("--days and --repeats must be at least 1")
    steps = options.days * 86400 // HELD_SUAREZ[options.truncation][1]
    case = held_suarez(options.truncation, options.precision, steps)
    run = partial(run_app, options.bin / "millrace-atmos", scratch=options.scratch)

    # From outside, so that start-up and closing the file count too.
    def whole_run(*output: str) -> float:
        return float(run([*case, *output])["elapsed_seconds"])

    def step(ranks: int, threads: int) -> float:
        summary = run(case, ranks=ranks if ranks > 1 else None, env={"OMP_NUM_THREADS": str(threads)})
        if (summary["ranks"], summary["threads"]) != (ranks, threads):
            raise BenchmarkError(f"asked for {ranks} ranks of {threads} threads, but the summary is {summary}")
        return 1e3 * float(summary["seconds_per_step"])

    print(f"{case_name(options.truncation)}, {options.precision}, {steps} steps, on {processor()}.")
    print(f"Median and range of {options.repeats} runs.\n")
    print(table_head("comparison", "first", "second", "second / first"), flush=True)
    if options.only in (None, "snapshots"):
        snapshots = partial(whole_run, "output.file=out.nc", "output.every=21600")
        compare("no output, a snapshot every 6 hours: s a run", whole_run, snapshots, options.repeats)
    if options.only in (None, "statistics"):
        statistics_too = partial(whole_run, "statistics.file=means.nc", "statistics.series=series.nc")
        compare("no output, statistics every 6 hours: s a run", whole_run, statistics_too, options.repeats)
    if options.only in (None, "ranks"):
        title = "1 rank of 2 threads, 2 ranks of 1 thread: ms a step"
        compare(title, partial(step, 1, 2), partial(step, 2, 1), options.repeats)


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
