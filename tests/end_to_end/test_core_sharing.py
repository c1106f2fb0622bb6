"""Threads that share their cores sleep between kernels. Each sleep is a context switch that the thread asked for."""

import os
import resource

import pytest

STEPS = 30000


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="OpenMP does not spin on one core")
def test_threads_sleep_when_other_runs_take_their_cores(apps):
    cores = sorted(os.sched_getaffinity(0))[:2]
    options = {"env": {"OMP_NUM_THREADS": "2"}, "preexec_fn": lambda: os.sched_setaffinity(0, cores)}
    grid = "grid.nx=64", "grid.ny=64"
    for _ in cores:
        apps.start("heat", "run", *grid, "time.steps=1000000000", **{**options, "env": {"OMP_NUM_THREADS": "1"}})
    before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw
    apps.run("heat", "run", *grid, f"time.steps={STEPS}", **options)
    assert resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw - before > STEPS / 10
