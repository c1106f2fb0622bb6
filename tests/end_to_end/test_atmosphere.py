"""The atmosphere against exact solutions and invariants, across restarts, and on bad input. Needs no outside data."""

import json
import re
import subprocess

import netCDF4
import numpy as np
import pytest
import xarray

SMALL = ["grid.truncation=13", "grid.levels=5"]
WAVE = [*SMALL, "initial.state=baroclinic_wave"]


def load(path):
    with netCDF4.Dataset(path) as file:
        return {name: np.asarray(variable[:]) for name, variable in file.variables.items()}


def run(apps, name, *keys, **options):
    apps.run("atmos", "run", *keys, f"output.file={name}.nc", **options)
    return load(apps.folder / f"{name}.nc")


def global_mean(field):
    weights = np.polynomial.legendre.leggauss(field.shape[-2])[1]
    return field.mean(axis=-1) @ weights / 2


@pytest.mark.parametrize("extra", [[], ["dynamics.integrator=leapfrog"], ["dynamics.reference_geopotential=4e4"]])
def test_williamson_2_is_steady(apps, source, extra):
    out = run(apps, "out", source / "apps/atmos/cases/williamson2.toml", *extra)
    latitude = np.radians(out["lat"])[:, None]
    radius, rotation, gravity = 6.37122e6, 7.292e-5, 9.80616
    speed = 2 * np.pi * radius / (12 * 86400)
    depth = (2.94e4 - (radius * rotation * speed + speed**2 / 2) * np.sin(latitude) ** 2) / gravity
    assert out["time"][-1] == 5 * 86400
    # Round-off alone, over some hundred steps.
    assert np.abs(out["u"] - speed * np.cos(latitude)).max() < 1e-9
    assert np.abs(out["v"]).max() < 1e-9
    assert np.abs(out["depth"] - depth).max() < 1e-8


def test_shallow_water_keeps_its_mass(apps):
    out = run(apps, "out", "equations=shallow_water", "grid.truncation=31", "precision=double", "time.duration=3 days")
    assert np.abs(out["v"][-1]).max() > 1
    np.testing.assert_allclose(global_mean(out["depth"][-1]), global_mean(out["depth"][0]), rtol=1e-13)


def test_rest_stays_at_rest_on_uneven_layers(apps):
    keys = ["grid.sigma_interfaces=[0,0.1,0.45,0.9,1]", "dynamics.reference_temperature=[220,240,270,290]"]
    out = run(apps, "out", "grid.truncation=10", *keys, "initial.noise=0", "precision=double", "time.steps=20")
    assert np.abs(out["u"]).max() == 0
    np.testing.assert_array_equal(out["temperature"][-1, :, 3, 7], [220, 240, 270, 290])
    np.testing.assert_allclose(out["sigma"], [0.05, 0.275, 0.675, 0.95])


def test_noise_has_its_size_and_follows_the_seed(apps):
    keys = ["grid.truncation=21", "grid.levels=20", "initial.noise=0.5", "time.steps=0", "precision=double"]
    first, again, other = (
        run(apps, f"out{i}", *keys, f"seed={seed}")["temperature"][0] for i, seed in enumerate([1, 1, 2])
    )
    np.testing.assert_array_equal(first, again)
    assert np.abs(first - other).max() > 0.5
    # The RMS of 5,100 uniform numbers has a standard deviation of 0.6 %.
    assert np.sqrt(global_mean((first - 288) ** 2).mean()) == pytest.approx(0.5, rel=0.03)


def test_the_reference_temperature_only_moves_terms_between_explicit_and_implicit(apps):
    def gap(dt):
        keys = ["grid.truncation=21", "grid.sigma_interfaces=[0,0.2,0.5,0.85,1]", "initial.state=baroclinic_wave"]
        keys += ["precision=double", "filter.kind=none", f"time.dt={dt}", "time.duration=2 h"]
        own = run(apps, f"own{dt}", *keys)["temperature"][-1]
        return np.abs(
            own - run(apps, f"flat{dt}", *keys, "dynamics.reference_temperature=300")["temperature"][-1]
        ).max()

    # The runs differ by time errors of second order, so halving the step must take off about three quarters.
    assert gap(300) < 0.35 * gap(600) < 1e-3


@pytest.mark.parametrize("precision", ["single", "double"])
@pytest.mark.parametrize(
    "keys",
    [
        [*WAVE, "forcing.kind=held_suarez"],
        [*WAVE, "dynamics.integrator=leapfrog"],
        ["equations=shallow_water", "grid.truncation=13"],
    ],
)
def test_restart_is_bitwise(apps, keys, precision):
    keys = [*keys, f"precision={precision}", "output.every_steps=3"]
    unbroken = run(apps, "unbroken", *keys, "time.steps=12")
    for steps in (0, 1, 7):
        run(apps, "chain", *keys, f"time.steps={steps}", "--restart", "auto")
    chain = run(apps, "chain", "time.steps=12", "--restart", "chain.checkpoint.h5")
    for name, values in unbroken.items():
        assert chain[name].tobytes() == values.tobytes(), name


def test_own_output_is_a_start_and_a_restart_does_without_it(apps):
    first = run(apps, "first", *WAVE, "precision=double", "time.steps=6")
    start = ["initial.file=first.nc", "initial.record=0", "precision=double"]
    run(apps, "second", *start, "time.steps=2")
    (apps.folder / "first.nc").unlink()
    second = run(apps, "second", *start, "time.steps=6", "--restart", "auto")
    for name in ("u", "v", "temperature"):
        np.testing.assert_allclose(second[name][-1], first[name][-1], rtol=0, atol=1e-9)


def test_other_tools_open_the_output(apps):
    run(apps, "out", *WAVE, "time.duration=1 day", "output.every=12 h")
    with xarray.open_dataset(apps.folder / "out.nc") as data:
        assert set(data.dims) == {"time", "sigma", "lat", "lon", "ilev"}
        assert data.u.dims == ("time", "sigma", "lat", "lon")
        assert (data.time[-1] - data.time[0]) == np.timedelta64(1, "D")
        assert data.u.dtype == np.float32
    for command, expected in ((["ncdump", "-h"], "float u(time, sigma, lat, lon)"), (["cdo", "sinfon"], "gaussian")):
        result = subprocess.run([*command, "out.nc"], cwd=apps.folder, capture_output=True, text=True, check=True)
        assert expected in result.stdout
        assert "warning" not in result.stderr.lower()


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_blow_up_is_explained_and_loses_nothing(apps, ranks):
    keys = ["grid.truncation=21", "grid.levels=8", "initial.state=baroclinic_wave", "time.duration=20 days"]
    stored = ["output.file=out.nc", "output.every_steps=2", "checkpoint.every_steps=2"]
    result = apps.run("atmos", "run", *keys, *stored, "time.dt=4 h", status=1, ranks=ranks)
    assert result.stderr.count("blew up") == 1
    found = re.search(r"step (\d+).*(wind|temperature).*Courant number.*time\.dt=(\d+)", result.stderr)
    assert found, result.stderr
    out = load(apps.folder / "out.nc")
    assert list(out["step"]) == list(range(0, int(found[1]), 2))
    assert np.isfinite(out["u"]).all()
    shorter = [f"time.dt={found[3]}", "restart.allow_changes=true", "time.duration=6 days"]
    apps.run("atmos", "run", *shorter, "--restart", "out.checkpoint.h5")
    apps.run("atmos", "run", *keys, shorter[0])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["grid.truncaton=21"], "grid.truncation"),
        (["grid.truncation=9"], "grid.truncation"),
        (["grid.truncation=20000", "grid.levels=1000"], "memory"),
        (["grid.longitudes=100"], "the next is 120"),
        (["grid.sigma_interfaces=[1,0.5,0]"], "must start at 0"),
        (["grid.sigma_interfaces=[0,0.5,0.5,1]"], "rise strictly"),
        (["grid.levels=3", "dynamics.reference_temperature=[250,260]"], "2 values for 3 layers"),
        (["equations=shallow_water", "forcing.kind=held_suarez"], "needs equations=primitive"),
        (["equations=primitive", "initial.state=galewsky"], "needs equations=shallow_water"),
        (["initial.state=file"], "needs initial.file"),
        (["initial.file=absent.nc"], "absent.nc"),
        (["parallel.mesh=[2,1]"], "possible meshes: [1,1]"),
        (["initial.noise=1000"], "temperature has fallen"),
    ],
)
def test_bad_input(apps, keys, message):
    result = apps.run("atmos", "run", *keys, "time.steps=1", "output.file=out.nc", status=2)
    assert message in result.stderr
    assert not list(apps.folder.iterdir())


@pytest.mark.parametrize("case", ["held_suarez", "baroclinic_wave", "galewsky"])
def test_example_cases(apps, source, case):
    apps.run("atmos", "run", source / f"apps/atmos/cases/{case}.toml", "time.steps=8", "summary=summary.json")
    summary = json.loads((apps.folder / "summary.json").read_text())
    assert summary["steps"] == 8
    assert summary["simulated_years_per_day"] == pytest.approx(summary["dt"] / summary["seconds_per_step"] / 365.25)
