"""The fixers, and the slab ocean as a forcing of one's own; both with tracers, across restarts and on several ranks."""

import numpy as np
import pytest
from atmosphere_budgets import (
    FIXERS,
    FORCED,
    INTEGRATORS,
    STIRRED,
    assert_alike,
    drift,
    energy,
    integral,
    mass,
    run,
)

SEA_CAPACITY = 4e7
EVERYTHING = [
    *FORCED,
    *FIXERS,
    "forcing.slab.year=1 day",
    "tracers.bell.initial.shape=cosine_bell",
    "tracers.smoke.non_negative=true",
    "tracers.smoke.decay_time=1 day",
    "tracers.smoke.source.rate=1e6",
    "tracers.smoke.source.longitude=200",
    "tracers.smoke.source.latitude=40",
    "tracers.smoke.source.start=3 h",
    "output.every_steps=4",
]


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_fixers_keep_mass_and_energy(apps, integrator):
    keys = [*STIRRED, integrator, "fixer.mass=false", "time.duration=10 days", "output.every=1 day"]
    free = run(apps, "free", *keys)
    assert drift(mass(free)) > 1e-10
    assert drift(energy(free)) > 1e-9
    fixed = run(apps, "fixed", *keys, *FIXERS)
    assert drift(mass(fixed)) < 1e-14
    assert drift(energy(fixed)) < 1e-14
    assert np.abs(fixed["temperature"] - free["temperature"]).max() < 0.01
    for fixer, budget, other in [(FIXERS[0], mass, energy), (FIXERS[1], energy, mass)]:
        alone = run(apps, budget.__name__, *keys, fixer)
        assert drift(budget(alone)) < 1e-14
        assert drift(other(alone)) > 1e-10


def test_single_precision_keeps_them_to_its_round_off(apps):
    out = run(apps, "out", *STIRRED, *FIXERS, "precision=single", "filter.order=2", "time.duration=20 days")
    assert drift(mass(out)) < 1e-7
    assert drift(energy(out)) < 1e-7


@pytest.mark.parametrize("integrator", INTEGRATORS)
@pytest.mark.parametrize("forcing", [["forcing.k_f=0"], ["forcing.k_a=0", "forcing.k_s=0"]], ids=["heat", "friction"])
def test_the_energy_fixer_keeps_what_the_forcing_does(apps, integrator, forcing):
    """Without a filter the scheme itself loses little, so the free run tells what the forcing adds."""
    keys = [*FORCED, integrator, *forcing, "filter.kind=none", "fixer.mass=false", "time.dt=600", "time.duration=1 day"]
    free, fixed = energy(run(apps, "free", *keys)), energy(run(apps, "fixed", *keys, *FIXERS))
    assert abs(free[-1] / free[0] - 1) > 1e-6
    assert fixed[-1] - fixed[0] == pytest.approx(free[-1] - free[0], rel=0.02)


def test_shallow_water_has_no_energy_fixer(apps):
    result = apps.run("atmos", "run", "equations=shallow_water", FIXERS[1], status=2)
    assert "fixer.energy = true: needs equations=primitive" in result.stderr


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_the_air_gains_the_heat_that_the_sea_loses(apps, integrator):
    closed = ["forcing.slab.sunlight=0", "forcing.slab.emission=0", "forcing.slab.feedback=0"]
    out = run(apps, "out", *STIRRED, integrator, *closed, *FIXERS, "time.duration=2 days", app="slab-ocean")
    air, sea = energy(out), SEA_CAPACITY * integral(out["sst"])
    assert air[-1] - air[0] > 1e-4 * air[0]
    assert air[-1] - air[0] == pytest.approx(sea[0] - sea[-1], rel=1e-10)
    np.testing.assert_allclose(out["sensible_heat_flux"], 10 * (out["sst"] - out["temperature"][:, -1]), atol=1e-10)


@pytest.mark.parametrize("integrator", [[], [INTEGRATORS[1], "dynamics.robert_asselin=0"]])
def test_an_uncoupled_sea_follows_the_seasons_to_second_order(apps, integrator):
    """A stage that was told the wrong time would make it first order."""

    def error(step):
        keys = ["forcing.slab.exchange=0", "forcing.slab.year=1 day", f"time.dt={step}", "time.duration=30 h"]
        out = run(apps, f"out{step}", *STIRRED, *integrator, *keys, app="slab-ocean")
        mu, time, rate, frequency = np.sin(np.radians(out["lat"]))[:, None], 108000, 2 / SEA_CAPACITY, 2 * np.pi / 86400
        balance = 273.15 + (240 * (1 - 0.24 * (3 * mu**2 - 1)) - 210) / 2
        swing = 96 * mu / SEA_CAPACITY / (rate**2 + frequency**2)
        cycle = swing * (rate * np.sin(frequency * time) - frequency * np.cos(frequency * time))
        exact = balance + cycle + (302 - 30 * mu**2 - balance + swing * frequency) * np.exp(-rate * time)
        return np.abs(out["sst"][-1] - exact).max()

    coarse, fine = error(1200), error(600)
    assert fine < 2e-5
    assert coarse / fine > 3.5


def test_the_example_case_runs(apps, source):
    out = run(
        apps,
        "out",
        source / "examples/slab_ocean/case.toml",
        "time.steps=4",
        "output.every=1 h",
        "precision=single",
        app="slab-ocean",
    )
    assert 0 < np.abs(out["sst"][-1] - out["sst"][0]).max() < 1


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_restart_is_bitwise(apps, integrator):
    keys = [*EVERYTHING, integrator, "precision=single"]
    whole = run(apps, "whole", *keys, "time.steps=12", app="slab-ocean")
    assert whole["smoke"][-1].max() > 0
    for steps in (1, 6, 12):
        chain = run(apps, "chain", *keys, f"time.steps={steps}", "--restart", "auto", app="slab-ocean")
    assert_alike(chain, whole, 0)


@pytest.mark.parametrize(
    ("integrator", "meshes"), [(INTEGRATORS[0], [(3, 1), (1, 3), (1, 1)]), (INTEGRATORS[1], [(2, 2), (11, 1), (1, 2)])]
)
def test_a_chain_of_jobs_on_other_meshes_and_the_gpus_algorithm(apps, integrator, meshes):
    whole = run(apps, "whole", *EVERYTHING, integrator, "time.steps=12", app="slab-ocean")
    for steps, mesh, method in zip((4, 9, 12), meshes, ("staged", "auto", "tiled"), strict=True):
        keys = [integrator, f"time.steps={steps}", f"parallel.mesh={list(mesh)}", f"transform.method={method}"]
        chain = run(apps, "chain", *EVERYTHING, *keys, "--restart", "auto", app="slab-ocean", ranks=mesh[0] * mesh[1])
    assert_alike(chain, whole, 1e-9)


def test_a_surface_field_that_blows_up_ends_the_run(apps):
    keys = ["forcing.slab.exchange=0", "forcing.slab.depth=1e-6", "time.steps=48"]
    assert "no longer finite" in apps.run("slab-ocean", "run", *STIRRED, *keys, status=1).stderr


def test_forcings_need_the_primitive_equations(apps):
    assert "need equations=primitive" in apps.run("slab-ocean", "run", "equations=shallow_water", status=2).stderr
