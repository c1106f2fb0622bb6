"""The integrator and the step that the atmosphere chooses, and how it divides that step in strong winds."""

import json

import numpy as np
import pytest
from atmosphere_budgets import INTEGRATORS
from atmosphere_inputs import analysis, mountain, save
from atmosphere_runs import HOUR, assert_close, assert_same_files, load
from moist_runs import DAY, HYBRID, run, with_everything

CLIMATE = "forcing.kind=held_suarez"
# Within two weeks this heating drives jets of three times the Earth's speed.
GALE = [CLIMATE, "grid.truncation=21", "grid.levels=5", "forcing.delta_t_y=200", "forcing.t_min=60", "forcing.k_a=3e-6"]
SHORTENED = "is shortened to"


def summary_of(apps):
    return json.loads((apps.folder / "summary.json").read_text())


def storm(apps):
    """The keys of a start whose first step must be divided."""
    return ["grid.truncation=13", "grid.levels=5", f"initial.file={save(apps, analysis(wind=400))}"]


@pytest.mark.parametrize(
    ("keys", "integrator", "dt"),
    [
        ([], "sil3", 2400),
        ([CLIMATE], "leapfrog", 1440),
        ([CLIMATE, "output.every=1 h"], "leapfrog", 1200),
        ([CLIMATE, "dynamics.integrator=sil3"], "sil3", 2400),
        ([CLIMATE, "time.dt=1800"], "sil3", 1800),
        ([CLIMATE, *HYBRID], "sil3", 2400),
        ([CLIMATE, "forcing.t_max=400"], "sil3", 2400),
        ([CLIMATE, "initial.temperature=400"], "sil3", 2400),
        ([CLIMATE, "dynamics.reference_temperature=[220,250,280]"], "sil3", 2400),
        ([CLIMATE, "ensemble.forcing.k_f=[1e-5,1e-4]"], "sil3", 2400),
        ([CLIMATE, "tracers.a.decay_time=10 days"], "sil3", 2400),
        ([CLIMATE, "tracers.a.decay_time=1800"], "sil3", 1800),
        (["moisture.kind=passive"], "sil3", 1200),
        (["dynamics.integrator=leapfrog"], "leapfrog", 600),
        (["forcing.kind=frierson", *HYBRID], "sil3", 1200),
    ],
    ids=str,
)
def test_the_defaults_suit_what_is_simulated(apps, keys, integrator, dt):
    levels = [] if HYBRID[0] in keys else ["grid.levels=3"]
    out = run(apps, "out", *levels, *keys, "time.steps=0")
    assert (out.integrator, out.dt) == (integrator, dt)


def test_the_default_step_keeps_the_baroclinic_waves_forecast(apps, source, shared):
    found = run(apps, "wave", source / "apps/atmos/cases/baroclinic_wave.toml").surface_pressure[-1]
    expected = load(apps, shared / "reference/atmosphere/jw_t42l26_day9.nc").surface_pressure[-1]
    assert abs(found.values - expected.values).max() < 100  # 2 % of the low's depth


def test_leapfrog_on_hybrid_levels_is_damped_enough_for_mountains(apps):
    keys = [CLIMATE, "grid.truncation=21", *HYBRID, f"orography.file={save(apps, mountain())}"]
    keys += ["dynamics.integrator=leapfrog", "time.dt=1200", "time.duration=20 days"]
    assert "blew up" in apps.run("atmos", "run", *keys, "dynamics.implicit_weight=0.5", status=1).stderr
    assert run(apps, "out", *keys).implicit_weight == 0.6


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_a_chosen_step_is_shortened_where_a_given_one_blows_up(apps, integrator):
    keys = ["atmos", "run", *GALE, integrator, "filter.kind=hyperdiffusion", "time.duration=20 days"]
    files = ["output.file=out.nc", "output.every=5 days", "statistics.series=sums.nc", "summary=summary.json"]
    assert SHORTENED in apps.run(*keys, *files).stderr
    summary, out, sums = summary_of(apps), load(apps, "out.nc"), load(apps, "sums.nc")
    assert 0 < summary["divided_steps"] < summary["steps"] == 20 * DAY / summary["dt"]
    np.testing.assert_array_equal(out.time, 5 * DAY * np.arange(5))
    np.testing.assert_array_equal(out.step * summary["dt"], out.time)
    np.testing.assert_array_equal(sums.time, 6 * HOUR * np.arange(81))
    assert 250 < sums.max_wind_speed.max() < 400
    message = apps.run(*keys, f"time.dt={summary['dt']}", status=1).stderr
    assert "blew up" in message and SHORTENED not in message


@pytest.mark.parametrize("integrator", INTEGRATORS)
def test_neither_restarts_nor_records_change_a_bit(apps, integrator):
    keys = [*GALE, integrator, "output.every_steps=400"]
    whole = run(apps, "whole", *keys, "time.steps=400", "statistics.file=whole_means.nc")
    keys += ["statistics.file=means.nc", "output.often.file=often.nc", "output.often.every_steps=7"]
    # Before, at and just after the look that first divides the step, and in the next division.
    for steps in (210, 216, 217, 240, 313, 400):
        chain = run(apps, "chain", *keys, f"time.steps={steps}", "--restart", "auto")
    assert_same_files(chain.isel(time=-1), whole.isel(time=-1))
    assert_same_files(load(apps, "means.nc"), load(apps, "whole_means.nc"))


def test_a_storm_that_rises_within_hours_is_seen_in_time(apps):
    heating = "forcing.delta_t_y=250", "forcing.t_min=50", "forcing.k_a=1e-4", "forcing.k_s=1e-4"
    result = apps.run("atmos", "run", CLIMATE, "grid.truncation=21", "grid.levels=10", *heating, "time.duration=5 days")
    assert SHORTENED in result.stderr


def test_a_step_given_at_a_restart_is_not_shortened(apps):
    apps.run("atmos", "run", *storm(apps), "time.steps=1", "checkpoint.file=storm.h5", "summary=summary.json")
    assert summary_of(apps)["divided_steps"] == 1
    restart = ["atmos", "run", "--restart", "storm.h5", "restart.allow_changes=true", "summary=summary.json"]
    message = apps.run(*restart, "time.dt=3000", "time.steps=2").stderr
    assert SHORTENED not in message and "will not be divided" in message
    assert summary_of(apps)["divided_steps"] == 0


def test_steps_are_whole_again_once_the_wind_has_dropped(apps):
    brakes = ["forcing.sigma_b=0", "forcing.k_f=1e-4", "summary=summary.json"]
    apps.run("atmos", "run", *storm(apps), *brakes, "time.steps=240")
    assert 0 < summary_of(apps)["divided_steps"] < 120


@pytest.mark.parametrize(("integrator", "dt"), zip(INTEGRATORS, [2400, 1440]))
def test_the_parts_of_a_step_are_steps_of_their_length(apps, integrator, dt):
    keys = [*storm(apps), integrator, "forcing.kind=frierson", "initial.humidity=0.003", "forcing.seasons=true"]
    for name in ("monotone", "spectral"):
        table = f"tracers.{name}"
        keys += [f"{table}.transport={name}", f"{table}.decay_time=1 day", f"{table}.initial.shape=gaussian"]
        keys += [f"{table}.source.uniform=1e-5", f"{table}.source.start=2 h"]
    keys += ["statistics.every=2 h", "precision=double"]
    assert run(apps, "a", *keys, "time.steps=10", "statistics.file=a_means.nc").dt == dt
    run(apps, "b", *keys, f"time.dt={dt / 2}", "time.steps=20", "statistics.file=b_means.nc")
    for file in ("", "_means"):
        assert_same_files(*(load(apps, f"{name}{file}.nc").drop_vars("step") for name in "ab"), 1e-12)


def test_inputs_keep_their_times_in_divided_steps(apps):
    keys = [key for key in with_everything(apps) if not key.startswith(("time.dt", "statistics"))]
    keys += ["output.every_steps=1", "time.steps=2"]
    whole = run(apps, "whole", *keys, "time.dt=7200", "dynamics.integrator=sil3", "planet.radius=1e6")
    divided = run(
        apps, "a", *keys, "time.dt=7200", "dynamics.integrator=sil3", "planet.radius=1e6", "time.chosen_dt=7200"
    )
    assert (divided.u != whole.u).any()
    sea = divided.land_mask == 0
    assert_close(divided.surface_temperature.where(sea), whole.surface_temperature.where(sea), 0)


def test_each_member_goes_by_its_own_wind(apps):
    keys = [key for key in GALE if "delta_t_y" not in key] + ["ensemble.forcing.delta_t_y=[20,200]", "time.steps=330"]
    message = apps.run("atmos", "run", *keys, "output.file=both.nc").stderr
    assert "member 1: at step" in message and "member 0" not in message
    for member in (0, 1):
        alone = run(apps, f"only{member}", *keys, f"ensemble.only={member}")
        np.testing.assert_array_equal(alone.u.squeeze(), load(apps, "both.nc").u.isel(member=member))


@pytest.mark.parametrize("mesh", [[2, 1], [1, 2]])
def test_ranks_divide_alike(apps, mesh):
    keys = [*storm(apps), "moisture.kind=passive", "initial.humidity=0.001", "precision=double", "time.steps=6"]
    done = apps.run("atmos", "run", *keys, "output.file=two.nc", f"parallel.mesh={mesh}", ranks=2)
    assert done.stderr.count(SHORTENED) == 1
    assert_same_files(load(apps, "two.nc"), run(apps, "one", *keys), 1e-10)


def test_a_model_divides_its_steps_for_a_wind_that_it_is_given(millrace, capfd):
    model = millrace.atmosphere.Model({"forcing.kind": "held_suarez", "grid.truncation": 21, "grid.levels": 3})
    model.step(1)
    dt, state = model.dt, model.state()
    # A solid rotation, with the pressure that balances it.
    speed, sine = 200, np.sin(np.radians(state.lat))
    head = (state.radius * state.rotation_rate * speed + speed**2 / 2) / (state.gas_constant * 288)
    state["u"] += speed * np.sqrt(1 - sine**2)
    state["surface_pressure"] *= np.exp(-head * (sine**2 - 1 / 3))
    model.set_state(state)
    model.step(47)
    assert "at step 1 " in capfd.readouterr().err
    assert (model.steps, model.dt, model.time) == (48, dt, 48 * dt)
