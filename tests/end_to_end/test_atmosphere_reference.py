"""The atmosphere against runs of Dinosaur 1.4.0 in float64."""

import netCDF4
import numpy as np
import pytest

# Thirty times what a separate float64 program differs by, and a thousandth of the smallest known mistake.
DOUBLE = {
    "u": 1e-7,
    "v": 1e-7,
    "temperature": 1e-7,
    "surface_pressure": 1e-4,
    "depth": 1e-6,
    "surface_geopotential": 1e-8,
}
# Dinosaur's own float32 runs differ by 1e-4 m/s, 1e-4 K and 0.8 Pa.
SINGLE = {"u": 5e-4, "v": 5e-4, "temperature": 5e-4, "surface_pressure": 0.8, "surface_geopotential": 1e-2}

WAVE = ["initial.state=baroclinic_wave", "grid.truncation=21", "grid.levels=8"]
RUNS = {
    "jw_t21l8": [*WAVE, "time.dt=1800"],
    "jw_t21l8_leapfrog": [*WAVE, "time.dt=1200", "dynamics.integrator=leapfrog"],
    "held_suarez_t21l8": ["forcing.kind=held_suarez", "time.dt=1800"],
    "galewsky_t42": ["equations=shallow_water", "initial.state=galewsky", "grid.truncation=42", "time.dt=600"],
    "jw_t42l26_day9": ["initial.state=baroclinic_wave", "grid.truncation=42", "grid.levels=26", "time.dt=1200"],
}


def compare(apps, shared, name, extra, tolerances, from_file=False, ranks=None, last_step=np.inf):
    path = shared / "reference/atmosphere" / f"{name}.nc"
    keys = RUNS[name]
    if from_file or name.startswith("held_suarez"):
        keys = [key for key in keys if not key.startswith(("initial.", "grid.", "equations"))] + [
            f"initial.file={path}"
        ]
    with netCDF4.Dataset(path) as reference:
        steps = [int(step) for step in reference["step"][:] if step <= last_step]
        # One run for the stored steps near the start, and one for the late ones.
        for index, group in enumerate(([s for s in steps if s <= 2], [s for s in steps if s > 2])):
            if not group:
                continue
            output = apps.folder / f"{index}.nc"
            timing = [f"time.steps={max(group)}", f"output.every_steps={np.gcd.reduce(group)}"]
            apps.run("atmos", "run", *keys, "fixer.mass=false", *extra, *timing, f"output.file={output}", ranks=ranks)
            with netCDF4.Dataset(output) as ours:
                check_records(ours, reference, group, tolerances)


def check_records(ours, reference, steps, tolerances):
    for axis in {"lat", "lon", "sigma"} & set(reference.variables):
        np.testing.assert_allclose(ours[axis][:], reference[axis][:], rtol=0, atol=1e-12)
    fields = set(DOUBLE) & set(reference.variables)
    assert len(fields) >= 2
    for field in fields:
        assert ours[field].dimensions == reference[field].dimensions
        for step in steps:
            got, wanted = (
                file[field][list(file["step"][:]).index(step)] if "time" in file[field].dimensions else file[field][:]
                for file in (ours, reference)
            )
            assert np.abs(np.asarray(got) - np.asarray(wanted)).max() <= tolerances[field], f"{field} at step {step}"


@pytest.mark.parametrize("name", RUNS)
def test_double_precision(apps, shared, name):
    compare(apps, shared, name, ["precision=double"], DOUBLE)


@pytest.mark.parametrize("name", ["jw_t21l8", "jw_t21l8_leapfrog", "galewsky_t42"])
def test_start_from_the_file_with_the_gpu_algorithm(apps, shared, name):
    compare(apps, shared, name, ["precision=double", "transform.method=tiled"], DOUBLE, from_file=True)


@pytest.mark.parametrize("method", ["auto", "staged", "tiled"])
@pytest.mark.parametrize("name", ["jw_t21l8", "held_suarez_t21l8"])
def test_single_precision(apps, shared, name, method):
    compare(apps, shared, name, ["precision=single", f"transform.method={method}"], SINGLE)


@pytest.mark.parametrize("method", ["auto", "staged"])
def test_four_ranks(apps, shared, method):
    keys = ["precision=double", "parallel.mesh=[2,2]", f"transform.method={method}"]
    compare(apps, shared, "held_suarez_t21l8", keys, DOUBLE, ranks=4)
