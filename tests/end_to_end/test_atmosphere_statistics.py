"""Online statistics against xarray on snapshots of the same run, and across restarts."""

import shutil
import signal
import time

import numpy as np
import pytest
import xarray as xr
from atmosphere_runs import (
    AS_WAVE,
    EDGES,
    GAS_CONSTANT,
    GRAVITY,
    HOUR,
    KAPPA,
    RADIUS,
    ROTATION,
    STIRRED,
    assert_close,
    assert_same_files,
    global_mean,
    load,
)

SAMPLED = [
    "statistics.start=4h",
    "statistics.every=2h",
    "statistics.variables=omega",
    'statistics.maps=["u","surface_pressure"]',
]
THICKNESS = xr.DataArray(np.diff(EDGES), dims="sigma")
ROUND_OFF = 1e-10  # A variance of 1 K2 is the difference of two squares near 1e5 K2.


@pytest.fixture(scope="module")
def whole(module_apps):
    keys = ["output.file=out.nc", "output.every=2h", 'output.variables=["u","v","temperature","omega","vorticity"]']
    keys += ["statistics.file=means.nc", "statistics.series=series.nc", "time.duration=24h"]
    module_apps.run("atmos", "run", *STIRRED, *SAMPLED, *keys)
    return module_apps


def zonal_statistics(samples, scalar="temperature", flux="eddy_heat_flux"):
    eddy = samples - samples.mean("lon")
    products = {
        "u": samples.u,
        "v": samples.v,
        scalar: samples[scalar],
        f"eddy_{scalar}_variance": eddy[scalar] ** 2,
        "eddy_momentum_flux": eddy.u * eddy.v,
        flux: eddy.v * eddy[scalar],
        "eddy_kinetic_energy": (eddy.u**2 + eddy.v**2) / 2,
    }
    return {name: product.mean(["lon", "time"]) for name, product in products.items()}


def samples_of(snapshots, begin, end):
    return snapshots.sel(time=slice(begin * HOUR + 1, end * HOUR))


def test_means_equal_those_of_the_snapshots(whole):
    samples, means = samples_of(load(whole, "out.nc"), 4, 24), load(whole, "means.nc")
    assert samples.sizes["time"] == 10
    np.testing.assert_array_equal(means.time_bnds, [[4 * HOUR, 24 * HOUR]])
    assert means.time.bounds == "time_bnds" and means.time == 14 * HOUR
    flow = (samples.v * samples.surface_pressure).mean(["lon", "time"]) * THICKNESS
    circle = 2 * np.pi * RADIUS * np.cos(np.radians(samples.lat))
    expected = zonal_statistics(samples) | {
        "omega": samples.omega.mean(["lon", "time"]),
        "surface_pressure": samples.surface_pressure.mean(["lon", "time"]),
        "mass_streamfunction": (flow.cumsum("sigma") - flow / 2) * circle / GRAVITY,
        "time_mean_u": samples.u.mean("time"),
        "time_mean_surface_pressure": samples.surface_pressure.mean("time"),
    }
    for name, value in expected.items():
        assert_close(means[name][0], value, ROUND_OFF, name)
        assert "time: mean" in means[name].cell_methods


def test_spectra_add_up_to_kinetic_energy_and_enstrophy(whole):
    samples, means = samples_of(load(whole, "out.nc"), 4, 24), load(whole, "means.nc").isel(time=0)
    # The forcing leaves a trace in degree T + 1, which the spectra do not have.
    energy = global_mean(samples.u**2 + samples.v**2).mean("time") / 2
    assert_close(means.kinetic_energy_spectrum.sum("degree"), energy, 1e-8)
    rotational = means.kinetic_energy_spectrum - means.divergent_energy_spectrum
    enstrophy = (rotational * means.degree * (means.degree + 1) / RADIUS**2).sum("degree")
    assert_close(enstrophy, global_mean(samples.vorticity**2).mean("time") / 2, ROUND_OFF)


def test_the_series_has_the_global_integrals(apps):
    keys = [*AS_WAVE, "time.steps=8", "statistics.every=2h", "statistics.series=series.nc"]
    apps.run("atmos", "run", *STIRRED, *keys, "output.file=out.nc", "output.every=2h", "parallel.mesh=[1,2]", ranks=2)
    out, series = load(apps, "out.nc"), load(apps, "series.nc")
    lever = RADIUS * np.cos(np.radians(out.lat))
    kinetic = (out.u**2 + out.v**2) / 2

    def integral(per_mass):
        column = (per_mass * THICKNESS).sum("sigma") * out.surface_pressure / GRAVITY
        return 4 * np.pi * RADIUS**2 * global_mean(column)

    speed = np.sqrt(2 * kinetic).max(["sigma", "lat", "lon"])
    expected = {
        "total_mass": integral(1),
        "kinetic_energy": integral(kinetic),
        "total_energy": integral(kinetic + GAS_CONSTANT / KAPPA * out.temperature + out.surface_geopotential),
        "angular_momentum": integral(lever * (out.u + ROTATION * lever)),
        "mean_surface_pressure": global_mean(out.surface_pressure),
        "max_wind_speed": speed,
        "courant_number": speed * 1800 * np.sqrt(13 * 14) / RADIUS,
    }
    assert series.sizes["time"] == 3
    for name, value in expected.items():
        assert_close(series[name], value, 1e-13, name)


def test_shallow_water_has_statistics_too(apps):
    keys = ["equations=shallow_water", "grid.truncation=21", "precision=double", "time.duration=12h"]
    keys += ["statistics.file=means.nc", "statistics.series=series.nc", "output.file=out.nc", "output.every=6h"]
    apps.run("atmos", "run", *keys)
    out, means, series = (load(apps, name) for name in ("out.nc", "means.nc", "series.nc"))
    for name, value in zonal_statistics(samples_of(out, 0, 12), "depth", "eddy_depth_flux").items():
        assert_close(means[name][0], value, 5e-8, name)  # Squares of 1e4 m round at 1e-7, and the variance is 10 m2.
    energy = global_mean(out.depth * (out.u**2 + out.v**2 + GRAVITY * out.depth) / 2)
    assert_close(series.total_energy, 4 * np.pi * RADIUS**2 * energy, 1e-13)


def test_each_window_has_a_record_and_the_last_may_be_short(apps, whole):
    apps.run(
        "atmos", "run", *STIRRED, *SAMPLED, "statistics.window=8h", "statistics.file=means.nc", "time.duration=23h"
    )
    means, snapshots = load(apps, "means.nc"), load(whole, "out.nc")
    windows = [(4, 12), (12, 20), (20, 22)]
    np.testing.assert_array_equal(means.time_bnds / HOUR, windows)
    for record, window in enumerate(windows):
        for name, value in zonal_statistics(samples_of(snapshots, *window)).items():
            assert_close(means[name][record], value, ROUND_OFF, name)


@pytest.mark.parametrize("window", [[], ["statistics.window=8h"]])
def test_a_chain_of_jobs_writes_the_files_of_one(apps, window):
    keys = [*STIRRED, *SAMPLED, *window]
    apps.run("atmos", "run", *keys, "statistics.file=one.nc", "statistics.series=one_series.nc", "time.duration=24h")
    chain = [*keys, "statistics.file=chain.nc", "statistics.series=chain_series.nc", "--restart", "auto"]
    for hours in (3, 3, 9, 12, 13, 24):  # In the spin-up, in mid-window, at a window's end, and before the next sample.
        apps.run("atmos", "run", *chain, f"time.duration={hours}h")
    assert "already done" in apps.run("atmos", "run", *chain, "time.duration=24h").stdout
    assert_same_files(load(apps, "chain.nc"), load(apps, "one.nc"))
    assert_same_files(load(apps, "chain_series.nc"), load(apps, "one_series.nc"))


def test_a_mean_survives_changes_of_the_ranks(apps, whole):
    keys = [*STIRRED, *SAMPLED, "statistics.file=means.nc", "--restart", "auto"]
    apps.run("atmos", "run", *keys, "time.duration=9h", ranks=3)
    apps.run("atmos", "run", *keys, "time.duration=15h", "parallel.mesh=[2,2]", "transform.method=tiled", ranks=4)
    apps.run("atmos", "run", *keys, "time.duration=24h")
    assert_same_files(load(apps, "means.nc"), load(whole, "means.nc"), ROUND_OFF)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_all_files_survive_an_interruption(apps, number):
    def keys(name):
        files = [f"statistics.file={name}.nc", f"output.w.file={name}_w.nc", f"checkpoint.file={name}.h5"]
        chosen = ["output.w.every_steps=7", "output.w.variables=omega", "output.w.compression=1"]
        return [*STIRRED, *SAMPLED, *files, *chosen, "statistics.window=2 days", "checkpoint.every_steps=50"]

    job = apps.start("atmos", "run", *keys("cut"), "time.steps=1000000")
    while not (apps.folder / "cut.h5.previous").exists():
        assert job.poll() is None
        time.sleep(0.01)
    job.send_signal(number)
    job.communicate(timeout=60)
    with xr.open_dataset(apps.folder / "cut.h5", group="values") as position:
        length = f"time.steps={position.attrs['step'] + 150}"
    apps.run("atmos", "run", *keys("cut"), length, "--restart", "auto")
    apps.run("atmos", "run", *keys("one"), length)
    assert_same_files(load(apps, "cut.nc"), load(apps, "one.nc"))
    assert_same_files(load(apps, "cut_w.nc"), load(apps, "one_w.nc"))


def test_statistics_may_begin_at_a_restart_and_are_not_dropped_unasked(apps, whole):
    apps.run("atmos", "run", *STIRRED, "time.duration=8h", "checkpoint.file=run.h5")
    apps.run("atmos", "run", "--restart", "run.h5", *SAMPLED, "statistics.file=means.nc", "time.duration=12h")
    means = load(apps, "means.nc")
    np.testing.assert_array_equal(means.time_bnds / HOUR, [[8, 12]])
    assert_close(means.u[0], zonal_statistics(samples_of(load(whole, "out.nc"), 8, 12))["u"], ROUND_OFF)

    changed = ["--restart", "run.h5", "statistics.every=4h", "time.duration=24h"]
    assert "holds a mean of 2 samples" in apps.run("atmos", "run", *changed, status=2).stderr
    assert_same_files(load(apps, "means.nc"), means)
    apps.run("atmos", "run", *changed, "restart.allow_changes=true")
    np.testing.assert_array_equal(load(apps, "means.nc").time_bnds / HOUR, [[12, 24]])


def test_a_copied_run_continues_its_own_files(apps, whole):
    (apps.folder / "first/more").mkdir(parents=True)
    keys = ["statistics.file=first/means.nc", "statistics.series=first/more/series.nc", "time.duration=12h"]
    apps.run("atmos", "run", *STIRRED, *SAMPLED, *keys)
    shutil.copytree(apps.folder / "first", apps.folder / "copy")
    apps.run("atmos", "run", "--restart", "copy/means.checkpoint.h5", "time.duration=24h")
    assert_same_files(load(apps, "copy/means.nc"), load(whole, "means.nc"))
    assert_same_files(load(apps, "copy/more/series.nc"), load(whole, "series.nc"))
    assert load(apps, "first/more/series.nc").time[-1] == 12 * HOUR


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["statistics.file=a.nc", "statistics.window=1h"], "shorter than statistics.every"),
        (["statistics.file=a.nc", "statistics.maps=wind"], 'no variable "wind"'),
        (["statistics.file=a.nc", "output.file=a.nc"], "the same file"),
    ],
)
def test_bad_keys_are_refused(apps, keys, message):
    assert message in apps.run("atmos", "run", *STIRRED, *keys, status=2).stderr
    assert not list(apps.folder.iterdir())


def test_the_plot_tool_draws_a_climate(whole):
    whole.run("plot", "climate", "means.nc", "-o", "climate.svg")
    picture = (whole.folder / "climate.svg").read_text()
    assert "mean of days 0.166667 to 1" in picture and "eddy variance of temperature" in picture
    assert "statistics.file" in whole.run("plot", "climate", "out.nc", "-o", "none.svg", status=2).stderr
