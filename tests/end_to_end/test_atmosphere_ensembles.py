"""Each member of an ensemble against the same run made alone."""

import numpy as np
import pytest
from atmosphere_runs import AS_WAVE, STIRRED, assert_close, assert_same_files, global_mean, load

FIELDS = ("u", "v", "temperature", "surface_pressure")
DAY = [*STIRRED, "time.duration=1 day"]


def run(apps, name, *keys, **options):
    apps.run("atmos", "run", *DAY, f"output.file={name}.nc", *keys, **options)
    return load(apps, f"{name}.nc")


def assert_is_member(ensemble, number, alone, names=FIELDS):
    for name in names:
        np.testing.assert_allclose(ensemble[name].sel(member=number), alone[name], rtol=0, atol=1e-9, err_msg=name)


@pytest.mark.parametrize("integrator", ["sil3", "leapfrog"])
def test_member_k_is_the_run_with_the_seed_plus_k(apps, integrator):
    keys = [f"dynamics.integrator={integrator}"]
    ensemble = run(apps, "all", *keys, "ensemble.members=3", "seed=5", "statistics.file=all_means.nc")
    assert ensemble.u.dims == ("time", "member", "sigma", "lat", "lon")
    np.testing.assert_array_equal(ensemble.ensemble_seed, [5, 6, 7])
    assert np.abs(ensemble.u[-1, 0] - ensemble.u[-1, 1]).max() > 1
    for k in range(3):
        assert_is_member(ensemble, k, run(apps, f"alone{k}", *keys, f"seed={5 + k}", f"statistics.file=means{k}.nc"))
        assert_is_member(load(apps, "all_means.nc"), k, load(apps, f"means{k}.nc"), ["u", "eddy_heat_flux"])


def test_members_may_differ_in_forcing_values(apps):
    ensemble = run(apps, "all", "ensemble.forcing.delta_t_y=[40,80]", "ensemble.forcing.k_f=[1e-5,2e-5]")
    np.testing.assert_array_equal(ensemble.ensemble_forcing_delta_t_y, [40, 80])
    assert "hs_delta_t_y" not in ensemble.attrs and ensemble.hs_t_max == 315
    assert_is_member(ensemble, 0, run(apps, "first", "forcing.delta_t_y=40", "forcing.k_f=1e-5"))
    assert_is_member(ensemble, 1, run(apps, "second", "forcing.delta_t_y=80", "forcing.k_f=2e-5"))


def test_members_may_differ_in_a_key_of_a_users_forcing(apps):
    keys = [*DAY, "forcing.kind=none", "tracers.bell.initial.shape=cosine_bell"]
    apps.run("slab-ocean", "run", *keys, "ensemble.forcing.slab.depth=[1,10]", "output.file=all.nc")
    apps.run("slab-ocean", "run", *keys, "forcing.slab.depth=10", "output.file=deep.nc")
    ensemble = load(apps, "all.nc")
    assert np.abs(ensemble.sst[-1, 0] - ensemble.sst[-1, 1]).max() > 0.1
    assert_is_member(ensemble, 1, load(apps, "deep.nc"), [*FIELDS, "sst", "sensible_heat_flux", "bell"])


def test_a_start_without_noise_is_perturbed_but_for_member_0(apps):
    ensemble = run(apps, "all", *AS_WAVE, "ensemble.members=3")
    assert_is_member(ensemble, 0, run(apps, "control", *AS_WAVE))
    assert_is_member(ensemble, 2, run(apps, "last", *AS_WAVE, "ensemble.members=3", "ensemble.only=2"))
    start = ensemble.temperature[0]
    # The RMS of 975 uniform numbers has a standard deviation of 1.5 %.
    assert np.sqrt(global_mean((start[1] - start[0]) ** 2).mean()) == pytest.approx(0.1, rel=0.06)
    assert np.abs(start[1] - start[2]).max() > 0.1


def test_mean_and_spread_are_those_of_the_members(apps):
    keys = ["ensemble.members=4"]
    for table in ("output", "output.mean"):
        keys += [f"{table}.pressure_levels=[5e4,1e5]", f'{table}.variables=["u","kinetic_energy"]']
    members = run(apps, "all", *keys, "output.mean.file=mean.nc", "output.mean.ensemble=mean_and_spread")
    summary = load(apps, "mean.nc")
    assert "member" not in summary.dims and summary.u[-1].isnull().any() and summary.u[-1, 1].notnull().any()
    for name in ("u", "kinetic_energy"):
        assert_close(summary[name], members[name].mean("member", skipna=False), 1e-13)
        assert_close(summary[f"{name}_spread"], members[name].std("member", ddof=1, skipna=False), 1e-13)


def test_an_ensemble_restarts_on_other_ranks_and_a_member_may_leave_it(apps):
    keys = ["ensemble.members=3", "output.every=8h", "statistics.every=2h", "statistics.maps=u"]
    whole = run(apps, "whole", *keys, "statistics.file=whole_means.nc")
    run(apps, "parts", *keys, "statistics.file=parts_means.nc", "time.duration=9h", "parallel.mesh=[2,2]", ranks=4)
    restart = ["--restart", "parts.checkpoint.h5", "time.duration=1 day"]
    alone = ["ensemble.only=1", "restart.allow_changes=true", "output.file=one.nc", 'statistics.file=""']
    apps.run("atmos", "run", *restart, *alone)
    assert_is_member(whole.isel(time=-1), 1, load(apps, "one.nc").isel(time=-1))
    apps.run("atmos", "run", *restart, "transform.method=staged", ranks=2)
    assert_same_files(load(apps, "parts.nc"), whole, 1e-10)
    assert_same_files(load(apps, "parts_means.nc"), load(apps, "whole_means.nc"), 1e-10)

    apps.run("plot", "map", "whole.nc", "surface_pressure", "--member", "2", "-o", "map.svg")
    assert "member 2, day 1" in (apps.folder / "map.svg").read_text()


def test_a_blow_up_names_its_member(apps):
    assert "member 1: the run blew up" in apps.run("atmos", "run", *DAY, "ensemble.forcing.k_f=[0,1]", status=1).stderr


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (["ensemble.members=3", "ensemble.forcing.k_f=[0,1e-5]"], "has 2 values for 3 members"),
        (["ensemble.forcing.t_min=[200,-1]"], "for member 1"),
        (["ensemble.forcing.t_min=[200,210]", "forcing.kind=none"], "no effect"),
        (["ensemble.members=2", "ensemble.only=2"], "the members are 0 to 1"),
        (["ensemble.members=256", "grid.truncation=2000"], "memory"),
    ],
)
def test_bad_keys_are_refused(apps, keys, message):
    assert message in apps.run("atmos", "run", *DAY, *keys, status=2).stderr
