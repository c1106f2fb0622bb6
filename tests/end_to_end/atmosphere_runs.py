"""What the tests of the atmosphere's output, statistics and ensembles share."""

import numpy as np
import xarray as xr

RADIUS, ROTATION, GRAVITY, GAS_CONSTANT, KAPPA = 6.37122e6, 7.292e-5, 9.80616, 1004 * 2 / 7, 2 / 7
HOUR = 3600

# Strong noise, so that there are eddies from the first step on. The layers are uneven.
EDGES = np.array([0, 0.1, 0.3, 0.55, 0.8, 1])
STIRRED = [
    "grid.truncation=13",
    f"grid.sigma_interfaces={EDGES.tolist()}",
    "forcing.kind=held_suarez",
    "initial.noise=5",
    "time.dt=1800",
    "precision=double",
]
# To follow STIRRED, whose noise only a start from rest can have.
AS_WAVE = ["initial.state=baroclinic_wave", "initial.noise=0.1"]


def load(apps, name):
    """With times in seconds."""
    return xr.load_dataset(apps.folder / name, decode_times=False)


def global_mean(field):
    weights = xr.DataArray(np.polynomial.legendre.leggauss(field.sizes["lat"])[1] / 2, dims="lat")
    return (field.mean("lon", skipna=False) * weights).sum("lat", skipna=False)


def assert_close(found, expected, relative, name=""):
    """To a share of the largest expected value, with missing values in the same places."""
    expected = expected.transpose(*found.dims)
    np.testing.assert_allclose(found, expected, rtol=0, atol=relative * np.nanmax(np.abs(expected)), err_msg=name)


def assert_same_files(found, expected, relative=0.0):
    assert set(found.variables) == set(expected.variables)
    for name in expected.variables:
        assert_close(found[name], expected[name], relative, name)
