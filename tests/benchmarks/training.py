#!/usr/bin/env python3
"""Measures `millrace-nnp train` with its default optimiser settings, and prints Markdown tables.

sets: errors and times on public data. scaling: time and memory on copies of mlearn Si. alloy: five elements and
over 200,000 atoms, labelled with UNEP_v1. Times are from the start of the process. Use an otherwise idle machine.
"""

import argparse
import csv
import itertools
import lzma
import math
import random
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from measure import SHARED, SOURCE, BenchmarkError, processor, run_app, table_head, table_row

MODEL = [
    "model.cutoff=[5,5]",
    "model.n_max=[6,6]",
    "model.basis_size=[8,8]",
    "model.l_max=[4,2,0]",
    "model.hidden=[30]",
]
# The training file and the test file. Without one, a fifth of the frames is set aside.
SETS = {
    "Si": ("mlearn_Si_train", "mlearn_Si_test"),
    "Cu": ("mlearn_Cu_train", "mlearn_Cu_test"),
    "PbTe": ("PbTe_train", None),
    "acetylacetone": ("acac_train_300K", "acac_test_300K"),
}
TORCHNEP_FORCE_ERROR = 0.128
# Lattice constants of the bcc metals, in Å.
ALLOY = {"Cr": 2.85, "Mo": 3.16, "Ta": 3.32, "V": 3.0, "W": 3.18}


def train(options: argparse.Namespace, arguments: Sequence[str]) -> dict[str, Any]:
    """Returns the summary, with the rows of the loss record as `record`."""
    with tempfile.TemporaryDirectory() as folder:
        summary = run_app(options.app, ["train", *MODEL, *arguments, f"output.model={folder}/nep.txt"])
        (record,) = Path(folder).glob("*loss*.csv")
        rows = csv.DictReader(line for line in record.read_text().splitlines() if not line.startswith("#"))
        return {**summary, "record": [{name: float(value) for name, value in row.items()} for row in rows]}


def errors(run: dict[str, Any], which: str) -> str:
    return f"{1000 * run[f'{which}_energy_rmse']:.2f}, {run[f'{which}_force_rmse']:.4f}"


def cost(run: dict[str, Any]) -> list[str]:
    return [f"{run['elapsed_seconds']:.1f}", f"{run['peak_memory_bytes'] / 1e6:.0f}"]


def seconds_to_reach(run: dict[str, Any], force_error: float) -> str:
    """All time that the record does not cover, before it or after, counts against us."""
    unrecorded = run["elapsed_seconds"] - run["record"][-1]["wall_seconds"]
    reached = [row["wall_seconds"] for row in run["record"] if row["test_force_rmse"] <= force_error]
    return f"{reached[0] + unrecorded:.1f}" if reached else "never"


def public_sets(options: argparse.Namespace) -> None:
    titles = (
        "set",
        "seed",
        "parameters",
        "train E, F",
        "test E, F",
        "seconds",
        "MB",
        f"s to {TORCHNEP_FORCE_ERROR} eV/Å",
    )
    print(table_head(*titles))
    for name, seed in itertools.product(options.sets, options.seeds):
        train_file, test_file = SETS[name]
        test = f"data.test={options.data / test_file}.xyz.xz" if test_file else "data.test_fraction=0.2"
        run = train(options, [f"data.train={options.data / train_file}.xyz.xz", test, f"seed={seed}"])
        reach = seconds_to_reach(run, TORCHNEP_FORCE_ERROR) if name == "Si" else ""
        cells = [name, seed, run["parameters"], errors(run, "train"), errors(run, "test"), *cost(run), reach]
        print(table_row(cells), flush=True)


def scaling(options: argparse.Namespace) -> None:
    frames = lzma.decompress((options.data / "mlearn_Si_train.xyz.xz").read_bytes())
    steps = 3
    print(table_head("copies of Si", "s before the first step", "s a step", "seconds", "MB"))
    with tempfile.TemporaryDirectory() as folder:
        for copies in (1, 3, 10):
            Path(folder, "train.xyz").write_bytes(frames * copies)
            run = train(options, [f"data.train={folder}/train.xyz", f"optimizer.steps={steps}"])
            first, last = run["record"][0]["wall_seconds"], run["record"][-1]["wall_seconds"]
            print(table_row([copies, f"{first:.2f}", f"{(last - first) / steps:.2f}", *cost(run)]), flush=True)


def alloy_frame(generator: random.Random) -> str:
    """128 sites of any composition, strained and rattled, with up to two vacancies."""
    shares = [generator.expovariate(1) for _ in ALLOY]
    sites = [[x + half for x in cell] for cell in itertools.product(range(4), repeat=3) for half in (0, 0.5)]
    sites = generator.sample(sites, len(sites) - generator.randrange(3))
    elements = generator.choices(list(ALLOY), shares, k=len(sites))
    spacing = sum(ALLOY[element] for element in elements) / len(elements) * generator.uniform(0.97, 1.04)
    axes = [[spacing * ((i == j) + generator.uniform(-0.03, 0.03)) for j in range(3)] for i in range(3)]
    rattle = generator.uniform(0.03, 0.18)
    lattice = " ".join(f"{4 * x:.6f}" for axis in axes for x in axis)
    lines = [str(len(sites)), f'Lattice="{lattice}" Properties=species:S:1:pos:R:3']
    for element, site in zip(elements, sites, strict=True):
        position = (sum(site[i] * axes[i][j] for i in range(3)) + generator.gauss(0, rattle) for j in range(3))
        lines.append(" ".join([element, *(f"{x:.6f}" for x in position)]))
    return "\n".join(lines) + "\n"


def label_alloy(options: argparse.Namespace, path: Path, frames: int, seed: int) -> None:
    generator = random.Random(seed)
    bare = path.with_suffix(".bare")
    bare.write_text("".join(alloy_frame(generator) for _ in range(frames)))
    run_app(options.app, ["predict", f"model={options.data}/models/UNEP_v1.txt.xz", f"input={bare}", f"output={path}"])


def forces_in(path: Path) -> list[float]:
    """Of a file that `predict` wrote, in which they follow the positions."""
    atoms = (line.split() for line in path.read_text().splitlines() if line.partition(" ")[0] in ALLOY)
    return [float(component) for words in atoms for component in words[4:7]]


def alloy(options: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        train_file, test_file = Path(folder, "train.xyz"), Path(folder, "test.xyz")
        label_alloy(options, train_file, 1700, seed=1)
        label_alloy(options, test_file, 100, seed=2)
        atoms, forces = len(forces_in(train_file)) // 3, forces_in(test_file)
        run = train(options, [f"data.train={train_file}", f"data.test={test_file}", "data.accept_model_labels=true"])
    rms = math.sqrt(sum(force * force for force in forces) / len(forces))
    print(
        table_head(
            "atoms", "parameters", "optimiser", "test E, F", "RMS force", "ratio", "seconds", "MB", "MB foreseen"
        )
    )
    cells = [atoms, run["parameters"], run["optimizer"], errors(run, "test"), f"{rms:.3f}"]
    cells += [f"{100 * run['test_force_rmse'] / rms:.1f} %", *cost(run), f"{run['memory_needed_bytes'] / 1e6:.0f}"]
    print(table_row(cells))


def main() -> None:
    parts = {"sets": public_sets, "scaling": scaling, "alloy": alloy}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--sets", nargs="+", default=list(SETS), choices=list(SETS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--data", type=Path, default=SHARED / "data/potential", help="folder of the sets and models/")
    parser.add_argument("--app", type=Path, default=SOURCE / "build/openmp/bin/millrace-nnp")
    options = parser.parse_args()
    options.data = options.data.resolve()
    for part in options.parts:
        parts[part](options)
        print()
    print(f"RMSE of energies in meV/atom and of forces in eV/Å. Memory is the process's peak. {processor()}.")


if __name__ == "__main__":
    try:
        main()
    except BenchmarkError as error:
        sys.exit(str(error))
