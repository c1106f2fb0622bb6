"""New runs from the checkpoint or output of an ensemble that has tracers and a forcing's surface field."""

import numpy as np
import pytest
from atmosphere_runs import STIRRED, assert_close, global_mean, load

TRACERS = ["tracers.bell.units=1", "tracers.smoke.non_negative=true"]
SHAPES = ["tracers.bell.initial.shape=cosine_bell", "tracers.smoke.initial.shape=cylinder"]
CARRIED = ("bell", "smoke", "sst")
SOURCES = [["initial.file=old.checkpoint.h5"], ["initial.file=old.nc"]]


@pytest.fixture
def old(apps):
    keys = [*STIRRED, "forcing.kind=none", "forcing.slab.depth=0.1", *TRACERS, *SHAPES, "ensemble.members=3"]
    apps.run("slab-ocean", "run", *keys, "time.steps=12", "output.file=old.nc")
    return load(apps, "old.nc").isel(time=-1)


def start(apps, *keys, app="slab-ocean", **options):
    apps.run(app, "run", "precision=double", "time.steps=0", "output.file=new.nc", "overwrite=true", *keys, **options)
    return load(apps, "new.nc").isel(time=0)


def assert_continues(new, old):
    for name in CARRIED:
        assert_close(new[name], old[name], 1e-12, name)
    # A start drops the small degree T + 1 that heating leaves.
    assert np.abs(new.surface_pressure - old.surface_pressure).max() < 0.02 * np.ptp(old.surface_pressure.values)


@pytest.mark.parametrize("source", SOURCES)
def test_each_member_continues_its_own_or_the_chosen_one(apps, old, source):
    assert np.abs(old.sst[1] - old.sst[2]).max() > 0.1
    assert_continues(start(apps, *source, *TRACERS, "ensemble.members=3", ranks=3), old)
    assert_continues(start(apps, *source, *TRACERS, "initial.member=2"), old.isel(member=2))
    assert_continues(start(apps, *source, *TRACERS), old.isel(member=0))


@pytest.mark.parametrize("source", SOURCES)
def test_a_coarser_grid_keeps_the_means(apps, old, source):
    new = start(apps, *source, *TRACERS, "initial.member=1", "grid.truncation=10", "grid.levels=7", ranks=2)
    assert new.smoke.shape == (7, 16, 32) and new.smoke.min() >= 0
    assert global_mean(new.sst).item() == pytest.approx(global_mean(old.sst[1]).item(), rel=2e-4)
    for name in ("bell", "smoke"):
        expected = np.interp(np.log(new.sigma), np.log(old.sigma), global_mean(old[name][1]))
        np.testing.assert_allclose(global_mean(new[name]), expected, rtol=0.01, err_msg=name)


def test_fields_may_start_anew(apps, old):
    keys = ["initial.fresh_fields=sst", "tracers.bell.initial.value=2", "tracers.dust.units=1"]
    new = start(apps, *SOURCES[0], *keys)
    assert np.abs(new.sst - (302 - 30 * np.sin(np.radians(new.lat)) ** 2)).max() < 1e-10
    assert np.abs(new.bell - 2).max() < 1e-12
    assert not new.dust.any()


def test_the_checkpoint_of_a_member_that_ran_alone_is_a_start(apps):
    keys = ["equations=shallow_water", "grid.truncation=21", "precision=double", *TRACERS]
    apps.run(
        "atmos", "run", *keys, *SHAPES, "ensemble.members=3", "ensemble.only=2", "time.steps=4", "output.file=old.nc"
    )
    new, old = start(apps, *keys, *SOURCES[0], app="atmos"), load(apps, "old.nc").isel(time=-1)
    for name in ("u", "depth", "bell", "smoke"):
        assert_close(new[name], old[name], 1e-12, name)


@pytest.mark.parametrize("source", SOURCES)
def test_a_start_takes_the_last_record_the_date_the_planet_and_the_forcing(apps, source):
    planet = ["radius=3.39e6", "rotation_rate=7.09e-5", "gravity=3.72", "gas_constant=189", "surface_pressure=610"]
    keys = [*STIRRED, *(f"planet.{key}" for key in planet), "forcing.t_max=240", "time.dt=900", "output.every_steps=4"]
    apps.run(
        "atmos",
        "run",
        *keys,
        "time.start=1999-02-30T23:00",
        "time.calendar=360_day",
        "time.steps=8",
        "output.file=old.nc",
    )
    old = load(apps, "old.nc")
    new = start(apps, *source, app="atmos", ranks=2)
    assert new.time.attrs["units"] == "seconds since 1999-03-01 01:00:00" and new.time.calendar == "360_day"
    for name in ("radius", "rotation_rate", "gravity", "gas_constant", "forcing", "hs_p0", "hs_t_max"):
        assert new.attrs[name] == old.attrs[name]
    # A start drops the small degree T + 1 that heating leaves.
    assert_close(new.u, old.u[-1], 0.02)
    changed = start(apps, *source, "forcing.kind=none", "planet.gravity=4", app="atmos")
    assert (changed.forcing, changed.gravity, changed.radius) == ("none", 4, 3.39e6)


@pytest.mark.parametrize("source", SOURCES)
def test_members_keep_their_own_forcings(apps, source):
    apps.run("atmos", "run", *STIRRED, "ensemble.forcing.delta_t_y=[40,80]", "time.steps=1", "output.file=old.nc")
    assert start(apps, *source, "initial.member=1", app="atmos").hs_delta_t_y == 80
    assert start(apps, *source, "ensemble.members=2", app="atmos").ensemble_forcing_delta_t_y.values.tolist() == [
        40,
        80,
    ]


def test_a_forcing_of_ones_own_is_kept_or_missed(apps, old):
    start(apps, *SOURCES[0])
    assert "forcing.slab.depth = 0.1" in load(apps, "new.nc").millrace_settings
    assert "a forcing that this program lacks" in apps.run("atmos", "run", *SOURCES[0], status=2).stderr
    assert start(apps, *SOURCES[0], "forcing.kind=none", app="atmos").forcing == "none"


def test_output_without_its_ground_is_refused(apps):
    keys = ["grid.truncation=10", "initial.state=baroclinic_wave", "output.variables=u,v,temperature", "time.steps=0"]
    apps.run("atmos", "run", *keys, "output.file=old.nc")
    assert "lacks surface_geopotential" in apps.run("atmos", "run", *SOURCES[1], status=2).stderr


def test_bad_keys_are_refused(apps, old):
    refusals = [
        ([*SOURCES[0], "initial.member=3"], "are 0 to 2"),
        ([*SOURCES[1], "initial.member=3"], "are 0 to 2"),
        ([*SOURCES[0], "initial.record=1"], "holds one time"),
        ([*SOURCES[0], "initial.fresh_fields=ice"], "there are sst"),
        (["initial.member=1"], "no effect without initial.file"),
        (["tracers.dust.initial.shape=inherited"], "needs initial.file"),
    ]
    for keys, message in refusals:
        assert message in apps.run("slab-ocean", "run", *keys, "time.steps=0", status=2).stderr
