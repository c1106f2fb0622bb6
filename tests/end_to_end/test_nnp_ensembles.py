"""Thermostats and barostats, by the means and fluctuations that their ensembles must have.

Tolerances are about four standard errors, as other seeds show them.
"""

import numpy as np
import pytest
from md_runs import BOLTZMANN
from run_in_folders import folder, numbers, run

GIGAPASCALS = 160.2176634
ONE_THREAD = {"OMP_NUM_THREADS": "1"}


def thermo_of(apps, ensemble, steps, copies=(1, 1, 1), temperature=300):
    settle = f"velocity {temperature} seed 1\ntime_step 2\nensemble nvt_lan {temperature} {temperature} 50\nrun 500\n"
    folder(apps, f"{settle}ensemble {ensemble}\ndump_thermo 5\nrun {steps}", copies=copies)
    run(apps, env=ONE_THREAD)
    return numbers(apps, "thermo.out")


@pytest.mark.parametrize(
    ("ensemble", "freedoms"),
    [
        ("nvt_nhc 300 300 10", 21),
        ("nvt_mttk temp 300 300 tperiod 10", 21),
        ("nvt_bdp 300 300 10", 21),
        ("nvt_lan 300 300 20", 24),
    ],
)
def test_the_kinetic_energy_is_canonical(apps, ensemble, freedoms):
    kinetic = thermo_of(apps, ensemble, 60000)[200:, 1] / (300 * BOLTZMANN)
    assert kinetic.mean() == pytest.approx(freedoms / 2, rel=0.025)
    assert kinetic.var() == pytest.approx(freedoms / 2, rel=0.1)


def test_berendsen_reaches_its_targets_with_too_small_fluctuations(apps):
    rows = thermo_of(apps, "npt_ber 500 500 10 1 2 3 0.5 -0.5 1 100 100 100 50 50 50 100", 6000)[400:]
    kinetic = rows[:, 1] / (500 * BOLTZMANN)
    assert kinetic.mean() == pytest.approx(10.5, rel=0.03) and kinetic.var() < 5
    np.testing.assert_allclose(rows[:, 3:9].mean(axis=0), [1, 2, 3, 0.5, -0.5, 1], atol=0.02)


@pytest.mark.parametrize(
    ("ensemble", "freed"),
    [
        ("npt_scr 20 20 20 0 100 30", 1),
        ("npt_scr 20 20 20 0 0 0 100 100 100 20", 3),
        ("npt_scr 20 20 20 0 0 0 0 0 0 100 100 100 50 50 50 20", 6),
        ("npt_mttk temp 20 20 iso 0 0 tperiod 20 pperiod 100", 1),
        ("npt_mttk temp 20 20 aniso 0 0 tperiod 20 pperiod 100", 3),
        ("npt_mttk temp 20 20 tri 0 0 tperiod 20 pperiod 100", 6),
    ],
)
def test_the_strains_fluctuate_as_the_elastic_constants_say(apps, ensemble, freed):
    """At 20 K the crystal is harmonic, and the covariance of its strain is kT/V times the compliance."""
    folder(apps, "minimize fire 1e-6 2000 1\ncompute_elastic 0.001", copies=(1, 1, 1))
    run(apps, "precision=double")
    compliance = np.linalg.inv(numbers(apps, "elastic.out"))
    rows = thermo_of(apps, ensemble, 160000, temperature=20)[4000:]
    cells = rows[:, 9:].reshape(-1, 3, 3)
    volumes, metric = np.linalg.det(cells), cells @ cells.transpose(0, 2, 1)
    scale = 20 * BOLTZMANN * GIGAPASCALS / volumes.mean()
    strains = metric / (2 * metric[:, 0, 0].mean())
    assert np.abs(rows[:, 3:9].mean(axis=0)[:freed]).max() < 0.04
    assert rows[:, 1].mean() == pytest.approx(10.5 * 20 * BOLTZMANN, rel=0.03)
    assert np.log(volumes).var() == pytest.approx(scale * compliance[:3, :3].sum(), rel=0.2)
    tetragonal = np.mean([(strains[:, k, k] - strains[:, k - 1, k - 1]).var() for k in range(3)])
    assert tetragonal == pytest.approx(2 * scale * (compliance[0, 0] - compliance[0, 1]) * (freed > 1), rel=0.2)
    shear = np.mean([(2 * strains[:, k, k - 1]).var() for k in range(3)])
    assert shear == pytest.approx(scale * compliance[3, 3] * (freed == 6), rel=0.2)


def test_nph_keeps_the_enthalpy_with_the_pistons_energy(apps):
    settle = "velocity 300 seed 1\nensemble nvt_lan 300 300 50\nrun 300\ntime_step 0.25\n"
    folder(apps, settle + "ensemble nph_mttk tri 3 3 pperiod 1000\ndump_thermo 1\nrun 1500")
    run(apps, "precision=double")
    rows = numbers(apps, "thermo.out")
    cells = rows[:, 9:].reshape(-1, 3, 3)
    rates = np.linalg.inv(cells[1:-1]) @ (cells[2:] - cells[:-2]) / 0.5
    piston = 65 * 300 * BOLTZMANN * 250**2 / 2 * (rates**2).sum(axis=(1, 2))
    enthalpy = (rows[:, 1] + rows[:, 2] + 3 / GIGAPASCALS * np.linalg.det(cells))[1:-1]
    assert np.ptp(enthalpy + piston) < 0.02 * np.ptp(enthalpy)


def test_mttk_follows_a_ramp_along_one_axis_alone(apps):
    rows = thermo_of(apps, "npt_mttk temp 100 100 y 0 4 tperiod 20 pperiod 200", 10000, temperature=100)
    assert np.polyfit(np.linspace(0, 1, len(rows)), rows[:, 4], 1) == pytest.approx([4, 0], abs=0.1)
    assert list(np.flatnonzero(np.ptp(rows[:, 9:], axis=0))) == [4]
