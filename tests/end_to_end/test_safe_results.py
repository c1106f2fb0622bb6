"""No command harms another run's results, and --restart auto does what its command says."""

import json
import os
import shutil
import signal

import h5py
import pytest
from heat_runs import FOREVER, checkpoint_step, finish, heat, start_heat, steps, wait_until
from md_runs import DIAMOND, MODEL, md, summary_of, table
from run_families import FAMILIES, Atmosphere, files_in

ATMOS = ("atmos", "run", *Atmosphere.physics)
FIT = ("nnp", "fit", "data.train=morse", "optimizer.steps=5")
AUTO = ("--restart", "auto")


@pytest.fixture(params=FAMILIES, ids=lambda family: family.__name__)
def family(request, apps):
    """A run of four steps in the folder a."""
    runs = request.param(apps)
    runs.prepare(apps.folder / "a")
    runs.start(apps.folder / "a", "run", 4)
    return runs


def test_a_checkpoint_copied_to_another_folder_writes_there(apps, family):
    a, trial = apps.folder / "a", apps.folder / "a/trial"
    trial.mkdir()
    shutil.copy(a / family.checkpoint("run"), trial)
    family.resume(a / family.checkpoint("run"), 12)
    before = files_in(a)
    family.resume(trial / family.checkpoint("run"), 6)
    assert {path: files_in(a)[path] for path in before if trial not in path.parents} == {
        path: data for path, data in before.items() if trial not in path.parents
    }
    assert (trial / family.main("run")).exists() and checkpoint_step(trial / family.checkpoint("run")) == 6


def test_a_checkpoint_put_among_strangers_replaces_none_of_them(apps, family):
    other = apps.folder / "other"
    other.mkdir()
    shutil.copy(apps.folder / "a" / family.checkpoint("run"), other)
    for result in family.results("run"):
        stranger = other / os.path.basename(result)
        if (apps.folder / "a" / result).is_dir():
            stranger.mkdir(exist_ok=True)
            stranger /= "loss.out"
        stranger.write_text("another's")
        assert "overwrite=true" in family.resume(other / family.checkpoint("run"), 6, status=2).stderr
        assert stranger.read_text() == "another's"
        stranger.unlink()


@pytest.mark.parametrize("copy", [shutil.copy2, os.link])
@pytest.mark.parametrize("automatic", [False, True])
def test_a_copied_folder_goes_on_by_itself(apps, family, copy, automatic):
    a, b = apps.folder / "a", apps.folder / "b"
    shutil.copytree(a, b, copy_function=copy)
    before = files_in(a)
    result = family.start(b, "run", 8, *AUTO) if automatic else family.resume(b / family.checkpoint("run"), 8)
    assert "at step 4 of 8" in result.stderr and "starting" not in result.stderr
    assert files_in(a) == before
    family.resume(a / family.checkpoint("run"), 8)
    assert family.history(b, "run") == family.history(a, "run")


@pytest.mark.parametrize("automatic", [False, True])
def test_a_moved_folder_goes_on(apps, family, automatic):
    b = (apps.folder / "a").rename(apps.folder / "b")
    result = family.start(b, "run", 8, *AUTO) if automatic else family.resume(b / family.checkpoint("run"), 8)
    assert "at step 4 of 8" in result.stderr and "note" not in result.stderr.replace("note: the training", "")
    assert [path.name for path in apps.folder.iterdir()] == ["b"]


@pytest.mark.parametrize("automatic", [False, True])
def test_a_moved_run_without_output_goes_on(apps, automatic):
    a = apps.folder / "a"
    (a / "in").mkdir(parents=True)
    shutil.copy(MODEL, a), shutil.copy(DIAMOND, a / "in")
    keys = ("model=nep.txt", "structure=in/diamond.xyz", *AUTO)
    md(apps, *keys, "time.steps=2", cwd=a)
    b = a.rename(apps.folder / "b")
    again = keys if automatic else ("--restart", *b.glob("*.h5"))
    assert "at step 2 of 4" in md(apps, *again, "time.steps=4", cwd=b).stderr


@pytest.mark.parametrize("source", ["saved.h5", None])
def test_a_branch_leaves_the_control_whole(apps, family, source):
    a = apps.folder / "a"
    control = a / family.checkpoint("run")
    shutil.copy(control, a / "saved.h5")
    family.resume(control, 10)
    before = files_in(a)
    branch = family.resume(a / source if source else control, 12, f"{family.main_key}={a / family.main('warm')}")
    assert "for this branch" in branch.stderr
    assert files_in(a).items() > before.items()
    after = files_in(a)
    family.resume(control, 14)
    assert all(files_in(a)[path] == data for path, data in after.items() if path not in before)


def test_a_branch_that_is_done_again_aims_at_the_same_files(apps, family):
    a = apps.folder / "a"
    before = files_in(a)
    branch = (a / family.checkpoint("run"), 8, f"{family.main_key}={a / family.main('warm')}")
    family.resume(*branch)
    names = files_in(a).keys()
    assert f"{family.main('warm')} exists and belongs to" in family.resume(*branch, status=2).stderr
    family.resume(*branch, "overwrite=true")
    assert files_in(a).items() > before.items()
    assert {path for path in files_in(a) if path.suffix != ".previous"} == {p for p in names if p.suffix != ".previous"}


def test_a_branch_does_not_cut_what_an_earlier_one_left_behind(apps):
    apps.run(*ATMOS, "time.steps=2", "output.file=spin.nc", "statistics.series=series.nc", "statistics.every=1200")
    branch = ("atmos", "run", "--restart", "spin.checkpoint.h5", "output.file=warm.nc")
    apps.run(*branch, "time.steps=8")
    for name in ("warm.nc", "warm.checkpoint.h5"):
        (apps.folder / name).unlink()
    before = files_in(apps.folder)
    assert "warm.series.nc" in apps.run(*branch, "time.steps=4", status=2).stderr
    assert files_in(apps.folder) == before


def test_the_means_of_an_experiment_hold_none_of_the_controls_samples(apps):
    apps.run(*ATMOS, "time.steps=4", "output.file=spin.nc", "statistics.file=means.nc", "statistics.every=1200")
    change = ("forcing.t_max=330", "restart.allow_changes=true")
    apps.run("atmos", "run", "--restart", "spin.checkpoint.h5", "output.file=warm.nc", *change, "time.steps=6")
    with h5py.File(apps.folder / "warm.means.nc") as file:
        assert file["time_bnds"][:].tolist() == [[4 * 1200, 6 * 1200]]

    keys = (f"model={MODEL}", f"structure={DIAMOND}", "ensemble=nvt", "temperature=300", "analysis.every_steps=1")
    md(apps, *keys, "time.steps=4", "output.thermo=cold.csv", "output.rdf=rdf.csv")
    change = ("temperature=3000", "restart.allow_changes=true", "output.thermo=hot.csv")
    assert summary_of(apps, "--restart", "cold.csv.checkpoint.h5", *change, "time.steps=6")["rdf_samples"] == 2


def test_a_file_that_has_missed_records_is_not_continued(apps):
    heat(apps, "time.steps=4", "output.every_steps=2", "output.file=one.nc", "checkpoint.file=c.h5")
    heat(apps, "--restart", "c.h5", "time.steps=10", "output.file=two.nc")
    heat(apps, "--restart", "c.h5", "time.steps=12", "output.file=one.nc", status=2)


def test_a_replacing_run_that_is_killed_early_is_not_taken_for_the_old_one(apps):
    heat(apps, "time.steps=4", "output.file=out.nc")
    before = files_in(apps.folder)
    again = ("kappa=0.5", "output.file=out.nc", "overwrite=true")
    process = start_heat(apps, *again, FOREVER)
    wait_until((apps.folder / "out.nc.partial").exists, process)
    process.kill()
    process.communicate()
    assert files_in(apps.folder).items() > before.items()
    assert "at step 0 of 6" in heat(apps, *again, "time.steps=6", *AUTO).stderr
    assert steps(apps.folder / "out.nc") == [0, 6]


@pytest.mark.parametrize("later", [4, 10])
def test_a_saved_copy_takes_a_run_back_only_on_purpose(apps, family, later):
    a = apps.folder / "a"
    shutil.copy(a / family.checkpoint("run"), a / "saved.h5")
    family.resume(a / family.checkpoint("run"), later)
    before = files_in(a)
    assert f"which is at step {later}" in family.resume(a / "saved.h5", 6, status=2).stderr
    assert files_in(a) == before
    family.resume(a / "saved.h5", 8, "overwrite=true", "wall_limit=1e-9", status=3)
    assert files_in(a).items() > before.items()
    family.resume(a / f"{family.checkpoint('run')}.partial", 8)
    family.prepare(apps.folder / "straight")
    family.start(apps.folder / "straight", "run", 8)
    assert family.history(a, "run") == family.history(apps.folder / "straight", "run")
    assert not list(a.rglob("*.partial*"))


def test_the_previous_checkpoint_does_not_shorten_a_finished_run(apps, family):
    a = apps.folder / "a"
    family.resume(a / family.checkpoint("run"), 10)
    before = files_in(a)
    assert "finished at step 10" in family.resume(a / f"{family.checkpoint('run')}.previous", 6, status=2).stderr
    assert files_in(a) == before


def test_an_old_checkpoint_does_not_cut_what_a_later_one_under_another_name_covers(apps):
    heat(apps, "time.steps=4", "output.every_steps=2", "output.file=out.nc", "checkpoint.file=one.h5")
    heat(apps, "--restart", "one.h5", "time.steps=8", "checkpoint.file=two.h5")
    assert "two.h5" in heat(apps, "--restart", "one.h5", "time.steps=6", status=2).stderr
    heat(apps, "--restart", "two.h5", "time.steps=10", "checkpoint.file=one.h5")
    assert steps(apps.folder / "out.nc") == [0, 2, 4, 6, 8, 10]


def test_a_twin_with_the_same_seed_is_not_taken_for_the_run(apps):
    for name, length in (("short", 4), ("long", 20)):
        md(apps, f"model={MODEL}", f"structure={DIAMOND}", f"time.steps={length}", f"output.thermo={name}.csv")
    before = files_in(apps.folder)
    md(apps, "--restart", "short.csv.checkpoint.h5", "time.steps=6", "output.thermo=long.csv", status=2)
    assert files_in(apps.folder) == before


def test_earlier_results_stay_until_the_run_that_replaces_them_is_finished(apps, family):
    a = apps.folder / "a"
    before = files_in(a)
    again = ("seed=5", "overwrite=true")
    stopped = family.start(a, "run", 6, *again, "wall_limit=1e-9", status=3)
    assert "stay until this one is finished" in stopped.stdout
    assert files_in(a).items() > before.items()
    assert "already done" in family.start(a, "run", 4, *AUTO).stdout
    assert "at step 1 of 6" in family.start(a, "run", 6, *again, *AUTO).stderr
    assert checkpoint_step(a / family.checkpoint("run")) == 6
    assert not list(a.rglob("*.partial*"))


def test_a_finished_checkpoint_is_kept_when_its_output_has_been_moved_away(apps):
    for turn, kept in enumerate(("", ".kept", ".kept2")):
        note = heat(apps, f"time.steps={10 + turn}", "checkpoint.every_steps=2", "output.file=out.nc").stderr
        (apps.folder / "out.nc").rename(apps.folder / f"{turn}.nc")
        assert not kept or (f"out.checkpoint.h5{kept}" in note)
    assert [checkpoint_step(apps.folder / f"out.checkpoint.h5{end}") for end in (".kept", ".kept2", "")] == [10, 11, 12]


@pytest.mark.parametrize("nohup", [False, True])
def test_a_closed_terminal_brings_a_checkpoint_unless_the_run_is_meant_to_outlive_it(apps, nohup):
    ignore = {"preexec_fn": lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN if nohup else signal.SIG_DFL)}
    process = start_heat(apps, FOREVER, "output.file=out.nc", **ignore)
    wait_until((apps.folder / "out.nc").exists, process)
    process.send_signal(signal.SIGHUP)
    if nohup:
        with open(f"/proc/{process.pid}/status") as status:
            ignored = next(int(line.split()[1], 16) for line in status if line.startswith("SigIgn"))
        assert ignored >> (signal.SIGHUP - 1) & 1
        process.send_signal(signal.SIGUSR1)
    assert f"Stopped by {'SIGUSR1' if nohup else 'SIGHUP'}" in finish(process, 3)
    assert (apps.folder / "out.checkpoint.h5").exists()


def test_the_length_of_a_trial_does_not_stick(apps):
    (apps.folder / "c.toml").write_text(
        f'model="{MODEL}"\nstructure="{DIAMOND}"\noutput.thermo="t.csv"\n[stages.hold]\ntime.steps=300\n'
    )
    md(apps, "c.toml", "time.steps=100")
    md(apps, "c.toml", *AUTO)
    assert table(apps.folder / "t.csv")["step"].tolist() == [0, 100, 200, 300]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("forcing.t_max=340", "forcing.t_max from 340.0 to 315.0"),
        ("seed=3", "seed from 3 to 0"),
        ("tracers.dust.initial.value=1", "tracers.dust from a table to unset"),
    ],
)
@pytest.mark.parametrize("ranks", [None, 2])
def test_a_key_taken_out_of_a_chain_is_a_change(apps, key, message, ranks):
    apps.run(*ATMOS, key, "time.steps=2", "output.file=out.nc", *AUTO)
    apps.run("atmos", "run", "--restart", "out.checkpoint.h5", "time.steps=3")
    assert message in apps.run(*ATMOS, "time.steps=4", "output.file=out.nc", *AUTO, ranks=ranks, status=2).stderr


def test_a_key_that_had_its_default_may_be_taken_out_and_another_with_leave(apps):
    chain = (*ATMOS, "output.file=out.nc", *AUTO)
    apps.run(*chain, "seed=0", "forcing.t_max=340", "time.steps=2")
    apps.run(*chain, "forcing.t_max=340", "time.steps=3")
    apps.run(*chain, "restart.allow_changes=true", "time.steps=4")
    with h5py.File(apps.folder / "out.checkpoint.h5") as file:
        assert "forcing.t_max = 315.0" in file["settings"][:].tobytes().decode()
    apps.run(*chain, "time.steps=5")


def test_stages_can_neither_change_places_nor_vanish(apps):
    keys = (f"model={MODEL}", f"structure={DIAMOND}", "output.thermo=t.csv", *AUTO)
    stages = ("stages.a.time.steps=2", "stages.b.time.steps=2")
    md(apps, *keys, *stages)
    assert "order of stages from a, b to b, a" in md(apps, *keys, *stages[::-1], status=2).stderr
    assert "stages.a from a table to unset" in md(apps, *keys, stages[1], status=2).stderr


def test_an_input_with_new_contents_is_a_change(apps):
    apps.run(*ATMOS, "time.steps=0", "output.file=monday.nc")
    apps.run(*ATMOS, "time.steps=0", "initial.state=baroclinic_wave", "output.file=tuesday.nc")
    forecast = (*ATMOS, "initial.file=latest.nc", "time.steps=2", "output.file=f.nc", *AUTO)
    shutil.copy(apps.folder / "monday.nc", apps.folder / "latest.nc")
    apps.run(*forecast)
    assert "already done" in apps.run(*forecast, "initial.file=monday.nc").stdout
    shutil.copy(apps.folder / "tuesday.nc", apps.folder / "latest.nc")
    assert "its contents have changed" in apps.run(*forecast, status=2).stderr
    # Monday's forecast does not need its start any more, and does not forget what that was.
    apps.run("atmos", "run", "--restart", "f.checkpoint.h5", "time.steps=3")
    apps.run(*forecast, "time.steps=4", status=2)


def test_a_summary_replaces_only_a_summary(apps):
    apps.run(*FIT, "output.model=m.json", "summary=s.json")
    model = (apps.folder / "m.json").read_bytes()
    assert "m.json exists" in apps.run(*FIT, "summary=m.json", status=2).stderr
    assert (apps.folder / "m.json").read_bytes() == model
    apps.run(*FIT, "optimizer.steps=2", "summary=s.json")
    assert json.loads((apps.folder / "s.json").read_text())["steps"] == 2


@pytest.mark.parametrize("key", ["profile.trace", "summary", "output.thermo", "output.structure", "checkpoint.file"])
@pytest.mark.parametrize("victim", ["nep.txt", "diamond.xyz", "case.toml"])
def test_no_result_is_an_input(apps, key, victim):
    shutil.copy(MODEL, apps.folder), shutil.copy(DIAMOND, apps.folder)
    (apps.folder / "case.toml").write_text('model="nep.txt"\nstructure="diamond.xyz"\ntime.steps=1\n')
    before = files_in(apps.folder)
    assert "the same file" in md(apps, "case.toml", f"{key}={victim}", "overwrite=true", status=2).stderr
    assert files_in(apps.folder) == before


@pytest.mark.parametrize("keys", [("profile.trace_start=1",), ("parallel.algorithm=mpi", "parallel.channels=2")])
def test_the_drivers_keys_for_what_is_off_are_refused(apps, keys):
    assert keys[-1].partition("=")[0] in heat(apps, "time.steps=1", *keys, status=2).stderr


def test_a_restart_replaces_only_a_trace_with_its_trace(apps):
    (apps.folder / "notes.json").write_text("mine")
    assert "notes.json exists" in heat(apps, "time.steps=1", "profile.trace=notes.json", *AUTO, status=2).stderr


@pytest.mark.parametrize(
    "command",
    [
        FIT,
        (*FIT, "output.model=/dev/stdout"),
        (*FIT, "summary=/dev/stdout"),
        ("heat", "run", "time.steps=1"),
        ("heat", "--help"),
        ("bench", "allreduce", "sizes=[8]", "repeats=1"),
    ],
)
def test_a_full_standard_output_is_a_failure(apps, command):
    with open("/dev/full", "w") as full:
        assert "cannot write" in apps.run(*command, stdout=full, status=1).stderr


@pytest.mark.parametrize("command", [FIT, (*ATMOS, "time.steps=1"), ("bench", "allreduce", "sizes=[8]", "repeats=1")])
def test_a_summary_on_standard_output_is_all_that_is_there(apps, command):
    assert json.loads(apps.run(*command, "summary=/dev/stdout").stdout)["ranks"] == 1
