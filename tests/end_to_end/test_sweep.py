"""millrace-sweep, and the pictures of its table."""

import csv
import signal
import sys
import time
from pathlib import Path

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


@pytest.mark.parametrize(("number", "wrapper"), [(signal.SIGTERM, ()), (signal.SIGHUP, ("sh", "-c", '"$@"; :', "sh"))])
def test_a_signal_stops_the_app_and_no_later_sweep_loses_the_rows(apps, number, wrapper):
    script = (
        "import os, sys, time\n"
        "if sys.argv[1] == 'n=3': print(os.getpid(), file=open('pid', 'w'), flush=True); time.sleep(100)\n"
        "print('{}', file=open(sys.argv[2][8:], 'w'))"
    )
    app = ("--", *wrapper, sys.executable, "-c", script)
    sweep = apps.start("sweep", "-o", "t.csv", "--vary", "n", "1", "2", "3", "4", *app)
    pid = apps.folder / "pid"
    while not (pid.exists() and pid.read_text()):
        assert sweep.poll() is None
        time.sleep(0.02)
    sweep.send_signal(number)
    assert "t.csv.partial" in sweep.communicate(timeout=30)[1] and sweep.returncode == 1
    stat = Path("/proc", pid.read_text().strip(), "stat")
    assert not stat.exists() or ") Z" in stat.read_text()

    apps.run("sweep", "-o", "t.csv", "--vary", "kapa", "1", *HEAT, status=2)
    apps.run("sweep", "-o", "t.csv", "--vary", "n", "7", *app)
    assert [row["n"] for row in rows_in(apps.folder / "t.csv.partial")] == ["1", "2"]
    assert sorted(path.name for path in apps.folder.iterdir()) == ["pid", "t.csv", "t.csv.partial"]


def test_negative_numbers_are_values(apps):
    app = ("--", sys.executable, "-c", "import sys; print('{}', file=open(sys.argv[-1][8:], 'w'))")
    apps.run("sweep", "--vary", "a", "-7.292e-5", "-.5", "--with", "b", "1", "-1E3", "-o", "t.csv", *app)
    assert [(row["a"], row["b"]) for row in rows_in(apps.folder / "t.csv")] == [("-7.292e-5", "1"), ("-.5", "-1E3")]


def test_only_a_table_that_is_no_input_is_replaced(apps):
    (apps.folder / "t.csv").write_text("x,y\n1,2\n")
    sweep = ("sweep", "-o", "t.csv", "--overwrite", "--vary", "kappa", "1", *HEAT)
    assert "no table of a sweep" in apps.run(*sweep, status=2).stderr
    (apps.folder / "t.csv").write_text(SAMPLE)
    (apps.folder / "c.toml").write_text('input = "t.csv"')
    for word in ('models=["a","t.csv"]', "c.toml"):
        assert "a file of the runs" in apps.run(*sweep, word, status=2).stderr
    assert (apps.folder / "t.csv").read_text() == SAMPLE


@pytest.mark.parametrize("name", ["t.svg", "t.png", "t.pdf"])
def test_only_a_picture_is_replaced_by_one(apps, name):
    (apps.folder / "t.csv").write_text(SAMPLE)
    (apps.folder / name).write_text("%PDF-1.5 a thesis")
    assert "choose another name" in apps.run("plot", "sweep", "t.csv", "-o", name, status=2).stderr
    assert (apps.folder / name).read_text() == "%PDF-1.5 a thesis"
    (apps.folder / name).unlink()
    for _ in range(2):
        apps.run("plot", "sweep", "t.csv", "-o", name)


def test_a_table_in_another_encoding_needs_its_name(apps):
    (apps.folder / "t.csv").write_text(SAMPLE.replace("grid.nx", "größe"), encoding="cp1252")
    assert "t.csv:2:" in apps.run("plot", "sweep", "t.csv", "-o", "t.svg", status=2).stderr
    apps.run("plot", "sweep", "t.csv", "--x=größe", "--encoding=cp1252", "-o", "t.svg")
    assert "größe" in (apps.folder / "t.svg").read_text()


@pytest.mark.parametrize(
    "words", [("sweep", "--help"), ("plot", "--version"), ("sweep", "-o", "t.csv", "--vary", "kappa", "1", *HEAT)]
)
def test_a_failed_write_to_standard_output_is_status_1(apps, words):
    with open("/dev/full", "w") as full:
        assert "standard output" in apps.run(*words, stdout=full, status=1).stderr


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
