#!/usr/bin/env python3
"""Runs nep-adapters and millrace-nnp md in turn on 4,000 atoms of copper, on one core, and prints a Markdown table.

nep-adapters, the fastest other code for NEP on a processor, is installed into the cache on first use. It is timed on
force calls with their neighbour search, and Millrace on whole steps at 600 K. Use an otherwise idle machine.
"""

import argparse
import itertools
import lzma
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import (
    SHARED,
    SOURCE,
    BenchmarkError,
    processor,
    python_with,
    record_comparison,
    run_app,
    table_head,
    table_row,
    with_range,
)

CELLS, LATTICE_CONSTANT, ATOMS = 10, 3.615, 4000
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

# Prints the energy, and the seconds of the fastest of some calls.
DRIVER = """
import sys, timeit
from ase.io import read
from nep_adapters import NEPCalculator
calculator, atoms = NEPCalculator(sys.argv[1]), read(sys.argv[2])
seconds = min(timeit.repeat(lambda: calculator.predict_structures([atoms]), number=1, repeat=4))
print(float(calculator.predict_structures([atoms]).energy[0]), seconds)
"""


def write_copper(path: Path) -> Path:
    shake, side = random.Random(1), CELLS * LATTICE_CONSTANT
    rows = [str(ATOMS), f'Lattice="{side} 0 0 0 {side} 0 0 0 {side}" Properties=species:S:1:pos:R:3 pbc="T T T"']
    for site in itertools.product(range(2 * CELLS), repeat=3):
        if sum(site) % 2 == 0:
            rows.append("Cu " + " ".join(str(LATTICE_CONSTANT * k / 2 + shake.gauss(0, 0.07)) for k in site))
    path.write_text("\n".join(rows) + "\n")
    return path


def compare(options: argparse.Namespace, folder: Path) -> None:
    python = python_with(f"nep-adapters-{options.version}", f"nep-adapters=={options.version}", "ase")
    model, structure = folder / "nep.txt", write_copper(folder / "copper.xyz")
    contents = options.model.read_bytes()
    model.write_bytes(lzma.decompress(contents) if options.model.suffix == ".xz" else contents)
    app, md = options.bin / "millrace-nnp", ["md", f"model={model}", f"structure={structure}", "time.dt=1"]

    at_rest = run_app(app, [*md, "initial_temperature=0", "time.steps=1", "precision=double"], env=ONE_THREAD)
    times: dict[str, list[float]] = {"nep-adapters": [], "single": [], "double": []}
    for _ in range(options.repeats):
        command = [str(python), "-c", DRIVER, str(model), str(structure)]
        answer = subprocess.run(command, env={**os.environ, **ONE_THREAD}, stdout=subprocess.PIPE, check=True)
        energy, seconds = map(float, answer.stdout.split()[-2:])
        if abs(energy - at_rest["initial_total_energy"]) > 1e-6 * ATOMS:
            raise BenchmarkError(f"nep-adapters' energy is {energy} eV, and ours {at_rest['initial_total_energy']} eV")
        times["nep-adapters"].append(1e3 * seconds)
        for precision in ("single", "double"):
            keys = ["initial_temperature=600", f"time.steps={options.steps}", f"precision={precision}"]
            times[precision].append(1e3 * ATOMS / run_app(app, [*md, *keys], env=ONE_THREAD)["atom_steps_per_second"])

    theirs = times.pop("nep-adapters")
    print(table_head("program", "ms a step", "speed-up"))
    print(table_row([f"nep-adapters {options.version}, double", with_range(theirs), ""]))
    for precision, ours in times.items():
        speed_up = statistics.median(theirs) / statistics.median(ours)
        print(table_row([f"Millrace, {precision}", with_range(ours), f"{speed_up:.1f}"]))
        case = f"MD of Cu, {ATOMS} atoms, {precision}, one core"
        record_comparison(case=case, peer="nep-adapters, double", unit="ms a step", theirs=theirs, ours=ours)
    print(f"\nMedian and range of {options.repeats} runs; {processor()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_model = SHARED / "data/potential/models/UNEP_v1.txt.xz"
    parser.add_argument("--model", type=Path, default=default_model, help="with copper (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--steps", type=int, default=150, help="of each run of Millrace (default: 150)")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--version", default="1.0.3", help="of nep-adapters (default: %(default)s)")
    options = parser.parse_args()
    if options.repeats < 1 or options.steps < 1:
        parser.error("--repeats and --steps must be positive")
    if not options.model.is_file():
        parser.error(f"{options.model} is missing; --model names a NEP file")
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
