#!/usr/bin/env python3
"""Times millrace-nnp md on silicon at 600 K against size, threads and ranks, and prints Markdown tables.

Use an otherwise idle machine.
"""

import argparse
import itertools
import resource
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Optional

from measure import SHARED, SOURCE, BenchmarkError, processor, run_app, table_head, table_row, with_range

SILICON_MODEL = SHARED / "data/potential/models/Si_2022_NEP4_4body.txt"
LATTICE_CONSTANT = 5.431


def diamond_sites(cells: int) -> list[list[float]]:
    """In a cube with that many cells to a side, Å."""
    corners = [site for site in itertools.product(range(0, 4 * cells, 2), repeat=3) if sum(site) % 4 == 0]
    return [[LATTICE_CONSTANT * (x + shift) / 4 for x in site] for site in corners for shift in (0, 1)]


def write_silicon(path: Path, cells: int, sites: Sequence[Sequence[float]]) -> Path:
    side = cells * LATTICE_CONSTANT
    comment = f'Lattice="{side} 0 0 0 {side} 0 0 0 {side}" Properties=species:S:1:pos:R:3 pbc="T T T"'
    path.write_text("\n".join([str(len(sites)), comment, *(f"Si {x} {y} {z}" for x, y, z in sites), ""]))
    return path


def measure(options: argparse.Namespace, structure: Path) -> None:
    def rate(cells: int, threads: int = 1, ranks: Optional[int] = None) -> float:
        steps = max(3, round(options.atom_steps / (8 * cells**3)))
        keys = [f"model={options.model.resolve()}", f"structure={structure}", f"replicate={[cells] * 3}"]
        keys += ["ensemble=nve", "initial_temperature=600", f"time.steps={steps}", f"precision={options.precision}"]
        summary = run_app(options.bin / "millrace-nnp", ["md", *keys], ranks, {"OMP_NUM_THREADS": str(threads)})
        return float(summary["atom_steps_per_second"])

    def peak_bytes() -> int:
        """Of the largest run so far, so sizes must rise."""
        return 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss

    one_cell = [f"model={options.model.resolve()}", f"structure={structure}", "time.steps=1"]
    run_app(options.bin / "millrace-nnp", ["md", *one_cell], env={"OMP_NUM_THREADS": "1"})
    fixed = peak_bytes()
    print(table_head("atoms", "atom-steps/s", f"peak host bytes an atom, beyond {fixed / 1e6:.0f} MB"))
    for cells in sorted(options.cells):
        atoms, rates = 8 * cells**3, [rate(cells) for _ in range(options.repeats)]
        print(table_row([atoms, with_range(rates), round((peak_bytes() - fixed) / atoms)]), flush=True)

    cells, workers = min(options.cells), options.workers
    layouts = {"one thread": (1, None), f"{workers} threads": (workers, None), f"{workers} ranks": (1, workers)}
    rounds = [[rate(cells, *layout) for layout in layouts.values()] for _ in range(options.repeats)]
    print("\n" + table_head(f"{8 * cells**3} atoms on", "atom-steps/s", "speed-up"))
    alone = statistics.median(rates[0] for rates in rounds)
    for name, column in zip(layouts, zip(*rounds)):
        print(table_row([name, with_range(column), f"{statistics.median(column) / alone:.2f}"]))
    print(f"\nMedian and range of {options.repeats} runs in {options.precision} precision; {processor()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SILICON_MODEL, help="of silicon (default: %(default)s)")
    parser.add_argument("--cells", type=int, nargs="+", default=[10, 23, 50], help="to a side, of 8 atoms each")
    parser.add_argument("--atom-steps", type=float, default=1e6, help="of each run; take 1e9 on a GPU (default: 1e6)")
    parser.add_argument("--workers", type=int, default=2, help="threads, and then ranks (default: 2)")
    parser.add_argument("--precision", default="single", choices=["single", "double"])
    parser.add_argument("--repeats", type=int, default=3, help="runs of each case (default: 3)")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    options = parser.parse_args()
    if min(options.repeats, options.workers - 1, *options.cells) < 1:
        parser.error("--repeats and --cells must be positive, and --workers at least 2")
    with tempfile.TemporaryDirectory() as folder:
        measure(options, write_silicon(Path(folder, "silicon.xyz"), 1, diamond_sites(1)))


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
