"""millrace-bench allreduce, which fails by itself if any sum is wrong."""

import json

import pytest

ALGORITHMS = {"mpi", "auto", "hierarchical", "resident"}


def rows_of(apps, *arguments, ranks):
    apps.run("bench", "allreduce", "repeats=2", "summary=summary.json", *arguments, ranks=ranks)
    return json.loads((apps.folder / "summary.json").read_text())["rows"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_each_size_has_a_row_for_each_algorithm(apps, ranks):
    rows = rows_of(apps, "sizes=[8,65536]", ranks=ranks)
    found = {(row["bytes"], row["algorithm"]) for row in rows if row["algorithm"] != "nccl"}
    assert found == {(size, algorithm) for size in (8, 65536) for algorithm in ALGORITHMS}
    assert all(row["seconds"] > 0 for row in rows)


def test_groups_and_channels_shape_the_ring(apps):
    rows = rows_of(apps, "sizes=[4800]", "groups=[7,3,5]", "channels=2", "precision=double", ranks=3)
    (row,) = [row for row in rows if row["algorithm"] == "hierarchical"]
    assert (row["steps"], row["bytes_moved"], row["reductions"]) == (4, 4 * 4800 * 2 // 3, 4)


@pytest.mark.parametrize(
    ("argument", "message"),
    [("groups=[0]", "each of the 2 ranks"), ("sizes=[12]", "multiple of 8"), ("channels=65", "channels")],
)
def test_bad_settings_are_reported_once(apps, argument, message):
    stderr = apps.run("bench", "allreduce", argument, ranks=2, status=2).stderr
    assert message in stderr
    assert stderr.count("error:") == 1
