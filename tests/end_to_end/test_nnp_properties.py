"""Elastic constants, cohesive curves, phonons and D3, against published values, phonopy and D3's makers' code."""

import json
import shutil
import subprocess

import numpy as np
import pytest
from cuda_runs import SILICON_MODEL
from md_runs import DIAMOND, MODEL, frames, md, write_structure
from run_in_folders import folder, numbers, run, stacked
from test_nnp_predict import read_xyz
from test_nnp_transport import check_exact_current

STILL = "ensemble nve\ntime_step 0\ndump_xyz 1 still.xyz precision double force\nrun 1"


def test_the_elastic_constants_of_silicon_are_the_published_ones(apps, shared):
    statements = "minimize fire 1.0e-5 1000 1\ncompute_elastic 0.01 cubic\n"
    folder(apps, statements, model=shared / SILICON_MODEL)
    found = run(apps)
    assert [found[name][0] for name in ("C11", "C12", "C44")] == pytest.approx([139.91, 69.10, 60.86], rel=0.01)
    assert (apps.folder / "elastic.out").read_text().startswith("C11 = 139.")


def test_the_elastic_constants_turn_with_the_crystal(apps):
    matrices = []
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))[0]
    for rotation, ranks in ((np.eye(3), None), (turn, 2)):
        folder(apps, "change_box 0 0 0\ncompute_elastic 0.0005")
        atoms = [f"Si {x} {y} {z}" for x, y, z in np.loadtxt(DIAMOND, skiprows=2, usecols=(1, 2, 3)) @ rotation.T]
        write_structure(
            apps.folder / "model.xyz", atoms, f'Lattice="{" ".join(map(str, (5.431 * rotation.T).ravel()))}"'
        )
        run(apps, ranks=ranks)
        voigt = np.array([[0, 5, 4], [5, 1, 3], [4, 3, 2]])
        matrices.append(numbers(apps, "elastic.out")[voigt[:, :, None, None], voigt])
    np.testing.assert_allclose(np.einsum("ai,bj,ck,dl,ijkl", *[turn] * 4, matrices[0]), matrices[1], atol=0.05)


@pytest.mark.parametrize(
    ("choice", "points", "axes"), [(11, 11, [1, 1, 1]), (6, 21, [1, 1, 1]), (1, 21, [0, 1, 0]), (5, 21, [1, 0, 1])]
)
def test_the_cohesive_curve_has_the_energies_of_scaled_cells(apps, choice, points, axes):
    change = " ".join(str(0.01 * 5.431 * axis) for axis in axes)
    folder(apps, f"compute_cohesive 0.99 1.01 {choice}\nchange_box {change}\n{STILL}", copies=(1, 1, 1))
    run(apps, "precision=double")
    curve = numbers(apps, "cohesive.out")
    np.testing.assert_allclose(curve[:, 0], np.linspace(0.99, 1.01, points))
    assert curve[-1, 1] == pytest.approx(read_xyz(apps.folder / "still.xyz")[0]["energy"][0], abs=1e-7)


@pytest.mark.parametrize(("copies", "ranks"), [(4, None), (2, 2)])
def test_the_phonons_are_those_of_phonopy(apps, shared, copies, ranks):
    """Two masses tell the atoms apart, and the small supercell has images that are equally near."""
    phonopy = pytest.importorskip("phonopy")
    cell, masses = 2.73 * (1 - np.eye(3)), [28.0, 40.0]
    write_structure(
        apps.folder / "model.xyz",
        ["Si 0 0 0 28", "Si 1.365 1.365 1.365 40"],
        f'Lattice="{" ".join(map(str, cell.ravel()))}"',
        ":mass:R:1",
    )
    shutil.copy(shared / SILICON_MODEL, apps.folder / "nep.txt")
    (apps.folder / "run.in").write_text(
        f"replicate {copies} {copies} {copies}\npotential nep.txt\ncompute_phonon 0.0005\n"
    )
    (apps.folder / "kpoints.in").write_bytes(
        b"# path\r\n0 0 0 G\r\n0.5 0 0.5 X\r\n\r\n0.375 0.375 0.75 K\r\n0.5 0.5 0.5 L\r\n"
    )
    run(apps, ranks=ranks)

    unit = phonopy.structure.atoms.PhonopyAtoms(
        ["Si", "Si"], cell=cell, scaled_positions=[[0] * 3, [0.25] * 3], masses=masses
    )
    theirs = phonopy.Phonopy(unit, copies * np.eye(3, dtype=int), is_symmetry=False)
    theirs.generate_displacements(distance=0.0005, is_plusminus=True)
    with (apps.folder / "moved.xyz").open("w") as file:
        for moved in theirs.supercells_with_displacements:
            file.write(f'{len(moved)}\nLattice="{" ".join(map(str, moved.cell.ravel()))}"\n')
            file.writelines(f"Si {x} {y} {z}\n" for x, y, z in moved.positions)
    apps.run("nnp", "predict", "model=nep.txt", "input=moved.xyz", "output=forces.xyz", "precision=double")
    theirs.forces = stacked(read_xyz(apps.folder / "forces.xyz"), "forces")
    theirs.produce_force_constants()
    path = np.r_[np.linspace([0, 0, 0], [0.5, 0, 0.5], 101), np.linspace([0.375, 0.375, 0.75], [0.5] * 3, 101)[1:]]
    theirs.run_qpoints(path)
    expected = theirs.get_qpoints_dict()["frequencies"]

    found = numbers(apps, "omega2.out")
    np.testing.assert_allclose(found[:, 1:], np.sign(expected) * (2 * np.pi * expected) ** 2, atol=1e-5 * found.max())
    assert found[100, 0] == pytest.approx(2 * np.pi / 5.46, abs=1e-6)
    assert (apps.folder / "omega2.out").read_text().splitlines()[0].endswith(" G X|K L")
    real, imaginary = np.split(numbers(apps, "D.out")[-6:], 2, axis=1)
    np.testing.assert_allclose(np.linalg.eigvalsh(real + 1j * imaginary) * 1e6 / 103.6427, found[-1, 1:], rtol=1e-5)


@pytest.mark.parametrize(("text", "message"), [("0 0 0 G\n0.5 0 X\n", "kpoints.in:2: "), ("0 0 0 G\n", "two points")])
def test_a_bad_path_is_refused(apps, text, message):
    folder(apps, "replicate 2 2 2\ncompute_phonon 0.01", copies=(1, 1, 1))
    (apps.folder / "kpoints.in").write_text(text)
    assert message in md(apps, "run.in", status=2, ranks=2).stderr


MAKERS_D3 = """
import json, sys
import numpy as np
from dftd3.interface import DispersionModel, RationalDampingParam
bohr, hartree = 0.529177210903, 27.211386245988
numbers, positions, cell, functional = json.load(sys.stdin)
model = DispersionModel(np.array(numbers), np.array(positions) / bohr, np.array(cell) / bohr, np.array([True] * 3))
model.set_realspace_cutoff(11 / bohr, 11 / bohr, 6 / bohr)
found = model.get_dispersion(RationalDampingParam(method=functional, atm=False), grad=True)
json.dump([hartree * float(found["energy"]), (-hartree / bohr * found["gradient"]).tolist(),
           (-hartree * found["virial"]).ravel().tolist()], sys.stdout)
"""


def makers_python(apps):
    python = apps.bin.parent / "dftd3/bin/python"
    if not python.exists():
        pytest.skip("./bootstrap has not installed dftd3")
    return python


def check_d3(apps, elements, functional, precision, ranks):
    python = makers_python(apps)
    count = len(elements)
    header = f"nep4 {count} {' '.join(elements)}\ncutoff 4 3 50 50\nn_max 0 0\nbasis_size 0 0\nl_max 1 0 0\nANN 1 0\n"
    (apps.folder / "nep.txt").write_text(header + "0\n" * (count * 4 + 1 + 2 * count**2 + 2))  # No energy at all.
    random, cell = np.random.default_rng(2), np.array([[8, 0, 0], [1, 6.5, 0], [0.5, -1, 6]])
    positions = (np.array(list(np.ndindex(4, 3, 3))) + random.uniform(-0.2, 0.2, (36, 3))) / [4, 3, 3] @ cell
    atoms = [f"{elements[i % count]} {x} {y} {z}" for i, (x, y, z) in enumerate(positions)]
    write_structure(apps.folder / "model.xyz", atoms, f'Lattice="{" ".join(map(str, cell.ravel()))}"')
    (apps.folder / "run.in").write_text(f"potential nep.txt\n{STILL}\ndftd3 {functional} 11 6\n")
    run(apps, f"precision={precision}", "check_units=false", ranks=ranks)
    asked = json.dumps(
        [frames(apps.folder / "model.xyz")[0].numbers.tolist(), positions.tolist(), cell.tolist(), functional]
    )
    expected = json.loads(subprocess.check_output([python, "-c", MAKERS_D3], input=asked, text=True))
    (found,) = read_xyz(apps.folder / "still.xyz")
    for key, values in zip(("energy", "forces", "virial"), expected):
        tolerance = (1e-7 if precision == "double" else 1e-4) * np.abs(values).max()
        np.testing.assert_allclose(found[key], values, atol=tolerance, err_msg=key)


@pytest.mark.parametrize(
    ("elements", "functional", "precision", "ranks"),
    [
        (["O", "H", "C"], "pbe", "double", None),
        (["C", "Li", "H"], "B3LYP", "single", 2),
        (["Es", "H"], "bp86", "double", 3),
    ],
)
def test_d3_is_that_of_its_makers(apps, elements, functional, precision, ranks):
    check_d3(apps, elements, functional, precision, ranks)


def test_d3_has_its_share_of_the_heat_current(apps):
    makers_python(apps)
    check_exact_current(apps, "dftd3 pbe 30 30\n", ranks=2)


def test_d3_names_what_it_lacks(apps):
    keys = [f"model={MODEL}", f"structure={DIAMOND}", "time.steps=1"]
    assert "none.json" in md(apps, *keys, "dftd3=pbe 12 6", "dftd3_tables=none.json", status=2, ranks=2).stderr
    makers_python(apps)
    assert 'did you mean "b3lyp"' in md(apps, *keys, "dftd3=b3lpy 12 6", status=2).stderr
