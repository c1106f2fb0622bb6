#!/usr/bin/env python3
"""Checks that NEP_CPU loads our models and gives the energies, forces and virials of `millrace-nnp predict`.

Without --model it trains four models first: one and three elements, with and without ZBL. NEP_CPU comes with calorine,
which is installed into the cache on first use. Prints a Markdown table, and fails if a difference exceeds 1e-10.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import CACHE, SOURCE, BenchmarkError, run_app, table_head, table_row

TOLERANCE = 1e-10
# eV; as large as those of an all-electron code.
OFFSETS = {"Cu": -3.5, "Ni": -2042.25, "Al": -626.0}


def install_calorine(version: str) -> Path:
    """Returns the folder of an environment that has it."""
    folder = CACHE / f"calorine-{version}"
    if not (folder / ".complete").exists():
        print(f"Installing calorine {version} in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", folder], stdout=sys.stderr, check=True)
        install = [str(folder / "bin/python"), "-m", "pip", "install", "--quiet", f"calorine=={version}"]
        subprocess.run(install, stdout=sys.stderr, check=True)
        (folder / ".complete").touch()
    return folder


def write_alloys(path: Path, elements: Sequence[str], seeds: range, close_pair: bool) -> None:
    """Shaken fcc cells, labelled by effective-medium theory."""
    from ase.build import bulk
    from ase.calculators.emt import EMT
    from ase.calculators.singlepoint import SinglePointCalculator
    from ase.io import write

    frames = []
    for seed in seeds:
        atoms = bulk("Cu", a=3.5 + 0.04 * (seed % 8)).repeat((2, 2, 2 + seed % 2))
        atoms.symbols = [elements[(i * i // (1 + seed % 5) + i + seed) % len(elements)] for i in range(len(atoms))]
        atoms.rattle(0.12, seed=seed)
        if close_pair:
            atoms.set_distance(0, 1, 0.8 + 0.3 * (seed % 4))
        atoms.calc = EMT()
        energy = atoms.get_potential_energy() + sum(OFFSETS[symbol] for symbol in atoms.symbols)
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=atoms.get_forces(), stress=atoms.get_stress())
        frames.append(atoms)
    write(path, frames, format="extxyz")


def trained_models(app: Path, folder: Path) -> Iterator[tuple[Path, Path]]:
    """Each model, with structures that reach into the range of ZBL."""
    for elements in (["Cu"], list(OFFSETS)):
        name = "".join(elements)
        training, probes = folder / f"{name}_train.xyz", folder / f"{name}_probes.xyz"
        write_alloys(training, elements, range(20), close_pair=False)
        write_alloys(probes, elements, range(20, 28), close_pair=True)
        for zbl in (0, 2):
            model = folder / f"{name}_zbl{zbl}.txt"
            keys = ["model.cutoff=[5,4]", "model.hidden=[10]", f"model.zbl={zbl}", "optimizer.steps=5"]
            run_app(app, ["train", f"data.train={training}", f"output.model={model}", *keys])
            yield model, probes


def difference(ours: Any, theirs: Any) -> float:
    """The largest one; relative for values above 1."""
    return float((abs(ours - theirs) / abs(theirs).clip(min=1)).max())


def compare(app: Path, model: Path, structures: Path, folder: Path) -> list[float]:
    """The differences in energies, forces and virials."""
    from ase.io import read
    from calorine.calculators import CPUNEP

    output = folder / "predicted.xyz"
    run_app(app, ["predict", f"model={model}", f"input={structures}", f"output={output}", "overwrite=true"])
    rows = []
    for atoms in read(output, ":"):
        ours = [atoms.get_potential_energies(), atoms.get_forces(), atoms.info["virial"].reshape(3, 3)]
        atoms.calc = CPUNEP(str(model))
        virial = -atoms.get_stress(voigt=False) * atoms.get_volume()
        theirs = [atoms.get_potential_energies(), atoms.get_forces(), virial]
        rows.append([difference(*pair) for pair in zip(ours, theirs)])
    return [max(column) for column in zip(*rows)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", nargs=2, type=Path, metavar=("NEP_TXT", "XYZ"), help="a model and periodic frames")
    parser.add_argument("--app", type=Path, default=SOURCE / "build/openmp/bin/millrace-nnp")
    parser.add_argument("--calorine", default="4.1", help="its version (default: %(default)s)")
    options = parser.parse_args()
    environment = install_calorine(options.calorine)
    if Path(sys.prefix).resolve() != environment:
        return subprocess.run([environment / "bin/python", "-B", *sys.argv], check=False).returncode

    agrees = True
    print(table_head("model", "tag", "energies", "forces", "virial"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for model, structures in [options.model] if options.model else trained_models(options.app, folder):
            differences = compare(options.app, model.resolve(), structures.resolve(), folder)
            print(table_row([model.name, model.read_text().split()[0], *(f"{value:.1e}" for value in differences)]))
            agrees = agrees and all(value <= TOLERANCE for value in differences)
    return 0 if agrees else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
