"""The CUDA build's atmosphere, on its default kernels, against Dinosaur with the OpenMP tests' tolerances."""

import numpy as np
import pytest
from atmosphere_budgets import FORCED, assert_alike, drift, mass, run
from atmosphere_inputs import analysis, save
from cuda_runs import sized
from test_atmosphere_reference import DOUBLE, SINGLE, compare
from test_atmosphere_tracers import humid_keys
from test_reanalysis import check_forecast

CASES = ["jw_t21l8", "jw_t21l8_leapfrog", "galewsky_t42", *sized([], ["jw_t42l26_day9"])]


@pytest.mark.parametrize("name", CASES)
def test_dinosaurs_cases(apps, shared, name):
    compare(apps, shared, name, ["precision=double"], DOUBLE)


def test_held_suarez_in_single_precision(apps, shared):
    compare(apps, shared, "held_suarez_t21l8", ["precision=single"], SINGLE)


@pytest.mark.parametrize("mesh", [[2, 1], [1, 2]])
def test_held_suarez_on_two_ranks(apps, shared, mesh):
    keys = ["precision=double", f"parallel.mesh={mesh}"]
    compare(apps, shared, "held_suarez_t21l8", keys, DOUBLE, ranks=2, last_step=sized(1, np.inf))


@pytest.mark.parametrize("ranks", [None, 2])
def test_humidity_and_the_mass_fixer_as_with_openmp(apps, openmp, ranks):
    keys = [*FORCED, *humid_keys(apps), "time.steps=3"]
    found = run(apps, "cuda", *keys, ranks=ranks)
    assert found["q"].min() == 0
    assert max(drift(mass(found)), drift(mass(found, "q"))) < 1e-13
    assert_alike(found, run(openmp, "openmp", *keys), 1e-9)


@pytest.mark.parametrize("levels", [3, 70])
def test_the_energy_fixer_in_shallow_and_deep_columns_as_with_openmp(apps, openmp, levels):
    """Warps share a column's energy input, and deep columns take a thread through several layers of a stage."""
    keys = ["initial.state=baroclinic_wave", "forcing.kind=held_suarez", "fixer.energy=true", "grid.truncation=13"]
    keys += [f"grid.levels={levels}", "precision=double", "time.steps=2"]
    assert_alike(run(apps, "cuda", *keys), run(openmp, "openmp", *keys), 1e-9)


def test_a_forecast_with_drag_as_with_openmp(apps, openmp):
    keys = ["grid.truncation=13", "grid.levels=5", f"initial.file={save(apps, analysis(wind=10))}", "time.steps=2"]
    assert_alike(run(apps, "cuda", *keys), run(openmp, "openmp", *keys), 1e-9)


@pytest.mark.parametrize(("precision", "days", "ranks"), [("single", 5, None), ("double", sized(1, 5), 2)])
def test_the_era5_forecast(apps, shared, precision, days, ranks):
    check_forecast(apps, shared / "data/atmosphere/era5_tl31_19590102T00.nc", precision, days, ranks)
