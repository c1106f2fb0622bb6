#!/usr/bin/env python3
"""Times steps of silicon with heat transport against plain ones, and prints a Markdown table.

With --conductivity it then runs apps/nnp/cases/conductivity.in, which takes about 20 minutes on one core.
"""

import argparse
import statistics
import sys
from pathlib import Path

from md_scaling import SILICON_MODEL
from measure import SOURCE, BenchmarkError, processor, run_app, table_head, table_row, with_range

CASES = SOURCE / "apps/nnp/cases"
KINDS = {
    "plain": [],
    "HNEMD": ["compute_hnemd=100 1e-5 0 0"],
    "Green-Kubo": ["compute_hac=10 10 1"],
    "HNEMD and its spectrum": ["compute_hnemd=100 1e-5 0 0", "compute_shc=2 250 0 100 200"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin")
    parser.add_argument("--model", type=Path, default=SILICON_MODEL)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--conductivity", action="store_true")
    options = parser.parse_args()
    app, inputs = options.bin / "millrace-nnp", [f"model={options.model.resolve()}", f"structure={CASES}/diamond.xyz"]
    keys = ["md", *inputs, "replicate=[10,10,10]", "ensemble=nvt", "thermostat.kind=nose_hoover", "time.steps=200"]

    print(processor(), table_head("threads", "step", "ms", "over plain"), sep="\n\n")
    for threads in ("1", "2"):
        times: dict[str, list[float]] = {kind: [] for kind in KINDS}
        for _ in range(options.repeats):
            for kind, further in KINDS.items():
                summary = run_app(app, [*keys, *further], env={"OMP_NUM_THREADS": threads})
                times[kind].append(1000 * summary["seconds_per_step"])
        for kind, values in times.items():
            ratio = statistics.median(values) / statistics.median(times["plain"])
            print(table_row([threads, kind, with_range(values), f"{ratio:.2f}"]))
    if options.conductivity:
        summary = run_app(app, ["md", str(CASES / "conductivity.in"), *inputs, "output.results=results.out"])
        for row in summary["results"]:
            print(f"{row['stage']}: {row['name']} = {row['value']:.3g} ± {row['error']:.2g} {row['unit']}")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
