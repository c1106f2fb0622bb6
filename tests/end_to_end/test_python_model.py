"""millrace.atmosphere.Model, against the app and against itself."""

import _thread
import threading

import numpy as np
import pytest
import xarray as xr

WAVE = {"initial.state": "baroclinic_wave", "grid.truncation": 15, "grid.levels": 4, "precision": "double"}
JET = {"equations": "shallow_water", "initial.state": "galewsky", "grid.truncation": 15, "precision": "double"}
SMOKE = {
    "tracers.smoke.initial.shape": "cosine_bell",
    "tracers.smoke.non_negative": True,
    "tracers.dye.initial.value": 1.0,
}
SMOKE["tracers.dye.non_negative"] = False


def assert_matches_the_app(millrace, folder, settings, steps=30):
    output = {"output.file": folder / "out.nc", "output.every_steps": steps, "time.steps": steps}
    millrace.run("atmos", "run", settings | output)
    model = millrace.atmosphere.Model(settings)
    model.step(1)
    if "output.pressure_levels" not in settings:
        model.set_state(model.state())
    model.step(steps - 1)
    state = model.state()
    with xr.open_dataset(folder / "out.nc", decode_times=False) as records:
        assert model.time == records.time[-1] * {"days": 86400, "seconds": 1}[records.time.units.split()[0]]
        last = records.isel(time=-1, drop=True).drop_vars("step", errors="ignore")
        xr.testing.assert_equal(state, last)
        assert state.u.attrs == last.u.attrs


@pytest.mark.parametrize(
    "settings",
    [
        WAVE,
        JET,
        WAVE | SMOKE | {"dynamics.integrator": "leapfrog", "fixer.energy": True},
        WAVE | SMOKE | {"forcing.kind": "frierson", "initial.humidity": 0.002},
        {"forcing.kind": "held_suarez", "grid.truncation": 15, "grid.levels": 5, "ensemble.members": 2},
        WAVE | {"output.pressure_levels": [50000, 100000], "output.variables": ["u", "temperature"]},
    ],
)
def test_it_matches_the_app_in_every_bit(millrace, tmp_path, settings):
    assert_matches_the_app(millrace, tmp_path, settings | {"time.dt": 675})


def test_humidity_can_be_set_and_is_then_kept(millrace):
    model = millrace.atmosphere.Model(WAVE | {"moisture.kind": "virtual"})
    model.set_state(xr.Dataset({"specific_humidity": model.state().specific_humidity + 0.004}))
    model.step(3)
    np.testing.assert_allclose(model.state().specific_humidity, 0.004, rtol=1e-12)


def assert_takes_over(millrace, settings, tolerance=1e-10, steps=20):
    """A model that is given another's state goes on as that one does."""
    source, target = (millrace.atmosphere.Model(settings) for _ in range(2))
    source.step(steps)
    target.set_state(source.state())
    for _ in range(2):
        for name, field in source.state().items():
            scale = float(np.abs(source.state().u if name == "v" else field).max())
            np.testing.assert_allclose(target.state()[name], field, rtol=0, atol=tolerance * scale, err_msg=name)
        for model in (source, target):
            model.step(steps // 2)


@pytest.mark.parametrize("settings", [WAVE, JET, WAVE | {"ensemble.members": 2, "ensemble.perturbation": 0.1}])
def test_a_state_passes_from_model_to_model(millrace, settings):
    assert_takes_over(millrace, settings)


@pytest.mark.parametrize("integrator", ["sil3", "leapfrog"])
def test_the_fixers_keep_what_was_added(millrace, integrator):
    variables = ["u", "temperature", "smoke", "dye", "total_mass", "total_energy"]
    settings = WAVE | SMOKE | {"dynamics.integrator": integrator, "fixer.energy": True, "output.variables": variables}
    model = millrace.atmosphere.Model(settings)
    model.step(3)
    start = model.state()
    changed = start.assign(surface_pressure=1.01 * start.surface_pressure, temperature=start.temperature + 1)
    model.set_state(changed.assign(smoke=2 * start.smoke, dye=start.dye + 2))
    given = model.state()
    assert given.total_mass / start.total_mass == pytest.approx(1.01, rel=1e-12)
    xr.testing.assert_allclose(given.smoke, 2 * start.smoke, rtol=1e-14)
    weights = xr.DataArray(np.polynomial.legendre.leggauss(start.sizes["lat"])[1], dims="lat")
    for _ in range(4):  # A change of one of leapfrog's levels would show in every second step.
        model.step()
        now = model.state()
        assert float(now.total_mass) == pytest.approx(float(given.total_mass), rel=1e-10)
        assert float(now.total_energy) == pytest.approx(float(given.total_energy), rel=1e-9)
        assert float((now.temperature - start.temperature).mean()) == pytest.approx(1, abs=0.2)
        smoke = [float((each.smoke * each.surface_pressure * weights).sum()) for each in (now, given)]
        assert smoke[0] == pytest.approx(smoke[1], rel=1e-9)
        np.testing.assert_allclose(now.dye, 3, rtol=1e-6)


def test_the_order_of_dimensions_and_coordinates_is_free(millrace):
    plain, turned = (millrace.atmosphere.Model(WAVE) for _ in range(2))
    winds = plain.state()[["u", "v"]] * 0.9
    plain.set_state(winds)
    winds = winds.assign_coords(lon=(winds.lon + 180) % 360 - 180, lat=winds.lat.astype("f4")).sortby("lon")
    turned.set_state(winds.isel(lat=slice(None, None, -1)).transpose("lon", "sigma", "lat").expand_dims("time"))
    xr.testing.assert_identical(plain.state(), turned.state())


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.assign(u=state.u.where(state.lat < 0)), "u is not finite"),
        (lambda state: state.assign(temperature=state.temperature - 273), "temperature goes down to"),
        (lambda state: state.assign(smoke=state.smoke - 1), "smoke goes down to"),
        (lambda state: state.assign(surface_pressure=state.surface_pressure / 100), "has a mean of 1000,"),
        (lambda state: state.assign(temperature=state.temperature.assign_attrs(units="degF")), "must be in K"),
        (lambda state: state.assign(temperature=state.temperature.where(state.lat < 0, 1)), "refused.*has fallen to"),
        (lambda state: state.assign(surface_geopotential=state.surface_geopotential + 100), "orography.file"),
        (lambda state: state.assign(vorticity=2 * state.vorticity), "vorticity cannot be set"),
        (lambda state: state.isel(lat=slice(4)), "sizes"),
        (lambda state: state.assign_coords(lon=state.lon + 1), "other values of lon"),
        (lambda state: state[["u"]].rename(u="U"), "none of the model's fields"),
        (lambda state: state.u, "takes an xarray Dataset"),
    ],
)
def test_a_bad_state_is_refused_and_changes_nothing(millrace, spoil, message):
    variables = ["u", "temperature", "smoke", "vorticity", "surface_geopotential"]
    model, twin = (millrace.atmosphere.Model(WAVE | SMOKE | {"output.variables": variables}) for _ in range(2))
    with pytest.raises(millrace.InputError, match=message):
        model.set_state(spoil(model.state()))
    for each in (model, twin):
        each.step(2)
    xr.testing.assert_identical(model.state(), twin.state())


def test_bad_settings_raise_with_the_message_of_the_app(millrace, apps):
    with pytest.raises(millrace.InputError, match="grid.truncation") as raised:
        millrace.atmosphere.Model({"grid": {"truncaton": 21}})
    assert str(raised.value) in apps.run("atmos", "run", "grid.truncaton=21", status=2).stderr
    with pytest.raises(millrace.InputError, match="missing.nc"):
        millrace.atmosphere.Model({"initial.state": "file", "initial.file": "missing.nc"})
    model = millrace.atmosphere.Model(WAVE | {"time.dt": "1 day"})
    for call in (lambda: model.step(200), model.state, model.step):
        with pytest.raises(millrace.RunError, match="blew up"):
            call()


def test_a_field_that_the_model_lacks_is_pointed_out(millrace):
    model = millrace.atmosphere.Model(WAVE)
    with pytest.warns(UserWarning, match="does not read smoke"):
        model.set_state(model.state().assign(smoke=model.state().u))


def test_a_small_forcing_arrives_in_single_precision(millrace):
    model = millrace.atmosphere.Model({"grid.truncation": 10, "grid.levels": 2})
    start = model.state()
    for _ in range(100):
        state = model.state()
        state["temperature"] += 1e-5
        model.set_state(state)
    # At 288 K a float of the grid resolves 3e-5 K.
    assert float((model.state() - start).temperature.mean()) == pytest.approx(1e-3, abs=3e-5)


def test_a_saved_state_starts_a_model_with_its_forcing(millrace, tmp_path):
    sil3 = {"dynamics.integrator": "sil3"}  # A saved state lacks leapfrog's earlier level.
    first = millrace.atmosphere.Model(WAVE | sil3 | {"forcing.kind": "held_suarez", "forcing.t_max": 300})
    first.step(3)
    first.state().to_netcdf(tmp_path / "state.nc")
    second = millrace.atmosphere.Model(sil3 | {"initial.file": tmp_path / "state.nc", "precision": "double"})
    for model in (first, second):
        model.step(3)
    np.testing.assert_allclose(second.state().temperature, first.state().temperature, rtol=1e-10)


@pytest.mark.parametrize("unit", ["ns", "s", "m"])
def test_times_of_numpy_keep_their_meaning(millrace, unit):
    times = {"time.dt": np.timedelta64(20, "m").astype(f"m8[{unit}]"), "time.start": np.datetime64("1999-03-04", unit)}
    model = millrace.atmosphere.Model(WAVE | times)
    assert model.dt == 1200 and "1999-03-04" in model.state().millrace_settings


def test_a_case_file_serves_and_no_file_is_written(millrace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.warns(UserWarning, match="statistics.file has no effect"):
        model = millrace.atmosphere.Model(
            {"grid.truncation": 12, "statistics.file": "means.nc"}, case=millrace.CASES / "atmos/held_suarez.toml"
        )
    model.step(3)
    assert (model.state().forcing, model.state().truncation, model.steps) == ("held_suarez", 12, 3)
    assert not list(tmp_path.iterdir())


def test_a_step_lets_other_threads_run_and_ctrl_c_ends_it(millrace):
    model, twin = (millrace.atmosphere.Model(WAVE) for _ in range(2))
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.step(10**9)
    twin.step(model.steps)
    xr.testing.assert_identical(model.state(), twin.state())
