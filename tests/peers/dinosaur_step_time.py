"""Times Dinosaur's SIL3 step on Held-Suarez, for compare_with_dinosaur.py. JAX_PLATFORMS picks the device.

Compiles the steps as one lax.scan, makes a warm-up call and prints a JSON line that describes the set-up. Then, for
each line on standard input, it makes one timed call and prints a JSON line. Compilation is in no figure.
"""

import argparse
import functools
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import dinosaur
import jax
import numpy as np

State = Any


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--truncation", type=int, required=True, choices=[21, 42, 85, 170, 340])
    parser.add_argument("--levels", type=int, required=True)
    parser.add_argument("--dt", type=float, required=True, help="seconds")
    parser.add_argument("--steps", type=int, required=True, help="in each call")
    parser.add_argument("--dtype", required=True, choices=["float32", "float64"])
    parser.add_argument("--transform", required=True, choices=["fast", "real"], help="Dinosaur's transform class")
    return parser.parse_args()


def make_grid(truncation: int, transform: str) -> Any:
    harmonics = dinosaur.spherical_harmonic
    implementation = harmonics.RealSphericalHarmonics
    if transform == "fast":
        # Its default precision, TF32, would round the inputs of matrix products to 10 bits on a GPU.
        implementation = functools.partial(
            harmonics.FastSphericalHarmonics, transform_precision="highest", base_shape_multiple=1
        )
    return getattr(harmonics.Grid, f"T{truncation}")(spherical_harmonics_impl=implementation)


def make_step(coords: Any, specs: Any, seconds: float) -> Callable[[State], State]:
    integration, second = dinosaur.time_integration, dinosaur.scales.units.s
    grid = coords.horizontal
    dt = specs.nondimensionalize(seconds * second)
    reference = np.full(coords.vertical.layers, 288.0)
    dynamics = dinosaur.primitive_equations.PrimitiveEquationsSigma(
        reference, np.zeros(grid.modal_shape), coords, specs
    )
    forcing = dinosaur.held_suarez.HeldSuarezForcingSigma(coords, specs, reference)
    tau = specs.nondimensionalize(60.0 * second)
    step: Callable[[State], State] = integration.step_with_filters(
        integration.imex_rk_sil3(integration.compose_equations([dynamics, forcing]), dt),
        [integration.exponential_step_filter(grid, dt, tau=tau, order=1.5, cutoff=0.8)],
    )
    return step


def state_at_rest(coords: Any, specs: Any, dtype: str) -> State:
    """Isothermal at 1000 hPa, with small fixed noise in the large-scale temperature."""
    grid = coords.horizontal
    _, degree = grid.modal_mesh
    zero = np.zeros(coords.modal_shape, dtype)
    noise = 0.05 * np.random.default_rng(0).standard_normal(zero.shape) * grid.mask * (degree <= 15)
    log_pressure = zero[:1].copy()
    log_pressure[0, 0, 0] = np.sqrt(4 * np.pi) * np.log(specs.nondimensionalize(1e5 * dinosaur.scales.units.Pa))
    return dinosaur.primitive_equations.State(zero, zero, noise.astype(dtype), log_pressure)


def reply(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def main() -> None:
    options = parse_arguments()
    jax.config.update("jax_enable_x64", options.dtype == "float64")
    sigma = dinosaur.sigma_coordinates.SigmaCoordinates.equidistant(options.levels, dtype=options.dtype)
    coords = dinosaur.coordinate_systems.CoordinateSystem(make_grid(options.truncation, options.transform), sigma)
    specs = dinosaur.units.SimUnits.from_si()
    step = make_step(coords, specs, options.dt)
    state = jax.device_put(state_at_rest(coords, specs, options.dtype))

    def advance(start: State) -> State:
        return jax.lax.scan(lambda carry, _: (step(carry), None), start, None, length=options.steps)[0]

    compiled = jax.jit(advance).lower(state).compile()
    state = jax.block_until_ready(compiled(state))
    reply(dinosaur=dinosaur.__version__, jax=jax.__version__, device=jax.devices()[0].device_kind)
    for _ in sys.stdin:
        start = time.perf_counter()
        state = jax.block_until_ready(compiled(state))
        seconds = time.perf_counter() - start
        if not all(np.isfinite(np.asarray(field)).all() for field in jax.tree.leaves(state)):
            sys.exit("Dinosaur's run blew up")
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        reply(seconds_per_step=seconds / options.steps, peak_memory_bytes=peak)


if __name__ == "__main__":
    main()
