#!/usr/bin/env python3
"""Runs the comparisons with all peers, and prints the side-by-side table of docs/performance.md.

Each installs its peer, and runs it and Millrace in turn. Results are kept in --results, where a new one replaces the
last of its case, so the table can be measured in pieces:

    compare_all.py                                        everything, in about half an hour on two cores
    compare_all.py dinosaur -- --truncations 42           one comparison, with options for its own script
    compare_all.py kernels                                only the profiles, which give the fractions of the roofs
    compare_all.py --print                                the table as it stands
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import SOURCE, BenchmarkError, processor, run_app, table_head, table_row
from workloads import profiled_workloads

SCRIPTS = {
    "dinosaur": "compare_with_dinosaur.py",
    "nep_adapters": "compare_with_nep_adapters.py",
    "nep_cpu": "compare_with_nep_cpu.py",
    "torchnep": "compare_with_torchnep.py",
    "torch_mlp": "compare_with_torch_mlp.py",
    "torch_bnn": "compare_with_torch_resnet18.py",
    "onnxruntime": "compare_with_onnxruntime.py",
}
LEAST_SHARE = 0.05

Result = dict[str, Any]


def hot_kernels(summary: Result) -> list[Result]:
    """The outermost regions that declare work, by label, with their shares of the time of all such regions."""
    seconds: Counter[str] = Counter()
    at_roof: Counter[str] = Counter()
    covered_from = sys.maxsize
    for row in summary["profile"]:
        if row["depth"] > covered_from:
            continue
        covered_from = sys.maxsize
        if row["declares_work"] and row["roof_fraction"]:
            covered_from, label = row["depth"], row["region"].rpartition("::")[2]
            seconds[label] += row["seconds"]
            at_roof[label] += row["seconds"] * row["roof_fraction"]
    total = sum(seconds.values())
    return [
        {"kernel": label, "share": round(time / total, 3), "of_roof": round(at_roof[label] / time, 3)}
        for label, time in seconds.most_common()
        if time >= LEAST_SHARE * total
    ]


def profile_kernels(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder, options.results.open("a", encoding="utf-8") as results:
        workloads = profiled_workloads(Path(folder))
        for threads in {workload.threads for workload in workloads.values()}:
            run_app(options.bin / "millrace-bench", ["roofline"], env={"OMP_NUM_THREADS": str(threads)})
        for case, workload in workloads.items():
            runs = [workload.run(options.bin, "--profile") for _ in range(options.repeats)]
            kernels = hot_kernels(min(runs, key=lambda run: run["wall_seconds"]))
            print(json.dumps({"case": case, "kernels": kernels, "processor": processor()}), file=results, flush=True)


def times(values: list[float]) -> str:
    low, middle, high = (f"{float(f'{x:.3g}'):g}" for x in (min(values), statistics.median(values), max(values)))
    return f"{middle} ({low} to {high})" if len(values) > 1 else middle


def print_table(results: list[Result]) -> None:
    compared = {result["case"]: result for result in results if "peer" in result}
    profiled = {result["case"]: result["kernels"] for result in results if "kernels" in result}
    print(table_head("case", "peer", "unit", "peer's time", "Millrace's", "speed-up", "kernels: share, **of roof**"))
    for case, result in compared.items():
        speed_up = statistics.median(result["theirs"]) / statistics.median(result["ours"])
        kernels = (f"{k['kernel']} {k['share']:.0%}, **{k['of_roof']:.0%}**" for k in profiled.get(case, []))
        cells = [case, result["peer"], result["unit"], times(result["theirs"]), times(result["ours"])]
        print(table_row([*cells, f"**{speed_up:.1f}**", "; ".join(kernels).replace("%", " %")]))
    print(f"\nOn {'; '.join(dict.fromkeys(result['processor'] for result in compared.values()))}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(SCRIPTS)} or kernels (default: all)")
    parser.add_argument("--print", action="store_true", help="run nothing")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--results", type=Path, default=SOURCE / "build/comparisons.jsonl")
    words = sys.argv[1:]
    end = words.index("--") if "--" in words else len(words)
    options = parser.parse_args(words[:end])
    if unknown := set(options.parts) - {*SCRIPTS, "kernels"}:
        parser.error(f"there is no part {min(unknown)}")
    if options.repeats < 1:
        parser.error("--repeats must be positive")
    options.results.parent.mkdir(parents=True, exist_ok=True)
    options.results.touch()
    failed = []
    for part in [] if options.print else options.parts or [*SCRIPTS, "kernels"]:
        if part == "kernels":
            profile_kernels(options)
            continue
        script = [sys.executable, str(Path(__file__).with_name(SCRIPTS[part]))]
        command = [*script, f"--repeats={options.repeats}", f"--bin={options.bin}", *words[end + 1 :]]
        environment = {**os.environ, "MILLRACE_COMPARISONS": str(options.results.resolve())}
        if subprocess.run(command, env=environment, stdout=sys.stderr, check=False).returncode != 0:
            failed.append(part)
    print_table([json.loads(line) for line in options.results.read_text(encoding="utf-8").splitlines()])
    if failed:
        print(f"These did not finish, so their rows are old or missing: {', '.join(failed)}", file=sys.stderr)
    return int(bool(failed))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
