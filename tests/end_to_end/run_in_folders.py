"""What the tests of GPUMD's folders share."""

import json
import shutil

import numpy as np
from md_runs import DIAMOND, MODEL, md, write_structure

KINETIC_UNIT = 103.64269652680505  # One amu Å²/fs², in eV.
SILICON_MASS = 28.085
LATTICE = 5.431
NVT = "velocity 600 seed 1\nensemble nvt_nhc 600 600 50\n"


def folder(apps, statements, copies=(2, 2, 2), rattle=0.0, pbc="T T T", model=MODEL, elements=("Si",)):
    """Diamond. Grouping method 0 has a slab for each cell along x, and method 1 the two sublattices."""
    cell = np.loadtxt(DIAMOND, skiprows=2, usecols=(1, 2, 3))
    positions = np.concatenate([cell + LATTICE * np.array(shift) for shift in np.ndindex(*copies)])
    slabs = (positions[:, 0] / LATTICE + 0.01).astype(int)
    sublattices = np.rint(positions[:, 0] * 4 / LATTICE).astype(int) % 2
    positions += np.random.default_rng(1).normal(0, rattle, positions.shape)
    atoms = [
        f"{elements[part % len(elements)]} {x} {y} {z} {slab} {part}"
        for (x, y, z), slab, part in zip(positions, slabs, sublattices)
    ]
    lattice = " ".join(map(str, np.diag(LATTICE * np.array(copies)).ravel()))
    write_structure(apps.folder / "model.xyz", atoms, f'Lattice="{lattice}" pbc="{pbc}"', ":group:I:2")
    shutil.copy(model, apps.folder / "nep.txt")
    (apps.folder / "run.in").write_text("potential nep.txt\n" + statements + "\n")


def run(apps, *keys, **options):
    """Returns the results by name, as pairs of value and error."""
    md(apps, "run.in", "overwrite=true", "summary=summary.json", *keys, **options)
    rows = json.loads((apps.folder / "summary.json").read_text()).get("results", [])
    return {row["name"]: (row["value"], row["error"]) for row in rows}


def numbers(apps, name):
    return np.loadtxt(apps.folder / name, ndmin=2)


def stacked(frames, key):
    return np.array([frame[key] for frame in frames])


def correlation(earlier, later, lags):
    """The mean over all origins, along the first axis."""
    return np.array([(earlier[: len(later) - lag] * later[lag:]).mean(axis=0) for lag in range(lags)])


def integral(values, width):
    return np.concatenate([np.zeros_like(values[:1]), np.cumsum(width * (values[1:] + values[:-1]) / 2, axis=0)])


def results_of(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.suffix in (".out", ".xyz", ".csv")}


# A bit of everything: it has each kernel of the dynamics and of the measurements.
MIXED = """velocity 500 seed 3
time_step 2
ensemble npt_mttk temp 500 600 tri 0 1 tperiod 20 pperiod 200
dump_thermo 2
dump_exyz 4 1 1 1
compute_msd 1 5 all_groups 1
compute_viscosity 1 4
correct_velocity 5 1
run {steps}
minimize fire -1 3
change_box 0.05 0 0 0 0.01 0
ensemble nvt_nhc 500 500 20
deform 0.001 0 0 1
dump_thermo 2
compute_hnemd 3 1e-3 0 0
compute_shc 1 4 0 10 100 group 1 -1
compute_hac 1 6 2
compute_dos 2 3 100
dump_restart 4
run {steps}
ensemble heat_lan 500 20 100 1 2
fix 0
move 3 0 0.001 0
compute 0 2 2 temperature potential force virial jp jk momentum
compute_sdc 1 4 group 0 1
compute_rdf 5 25 4
dump_position 4 group 0 3
run {steps}
ensemble heat_nhc 500 20 100 0 2
compute 0 2 2 temperature potential force virial jp jk momentum
run {steps}
ensemble npt_scr 500 500 20 0 0 0 0 0 0 100 100 100 50 50 50 100
dump_thermo 2
run {steps}
"""


def assert_close_results(ours, theirs, tolerance):
    assert ours.keys() == theirs.keys()
    for name in ours.keys() - {"results.out"}:
        first, second = (
            np.array(
                [
                    float(word)
                    for word in text.replace('"', " ").replace("=", " ").split()
                    if word[-1].isdigit() and word[0] in "-0123456789"
                ]
            )
            for text in (ours[name], theirs[name])
        )
        assert first.size > 0, name
        np.testing.assert_allclose(first, second, rtol=tolerance, atol=tolerance * np.abs(second).max(), err_msg=name)
