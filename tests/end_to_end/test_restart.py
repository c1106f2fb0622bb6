"""Restarts, and the rules that keep one run from destroying another's files."""

import shutil

import numpy as np
import pytest
from heat_runs import (
    FOREVER,
    assert_same_records,
    checkpoint_state,
    checkpoint_step,
    contents,
    finish,
    heat,
    records,
    start_heat,
    steps,
    summary,
    wait_until,
)

CASE = ("grid.nx=23", "grid.ny=17", "output.every_steps=5")
RUN = (*CASE, "output.file=out.nc")
AUTO = ("--restart", "auto")
CHECKPOINT = "out.checkpoint.h5"
UNSTABLE = ("time.dt=1e-3", "time.steps=1000")


@pytest.fixture(scope="module")
def unbroken(module_apps):
    heat(module_apps, *RUN, "time.steps=40")
    return module_apps.folder / "out.nc"


@pytest.mark.parametrize(("before", "after"), [(None, None), (3, 2), (None, 4), (4, None)])
def test_a_restart_is_bitwise_equal_on_any_ranks(apps, unbroken, before, after):
    heat(apps, *RUN, "time.steps=13", *(["parallel.mesh=[2,2]"] if before == 4 else []), ranks=before)
    heat(apps, "--restart", CHECKPOINT, "time.steps=40", ranks=after)
    assert_same_records(apps.folder / "out.nc", unbroken)
    np.testing.assert_array_equal(checkpoint_state(apps.folder / CHECKPOINT), records(unbroken)["temperature"][-1])


def test_an_older_checkpoint_doubles_no_records(apps, unbroken):
    heat(apps, *RUN, "time.steps=40", "checkpoint.every_steps=25")
    heat(apps, "--restart", f"{CHECKPOINT}.previous", "summary=s.json")
    assert summary(apps.folder / "s.json")["first_step"] == 25
    assert_same_records(apps.folder / "out.nc", unbroken)


def test_going_back_replaces_the_checkpoint_whose_records_were_dropped(apps):
    heat(apps, *RUN, "time.steps=25")
    heat(apps, "--restart", CHECKPOINT, "time.steps=40", "wall_limit=1e-9", status=3)
    change = ("time.dt=1", "restart.allow_changes=true")
    heat(apps, "--restart", f"{CHECKPOINT}.previous", *change, "time.steps=40", "output.every_steps=40", status=1)
    assert steps(apps.folder / "out.nc")[-1] == checkpoint_step(apps.folder / CHECKPOINT) == 25


def test_a_copied_folder_continues_its_own_files(apps, unbroken):
    (apps.folder / "first").mkdir()
    heat(apps, *RUN, "time.steps=13", "checkpoint.file=c.h5", cwd=apps.folder / "first")
    before = contents(apps.folder / "first")
    copy = shutil.copytree(apps.folder / "first", apps.folder / 'a "copy"')
    heat(apps, "--restart", copy / "c.h5", "time.steps=40")
    assert_same_records(copy / "out.nc", unbroken)
    assert contents(apps.folder / "first") == before


def test_checkpoints_come_by_simulated_time(apps):
    heat(apps, "kappa=1e-6", "time.dt=4", "time.steps=9", "checkpoint.every=10", "checkpoint.file=c.h5")
    assert [checkpoint_step(apps.folder / name) for name in ("c.h5.previous", "c.h5")] == [8, 9]


def test_auto_starts_resumes_and_then_touches_nothing(apps, unbroken):
    heat(apps, *RUN, "time.steps=20", *AUTO)
    heat(apps, *RUN, "time.steps=40", "summary=s.json", *AUTO)
    assert summary(apps.folder / "s.json")["first_step"] == 20
    assert_same_records(apps.folder / "out.nc", unbroken)
    before = contents(apps.folder)
    for length in (40, 30):
        assert "done" in heat(apps, *RUN, f"time.steps={length}", "summary=s.json", *AUTO).stdout
    assert "original start" in heat(apps, "--restart", CHECKPOINT, "time.steps=30", status=2).stderr
    assert contents(apps.folder) == before


def test_auto_tells_runs_without_output_apart_by_their_settings(apps):
    heat(apps, "kappa=1", "time.steps=10", *AUTO)
    heat(apps, "kappa=2", "time.steps=20", *AUTO)
    heat(apps, "kappa=1", "time.steps=30", "summary=s.json", *AUTO)
    assert summary(apps.folder / "s.json")["first_step"] == 10
    assert sorted(map(checkpoint_step, apps.folder.glob("millrace-heat-*.checkpoint.h5"))) == [20, 30]


def test_changed_physics_needs_permission_and_keeps_the_time(apps):
    heat(apps, *RUN, "time.dt=2e-4", "time.steps=10")
    before = contents(apps.folder)
    change = ("--restart", CHECKPOINT, "time.dt=1e-4", "precision=double", "time.duration=3e-3")
    message = heat(apps, *change, status=2).stderr
    assert all(word in message for word in ("time.dt", "precision", "single", "double", "restart.allow_changes"))
    assert "temperature" in heat(apps, *change, "grid.nx=9", "restart.allow_changes=true", status=2).stderr
    assert contents(apps.folder) == before
    heat(apps, *change, "restart.allow_changes=true")
    np.testing.assert_allclose(records(apps.folder / "out.nc")["time"], [0, 1e-3, 2e-3, 2.5e-3, 3e-3], rtol=1e-14)
    assert checkpoint_state(apps.folder / CHECKPOINT).dtype == np.float64


def test_a_new_output_starts_with_the_restart_state(apps, unbroken):
    heat(apps, *RUN, "time.steps=13")
    before = contents(apps.folder)
    heat(apps, "--restart", CHECKPOINT, "time.steps=40", "output.file=more.nc")
    assert steps(apps.folder / "more.nc") == [13, 15, 20, 25, 30, 35, 40]
    np.testing.assert_array_equal(
        records(apps.folder / "more.nc")["temperature"][1:], records(unbroken)["temperature"][3:]
    )
    assert before.items() <= contents(apps.folder).items()


def test_a_restart_leaves_the_files_of_another_run_alone(apps):
    heat(apps, *RUN, "time.steps=10", "overwrite=true")
    heat(apps, *CASE, "time.steps=10", "output.file=other.nc")
    before = contents(apps.folder)
    for setting in ("output.file=other.nc", "checkpoint.file=other.checkpoint.h5"):
        assert "another run" in heat(apps, "--restart", CHECKPOINT, "time.steps=20", setting, status=2).stderr
    assert contents(apps.folder) == before


def flip_a_bit_of_the_state(path):
    data = bytearray(path.read_bytes())
    data[data.index(checkpoint_state(path).tobytes()[:64]) + 9] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        flip_a_bit_of_the_state,
        lambda path: path.write_bytes(path.read_bytes()[:3000]),
        lambda path: path.write_text("not a checkpoint"),
        lambda path: shutil.copy(path.with_name("out.nc"), path),
    ],
    ids=["bit", "truncated", "text", "output"],
)
def test_a_damaged_checkpoint_is_refused_or_gives_way_to_the_previous(apps, unbroken, damage):
    heat(apps, *RUN, "time.steps=30", "checkpoint.every_steps=17")
    damage(apps.folder / CHECKPOINT)
    before = contents(apps.folder)
    assert CHECKPOINT in heat(apps, "--restart", CHECKPOINT, status=2).stderr
    assert contents(apps.folder) == before
    assert "falling back" in heat(apps, *RUN, "time.steps=40", *AUTO).stderr
    assert_same_records(apps.folder / "out.nc", unbroken)


def test_a_new_run_replaces_nothing_unasked(apps):
    heat(apps, *RUN, "time.steps=10")
    before = contents(apps.folder)
    assert "--restart auto" in heat(apps, *RUN, status=2).stderr
    assert CHECKPOINT in heat(apps, f"checkpoint.file={CHECKPOINT}", status=2).stderr
    assert contents(apps.folder) == before

    (apps.folder / CHECKPOINT).rename(apps.folder / "moved")
    assert "no checkpoint" in heat(apps, *RUN, *AUTO, status=2).stderr
    (apps.folder / "moved").rename(apps.folder / CHECKPOINT)

    # The default checkpoint of a finished run is in nobody's way; that of a stopped run is.
    (apps.folder / "out.nc").unlink()
    heat(apps, *RUN, "wall_limit=1e-6", status=3)
    (apps.folder / "out.nc").unlink()
    assert CHECKPOINT in heat(apps, *RUN, status=2).stderr


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_blow_up_keeps_good_records_and_the_last_good_checkpoint(apps, ranks):
    heat(apps, "time.steps=1", "summary=s.json")
    old = (apps.folder / "s.json").read_text()
    message = heat(apps, *RUN, *UNSTABLE, "checkpoint.every_steps=5", "summary=s.json", ranks=ranks, status=1).stderr
    last = checkpoint_step(apps.folder / CHECKPOINT)
    assert message.count(f"blown up by step {last + 5}") == 1
    assert steps(apps.folder / "out.nc") == list(range(0, last + 1, 5))
    assert np.abs(records(apps.folder / "out.nc")["temperature"]).max() <= 2
    assert (apps.folder / "s.json").read_text() == old


def test_overwrite_replaces_the_output_only_with_that_of_a_sound_run(apps, unbroken):
    heat(apps, *RUN, "kappa=3", "time.steps=10")
    before = contents(apps.folder)
    assert "out.nc.partial" in heat(apps, *RUN, *UNSTABLE, "overwrite=true", status=1).stderr
    assert before.items() <= contents(apps.folder).items()
    assert steps(apps.folder / "out.nc.partial")[:2] == [0, 5]
    heat(apps, *RUN, "time.steps=40", "overwrite=true")
    assert_same_records(apps.folder / "out.nc", unbroken)
    assert not (apps.folder / "out.nc.partial").exists()


@pytest.mark.parametrize("named", [(), (f"checkpoint.file={CHECKPOINT}",)])
def test_a_failed_overwrite_leaves_the_old_run_its_checkpoint(apps, unbroken, named):
    heat(apps, *RUN, *named, "time.steps=10")
    before = contents(apps.folder)
    again = (*RUN, *named, "checkpoint.every_steps=2", "overwrite=true")
    assert f"{CHECKPOINT}.partial" in heat(apps, *again, *UNSTABLE, status=1).stderr
    assert before.items() <= contents(apps.folder).items()
    last, earlier = (checkpoint_step(apps.folder / f"{CHECKPOINT}.partial{end}") for end in ("", ".previous"))
    assert last == earlier + 2
    heat(apps, "--restart", CHECKPOINT, "time.steps=40")
    assert_same_records(apps.folder / "out.nc", unbroken)

    heat(apps, *again, "time.steps=7")
    assert checkpoint_step(apps.folder / CHECKPOINT) == 7
    assert not list(apps.folder.glob("*.partial*"))


def test_the_old_checkpoint_also_stays_if_the_new_run_was_killed_before_it_failed(apps):
    heat(apps, *RUN, "time.steps=10")
    before = contents(apps.folder)
    endless = ("time.dt=1e-9", FOREVER, "output.every_steps=1000", "checkpoint.every_steps=1000", "overwrite=true")
    process = start_heat(apps, *RUN, *endless)
    wait_until((apps.folder / f"{CHECKPOINT}.partial").exists, process)
    process.kill()
    process.communicate()
    heat(apps, "--restart", f"{CHECKPOINT}.partial", "time.dt=1", "restart.allow_changes=true", status=1)
    assert before.items() <= contents(apps.folder).items()


def test_a_second_run_aimed_at_the_same_file_is_refused(apps):
    settings = ("output.file=out.nc", "output.every_steps=100000", FOREVER)
    first = start_heat(apps, *settings)
    wait_until((apps.folder / "out.nc").exists, first)
    assert f"process {first.pid}" in heat(apps, *settings, "checkpoint.file=c.h5", "overwrite=true", status=2).stderr
    first.terminate()
    finish(first, 3)
    assert steps(apps.folder / "out.nc") == list(range(0, checkpoint_step(apps.folder / CHECKPOINT) + 1, 100000))
