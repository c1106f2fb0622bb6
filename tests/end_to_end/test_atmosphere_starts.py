"""New runs from the checkpoint or output of an ensemble that has tracers and a forcing's surface field."""

import numpy as np
import pytest
from atmosphere_runs import STIRRED, assert_close, global_mean, load

TRACERS = ["tracers.bell.units=1", "tracers.smoke.non_negative=true"]
SHAPES = ["tracers.bell.initial.shape=cosine_bell", "tracers.smoke.initial.shape=cylinder"]
CARRIED = ("bell", "smoke", "sst")
SOURCES = [["initial.file=old.checkpoint.h5"], ["initial.file=old.nc", "initial.record=-1"]]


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
