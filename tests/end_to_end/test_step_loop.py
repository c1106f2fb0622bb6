"""What the driver's loop costs a step."""

import re

import pytest


@pytest.mark.usefixtures("without_asan")
def test_the_loop_allocates_nothing_per_step(apps, preload):
    if "CUDA" in apps.run("atmos", "--version").stdout:
        pytest.skip("Kokkos's CUDA launches build strings")

    def allocations(steps):
        settings = ("grid.truncation=10", "grid.levels=2", f"time.steps={steps}", f"output.file={steps}.nc")
        result = apps.run("atmos", "run", *settings, env={"OMP_NUM_THREADS": "1", **preload("count_allocations.c")})
        return int(re.search(r"allocations: (\d+)", result.stderr)[1])

    short, long = allocations(100), allocations(10100)
    assert short > 1000, "allocations are not being counted"
    # Progress lines and commits allocate a little, by the clock. One for each check of the state would make 417.
    assert long - short < 300
