"""Runs of the atmosphere, and global integrals of their output that share no code with the model's own."""

import netCDF4
import numpy as np

RADIUS, GRAVITY, HEAT_CAPACITY = 6.37122e6, 9.80616, 1004
INTEGRATORS = ["dynamics.integrator=sil3", "dynamics.integrator=leapfrog"]
# The baroclinic wave stands on hills, and the forcing pulls it out of balance at once.
STIRRED = ["grid.truncation=13", "grid.sigma_interfaces=[0,0.1,0.3,0.6,0.85,1]", "initial.state=baroclinic_wave"]
FORCED = [*STIRRED, "forcing.kind=held_suarez"]
FIXERS = ["fixer.mass=true", "fixer.energy=true"]


def run(apps, name, *keys, app="atmos", **options):
    """In double precision unless the keys say otherwise."""
    apps.run(app, "run", "precision=double", *keys, f"output.file={name}.nc", **options)
    with netCDF4.Dataset(apps.folder / f"{name}.nc") as file:
        out = {name: np.asarray(variable[:], dtype=float) for name, variable in file.variables.items()}
        if "sigma" in out:
            out["thickness"] = np.diff(file.sigma_interfaces)
    return out


def integral(field):
    """Over the planet's area."""
    weights = np.polynomial.legendre.leggauss(field.shape[-2])[1]
    return 2 * np.pi * RADIUS**2 * field.mean(axis=-1) @ weights


def mass(out, tracer=None):
    """In kg, of the fluid or a tracer in it, at each time."""
    if "depth" in out:
        return integral(1000 * out["depth"] * (out[tracer] if tracer else 1))
    share = np.einsum("k,tkji->tji", out["thickness"], out[tracer]) if tracer else 1
    return integral(out["surface_pressure"] / GRAVITY * share)


def energy(out):
    """In J, at each time."""
    specific = HEAT_CAPACITY * out["temperature"] + (out["u"] ** 2 + out["v"] ** 2) / 2
    column = np.einsum("k,tkji->tji", out["thickness"], specific) + out["surface_geopotential"]
    return integral(out["surface_pressure"] / GRAVITY * column)


def drift(series):
    return np.abs(series / series[0] - 1).max()


def assert_alike(got, wanted, tolerance):
    assert got.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, rtol=0, atol=tolerance * np.abs(values).max(), err_msg=name)
