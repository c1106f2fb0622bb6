"""Files of earlier releases must go on working. Never regenerate a sample; a new format version gets a new folder."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

# What made the sample, with time.steps=4 output.file=wave.nc.
CASE = (
    "grid.truncation=10",
    "grid.levels=2",
    "initial.state=baroclinic_wave",
    "dynamics.integrator=leapfrog",
    "time.dt=1200",
    "output.every_steps=8",
)
# Some tens of single-precision roundings of each field's largest values.
TOLERANCES = {"u": 1e-3, "v": 1e-3, "temperature": 1e-3, "surface_pressure": 0.5}


@pytest.fixture
def sample(apps):
    """Puts the sample in the test's folder, and returns the records of a new run of twice its length."""
    shutil.copytree(Path(__file__).with_name("format_1"), apps.folder, dirs_exist_ok=True)
    apps.run("atmos", "run", *CASE, "time.steps=8", "output.file=new.nc")
    return xr.load_dataset(apps.folder / "new.nc")


def assert_close(path, expected):
    found = xr.load_dataset(path)
    np.testing.assert_array_equal(found.time, expected.time)
    for name, tolerance in TOLERANCES.items():
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=tolerance, err_msg=name)


def test_a_checkpoint_of_version_1_restarts_and_continues_its_output(apps, sample):
    assert "at step 4 of 8" in apps.run("atmos", "run", "--restart", "wave.checkpoint.h5", "time.steps=8").stderr
    assert_close(apps.folder / "wave.nc", sample)


def test_output_of_version_1_is_an_initial_state(apps, sample):
    start = ("initial.state=file", "initial.file=wave.nc", "time.steps=0", "output.file=start.nc")
    apps.run("atmos", "run", *CASE, *start)
    found = xr.load_dataset(apps.folder / "start.nc")
    np.testing.assert_allclose(found.temperature[0], sample.temperature[0], rtol=0, atol=TOLERANCES["temperature"])


def test_a_job_chain_of_the_first_release_finds_its_checkpoint_by_the_hash_of_its_settings(apps, sample):
    keys = ("grid.truncation=10", "grid.levels=2", "forcing.kind=held_suarez", "--restart", "auto")
    assert "at step 2 of 4" in apps.run("atmos", "run", *keys, "time.steps=4").stderr
    assert "at step 4 of 6" in apps.run("atmos", "run", *keys, "time.steps=6").stderr


def test_the_means_of_an_ensemble_go_on_from_version_1(apps, sample):
    """The sample was made with these keys, time.steps=3 and statistics.file=means.nc."""
    keys = (*CASE, "ensemble.members=2", "statistics.every=2400", "statistics.maps=surface_pressure")
    apps.run("atmos", "run", *keys, "time.steps=8", "statistics.file=new_means.nc")
    apps.run("atmos", "run", "--restart", "means.checkpoint.h5", "time.steps=8")
    found, expected = (xr.load_dataset(apps.folder / name) for name in ("means.nc", "new_means.nc"))
    np.testing.assert_array_equal(found.time_bnds, expected.time_bnds)
    np.testing.assert_allclose(found.u, expected.u, rtol=0, atol=TOLERANCES["u"])
    maps = found.time_mean_surface_pressure, expected.time_mean_surface_pressure
    np.testing.assert_allclose(*maps, rtol=0, atol=TOLERANCES["surface_pressure"])
