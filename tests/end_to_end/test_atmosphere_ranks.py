"""The atmosphere gives one rank's answer on any mesh."""

import json

import netCDF4
import numpy as np
import pytest

# 10 pairs of latitudes, 14 wavenumbers and 5 layers: three and four ranks divide none of them.
PRIMITIVE = ["grid.truncation=13", "grid.levels=5", "initial.state=baroclinic_wave", "forcing.kind=held_suarez"]
SHALLOW = ["equations=shallow_water", "grid.truncation=21", "dynamics.integrator=leapfrog"]
A_DAY = ["precision=double", "time.duration=1 day", "output.every=12 h"]


def assert_same(folder, name, other):
    with netCDF4.Dataset(folder / name) as got, netCDF4.Dataset(folder / other) as wanted:
        assert list(got.variables) == list(wanted.variables)
        for field, variable in wanted.variables.items():
            values = np.asarray(variable[:])
            np.testing.assert_allclose(got[field][:], values, rtol=0, atol=1e-9 * np.abs(values).max(), err_msg=field)


@pytest.mark.parametrize(
    ("keys", "mesh"),
    [
        *((PRIMITIVE, mesh) for mesh in [(2, 1), (1, 2), (3, 1), (1, 3), (2, 2), (4, 1)]),
        ([*PRIMITIVE, "transform.method=staged", "parallel.route=staged"], (2, 2)),
        (["grid.truncation=42", "grid.levels=2", "transform.method=tiled", "parallel.route=staged"], (2, 1)),
        ([*PRIMITIVE, "parallel.route=direct"], (3, 1)),
        *((SHALLOW, mesh) for mesh in [(2, 1), (3, 1)]),
    ],
)
def test_meshes(apps, keys, mesh):
    apps.run("atmos", "run", *keys, *A_DAY, "output.file=one.nc")
    shape = f"parallel.mesh={list(mesh)}"
    apps.run("atmos", "run", *keys, *A_DAY, shape, "output.file=many.nc", ranks=mesh[0] * mesh[1])
    assert_same(apps.folder, "many.nc", "one.nc")


@pytest.mark.parametrize(
    ("keys", "ranks"), [(PRIMITIVE, 13), (["grid.truncation=21", "grid.levels=8", "forcing.kind=held_suarez"], 64)]
)
def test_more_ranks_than_latitudes(apps, keys, ranks):
    short = [*keys, "precision=double", "time.steps=3"]
    apps.run("atmos", "run", *short, "output.file=one.nc")
    apps.run("atmos", "run", *short, "output.file=many.nc", ranks=ranks, timeout=280)
    assert_same(apps.folder, "many.nc", "one.nc")


def test_a_chain_of_jobs_on_different_meshes(apps):
    keys = [*PRIMITIVE, "dynamics.integrator=leapfrog", "precision=double", "output.every_steps=4"]
    apps.run("atmos", "run", *keys, "time.steps=16", "output.file=one.nc")
    for steps, ranks, mesh in [
        (3, 4, ["parallel.mesh=[2,2]"]),
        (9, 3, []),
        (12, None, []),
        (16, 2, ["parallel.mesh=[1,2]"]),
    ]:
        apps.run(
            "atmos",
            "run",
            *keys,
            *mesh,
            f"time.steps={steps}",
            "output.file=chain.nc",
            "--restart",
            "auto",
            ranks=ranks,
        )
    assert_same(apps.folder, "chain.nc", "one.nc")


def test_an_impossible_mesh_gets_the_possible_ones_once(apps):
    result = apps.run("atmos", "run", "grid.levels=2", "parallel.mesh=[1,4]", ranks=4, status=2)
    assert result.stderr.count("possible meshes: [4,1], [2,2]") == 1


@pytest.mark.usefixtures("without_asan")
def test_memory_per_rank_falls(apps):
    def peak(ranks):
        keys = ["grid.truncation=106", "grid.levels=24", "precision=double", "time.steps=1", "output.file=out.nc"]
        apps.run("atmos", "run", *keys, "overwrite=true", "summary=summary.json", ranks=ranks)
        return json.loads((apps.folder / "summary.json").read_text())["peak_memory_bytes"]

    # Half, but for what libraries take and for messages.
    assert peak(4) < 0.75 * peak(2)
