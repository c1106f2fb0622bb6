"""The CUDA build's atmosphere, on its default kernels, against Dinosaur with the OpenMP tests' tolerances."""

import numpy as np
import pytest
from cuda_runs import sized
from test_atmosphere_reference import DOUBLE, SINGLE, compare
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


@pytest.mark.parametrize(("precision", "days", "ranks"), [("single", 5, None), ("double", sized(1, 5), 2)])
def test_the_era5_forecast(apps, shared, precision, days, ranks):
    check_forecast(apps, shared / "data/atmosphere/era5_tl31_19590102T00.nc", precision, days, ranks)
