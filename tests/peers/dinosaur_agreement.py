"""The part of agree_with_dinosaur.py that runs in Dinosaur's Python."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import dinosaur as d
import jax
import numpy as np
import xarray

Keys = dict[str, Any]
STEPS = 24
LIMITS = {"u": 1e-7, "v": 1e-7, "temperature": 1e-7, "surface_pressure": 1e-4, "depth": 1e-6}
COMMON: Keys = {
    "planet.radius": 5.1e6,
    "planet.rotation_rate": 9e-5,
    "planet.gravity": 8.2,
    "planet.gas_constant": 240.0,
    "planet.kappa": 0.26,
    "time.dt": 450.0,
    "fixer.mass": False,
    "filter.tau": 900.0,
    "filter.order": 3.0,
    "filter.cutoff": 0.4,
}
LAYERS: Keys = {
    "grid.sigma_interfaces": [0, 0.03, 0.1, 0.27, 0.5, 0.72, 0.9, 1],
    "dynamics.reference_temperature": [250, 235, 240, 260, 275, 290, 300],
}
FORCING: Keys = {"p0": 9e4, "sigma_b": 0.55, "k_f": 2e-5, "k_a": 6e-7, "k_s": 4e-6}
TEMPERATURES: Keys = {"t_min": 190.0, "t_max": 305.0, "delta_t_y": 45.0, "delta_theta_z": 14.0}
FORCED: Keys = {"forcing.kind": "held_suarez"} | {f"forcing.{k}": v for k, v in (FORCING | TEMPERATURES).items()}
LEAPFROG: Keys = {"dynamics.integrator": "leapfrog", "dynamics.implicit_weight": 0.7, "dynamics.robert_asselin": 0.1}
SHALLOW: Keys = {"equations": "shallow_water", "dynamics.reference_geopotential": 4e4}
CASES: dict[str, Keys] = {
    "T31, uneven layers, Held-Suarez": {"grid.truncation": 31, "grid.longitudes": 96} | LAYERS | FORCED,
    "T13, leapfrog, Held-Suarez": {"grid.truncation": 13, "grid.longitudes": 40} | LAYERS | FORCED | LEAPFROG,
    "T23 on a linear grid, hyperdiffusion": {"grid.truncation": 23, "grid.longitudes": 48}
    | LAYERS
    | {"filter.kind": "hyperdiffusion", "filter.cutoff": 0.0},
    "T37, shallow water": {"grid.truncation": 37, "grid.longitudes": 120} | SHALLOW,
    "T21, shallow water, leapfrog": {"grid.truncation": 21, "grid.longitudes": 64} | SHALLOW | LEAPFROG,
}
SI = d.scales.units


class Peer:
    """Dinosaur, set up from Millrace's keys. It works in units of the radius and of 1 / (2 rotation rate)."""

    def __init__(self, keys: Keys) -> None:
        self.keys = keys
        radius, rotation = keys["planet.radius"] * SI.m, keys["planet.rotation_rate"] / SI.s
        self.specs = d.units.SimUnits.from_si(
            radius,
            rotation,
            keys["planet.gravity"] * SI.m / SI.s**2,
            keys["planet.gas_constant"] * SI.J / SI.kg / SI.degK,
            kappa_si=keys["planet.kappa"] * SI.dimensionless,
            scale=d.scales.Scale(radius, 0.5 / rotation, 1 * SI.kg, 1 * SI.degK),
        )
        self.second, self.metre, self.pascal = (self.specs.nondimensionalize(1.0 * u) for u in (SI.s, SI.m, SI.Pa))
        self.speed = self.metre / self.second
        self.grid = d.spherical_harmonic.Grid.construct(keys["grid.truncation"], keys["grid.longitudes"] // 4)
        self.shallow = keys.get("equations") == "shallow_water"
        if self.shallow:
            vertical = d.layer_coordinates.LayerCoordinates(1)
            self.reference = np.array([keys["dynamics.reference_geopotential"] * self.speed**2])
        else:
            vertical = d.sigma_coordinates.SigmaCoordinates(np.array(keys["grid.sigma_interfaces"], float))
            self.reference = np.array(keys["dynamics.reference_temperature"], float)
        self.coords = d.coordinate_systems.CoordinateSystem(self.grid, vertical)
        self.random = np.random.default_rng(keys["grid.truncation"])
        self.ground = self.noise(1, 300 * self.metre)[0]

    def noise(self, layers: int, rms: float) -> Any:
        """Has every degree up to the truncation, and no mean."""
        degree = self.grid.modal_mesh[1]
        spectrum = self.random.standard_normal((layers, *degree.shape)) * self.grid.mask * (degree > 0) / (degree + 1)
        spectrum = self.grid.clip_wavenumbers(spectrum)
        return spectrum * rms / self.grid.to_nodal(spectrum).std()

    def start(self) -> Any:
        layers = len(self.reference)
        flow = self.noise(layers, 2e-5 / self.second), self.noise(layers, 2e-6 / self.second)
        if self.shallow:
            return d.shallow_water.State(*flow, self.noise(1, 800 * self.speed**2))
        mean = self.grid.to_modal(np.full(self.grid.nodal_shape, np.log(9.5e4 * self.pascal)))
        return d.primitive_equations.State(*flow, self.noise(layers, 4), self.noise(1, 0.01) + mean)

    def equation(self) -> Any:
        if self.shallow:
            ground = self.specs.g * self.ground
            return d.shallow_water.ShallowWaterEquations(self.coords, self.specs, ground, self.reference)
        core = d.primitive_equations.PrimitiveEquationsSigma(self.reference, self.ground, self.coords, self.specs)
        if "forcing.kind" not in self.keys:
            return core
        p0, sigma_b, *rates = FORCING.values()
        constants = p0 * SI.Pa, sigma_b, *(k / SI.s for k in rates), *(t * SI.degK for t in TEMPERATURES.values())
        forcing = d.held_suarez.HeldSuarezForcingSigma(self.coords, self.specs, self.reference, *constants)
        return d.time_integration.compose_equations([core, forcing])

    def advance(self, state: Any) -> Any:
        stepping, keys, equation = d.time_integration, self.keys, self.equation()
        dt = keys["time.dt"] * self.second
        damping = self.grid, dt, keys["filter.tau"] * self.second, keys["filter.order"]
        if "filter.kind" in keys:
            smooth = stepping.horizontal_diffusion_step_filter(*damping)
        else:
            smooth = stepping.exponential_step_filter(*damping, keys["filter.cutoff"])
        sil3 = jax.jit(stepping.step_with_filters(stepping.imex_rk_sil3(equation, dt), [smooth]))
        if "dynamics.integrator" not in keys:
            for _ in range(STEPS):
                state = sil3(state)
            return state
        filters = [
            stepping.exponential_leapfrog_step_filter(*damping, keys["filter.cutoff"]),
            stepping.robert_asselin_leapfrog_filter(keys["dynamics.robert_asselin"]),
        ]
        unfiltered = stepping.semi_implicit_leapfrog(equation, dt, keys["dynamics.implicit_weight"])
        leapfrog, levels = jax.jit(stepping.step_with_filters(unfiltered, filters)), (state, sil3(state))
        for _ in range(STEPS - 1):
            levels = leapfrog(levels)
        return levels[1]

    def dataset(self, state: Any) -> Any:
        """In the names and units of Millrace's output."""
        grid, gravity = self.grid, self.keys["planet.gravity"]
        u, v = d.spherical_harmonic.vor_div_to_uv_nodal(grid, state.vorticity, state.divergence, clip=False)
        axes = {"lon": np.degrees(grid.longitudes), "lat": np.degrees(grid.latitudes)}
        if self.shallow:
            depth = (self.reference[0] + grid.to_nodal(state.potential)[0]) / self.speed**2 / gravity
            fields = {"u": u[0] / self.speed, "v": v[0] / self.speed, "depth": depth}
        else:
            axes["sigma"] = self.coords.vertical.centers
            fields = {"u": u / self.speed, "v": v / self.speed}
            fields["temperature"] = self.reference[:, None, None] + grid.to_nodal(state.temperature_variation)
            fields["surface_pressure"] = np.exp(grid.to_nodal(state.log_surface_pressure)[0]) / self.pascal
        fields["surface_geopotential"] = grid.to_nodal(self.ground) / self.metre * gravity
        dimensions = "sigma", "lon", "lat"
        return xarray.Dataset({name: (dimensions[-x.ndim :], np.asarray(x)) for name, x in fields.items()}, axes)


def differences(app: str, keys: Keys) -> dict[str, float]:
    peer = Peer(keys)
    start = peer.grid.clip_wavenumbers(peer.start())
    theirs = peer.dataset(peer.advance(start))
    with tempfile.TemporaryDirectory() as folder:
        peer.dataset(start).to_netcdf(Path(folder, "start.nc"))
        run = {"precision": "double", "time.steps": STEPS, "initial.file": "start.nc", "output.file": "out.nc"}
        words = [f"{key}={json.dumps(value)}" for key, value in (keys | run).items()]
        subprocess.run([app, "run", *words], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        with xarray.open_dataset(Path(folder, "out.nc")) as ours:
            last = ours.isel(time=-1)
            return {
                f: float(abs(last[f].variable - theirs[f].variable).max(skipna=False)) for f in LIMITS if f in theirs
            }


def main() -> None:
    agree = True
    for name, keys in CASES.items():
        found = differences(sys.argv[1], COMMON | keys)
        print(f"{name}: " + ", ".join(f"{field} {error:.0e}" for field, error in found.items()), flush=True)
        agree = agree and all(error <= LIMITS[field] for field, error in found.items())
    sys.exit(0 if agree else "some differences are beyond round-off")


if __name__ == "__main__":
    main()
