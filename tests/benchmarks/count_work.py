#!/usr/bin/env python3
"""Checks the work that a run's regions declare against the instructions that they execute, and prints a table.

Callgrind counts each instruction in each region, and the disassembly says how many flops it is. Needs valgrind, objdump
and a build for x86-64 without AVX-512, which valgrind lacks (-DMILLRACE_CPU_ARCH=x86-64-v3). Choose a small case.
Exits with status 1 if a region declares more flops than it executes.
"""

import argparse
import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from measure import MPI_AS_ROOT, BenchmarkError, table_head, table_row

ARITHMETIC = re.compile(
    r"\s*([0-9a-f]+):\s+v?(?:(fn?m)(?:add|sub)+\d+|h?(?:add|sub)+|mul|div|r?sqrt|rcp)([ps])([sd])\s+(.*)"
)
LINE_BYTES = 64
CALLGRIND = [
    *("valgrind", "--tool=callgrind", "--instr-atstart=no", "--combine-dumps=yes", "--dump-instr=yes"),
    *("--dump-line=no", "--compress-pos=no", "--compress-strings=no", "--callgrind-out-file=counts"),
    *("--cache-sim=yes", f"--D1=4096,8,{LINE_BYTES}"),
]


@dataclass
class Counts:
    declared_flops: float = 0
    declared_bytes: float = 0
    flops: int = 0
    bytes: int = 0  # that miss a cache of 4 KiB


def flops_by_address(binary: str) -> dict[int, int]:
    listing = subprocess.run(
        ["objdump", "-d", "--no-show-raw-insn", binary], capture_output=True, text=True, check=True
    )
    flops = {}
    for line in listing.stdout.splitlines():
        if found := ARITHMETIC.match(line):
            address, fused, packed, precision, operands = found.groups()
            lanes = (32 if "%ymm" in operands else 16) // (4 if precision == "s" else 8) if packed == "p" else 1
            flops[int(address, 16)] = lanes * (2 if fused else 1)
    return flops


def add_executed(dumps: Path, regions: dict[str, Counts]) -> None:
    """A region's counts include those of the regions inside it."""
    executed: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    labels: set[str] = set()
    binary = ""
    with dumps.open(errors="replace") as lines:
        for line in lines:
            if line.startswith("0x"):
                address, *events = line.split()
                # Ir Dr Dw I1mr D1mr D1mw ..., without the zeros at the end.
                missed = LINE_BYTES * sum(map(int, events[4:6]))
                for label in labels:
                    executed[label, binary][int(address, 16)] += int(events[0])
                    regions[label].bytes += missed
            elif line.startswith("calls="):
                next(lines)  # The cost of the callee, which has lines of its own.
            elif line.startswith("ob="):
                binary = line[3:].strip()
            elif line.startswith("desc: Trigger:"):
                labels = set(line.strip().split("/")) & set(regions)
    flops_in = functools.cache(flops_by_address)
    for (label, binary), counts in executed.items():
        if Path(binary).is_file() and not re.search(r"/(ld-|libc\.|libstdc\+\+|libgomp|libkokkos)", binary):
            regions[label].flops += sum(count * flops_in(binary).get(address, 0) for address, count in counts.items())


def count_work(command: Sequence[str]) -> dict[str, Counts]:
    """For each label that declares flops. The command runs in a temporary folder."""
    with tempfile.TemporaryDirectory() as folder:
        tool = Path(folder, "callgrind_regions.so")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", tool, Path(__file__).with_name(f"{tool.stem}.c")], check=True)
        environment = {**os.environ, **MPI_AS_ROOT, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        runs = [
            ([*command, "--profile", "summary=summary.json"], {}),
            ([*CALLGRIND, *command, "overwrite=true"], {"KOKKOS_PROFILE_LIBRARY": str(tool)}),
        ]
        for words, more in runs:
            result = subprocess.run(words, cwd=folder, env=environment | more, capture_output=True, check=False)
            if result.returncode != 0:
                raise BenchmarkError(f"{words[0]} exited with {result.returncode}:\n{result.stderr.decode()[-2000:]}")
        regions: dict[str, Counts] = defaultdict(Counts)
        for row in json.loads(Path(folder, "summary.json").read_text())["profile"]:
            if row["declares_work"] and row["operations"] and row["arithmetic"] != "bits":
                regions[row["region"]].declared_flops += row["operations"]
                regions[row["region"]].declared_bytes += row["bytes"]
        add_executed(Path(folder, "counts"), regions)
    return dict(regions)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("app", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="its verb and keys, with absolute paths")
    options = parser.parse_args()
    regions = count_work([str(options.app.resolve()), *options.arguments])
    print(table_head("region", "declared flops", "executed / declared", "declared bytes", "moved / declared"))
    for label, c in regions.items():
        flops = f"{c.declared_flops:.3g}", f"{c.flops / c.declared_flops:.2f}"
        print(table_row([label, *flops, f"{c.declared_bytes:.3g}", f"{c.bytes / max(c.declared_bytes, 1):.2f}"]))
    return int(any(counts.flops < counts.declared_flops for counts in regions.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkError, FileNotFoundError) as error:
        sys.exit(str(error))
