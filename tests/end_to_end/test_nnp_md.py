"""The physics of millrace-nnp md. tests/benchmarks/md_physics.py makes longer checks with published models."""

import numpy as np
import pytest
from md_runs import BOLTZMANN, CRYSTAL, DIAMOND, MODEL, frames, md, summary_of, table, thermo_of, write_structure

EIGHT_ATOMS = (f"model={MODEL}", f"structure={DIAMOND}")


def test_a_bare_command_runs_at_300_k_and_writes_nothing(apps):
    found = summary_of(apps, *EIGHT_ATOMS, "time.steps=20")
    assert (found["atoms"], found["steps"], found["simulated_femtoseconds"]) == (8, 20, 20)
    assert found["atom_steps_per_second"] > 0
    assert found["final_total_energy"] == pytest.approx(found["initial_total_energy"], abs=2e-3)
    start = summary_of(apps, *EIGHT_ATOMS, "time.steps=0")
    assert start["final_total_energy"] - start["final_potential_energy"] == pytest.approx(21 / 2 * BOLTZMANN * 300)
    assert [path.name for path in apps.folder.iterdir()] == ["summary.json"]


def test_the_energy_fluctuates_with_the_square_of_the_step(apps):
    case = (*CRYSTAL, "temperature=1500", "precision=double", "time.duration=0.2 ps")
    spreads = [thermo_of(apps, *case, f"time.dt={dt}")["total_energy_eV"].std() for dt in (1, 0.5)]
    assert spreads[0] / spreads[1] == pytest.approx(4, rel=0.05)


def test_a_trajectory_obeys_newton_in_the_units_that_it_states(apps):
    atoms = ["Si 0 0 0 10 0.01 0 0", "Si 2.2 0.5 0 40 0 0.002 0"]
    structure = write_structure(apps.folder / "pair.xyz", atoms, columns=":mass:R:1:vel:R:3")
    case = (f"model={MODEL}", structure, "precision=double", "time.dt=0.5", "time.steps=1")
    md(apps, *case, "output.trajectory=t.xyz")
    first, second = frames(apps.folder / "t.xyz")
    np.testing.assert_array_equal(first.arrays["vel"], [[0.01, 0, 0], [0, 0.002, 0]])
    before, after = (frame.get_forces() * 9.648533e-3 / [[10], [40]] for frame in (first, second))
    moves = second.positions - first.positions - 0.5 * first.arrays["vel"]
    np.testing.assert_allclose(moves, before / 8, rtol=1e-6, atol=1e-15)
    np.testing.assert_allclose(second.arrays["vel"] - first.arrays["vel"], (before + after) / 4, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize(("kind", "freedoms"), [("rescaling", 21), ("langevin", 24)])
def test_thermostats_give_the_canonical_kinetic_energy(apps, kind, freedoms):
    case = ("ensemble=nvt", "temperature=500", f"thermostat.kind={kind}", "thermostat.tau=10", "time.dt=2")
    kinetic = thermo_of(apps, *EIGHT_ATOMS, *case, "time.steps=20000", every=5)["kinetic_energy_eV"] / (BOLTZMANN * 500)
    # About 2000 independent samples: the mean is known to 0.7 % and the variance to 4 %.
    assert kinetic.mean() == pytest.approx(freedoms / 2, rel=0.025)
    assert kinetic.var() == pytest.approx(freedoms / 2, rel=0.14)


def test_the_temperature_follows_a_ramp(apps):
    case = ("ensemble=nvt", "temperature=[0,1000]", "thermostat.tau=5", "time.steps=600")
    found = thermo_of(apps, *CRYSTAL, *case)
    np.testing.assert_allclose(np.polyfit(found["step"] / 600, found["temperature_K"], 1), [1000, 0], atol=70)


def test_the_barostat_gives_an_ideal_gas_its_volume(apps):
    """Two atoms in a large cell hardly meet, and the volume of a gas of N is k T / P times a gamma variate of N + 1."""
    structure = write_structure(apps.folder / "gas.xyz", ["Si 0 0 0", "Si 50 50 50"], 'Lattice="99 0 0 0 99 0 0 0 99"')
    pressure = 3 * BOLTZMANN * 3000 / 1e6 * 160.21766
    case = ("ensemble=npt", "temperature=3000", "thermostat.kind=langevin", "thermostat.tau=5", f"pressure={pressure}")
    barostat = ("barostat.tau=100", f"barostat.bulk_modulus={pressure}", "neighbors.skin=10")
    volumes = thermo_of(apps, f"model={MODEL}", structure, *case, *barostat, "time.steps=40000", every=20)["volume_A3"]
    # About 200 independent samples give 4 % and 7 %.
    assert volumes.mean() == pytest.approx(1e6, rel=0.15)
    assert volumes.std() == pytest.approx(1e6 / 3**0.5, rel=0.25)


def test_cold_npt_finds_the_lattice_constant_of_minimisation(apps):
    lengths = []
    for pressure in (0, 5):
        case = (*CRYSTAL, f"pressure={pressure}")
        relaxed = thermo_of(apps, *case, "ensemble=minimize", "minimize.cell=isotropic")
        assert relaxed["pressure_GPa"][-1] == pytest.approx(pressure, abs=1e-3)
        cold = thermo_of(apps, *case, "ensemble=npt", "temperature=1", "barostat.tau=50", "time.steps=800")
        assert cold["a_A"][400:].mean() == pytest.approx(relaxed["a_A"][-1], rel=2e-4)
        lengths.append(relaxed["a_A"][-1])
    assert lengths[1] < 0.99 * lengths[0]


def test_each_axis_gets_its_own_pressure(apps):
    case = ("ensemble=npt", "temperature=1", "pressure=[2,0,-1]", "barostat.tau=20", "time.steps=800")
    found = thermo_of(apps, *CRYSTAL, *case)
    np.testing.assert_allclose(
        [found[f"p{axis}_GPa"][400:].mean() for axis in ("xx", "yy", "zz")], [2, 0, -1], atol=0.05
    )


def test_minimisation_restores_a_sheared_and_shaken_crystal(apps):
    (atoms,) = frames(DIAMOND)
    atoms.set_cell(atoms.cell @ [[1.03, 0.04, 0], [0, 0.98, 0.02], [0, 0, 1]], scale_atoms=True)
    atoms.rattle(0.08, seed=1)
    atoms.write(apps.folder / "bent.xyz")
    case = (f"model={MODEL}", "ensemble=minimize", "minimize.cell=full", "precision=double")
    perfect = summary_of(apps, *case, f"structure={DIAMOND}")
    found = summary_of(apps, *case, "structure=bent.xyz", "output.structure=relaxed.xyz")
    assert found["converged"] and found["steps"] < 300
    assert found["final_total_energy"] == pytest.approx(perfect["final_total_energy"], abs=1e-5)
    (relaxed,) = frames(apps.folder / "relaxed.xyz")
    np.testing.assert_allclose(relaxed.cell.angles(), 90, atol=0.01)
    assert np.linalg.norm(relaxed.get_forces(), axis=1).max() <= 1e-3
    assert not summary_of(apps, *case, "structure=bent.xyz", "time.steps=3")["converged"]


def test_a_cluster_neither_drifts_nor_spins(apps):
    (atoms,) = frames(DIAMOND)
    structure = write_structure(apps.folder / "cluster.xyz", [f"Si {x} {y} {z}" for x, y, z in atoms.positions])
    found = thermo_of(apps, f"model={MODEL}", structure, "ensemble=nvt", "time.steps=200", "output.structure=last.xyz")
    assert found["kinetic_energy_eV"][0] == pytest.approx(18 / 2 * BOLTZMANN * 300) and "pressure_GPa" not in found
    (last,) = frames(apps.folder / "last.xyz")
    assert abs(last.arrays["vel"].sum(axis=0)).max() < 1e-6
    assert abs(np.cross(last.positions, last.arrays["vel"]).sum(axis=0)).max() < 1e-5


def test_stages_follow_each_other(apps):
    (apps.folder / "case.toml").write_text(
        "time.dt = 2\n"
        "[stages.relax]\nensemble = 'minimize'\nminimize.cell = 'axes'\n"
        "[stages.heat]\nensemble = 'nvt'\ntemperature = 900\ntime.duration = '0.1 ps'\n"
        "[stages.coast]\ntime.dt = 0.5\ntime.steps = 40\n"
    )
    found = thermo_of(apps, "case.toml", *CRYSTAL)
    relax, heat, coast = (found["stage"] == stage for stage in (1, 2, 3))
    assert (heat.sum(), coast.sum(), found["time_fs"][relax].max(), found["time_fs"][-1]) == (50, 40, 0, 120)
    assert found["temperature_K"][heat][0] == pytest.approx(900, rel=0.1)
    np.testing.assert_allclose(found["total_energy_eV"][coast], found["total_energy_eV"][heat][-1], atol=0.03)
    cut = thermo_of(apps, "case.toml", *CRYSTAL, "time.duration=50")
    np.testing.assert_array_equal(cut["total_energy_eV"], found["total_energy_eV"][: relax.sum() + 25])


@pytest.mark.parametrize("thermostat", ["rescaling", "langevin"])
def test_ranks_follow_one_trajectory_while_atoms_cross_their_borders(apps, thermostat):
    """Planes of atoms lie on all borders, so half of their atoms cross them."""
    case = (*CRYSTAL, "replicate=[6,2,2]", "precision=double", "temperature=4000", "time.dt=2", "time.steps=100")
    case += ("ensemble=npt", f"thermostat.kind={thermostat}", "output.unwrapped=true")
    ends = []
    for ranks in (1, 2, 4) if thermostat == "rescaling" else (1, 3):
        found = summary_of(apps, *case, f"output.trajectory={ranks}.xyz", f"output.rdf={ranks}.csv", ranks=ranks)
        assert found["neighbor_rebuilds"] > 3
        ends.append(frames(apps.folder / f"{ranks}.xyz")[-1])
        np.testing.assert_allclose(ends[-1].positions, ends[0].positions, rtol=0, atol=1e-10)
        np.testing.assert_allclose(ends[-1].arrays["vel"], ends[0].arrays["vel"], rtol=0, atol=1e-11)
    assert (ends[0].positions[:, 0] < 0).any()
    assert table(apps.folder / f"{ranks}.csv")["g"].max() > 2


def test_the_seed_decides_the_run_and_the_threads_do_not(apps):
    case = (*CRYSTAL, "ensemble=npt", "time.steps=30")
    one, two = (summary_of(apps, *case, env={"OMP_NUM_THREADS": count})["final_total_energy"] for count in "12")
    assert one == two != summary_of(apps, *case, "seed=1")["final_total_energy"]
