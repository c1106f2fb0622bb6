"""What the atmosphere does where no key says: its mass, its step, its pressure scale; and keys without an effect."""

import json

import numpy as np
import pytest
from atmosphere_budgets import drift, mass, run
from atmosphere_inputs import mountain, save
from atmosphere_runs import HOUR, assert_close, global_mean, load

SMALL = ["grid.truncation=13", "grid.levels=5"]
FORCED = [*SMALL, "forcing.kind=held_suarez"]


def test_air_over_mountains_keeps_its_mass(apps):
    keys = [*FORCED, f"orography.file={save(apps, mountain())}", "time.duration=10 days", "output.every=2 days"]
    assert drift(mass(run(apps, "free", *keys, "fixer.mass=false"))) > 1e-6
    assert drift(mass(run(apps, "double", *keys))) < 1e-14
    assert drift(mass(run(apps, "single", *keys, "precision=single"))) < 1e-7


@pytest.mark.parametrize("interval", [HOUR, 7 * HOUR, 3000, 600, 88775.244 / 12])
def test_records_fall_on_their_times(apps, interval):
    out = run(
        apps, "out", "grid.truncation=21", "grid.levels=2", f"output.every={interval}", f"time.duration={3 * interval}"
    )
    np.testing.assert_allclose(out["time"], interval * np.arange(4), rtol=1e-14)
    assert min(interval, 3600) / 2 <= out["time"][-1] / out["step"][-1] <= 3600


def test_the_step_serves_every_file_and_the_runs_length(apps):
    files = [
        "output.fast.file=fast.nc",
        "output.fast.every=45 min",
        "statistics.series=sums.nc",
        "statistics.every=2 h",
    ]
    assert run(apps, "out", *SMALL, *files, "time.duration=250 min")["time"][-1] == 250 * 60
    np.testing.assert_array_equal(load(apps, "fast.nc").time, 2700 * np.arange(6))
    np.testing.assert_array_equal(load(apps, "sums.nc").time, 2 * HOUR * np.arange(3))
    apps.run("atmos", "run", "grid.truncation=21", "grid.levels=2", "time.duration=6 h", "summary=usual.json")
    assert json.loads((apps.folder / "usual.json").read_text())["dt"] == 3600


def test_intervals_that_no_step_can_serve_are_refused(apps):
    keys = [*SMALL, "output.file=out.nc", "output.every=2 h", "time.steps=2"]
    odd = ["statistics.series=sums.nc", "statistics.every=7201"]
    assert "no useful step divides" in apps.run("atmos", "run", *keys, *odd, status=2).stderr
    apps.run("atmos", "run", *keys)
    restart = ["--restart", "out.checkpoint.h5", "time.steps=4", "output.every=90 min"]
    assert "steps of 3600 s" in apps.run("atmos", "run", *restart, status=2).stderr


@pytest.mark.parametrize("state", ["rest", "baroclinic_wave"])
def test_a_thin_atmosphere_is_a_thick_one_to_scale(apps, state):
    """In sigma coordinates only the ratio of the surface pressure to p0 matters."""
    keys = [*FORCED, f"initial.state={state}", "precision=double", "time.duration=2 days"]
    apps.run("atmos", "run", *keys, "output.file=thick.nc")
    apps.run("atmos", "run", *keys, "output.file=thin.nc", "planet.surface_pressure=610")
    thick, thin = load(apps, "thick.nc"), load(apps, "thin.nc")
    np.testing.assert_allclose(global_mean(thin.surface_pressure), 610, rtol=1e-13)
    assert_close(thin.surface_pressure, thick.surface_pressure * 610 / 1e5, 1e-11)
    assert_close(thin.temperature, thick.temperature, 1e-11)


@pytest.mark.parametrize(
    "keys", [["forcing.p0=610"], ["forcing.p0=1e5", "planet.surface_pressure=610"], ["ensemble.forcing.p0=[1e5,1000]"]]
)
def test_a_reference_pressure_of_another_planet_is_refused(apps, keys):
    assert "far from the planet's surface pressure" in apps.run("atmos", "run", *FORCED, *keys, status=2).stderr


SHALLOW = "equations=shallow_water"
# The key, a value, its default, and what switches its method off.
IDLE = [
    ("forcing.delta_t_y", 40, 60, []),
    ("forcing.p0", 9e4, 1e5, [SHALLOW]),
    ("forcing.k_a", 0, None, ["forcing.kind=drag"]),
    ("ensemble.forcing.t_max", "[300,310]", None, ["forcing.kind=drag"]),
    ("dynamics.robert_asselin", 0.1, 0.05, []),
    ("dynamics.implicit_weight", 0.6, 0.5, []),
    ("filter.tau", 100, 75, ["filter.kind=none"]),
    ("filter.order", 2, 18, ["filter.kind=none"]),
    ("filter.cutoff", 0.5, 0, ["filter.kind=hyperdiffusion"]),
    ("initial.noise", 1, 0.1, ["initial.state=baroclinic_wave"]),
    ("initial.record", 2, 0, []),
    ("orography.smoothing", 2, 1, []),
    ("orography.variable", "z", None, []),
    ("statistics.every", "1h", "6h", []),
    ("statistics.start", "1d", 0, ["statistics.series=sums.nc"]),
    ("statistics.maps", "u", None, []),
    ("output.pressure_levels", 50000, None, []),
    ("output.ensemble", "mean_and_spread", "members", ["output.file=out.nc"]),
    ("ensemble.perturbation", 1, 0, []),
    ("ensemble.vary_seed", "false", "true", []),
    ("tracers.a.source.sigma", 0.5, 1, []),
    ("tracers.a.source.start", "1d", 0, []),
    ("tracers.a.initial.sigma_range", "[0,0.5]", "[0,1]", [SHALLOW, "tracers.a.initial.value=1"]),
]


@pytest.mark.parametrize(("key", "value", "default", "off"), IDLE, ids=[row[0] for row in IDLE])
def test_a_key_of_a_method_that_is_off_is_refused_unless_it_has_its_default(apps, key, value, default, off):
    keys = ["atmos", "run", "grid.truncation=10", "time.steps=0", *off]
    message = apps.run(*keys, f"{key}={value}", status=2).stderr
    assert f"{key} = " in message and ("has no effect" in message or "shallow water has no" in message)
    if default is not None:
        apps.run(*keys, f"{key}={default}")


def test_seed_precision_and_planet_are_always_accepted(apps):
    keys = ["seed=3", "planet.kappa=0.3", "planet.gas_constant=190", "planet.surface_pressure=610"]
    plain, other = (
        run(apps, f"out{len(extra)}", SHALLOW, "grid.truncation=10", "time.steps=2", *extra) for extra in ([], keys)
    )
    np.testing.assert_array_equal(other["depth"], plain["depth"])
