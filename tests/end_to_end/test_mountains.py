"""Mountains from a file, and starts from runs of another resolution."""

import netCDF4
import numpy as np
import pytest

GRAVITY = 9.80616
GAS_CONSTANT = 1004.0 * 2 / 7
SMALL = ("grid.truncation=21", "precision=double")
FLOW = ("u", "v", "temperature", "surface_pressure")


def peaks(lat, lon):
    """In metres: two ranges, one of them across the zero meridian."""
    lat, lon = np.meshgrid(lat, lon, indexing="ij")

    def bump(height, north, east, width):
        return height * np.exp(
            -(((lat - north) / width) ** 2) - (((lon - east + 180) % 360 - 180) / (1.5 * width)) ** 2
        )

    return bump(4500, 33, 88, 11) + bump(2500, -20, 3, 9)


def save_map(path, lat, lon, values, *, name="orog", units="m", transposed=False, **options):
    with netCDF4.Dataset(path, "w", **options) as file:
        for axis, points in (("time", [0]), ("lat", lat), ("lon", lon)):
            file.createDimension(axis, len(points))
            file.createVariable(axis, "f8", (axis,))[:] = points
        variable = file.createVariable(name, "f8", ("time", "lon", "lat") if transposed else ("time", "lat", "lon"))
        variable[0] = values.T if transposed else values
        if units:
            variable.units = units
    return f"orography.file={path}"


LAT = np.arange(-89.5, 90)
LON = np.arange(0.0, 360)


@pytest.fixture
def mountains(apps):
    return save_map(apps.folder / "peaks.nc", LAT, LON, peaks(LAT, LON))


def run(apps, *settings, name="out", ranks=None):
    """The last record."""
    files = (f"output.file={name}.nc", f"checkpoint.file={name}.h5", "overwrite=true")
    apps.run("atmos", "run", "time.steps=0", "output.every_steps=1", *files, *settings, ranks=ranks)
    with netCDF4.Dataset(apps.folder / f"{name}.nc") as file:
        return {
            key: np.asarray(value[-1] if value.dimensions[:1] == ("time",) else value[:])
            for key, value in file.variables.items()
        }


def global_mean(field):
    return np.polynomial.legendre.leggauss(field.shape[-2])[1] @ field.mean(axis=-1) / 2


def test_regridding_keeps_the_mean_height_of_rough_ground(apps):
    rough = np.random.default_rng(1).uniform(0, 3000, (LAT.size, LON.size))
    ground = run(apps, *SMALL, save_map(apps.folder / "rough.nc", LAT, LON, rough))["surface_geopotential"]
    areas = np.diff(np.sin(np.radians(np.arange(-90, 91)))) / 2
    assert global_mean(ground) / GRAVITY == pytest.approx(areas @ rough.mean(axis=1), rel=1e-12)


def test_ground_is_the_files_and_smoothing_damps_it(apps, mountains):
    sharp = run(apps, "grid.truncation=42", mountains, "orography.smoothing=0")
    # A cell's mean is below the peak by (2.8 degrees)^2 / 24 times the curvature, which is 36 m.
    np.testing.assert_allclose(sharp["surface_geopotential"] / GRAVITY, peaks(sharp["lat"], sharp["lon"]), atol=50)

    sines = np.polynomial.legendre.leggauss(32)[0]
    wave = 1000 * np.outer(np.polynomial.Legendre.basis(15)(sines), np.ones(64))
    own_grid = save_map(apps.folder / "wave.nc", np.degrees(np.arcsin(sines)), np.arange(64) * 360 / 64, wave)
    smooth = run(apps, *SMALL, own_grid)["surface_geopotential"] / GRAVITY
    np.testing.assert_allclose(smooth, wave * 10 ** -((15 * 16 / (21 * 22)) ** 2), atol=1e-9)


def test_other_ways_to_save_the_map_give_the_same_ground(apps, mountains):
    expected = run(apps, *SMALL, mountains)["surface_geopotential"]
    path, wrapped = apps.folder / "other.nc", np.arange(-180.0, 181)
    heights = peaks(LAT, LON)
    ways = [
        lambda: [save_map(path, LAT[::-1], wrapped, peaks(LAT[::-1], wrapped), format="NETCDF3_CLASSIC")],
        lambda: [save_map(path, LAT, LON, heights * GRAVITY, name="z", units="m**2 s**-2", transposed=True)],
        lambda: [save_map(path, LAT, LON, heights, name="TOPO", units="")],
        lambda: [save_map(path, LAT, LON, heights / 1000, name="data", units=""), "orography.units=km"],
        lambda: [save_map(path, LAT, LON, np.where(heights < 1e-12, np.nan, heights)), "orography.fill=0"],
        lambda: [save_map(path, LAT, LON, np.where(heights < 1e-12, -4000, heights)), "orography.flatten_seas=true"],
    ]
    for way in ways:
        np.testing.assert_allclose(run(apps, *SMALL, *way())["surface_geopotential"], expected, atol=1e-8)
    np.testing.assert_allclose(run(apps, *SMALL, mountains, ranks=3)["surface_geopotential"], expected, atol=1e-8)


def test_sea_floor_is_raised_with_a_note(apps):
    sea = save_map(apps.folder / "etopo.nc", LAT, LON, peaks(LAT, LON) - 2000)
    assert "sea floor" in apps.run("atmos", "run", *SMALL, sea, "time.steps=0").stderr
    assert global_mean(run(apps, *SMALL, sea)["surface_geopotential"]) > 0


@pytest.mark.parametrize(
    ("options", "values", "cause"),
    [
        ({"name": "z", "units": ""}, 2000.0, "orography.units"),
        ({"units": "K"}, 280.0, "no height"),
        ({}, np.nan, "orography.fill"),
        ({}, -99999.0, "implausible"),
    ],
)
def test_doubtful_map_is_refused(apps, options, values, cause):
    key = save_map(apps.folder / "bad.nc", LAT, LON, np.full((LAT.size, LON.size), values), **options)
    message = apps.run("atmos", "run", *SMALL, key, "output.file=out.nc", ranks=2, status=2).stderr
    assert "bad.nc" in message
    assert cause in message
    assert not (apps.folder / "out.nc").exists()


@pytest.mark.parametrize("equations", ["primitive", "shallow_water"])
def test_rest_over_mountains_stays_at_rest(apps, mountains, equations):
    still = ("initial.state=rest", "initial.noise=0", "filter.kind=none", "time.steps=24")
    end = run(apps, *SMALL, mountains, f"equations={equations}", *still)
    assert end["surface_geopotential"].max() > 3000 * GRAVITY
    assert np.hypot(end["u"], end["v"]).max() < 1e-9


def test_stratified_rest_has_the_hydrostatic_surface_pressure(apps, mountains):
    exponent = 0.19
    profile = 288 * ((np.arange(40) + 0.5) / 40) ** exponent
    layers = ("grid.levels=40", f"dynamics.reference_temperature={profile.tolist()}")
    start = run(apps, "grid.truncation=42", mountains, "initial.noise=0", *layers)
    exact = 1e5 * (1 - exponent * start["surface_geopotential"] / (GAS_CONSTANT * 288)) ** (1 / exponent)
    # The lowest half layer is taken to be isothermal, which is 0.35 K too cold over 1250 Pa.
    np.testing.assert_allclose(start["surface_pressure"], exact, atol=10)
    pressure = start["sigma"][20] * exact
    np.testing.assert_allclose(start["temperature"][20], 288 * (pressure / 1e5) ** exponent, atol=0.05)


def test_reanalysis_meets_the_ground_at_its_own_pressure(apps, mountains, shared):
    era5 = shared / "data/atmosphere/era5_tl31_19590102T00.nc"
    start = run(apps, *SMALL, f"initial.file={era5}", mountains)
    with netCDF4.Dataset(era5) as file:
        levels, heights, winds = (
            np.asarray(file[name][:]) for name in ("level", "geopotential", "u_component_of_wind")
        )
    j, i = np.unravel_index(start["surface_geopotential"].argmax(), start["surface_geopotential"].shape)
    expected = np.exp(np.interp(start["surface_geopotential"][j, i], heights[::-1, i, j], np.log(100 * levels[::-1])))
    # ERA5 extrapolates height and temperature below its own Tibet by rules that are not quite hydrostatic.
    assert start["surface_pressure"][j, i] == pytest.approx(expected, rel=0.01)
    jet = np.interp(np.log(start["sigma"][8] * expected), np.log(100 * levels), winds[:, i, j])
    assert start["u"][8, j, i] == pytest.approx(jet, abs=4)


def test_an_ensemble_over_mountains_keeps_its_mass_and_masks_its_tracer_below_the_ground(apps, mountains):
    model = ("grid.levels=6", "forcing.kind=held_suarez", "fixer.mass=true", "ensemble.members=2", "time.steps=8")
    smoke = [f"tracers.smoke.{key}" for key in ("non_negative=true", "initial.value=1")]
    files = ("output.pressure_levels=[85000]", "output.variables=smoke,surface_pressure", "statistics.series=sums.nc")
    end = run(apps, *SMALL, mountains, *model, *smoke, *files, "statistics.every=1h", ranks=2)
    buried = end["surface_pressure"] < 85000
    assert buried.any()
    np.testing.assert_allclose(end["smoke"][:, 0], np.where(buried, netCDF4.default_fillvals["f8"], 1), rtol=1e-12)
    with netCDF4.Dataset(apps.folder / "sums.nc") as file:
        assert len(file["time"]) > 2
        assert abs(file["total_mass"][:] / file["total_mass"][0] - 1).max() < 1e-14


def test_mountains_above_the_water_are_refused(apps, mountains):
    shallow = ("equations=shallow_water", "initial.state=williamson2")
    assert "above the water" in apps.run("atmos", "run", *SMALL, *shallow, mountains, ranks=2, status=2).stderr


def test_williamson5_has_a_level_flow_over_its_cone(apps):
    start = run(apps, "grid.truncation=42", "precision=double", "equations=shallow_water", "initial.state=williamson5")
    sine = np.sin(np.radians(start["lat"]))[:, None]
    surface = 5960 - (6.37122e6 * 7.292e-5 + 10) * 20 * sine**2 / GRAVITY
    assert abs(start["depth"] + start["surface_geopotential"] / GRAVITY - surface).max() < 1e-8
    assert start["surface_geopotential"].max() / GRAVITY == pytest.approx(2000, rel=0.1)


@pytest.fixture
def coarse(apps, mountains):
    wave = ("initial.state=baroclinic_wave", "grid.levels=10", "time.steps=10")
    return run(apps, *SMALL, *wave, mountains, name="coarse")


def test_checkpoint_survives_a_finer_truncation_and_back(apps, coarse):
    fine = ("initial.file=coarse.h5", "grid.truncation=31", "dynamics.reference_temperature=250")
    assert run(apps, "precision=double", *fine, name="fine", ranks=3)["u"].shape == (10, 48, 96)
    back = run(apps, *SMALL, "initial.file=fine.h5")
    for name in (*FLOW, "surface_geopotential"):
        np.testing.assert_allclose(back[name], coarse[name], rtol=1e-12, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("source", [("initial.file=coarse.h5",), ("initial.file=coarse.nc", "initial.record=-1")])
def test_other_layers_are_interpolated_in_log_sigma(apps, coarse, source):
    deep = run(apps, "precision=double", *source, "grid.levels=17")
    weights = np.array([np.interp(np.log(deep["sigma"]), np.log(coarse["sigma"]), unit) for unit in np.eye(10)])
    for name in FLOW[:3]:
        np.testing.assert_allclose(deep[name], np.tensordot(weights.T, coarse[name], 1), atol=1e-8, err_msg=name)


def test_output_starts_a_finer_run_much_as_the_checkpoint_does(apps, coarse):
    exact = run(apps, "initial.file=coarse.h5", "grid.truncation=42")
    cubic = run(apps, "initial.file=coarse.nc", "initial.record=-1", "grid.truncation=42")
    # A cubic misses a wave of three points by up to 30 %, but such waves hold little of the flow.
    for name in FLOW:
        assert abs(cubic[name] - exact[name]).max() < 0.03 * np.ptp(coarse[name]), name


@pytest.mark.parametrize(
    "change",
    [
        "grid.truncation=31",
        "grid.levels=12",
        "dynamics.integrator=leapfrog",
        "orography.file=other.nc",
        "orography.smoothing=3",
        "tracers.dust.decay_time=1 day",
    ],
)
def test_a_change_that_no_restart_can_make_points_to_a_new_run(apps, coarse, change):
    restart = ("--restart", "coarse.h5", "restart.allow_changes=true", "time.steps=12")
    assert "initial.file=CHECKPOINT" in apps.run("atmos", "run", *restart, change, status=2).stderr


def test_unsuitable_start_is_refused(apps, coarse):
    refusal = lambda *keys: apps.run("atmos", "run", *keys, ranks=2, status=2).stderr  # noqa: E731
    assert "records go from 0 to 10" in refusal("initial.file=coarse.nc", "initial.record=11")
    assert "cannot start equations=shallow_water" in refusal("initial.file=coarse.h5", "equations=shallow_water")
    apps.run("heat", "run", "time.steps=1", "checkpoint.file=heat.h5")
    assert "holds no atmosphere" in refusal("initial.file=heat.h5")
