"""Analytic input files for the atmosphere: a standard atmosphere over a mountain, and its humidity."""

import numpy as np
import xarray as xr

GAS_CONSTANT, GRAVITY, LAPSE = 1004 * 2 / 7, 9.80616, 0.0065
EXPONENT = GAS_CONSTANT * LAPSE / GRAVITY
LEVELS = np.array([10, 50, 100, 150, 200, 300, 400, 500, 700, 850, 925, 1000.0])
STRATOSPHERE = 3e-6

LAT = xr.DataArray(np.arange(-87.5, 90, 5), dims="lat", attrs={"units": "degrees_north"})
LON = xr.DataArray(np.arange(0.0, 360, 5), dims="lon", attrs={"units": "degrees_east"})
HPA = xr.DataArray(LEVELS, dims="level", attrs={"units": "hPa"})
GRID = {"lat": LAT, "lon": LON}

HEIGHT = 4500 * np.exp(-(((LAT - 35) / 15) ** 2) - ((LON - 90) / 25) ** 2)
SURFACE_PRESSURE = 1e5 * (1 - LAPSE * HEIGHT / 288) ** (1 / EXPONENT)


def in_units(field, units):
    return field.drop_vars(list(field.coords)).assign_attrs(units=units)


def dated(data, values, units, **attributes):
    return data.expand_dims(time=len(values)).assign_coords(time=("time", values, {"units": units, **attributes}))


def mountain():
    return xr.Dataset({"orog": in_units(HEIGHT, "m")}, GRID)


def analysis(wind=0.0):
    """With a westerly of that speed at the equator, and the mountain's surface pressure but not its height."""
    hpa = HPA + 0 * HEIGHT
    temperature = np.maximum(288 * (hpa / 1000) ** EXPONENT, 216)
    above_tropopause = np.maximum(np.log(1000 * 0.75 ** (1 / EXPONENT) / hpa), 0)
    fields = {
        "u": in_units(0 * hpa + wind * np.cos(np.radians(LAT)), "m s-1"),
        "v": in_units(0 * hpa, "m s-1"),
        "t": in_units(temperature, "K"),
        "z": in_units(GRAVITY * (288 - temperature) / LAPSE + GAS_CONSTANT * 216 * above_tropopause, "m2 s-2"),
        "sp": in_units(SURFACE_PRESSURE, "Pa"),
    }
    return xr.Dataset(fields, {**GRID, "level": HPA})


def humidity():
    """Uniform above 150 hPa, and with sharp patches of up to 2e-2 below."""
    lat, lon = np.radians(LAT), np.radians(LON)
    patches = np.cos(lat) ** 4 * (1 + np.tanh(4 * np.sin(5 * lon + 6 * lat))) / 2
    q = STRATOSPHERE + 0.02 * ((HPA - 150) / 850).clip(0, 1) ** 3 * patches
    return xr.Dataset({"q": in_units(q, "kg kg-1")}, {**GRID, "level": HPA})


def save(apps, data, name="in.nc"):
    data.to_netcdf(apps.folder / name)
    return name
