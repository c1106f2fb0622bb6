"""The CUDA build's atmosphere in steps that it divides."""

import pytest
from atmosphere_runs import assert_same_files, load
from cuda_runs import needs_simulator
from moist_runs import run
from test_atmosphere_steps import SHORTENED, storm
from work_order import read_order


@pytest.mark.parametrize("more", [["forcing.kind=frierson", "initial.humidity=0.003"], ["ensemble.members=2"]], ids=str)
def test_divided_steps_and_their_restart_as_with_openmp(apps, openmp, more):
    keys = [*storm(apps), *more, "precision=double", "statistics.every=2 h", "output.every=2 h"]
    chain = ["atmos", "run", *keys, "output.file=a.nc", "statistics.file=a_means.nc", "--restart", "auto"]
    assert SHORTENED in apps.run(*chain, "time.steps=2").stderr
    apps.run(*chain, "time.steps=6")
    run(openmp, "b", *keys, "time.steps=6", "statistics.file=b_means.nc")
    for file in ("", "_means"):
        assert_same_files(load(apps, f"a{file}.nc"), load(apps, f"b{file}.nc"), 1e-9)


def test_a_graph_is_recorded_anew_when_the_parts_change(apps, openmp):
    keys = [*storm(apps), "forcing.sigma_b=0", "forcing.k_f=2e-4", "precision=double", "time.steps=27"]
    found = run(apps, "a", *keys, "summary=summary.json")
    assert '"divided_steps": 24' in (apps.folder / "summary.json").read_text()
    assert_same_files(found, run(openmp, "b", *keys), 1e-9)


@needs_simulator
def test_the_parts_of_a_step_do_not_wait_for_the_host(apps):
    def waits(name, *keys):
        apps.run("atmos", "run", *storm(apps), "time.steps=3", *keys, simulator=["--order", name])
        (file,) = (apps.folder / name).iterdir()
        stages = [piece for piece in read_order(file) if piece.kind == "kernel" and "Stage" in piece.name]
        return len(stages), stages[-1].waits - stages[0].waits

    (divided_stages, divided), (whole_stages, whole) = waits("divided"), waits("whole", "time.chosen_dt=0")
    assert divided_stages > whole_stages
    assert divided <= whole
