"""Passive tracers against exact solutions and invariants."""

import netCDF4
import numpy as np
import pytest
from atmosphere_budgets import FORCED, INTEGRATORS, RADIUS, STIRRED, drift, integral, mass, run
from atmosphere_inputs import STRATOSPHERE, humidity, save

SHALLOW = ["equations=shallow_water", "grid.truncation=21"]


def tracer(name, **keys):
    return [f"tracers.{name}.{key.replace('__', '.')}={value}" for key, value in keys.items()]


def write_field(path, latitudes, longitudes, values, levels=None):
    with netCDF4.Dataset(path, "w") as file:
        axes = {"lat": (latitudes, "degrees_north"), "lon": (longitudes, "degrees_east")}
        if levels is not None:
            axes = {"level": (levels, "hPa"), **axes}
        for name, (coordinates, units) in axes.items():
            file.createDimension(name, len(coordinates))
            file.createVariable(name, "f8", name)[:] = coordinates
            file[name].units = units
        file.createVariable("dust", "f8", tuple(axes))[:] = values


@pytest.mark.parametrize("model", [FORCED, [*FORCED, INTEGRATORS[1], "transform.method=tiled"], SHALLOW])
def test_a_uniform_tracer_stays_uniform(apps, model):
    tracers = [*tracer("one", initial__value=1), *tracer("kept", initial__value=1, non_negative="true")]
    tracers += tracer("fading", initial__value=2, decay_time="2 days", source__uniform=1e-6)
    out = run(apps, "out", *model, *tracers, "fixer.mass=true", "time.duration=3 days")
    assert np.abs(out["v"][-1]).max() > 0.5
    assert np.abs(out["one"] - 1).max() < 1e-13
    assert np.abs(out["kept"] - 1).max() < 1e-12
    assert np.ptp(out["fading"][-1]) < 1e-13
    # Robert and Asselin's filter makes leapfrog first order.
    steady = 1e-6 * 2 * 86400
    exact = steady + (2 - steady) * np.exp(-1.5)
    assert out["fading"][-1].mean() == pytest.approx(exact, rel=1e-3 if INTEGRATORS[1] in model else 1e-4)


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_temperature_is_a_tracer_where_compression_does_not_heat(apps, integrator):
    model = [*STIRRED, integrator, "planet.kappa=1e-14", "dynamics.reference_temperature=288"]
    run(apps, "start", *model, "time.steps=0")
    copy = tracer("copy", initial__file="start.nc", initial__variable="temperature")
    out = run(apps, "out", *model, *copy, "time.steps=24")
    assert np.abs(out["temperature"][-1] - out["temperature"][0]).max() > 0.1
    assert np.abs(out["copy"] - out["temperature"]).max() < 1e-9


def test_tracers_are_passive(apps):
    plain = run(apps, "plain", *FORCED, "time.steps=12")
    laden = run(apps, "laden", *FORCED, "time.steps=12", *tracer("a", initial__shape="cylinder", non_negative="true"))
    for name, values in plain.items():
        np.testing.assert_array_equal(laden[name], values)


def test_a_bell_goes_round_with_a_solid_rotation(apps):
    bell = {"initial__shape": "cosine_bell", "initial__latitude": 20}
    tracers = [*tracer("rings", **bell), *tracer("kept", **bell, non_negative="true")]
    keys = ["equations=shallow_water", "initial.state=williamson2", "grid.truncation=42", "time.duration=3 days"]
    out = run(apps, "out", *keys, *tracers)
    latitude, longitude = np.radians(out["lat"])[:, None], np.radians(out["lon"] - 90)
    centre = np.radians(20)
    angle = np.arccos(np.sin(centre) * np.sin(latitude) + np.cos(centre) * np.cos(latitude) * np.cos(longitude))
    exact = np.where(angle < 1 / 3, (1 + np.cos(3 * np.pi * angle)) / 2, 0)
    # T42 resolves the bell to half a per cent.
    assert out["rings"][-1].min() < -1e-3
    assert np.abs(out["rings"][-1] - exact).max() < 0.01
    assert out["kept"].min() == 0
    assert np.abs(out["kept"][-1] - exact).max() < 0.03
    assert drift(mass(out, "kept")) < 1e-13
    # Clipping and scaling alone would leave the positive ripples all over the globe.
    far = {**out, "kept": np.where(angle > 1, out["kept"], 0)}
    assert mass(far, "kept")[-1] < 0.01 * mass(out, "kept")[-1]


@pytest.mark.parametrize(("integrator", "tolerance"), [(INTEGRATORS[0], 1e-12), (INTEGRATORS[1], 0.02)])
def test_point_sources_put_in_their_mass_and_stay_non_negative(apps, integrator, tolerance):
    source = {"source__rate": "[1000,3000]", "source__longitude": "[40,-100]", "source__latitude": "[45,-30]"}
    source |= {"source__sigma": "[1,0.4]", "source__radius": 1, "source__start": "12 h", "source__stop": "2 days"}
    tracers = [*tracer("rings", **source), *tracer("smoke", **source, non_negative="true")]
    out = run(apps, "out", *FORCED, integrator, *tracers, "time.duration=3 days", "output.every=12 h")
    assert out["rings"].min() < 0
    assert out["smoke"].min() == 0
    emitted = 4000 * np.clip(out["time"] - 43200, 0, 129600)
    # Leapfrog switches a source on and off within half a step.
    np.testing.assert_allclose(mass(out, "smoke"), emitted, rtol=0, atol=tolerance * emitted[-1])
    np.testing.assert_allclose(mass(out, "rings"), emitted, rtol=0, atol=0.03 * emitted[-1])
    layer, row, column = np.unravel_index(out["smoke"][2].argmax(), out["smoke"][2].shape)
    assert layer == 2
    assert abs(out["lat"][row] + 30) < 10
    assert abs(out["lon"][column] - 260) < 20


def humid_keys(apps):
    file = save(apps, humidity(), "humidity.nc")
    return [
        *tracer("q", initial__file=file, non_negative="true"),
        *tracer("plain", initial__file=file, initial__variable="q"),
    ]


@pytest.mark.parametrize(
    ("model", "round_off"), [(["precision=single"], 1e-6), (["forcing.kind=held_suarez", INTEGRATORS[1]], 1e-13)]
)
def test_humidity_keeps_its_stratosphere_and_its_mass(apps, model, round_off):
    wave = ["initial.state=baroclinic_wave", "grid.truncation=21", "time.duration=2 days"]
    out = run(apps, "out", *wave, *model, *humid_keys(apps))
    assert out["plain"][-1].min() < -100 * STRATOSPHERE
    assert out["q"].min() == 0
    assert drift(mass(out, "q")) < round_off
    # The top two layers are too far from the moist ones for air to arrive from there, and little reaches the third.
    np.testing.assert_allclose(out["q"][-1, :2], STRATOSPHERE, rtol=0.01)
    assert integral(out["q"][-1, 2]) == pytest.approx(integral(out["q"][0, 2]), rel=0.01)


def test_rising_air_lifts_a_non_negative_tracer_into_an_empty_layer(apps):
    """Keeping each layer's mass must not make a lid. Centred differences give the gain where air rises, and an equal
    loss where it sinks, which an empty layer cannot have."""
    below = {"initial__value": 1, "initial__sigma_range": "[0.6,1]"}
    out = run(
        apps,
        "out",
        *FORCED,
        *tracer("kept", **below, non_negative="true"),
        *tracer("plain", **below),
        "time.duration=6 h",
    )
    gain = integral(np.maximum(out["plain"][-1, 2], 0))
    # Air that rises and sinks again adds to the first only.
    assert gain < integral(out["kept"][-1, 2]) < 2 * gain
    assert drift(mass(out, "kept")) < 1e-13


def test_a_non_negative_tracer_decays_at_its_rate(apps):
    radon = tracer("radon", initial__shape="cylinder", initial__sigma_range="[0.5,1]", decay_time="1 day")
    out = run(apps, "out", *FORCED, *radon, "tracers.radon.non_negative=true", "time.duration=2 days")
    assert out["radon"][0, :3].max() == 0
    assert out["radon"][0, 3:].max() == 1
    assert mass(out, "radon")[-1] / mass(out, "radon")[0] == pytest.approx(np.exp(-2), rel=1e-3)


def test_fields_and_fluxes_from_files(apps):
    latitudes, longitudes, levels = np.linspace(90, -90, 181), np.arange(-180, 180), np.array([1000, 500, 200, 10])
    pattern = (
        2
        + np.sin(np.radians(latitudes))[:, None]
        + np.cos(np.radians(latitudes))[:, None] * np.cos(np.radians(longitudes))
    )
    write_field(apps.folder / "map.nc", latitudes, longitudes, pattern)
    write_field(apps.folder / "levels.nc", latitudes, longitudes, np.log(levels)[:, None, None] * pattern, levels)
    tracers = [
        *tracer("dust", initial__file="levels.nc"),
        *tracer("flat", initial__file="map.nc", initial__variable="dust"),
    ]
    tracers += tracer("raised", source__file="map.nc", source__variable="dust", non_negative="true")
    out = run(apps, "out", *STIRRED, *tracers, "time.duration=6 h")
    latitude = np.radians(out["lat"])[:, None]
    expected = 2 + np.sin(latitude) + np.cos(latitude) * np.cos(np.radians(out["lon"]))
    # Means over cells of 9 degrees against values at the Gaussian latitudes, off-centre near the poles.
    np.testing.assert_allclose(out["flat"][0], np.broadcast_to(expected, out["flat"][0].shape), atol=0.015)
    np.testing.assert_allclose(out["dust"][0], np.log(1000 * out["sigma"])[:, None, None] * expected, atol=7 * 0.015)
    assert mass(out, "raised")[-1] == pytest.approx(2 * 4 * np.pi * RADIUS**2 * 21600, rel=1e-4)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (tracer("a", decay="1 day"), "tracers.a.decay_time"),
        (tracer("a", decay_time="1 min"), "is too short for steps"),
        (tracer("a", source__rate=1), "tracers.a.source.longitude is needed"),
        (tracer("a", source__latitude=1), "has no effect without tracers.a.source.rate"),
        (tracer("a", source__rate="[1,2,3]", source__longitude="[1,2]", source__latitude=0), "2 values for 3"),
        (tracer("a", source__start="2 h", source__stop="1 h"), "must be later"),
        (tracer("a", initial__value=-1, non_negative="true"), "must not be negative"),
        (tracer("a", initial__value=1e300), "the tracer a does not start finite"),
        (tracer("a", initial__sigma_range="[0.5,0.2]"), "[top, bottom]"),
        (tracer("a", initial__file="gap.nc"), 'there is no variable "a". The file has: dust'),
        (tracer("dust", initial__file="gap.nc"), "gap.nc: dust at latitude"),
        (tracer("dust", source__file="none.nc"), "none.nc"),
        (tracer("2a", units="1"), "must begin with a letter"),
        (tracer("temperature", units="1"), "temperature"),
        (tracer("lat", units="1"), "lat"),
    ],
)
def test_bad_input(apps, keys, message):
    values = np.ones((19, 36))
    values[3, 4] = np.nan
    write_field(apps.folder / "gap.nc", np.linspace(-90, 90, 19), np.arange(0, 360, 10), values)
    result = apps.run("atmos", "run", *STIRRED, *keys, "time.steps=1", "output.file=out.nc", status=2)
    assert message in result.stderr
    assert not (apps.folder / "out.nc").exists()
