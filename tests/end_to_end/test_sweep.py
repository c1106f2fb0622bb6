"""millrace-sweep, and the pictures of its table."""

import csv
import sys

import pytest

HEAT = ("--", "millrace-heat", "run", "time.steps=3")
# A table of format version 1.
SAMPLE = """# millrace sweep 1
ranks,grid.nx,repeat,status,elapsed_seconds,seconds_per_step
1,64,1,0,1,0.008
2,128,1,0,1,0.010
4,256,1,0,1,0.016
8,512,1,1,1,
"""


def rows_in(path):
    title, *lines = path.read_text().splitlines()
    assert title == "# millrace sweep 1"
    return list(csv.DictReader(lines))


def test_keys_vary_apart_or_together_and_reach_the_app(apps):
    keys = ("--vary", "threads", "1", "2", "--with", "time.steps", "3", "5", "--vary", "precision", "single", "double")
    apps.run("sweep", "-o", "t.csv", *keys, "--", "millrace-heat", "run", "output.file={scratch}/out.nc")
    found = [(row["threads"], row["steps"], row["precision"]) for row in rows_in(apps.folder / "t.csv")]
    assert found == [("1", "3", "single"), ("1", "3", "double"), ("2", "5", "single"), ("2", "5", "double")]
    assert [path.name for path in apps.folder.iterdir()] == ["t.csv"]
    apps.run("plot", "sweep", "t.csv", "-o", "t.svg")
    assert "precision=double" in (apps.folder / "t.svg").read_text()


def test_ranks_go_to_the_launcher_and_repeats_come_in_turn(apps):
    launcher = (
        f"{sys.executable} -c \"import os, sys; os.execv(sys.argv[2], sys.argv[2:] + ['time.steps=' + sys.argv[1]])\""
    )
    apps.run("sweep", "-o", "t.csv", "--vary", "ranks", "4", "6", "--repeats=2", f"--launcher={launcher}", *HEAT[:-1])
    rows = rows_in(apps.folder / "t.csv")
    assert [(row["steps"], row["repeat"]) for row in rows] == [("4", "1"), ("6", "1"), ("4", "2"), ("6", "2")]


def test_a_failed_run_has_a_row_and_replaces_no_table(apps):
    sweep = ("sweep", "-o", "t.csv", "--vary", "kappa", "1", "=1+1")
    assert "kappa" in apps.run(*sweep, *HEAT, status=1).stderr
    assert [(row["kappa"], row["status"]) for row in rows_in(apps.folder / "t.csv")] == [("1", "0"), (" =1+1", "2")]
    before = (apps.folder / "t.csv").read_text()
    assert "--overwrite" in apps.run(*sweep, *HEAT, status=2).stderr
    apps.run(*sweep, "--overwrite", *HEAT, status=1)
    assert (apps.folder / "t.csv").read_text() == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--vary", "kappa", *HEAT), "its values"),
        (("--vary", "ranks", "0", *HEAT), "positive whole"),
        (("--vary", "kappa", "1", "2", "--with", "seed", "1", *HEAT), "as many values"),
        (("--vary", "time.steps", "1", *HEAT), "take it out"),
        (("--vary", "kappa", "1", "--repeats=1000000", *HEAT), "at most"),
        (("--vary", "kappa", "1", "--", "millrace-absent", "run"), "cannot find"),
        (("--vary", "kapa", "1", *HEAT), "unknown key"),
    ],
)
def test_bad_input_is_refused(apps, words, message):
    assert message in apps.run("sweep", "-o", "t.csv", *words, status=2).stderr
    assert not list(apps.folder.iterdir())


def test_scaling_is_computed_from_a_table_as_a_spreadsheet_saves_it(apps, source, monkeypatch):
    monkeypatch.syspath_prepend(source / "apps/plot")
    from millrace_plot.sweep import read_table, speed_ups

    saved = "\ufeff" + SAMPLE.replace(",", ";").replace("0.0", "0,0").replace("\n", "\r\n\r\n")
    for text in (SAMPLE, saved):
        (apps.folder / "t.csv").write_text(text)
        curve = read_table(apps.folder / "t.csv").curves("ranks", "seconds_per_step")[""]
        assert speed_ups(curve, is_rate=False, weak=False) == {"1": [1], "2": [0.8], "4": [0.5]}
        assert speed_ups(curve, is_rate=False, weak=True) == {"1": [1], "2": [1.6], "4": [2]}
    apps.run("plot", "scaling", "t.csv", "--weak", "-o", "t.svg")
    assert "weak scaling of seconds_per_step" in (apps.folder / "t.svg").read_text()
    assert "no column" in apps.run("plot", "scaling", "t.csv", "--y", "speed", "-o", "t.svg", status=2).stderr
