"""A forecast from a real ERA5 snapshot, against Dinosaur's figures, and from copies of it saved in other ways."""

import netCDF4
import numpy as np
import pytest

SETTINGS = (
    "initial.state=file",
    "grid.truncation=21",
    "grid.levels=20",
    "dynamics.reference_temperature=288",
    "dynamics.integrator=sil3",
    "forcing.kind=none",
    "fixer.mass=false",
    "time.dt=1800",
    "filter.tau=60",
    "filter.order=1.5",
    "filter.cutoff=0.8",
)

# By day: lowest, mean and highest surface pressure in hPa, and the top wind speed in m/s.
DINOSAUR = {
    0: (971.52, 1011.43, 1052.85, 74.12),
    1: (964.39, 1011.43, 1050.15, 73.95),
    5: (922.82, 1011.41, 1058.26, 77.37),
}

LONG_NAMES = {"u": "u_component_of_wind", "v": "v_component_of_wind", "t": "temperature", "z": "geopotential"}
STATE = ("u", "v", "temperature", "surface_pressure")


@pytest.fixture(scope="module")
def era5(shared):
    return shared / "data/atmosphere/era5_tl31_19590102T00.nc"


def first_record(apps, file, *keys, ranks=None):
    settings = ("precision=double", "time.steps=1", "output.file=start.nc", "output.precision=double", "overwrite=true")
    apps.run("atmos", "run", *SETTINGS, f"initial.file={file}", *settings, *keys, ranks=ranks)
    with netCDF4.Dataset(apps.folder / "start.nc") as output:
        return {name: np.asarray(output[name][0]) for name in STATE}


@pytest.fixture(scope="module")
def start(module_apps, era5):
    return first_record(module_apps, era5)


def assert_same_start(actual, expected, tolerance):
    """The tolerance is in m/s, K and hPa."""
    for name in STATE:
        unit = 100 if name == "surface_pressure" else 1
        np.testing.assert_allclose(actual[name], expected[name], rtol=0, atol=tolerance * unit, err_msg=name)


def save_as_download(era5, path, *, old):
    """Short names, north first, longitudes from -180; packed and classic if old, else netCDF-4 from the ground up."""
    time, level = ("time", "level") if old else ("valid_time", "pressure_level")
    levels = slice(None, None, 1 if old else -1)
    with (
        netCDF4.Dataset(era5) as source,
        netCDF4.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET" if old else "NETCDF4") as copy,
    ):
        coordinates = {
            time: [0],
            level: source["level"][levels],
            "latitude": source["latitude"][::-1],
            "longitude": source["longitude"][:] - 180,
        }
        for name, values in coordinates.items():
            copy.createDimension(name, len(values))
            copy.createVariable(name, "f4", (name,))[:] = values
        copy[level].units = "millibars" if old else "hPa"
        for short, long in LONG_NAMES.items():
            values = np.roll(source[long][levels].transpose(0, 2, 1)[:, ::-1], 32, axis=2).astype(float)
            variable = copy.createVariable(short, "i2" if old else "f4", tuple(coordinates), zlib=not old)
            variable.units = source[long].units
            if old:
                variable.scale_factor = (values.max() - values.min()) / 65532
                variable.add_offset = (values.max() + values.min()) / 2
            variable[0] = values
    return path


def check_forecast(apps, era5, precision, days=5, ranks=None):
    length = (f"time.duration={days} days", "output.every=1 day", "output.file=forecast.nc")
    apps.run("atmos", "run", *SETTINGS, f"initial.file={era5}", f"precision={precision}", *length, ranks=ranks)
    weights = np.polynomial.legendre.leggauss(32)[1] / 2
    with netCDF4.Dataset(apps.folder / "forecast.nc") as output:
        for day in [day for day in DINOSAUR if day <= days]:
            pressure = np.asarray(output["surface_pressure"][day], dtype=float) / 100
            speed = np.hypot(output["u"][day], output["v"][day]).max()
            actual = (pressure.min(), weights @ pressure.mean(axis=1), pressure.max(), speed)
            assert actual == pytest.approx(DINOSAUR[day], abs=0.05), f"day {day}"


@pytest.mark.parametrize("precision", ["single", "double"])
def test_forecast_matches_dinosaur(apps, era5, precision):
    check_forecast(apps, era5, precision)


def test_the_forecast_case_keeps_its_date_and_its_surface_wind(apps, source, era5):
    apps.run("atmos", "run", source / "apps/atmos/cases/reanalysis.toml", f"initial.file={era5}", "output.file=out.nc")
    with netCDF4.Dataset(apps.folder / "out.nc") as output:
        assert output["time"].units == "seconds since 1959-01-02 00:00:00"
        speed = (
            np.hypot(output["u"][:, -1], output["v"][:, -1]).mean(axis=-1) @ np.polynomial.legendre.leggauss(32)[1] / 2
        )
    # Without drag it more than doubles.
    assert speed[-1] == pytest.approx(speed[0], rel=0.25)


def test_humidity_keeps_its_stratosphere(apps, era5):
    q = [
        f"tracers.q.{key}"
        for key in (f"initial.file={era5}", "initial.variable=specific_humidity", "non_negative=true")
    ]
    apps.run("atmos", "run", f"initial.file={era5}", "grid.truncation=21", *q, "time.duration=2d", "output.file=out.nc")
    with netCDF4.Dataset(apps.folder / "out.nc") as output:
        top = np.asarray(output["q"][:, :2])
    means = top.mean(axis=-1) @ np.polynomial.legendre.leggauss(32)[1] / 2
    # The air above 100 hPa takes months to be exchanged.
    np.testing.assert_allclose(means[-1], means[0], rtol=0.05)
    assert top.min() > 0


def test_new_download_gives_the_same_start(apps, era5, start):
    assert_same_start(first_record(apps, save_as_download(era5, apps.folder / "new.nc", old=False)), start, 1e-10)


def test_packed_download_gives_the_same_start(apps, era5, start):
    # Packing rounds the geopotential by up to 3.7 m2/s2, which is 0.05 hPa.
    assert_same_start(first_record(apps, save_as_download(era5, apps.folder / "old.nc", old=True)), start, 0.1)


def test_three_ranks_give_the_same_start(apps, era5, start):
    assert_same_start(first_record(apps, era5, ranks=3), start, 1e-9)


def test_own_output_gives_the_same_start(apps, module_apps, start):
    assert_same_start(first_record(apps, module_apps.folder / "start.nc", "initial.record=0"), start, 1e-8)


@pytest.mark.parametrize("ranks", [None, 2])
def test_cut_download_is_refused(apps, era5, ranks):
    (apps.folder / "cut.nc").write_bytes(era5.read_bytes()[:-1000])
    result = apps.run("atmos", "run", *SETTINGS, "initial.file=cut.nc", "output.file=out.nc", ranks=ranks, status=2)
    assert result.stderr.count("cut.nc: the file is truncated") == 1
    assert not (apps.folder / "out.nc").exists()
