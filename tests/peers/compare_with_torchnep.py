#!/usr/bin/env python3
"""Runs TorchNEP and millrace-nnp train in turn on mlearn Si, each to a force error on the test set; prints a table.

Times are from the start of the process. Repeat i uses the seed i in Millrace. Use an otherwise idle machine.
"""

import argparse
import statistics
import sys
from pathlib import Path

from torchnep_time import time_torchnep

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import SHARED, SOURCE, BenchmarkError, processor, record_comparison, table_head, table_row, with_range
from training import TORCHNEP_FORCE_ERROR, train


def time_millrace(options: argparse.Namespace, seed: int) -> float:
    """A whole run, with its final reports, of as many steps as a first run took to reach the error."""
    data = [f"data.{part}={options.data}/mlearn_Si_{part}.xyz.xz" for part in ("train", "test")]
    for most_steps in (10, 50):
        record = train(options, [*data, f"seed={seed}", f"optimizer.steps={most_steps}"])["record"]
        for row in record:
            if row["test_force_rmse"] <= TORCHNEP_FORCE_ERROR:
                run = train(options, [*data, f"seed={seed}", f"optimizer.steps={row['step']:.0f}"])
                if run["test_force_rmse"] <= TORCHNEP_FORCE_ERROR:
                    return float(run["elapsed_seconds"])
    raise BenchmarkError(f"Millrace did not reach {TORCHNEP_FORCE_ERROR} eV/Å with the seed {seed}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data/potential", help="folder of mlearn_Si_*.xyz.xz")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--peer-repeats", type=int, help="fewer for TorchNEP, which takes minutes")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    options = parser.parse_args()
    options.app, options.data = options.bin / "millrace-nnp", options.data.resolve()
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    if not (options.data / "mlearn_Si_train.xyz.xz").is_file():
        parser.error(f"{options.data} has no mlearn_Si_train.xyz.xz")
    theirs, ours = [], []
    for repeat in range(options.repeats):
        ours.append(time_millrace(options, repeat))
        if repeat < (options.peer_repeats or options.repeats):
            result = time_torchnep(options.data, TORCHNEP_FORCE_ERROR)
            if not result["reached"]:
                raise BenchmarkError(f"TorchNEP ended at {result['test_force_rmse']} eV/Å")
            theirs.append(result["seconds"])
    case = f"training on mlearn Si to {TORCHNEP_FORCE_ERROR} eV/Å"
    record_comparison(case, "TorchNEP", "s", theirs, ours)
    print(table_head("case", "TorchNEP, s", "Millrace, s", "speed-up"))
    speed_up = statistics.median(theirs) / statistics.median(ours)
    print(table_row([case, with_range(theirs), with_range(ours), f"{speed_up:.1f}"]))
    print(f"\nMedian and range. {processor()}.")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
