"""What the tests of millrace-nnp md share. The model is a small one, trained on the silicon of the verb sample."""

import json
from pathlib import Path

import numpy as np
import pytest

SAMPLES = Path(__file__).with_name("format_1") / "md"
MODEL = SAMPLES / "nep.txt"
CASES = Path(__file__).resolve().parents[2] / "apps/nnp/cases"
DIAMOND = CASES / "diamond.xyz"
CRYSTAL = (f"model={MODEL}", f"structure={DIAMOND}", "replicate=[2,2,2]")
BOLTZMANN = 8.617333262e-5


def md(apps, *arguments, **options):
    return apps.run("nnp", "md", *arguments, **options)


def summary_of(apps, *arguments, **options):
    md(apps, *arguments, "summary=summary.json", **options)
    return json.loads((apps.folder / "summary.json").read_text())


def table(path):
    names = path.read_text().splitlines()[1].split(",")
    return dict(zip(names, np.loadtxt(path, delimiter=",", skiprows=2, ndmin=2).T))


def thermo_of(apps, *arguments, every=1, **options):
    md(apps, *arguments, "output.thermo=thermo.csv", f"output.thermo_every_steps={every}", "overwrite=true", **options)
    return table(apps.folder / "thermo.csv")


def frames(path):
    return pytest.importorskip("ase.io").read(path, ":", format="extxyz")


def write_structure(path, atoms, comment="", columns=""):
    """Each atom is the text of its line."""
    path.write_text("\n".join([str(len(atoms)), f"{comment} Properties=species:S:1:pos:R:3{columns}", *atoms, ""]))
    return f"structure={path}"


def diamond(path, columns="", cells=lambda atom: "", lengths=(1, 1, 1), unit=1):
    """The eight atoms, with the cell and the positions scaled. `cells(atom)` is the rest of an atom's line."""
    positions = np.loadtxt(DIAMOND, skiprows=2, usecols=(1, 2, 3)) * lengths * unit
    lattice = " ".join(map(str, np.diag(5.431 * unit * np.array(lengths)).ravel()))
    atoms = [f"Si {x} {y} {z} {cells(atom)}" for atom, (x, y, z) in enumerate(positions)]
    return write_structure(path, atoms, f'Lattice="{lattice}"', columns)


def changed_model(path, factor):
    """The model with each of its parameters scaled, as a second member of a committee."""
    lines = MODEL.read_text().splitlines()
    path.write_text("\n".join(line if " " in line.strip() else repr(float(line) * factor) for line in lines) + "\n")
    return path
