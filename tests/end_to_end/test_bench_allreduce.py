"""millrace-bench allreduce, which fails by itself if any sum is wrong."""

import json

import pytest

ALGORITHMS = {"mpi", "auto", "hierarchical", "resident"}
ON_A_GPU = {"device_mpi", "device_hierarchical", "nccl"}


def rows_of(apps, *arguments, ranks):
    apps.run("bench", "allreduce", "repeats=2", "summary=summary.json", *arguments, ranks=ranks)
    return json.loads((apps.folder / "summary.json").read_text())["rows"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_each_size_has_a_row_for_each_algorithm(apps, ranks):
    rows = rows_of(apps, "sizes=[8,65536]", ranks=ranks)
    found = {(row["bytes"], row["algorithm"]) for row in rows if row["algorithm"] not in ON_A_GPU}
    assert found == {(size, algorithm) for size in (8, 65536) for algorithm in ALGORITHMS}
    assert all(row["seconds"] > 0 for row in rows)


@pytest.mark.parametrize("table", ["", "parallel."])
def test_groups_and_channels_shape_the_ring(apps, table):
    rows = rows_of(apps, "sizes=[4800]", f"{table}groups=[7,3,5]", f"{table}channels=2", "precision=double", ranks=3)
    (row,) = [row for row in rows if row["algorithm"] == "hierarchical"]
    assert (row["steps"], row["bytes_moved"], row["reductions"]) == (4, 4 * 4800 * 2 // 3, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["groups=[0]"], "each of the 2 ranks"),
        (["sizes=[12]"], "multiple of 8"),
        (["channels=65"], "channels"),
        (["parallel.groups=[0,1,1]"], "each of the 2 ranks"),
        (["parallel.algorithm=mpi", "parallel.channels=2"], "parallel.algorithm is mpi"),
        (["parallel.algorithm=mpi", "parallel.groups=[0,1]"], "parallel.algorithm is mpi"),
    ],
)
def test_bad_settings_are_reported_once(apps, arguments, message):
    stderr = apps.run("bench", "allreduce", *arguments, ranks=2, status=2).stderr
    assert message in stderr
    assert stderr.count("error:") == 1
