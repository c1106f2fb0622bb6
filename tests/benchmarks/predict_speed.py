#!/usr/bin/env python3
"""Times `millrace-nnp predict` on a shaken random alloy, as many small frames and as one large frame.

Prints a Markdown table. Use an otherwise idle machine.
"""

import argparse
import itertools
import random
import sys
import tempfile
from pathlib import Path

from measure import SOURCE, BenchmarkError, processor, run_app, table_head, table_row, with_range

FCC = [(0.0, 0.0, 0.0), (0.0, 0.5, 0.5), (0.5, 0.0, 0.5), (0.5, 0.5, 0.0)]
BASES = {"fcc": FCC, "diamond": FCC + [(x + 0.25, y + 0.25, z + 0.25) for x, y, z in FCC]}


def write_crystals(path: Path, options: argparse.Namespace, cells: int) -> None:
    basis, side = BASES[options.lattice], cells * options.constant
    atoms = len(basis) * cells**3
    generator = random.Random(0)
    with path.open("w") as file:
        for _ in range(max(1, round(options.atoms / atoms))):
            file.write(f'{atoms}\nLattice="{side} 0 0 0 {side} 0 0 0 {side}"\n')
            for cell, site in itertools.product(itertools.product(range(cells), repeat=3), basis):
                position = (f"{generator.gauss((i + x) * options.constant, 0.07):.6f}" for i, x in zip(cell, site))
                file.write(f"{generator.choice(options.elements)} {' '.join(position)}\n")


def measure(options: argparse.Namespace, structures: Path, precision: str) -> str:
    keys = [f"model={options.model.resolve()}", f"input={structures}", "output=out.xyz", f"precision={precision}"]
    runs = [run_app(options.app, ["predict", *keys]) for _ in range(options.repeats)]
    walls = with_range([run["wall_seconds"] for run in runs])
    rates = with_range([run["atoms"] / run["evaluation_seconds"] / 1e3 for run in runs])
    megabytes = round(max(run["peak_memory_bytes"] for run in runs) / 1e6)
    return table_row([runs[0]["frames"], runs[0]["atoms"], precision, runs[0]["threads"], walls, rates, megabytes])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("elements", nargs="+")
    parser.add_argument("--lattice", choices=BASES, default="fcc")
    parser.add_argument("--constant", type=float, default=3.8, help="of the lattice, in Å (default: %(default)s)")
    parser.add_argument("--atoms", type=int, default=200_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--app", type=Path, default=SOURCE / "build/openmp/bin/millrace-nnp")
    options = parser.parse_args()
    print(processor() + "\n")
    print(table_head("frames", "atoms", "precision", "threads", "whole run (s)", "1000 atoms/s", "peak memory (MB)"))
    with tempfile.TemporaryDirectory() as folder:
        structures = Path(folder, "crystals.xyz")
        for cells in (3, max(1, round((options.atoms / len(BASES[options.lattice])) ** (1 / 3)))):
            write_crystals(structures, options, cells)
            for precision in ("double", "single"):
                print(measure(options, structures, precision))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
