"""GPUMD's run.in: what its keywords do to the atoms, the files that it writes, and what it refuses."""

import json
import re
import shutil
import signal
import time

import numpy as np
import pytest
from md_runs import BOLTZMANN, DIAMOND, MODEL, changed_model, diamond, frames, md, table
from run_in_folders import LATTICE, MIXED, NVT, assert_close_results, folder, numbers, results_of, run, stacked
from test_nnp_predict import read_xyz


def test_a_run_in_is_the_same_run_as_its_keys(apps):
    folder(apps, "time_step 2\nvelocity 400 seed 5\nensemble npt_scr 300 500 50 1 80 200\ndump_thermo 10\nrun 40")
    run(apps)
    keys = ["ensemble=npt", "temperature=[300,500]", "thermostat.tau=100", "pressure=1", "barostat.bulk_modulus=80"]
    keys += ["barostat.tau=400", "barostat.kind=isotropic", "initial_temperature=400", "time.dt=2", "time.steps=40"]
    md(apps, "model=nep.txt", "structure=model.xyz", *keys, "seed=5", "output.thermo=t.csv", "output.every_steps=10")
    ours, theirs = numbers(apps, "thermo.out"), table(apps.folder / "t.csv")
    names = ["kinetic_energy_eV", "potential_energy_eV", *(f"p{k}_GPa" for k in ("xx", "yy", "zz", "yz", "zx", "xy"))]
    np.testing.assert_allclose(ours[:, 1:9], np.array([theirs[name][1:] for name in names]).T, rtol=1e-9)
    np.testing.assert_allclose(ours[:, 0], ours[:, 1] / (1.5 * 64 * BOLTZMANN), rtol=1e-9)
    np.testing.assert_allclose(ours[:, 9:], np.outer(theirs["a_A"][1:], np.eye(3).ravel()), rtol=1e-9)


def test_a_file_as_people_save_it_gives_the_same_results(apps):
    folder(apps, NVT + "dump_thermo 5\nrun 10")
    run(apps)
    clean = results_of(apps.folder)
    text = (apps.folder / "run.in").read_text().replace(" ", " \t ").replace("run", "RUN").replace("nhc", "NHC")
    (apps.folder / "run.in").write_bytes(b"\xef\xbb\xbf# \xc5\r\n\r\n" + text.replace("\n", " # a note\r\n").encode())
    run(apps)
    assert results_of(apps.folder) == clean


def test_runs_without_a_seed_are_independent_and_can_be_repeated(apps):
    folder(apps, "velocity 300\nensemble nve\ndump_thermo 5\nrun 5")
    seed = md(apps, "run.in").stderr.split("; ")[1].split()[0]
    first = results_of(apps.folder)
    run(apps)
    assert results_of(apps.folder) != first
    run(apps, seed)
    assert results_of(apps.folder) == first


def test_intervals_count_from_each_run_and_only_step_and_ensemble_carry_over(apps):
    folder(
        apps,
        "time_step 2\nensemble nve\ndump_exyz 3\nrun 7\nrun 4\ndump_exyz 2\nrun 4\ntime_step 0\ndump_exyz 1\nrun 1",
    )
    run(apps)
    found = frames(apps.folder / "dump.xyz")
    assert [frame.info["Time"] for frame in found] == [6, 12, 26, 30, 30]
    np.testing.assert_array_equal(found[-1].positions, found[-2].positions)
    run(apps, "time.steps=13")
    assert len(frames(apps.folder / "dump.xyz")) == 3


@pytest.mark.parametrize(("column", "kept"), [("vel", True), ("velo", False)])
def test_the_column_vel_wins_over_velocity_and_outlasts_a_minimisation(apps, column, kept):
    folder(apps, "velocity 900\nminimize fire 1e-3 5\ntime_step 0\nensemble nve\ndump_velocity 1\ndump_thermo 1\nrun 1")
    diamond(apps.folder / "model.xyz", f":{column}:R:3", lambda atom: f"{0.001 * (-1) ** atom} 0 0")
    run(apps)
    assert np.allclose(numbers(apps, "velocity.out")[:, 0], 0.001 * (-1) ** np.arange(8)) == kept
    assert kept or numbers(apps, "thermo.out")[0, 0] == pytest.approx(900 * 21 / 24)


def test_fixed_atoms_stay_and_moved_ones_go_at_their_speed(apps):
    statements = (
        "time_step 2\nfix 0\nmove 0 2 0.001 0 -0.002\ndump_xyz 20 a.xyz unwrapped_position\ndump_thermo 20\nrun 20"
    )
    folder(apps, NVT + statements + "\ndump_xyz 5 a.xyz unwrapped_position\nrun 5", copies=(4, 1, 1))
    run(apps)
    start, (held, released) = read_xyz(apps.folder / "model.xyz")[0], read_xyz(apps.folder / "a.xyz")
    slab, moves = start["group"][:, 0], held["unwrapped_position"] - start["pos"]
    np.testing.assert_allclose(moves[slab == 0], 0, atol=1e-9)
    np.testing.assert_allclose(moves[slab == 2], [[0.04, 0, -0.08]] * 8, atol=1e-8)
    assert np.linalg.norm(moves[slab % 2 == 1], axis=1).min() > 1e-3
    assert np.linalg.norm(released["unwrapped_position"] - held["unwrapped_position"], axis=1).min() > 0
    temperature, kinetic = numbers(apps, "thermo.out")[0, :2]
    assert temperature == pytest.approx(kinetic / (1.5 * 16 * BOLTZMANN))


def test_deform_and_change_box_give_the_cell_of_the_manual(apps):
    pull = "ensemble npt_ber 300 300 50 0 0 0 100 100 3000 100\ndeform 0.01 1 0 0\ndump_thermo 20\nrun 20\n"
    folder(apps, pull + "change_box 0.1\nchange_box 0 0.2 0 0.01 0.02 0.03\ntime_step 0\ndump_thermo 1\nrun 1")
    run(apps)
    pulled, changed = numbers(apps, "thermo.out")[:, 9:].reshape(2, 3, 3)
    assert np.diag(pulled)[[0, 2]] == pytest.approx([2 * LATTICE + 0.2, 2 * LATTICE], rel=1e-10)
    assert pulled[1, 1] != pytest.approx(2 * LATTICE, rel=1e-5)
    longer = pulled + 0.1 * np.eye(3)
    matrix = np.array([[1, 0.03, 0.02], [0.03, 1 + 0.2 / longer[1, 1], 0.01], [0.02, 0.01, 1]])
    np.testing.assert_allclose(changed, longer @ matrix, rtol=1e-9)


def test_a_minimisation_relaxes_the_cell(apps):
    folder(
        apps,
        "change_box 0.1 -0.1 0 0 0 0.02\nminimize fire 1e-5 2000 1\nensemble nve\ntime_step 0\ndump_exyz 1 0 1\nrun 1",
        rattle=0.02,
    )
    run(apps, "precision=double")
    (frame,) = read_xyz(apps.folder / "dump.xyz")
    assert np.abs(frame["forces"]).max() < 1e-5
    assert np.abs(frame["virial"]).max() < 1e-3


def test_all_dumps_show_the_same_atoms(apps):
    dumps = "dump_exyz 5 1 1 1\ndump_position 5 group 1 1\ndump_velocity 5\ndump_force 5 group 0 1\ndump_restart 5\n"
    dumps += "dump_xyz 5 part_* group 0 1 precision double mass group_labels\ndump_xyz 5 all.xyz virial potential\n"
    folder(apps, NVT + dumps + "run 10")
    run(apps)
    read = {
        name: read_xyz(apps.folder / name)[-1]
        for name in ("dump.xyz", "movie.xyz", "restart.xyz", "part_10", "all.xyz")
    }
    whole, (slab, part) = read["dump.xyz"], read["restart.xyz"]["group"].T
    np.testing.assert_array_equal(read["restart.xyz"]["group"], read_xyz(apps.folder / "model.xyz")[0]["group"])
    np.testing.assert_allclose(read["restart.xyz"]["vel"], whole["vel"], rtol=1e-10)
    np.testing.assert_array_equal(read["movie.xyz"]["pos"], whole["pos"][part == 1])
    np.testing.assert_array_equal(read["part_10"]["pos"], read["restart.xyz"]["pos"][slab == 1])
    np.testing.assert_array_equal(numbers(apps, "velocity.out")[64:], whole["vel"])
    np.testing.assert_array_equal(numbers(apps, "force.out")[32:], whole["forces"][slab == 1])
    assert whole["energy_atom"].sum() == pytest.approx(whole["energy"][0], abs=1e-5)
    np.testing.assert_allclose(read["all.xyz"]["virials"].sum(axis=0), whole["virial"], atol=1e-4)
    assert len(frames(apps.folder / "dump.xyz")) == 2


def test_correct_velocity_stops_each_group(apps):
    folder(
        apps, NVT + "correct_velocity 10 0\nrun 10\ntime_step 0\ndump_xyz 1 a.xyz velocity unwrapped_position\nrun 1"
    )
    run(apps)
    (frame,), slab = read_xyz(apps.folder / "a.xyz"), read_xyz(apps.folder / "model.xyz")[0]["group"][:, 0]
    for velocities, positions in ((frame["vel"][slab == k], frame["unwrapped_position"][slab == k]) for k in (0, 1)):
        assert np.abs(velocities.sum(axis=0)).max() < 1e-9 < 1e-3 < np.abs(velocities).max()
        assert np.abs(np.cross(positions, velocities).sum(axis=0)).max() < 1e-7


def test_active_and_observers_agree_with_predict(apps):
    changed_model(apps.folder / "other.txt", 1.02)
    folder(
        apps,
        "potential other.txt\n"
        + NVT
        + "active 2 0 1 1 THRESHOLD\ndump_observer observe 1 2 0 1\nrun 8".replace("THRESHOLD", "0"),
    )
    run(apps, "precision=double")
    forces = []
    for index, model in enumerate(("nep.txt", "other.txt")):
        apps.run("nnp", "predict", f"model={model}", "input=active.xyz", f"output=p{index}.xyz", "precision=double")
        predicted = read_xyz(apps.folder / f"p{index}.xyz")
        forces.append(stacked(predicted, "forces"))
        np.testing.assert_allclose(
            stacked(read_xyz(apps.folder / f"observer{index}.xyz"), "forces"), forces[-1], atol=1e-7
        )
        np.testing.assert_allclose(
            numbers(apps, f"observer{index}.out")[1::2, 2:3], stacked(predicted, "energy"), atol=1e-6
        )
    spreads = np.sqrt(np.var(forces, axis=0).sum(axis=-1))
    np.testing.assert_allclose(stacked(read_xyz(apps.folder / "active.xyz"), "uncertainty")[..., 0], spreads, atol=1e-7)
    np.testing.assert_allclose(numbers(apps, "active.out"), np.c_[[2, 4, 6, 8], spreads.max(axis=1)], atol=1e-7)

    threshold = np.median(spreads.max(axis=1))
    folder(apps, "potential other.txt\n" + NVT + f"active 2 0 0 0 {threshold}\nrun 8")
    run(apps, "precision=double")
    assert len(read_xyz(apps.folder / "active.xyz")) == 2


def test_a_run_on_the_mean_of_two_models_keeps_that_energy(apps):
    changed_model(apps.folder / "other.txt", 1.05)
    folder(apps, "potential other.txt\nvelocity 900 seed 1\nensemble nve\ndump_observer average 1 60 0 1\nrun 60")
    run(apps, "precision=double", "neighbors.skin=0.2")
    forces = []
    for index, model in enumerate(("nep.txt", "other.txt")):
        apps.run("nnp", "predict", f"model={model}", "input=observer.xyz", f"output=p{index}.xyz", "precision=double")
        forces.append(read_xyz(apps.folder / f"p{index}.xyz")[0]["forces"])
    np.testing.assert_allclose(read_xyz(apps.folder / "observer.xyz")[0]["forces"], np.mean(forces, axis=0), atol=1e-7)
    rows = numbers(apps, "observer.out")
    assert np.ptp(rows[:, 1] + rows[:, 2]) < 0.005 * np.ptp(rows[:, 1])


def mixed_results(apps, *keys, **options):
    folder(apps, MIXED.format(steps=12), copies=(4, 2, 1))
    run(apps, "precision=double", "neighbors.skin=0.2", *keys, **options)
    return results_of(apps.folder)


def test_threads_change_no_digit_and_ranks_only_the_last(apps):
    alone = mixed_results(apps, env={"OMP_NUM_THREADS": "1"})
    assert mixed_results(apps, env={"OMP_NUM_THREADS": "3"}) == alone
    assert_close_results(mixed_results(apps, ranks=3), alone, 1e-5)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_restart_in_any_stage_gives_the_unbroken_run(apps, ranks):
    keys = ["output.heat_current=j.csv", "output.thermo_every_steps=5"]
    unbroken = mixed_results(apps, *keys, ranks=ranks)
    for path in apps.folder.iterdir():
        if path.name not in ("run.in", "model.xyz", "nep.txt"):
            path.unlink()
    for steps in (5, 12, 14, 15, 22, 33, 44, 58, 100):
        md(
            apps,
            "run.in",
            "precision=double",
            "neighbors.skin=0.2",
            *keys,
            f"time.steps={steps}",
            "--restart",
            "auto",
            ranks=ranks,
        )
    assert results_of(apps.folder) == unbroken


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_goes_on_in_a_moved_folder(apps, stop):
    folder(apps, NVT + "dump_thermo 10\ndump_restart 100\ncompute_hac 2 20 1\ncompute_sdc 5 10\nrun 4000")
    run(apps)
    unbroken = results_of(apps.folder)
    first, second = apps.folder / "first", apps.folder / "second"
    first.mkdir()
    for name in ("run.in", "model.xyz", "nep.txt"):
        shutil.copy(apps.folder / name, first)
    command = ["run.in", "checkpoint.every_steps=200", "--restart", "auto"]
    process = apps.start("nnp", "md", *command, cwd=first)
    while not (first / "results.out.checkpoint.h5").exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(stop)
    process.communicate()
    first.rename(second)
    md(apps, *command, cwd=second)
    assert results_of(second) == unbroken


def test_earlier_results_need_overwrite_and_outlast_a_failure(apps):
    folder(apps, NVT + "dump_thermo 2\ndump_restart 2\nrun 4")
    md(apps, "run.in")
    before = results_of(apps.folder)
    stderr = md(apps, "run.in", status=2).stderr
    assert "thermo.out exists" in stderr and "another folder for output.results" in stderr
    assert (
        "thermo.out"
        in md(
            apps, "run.in", "output.results=b.out", "time.steps=3", "--restart", "results.out.checkpoint.h5", status=2
        ).stderr
    )
    folder(apps, NVT + "dump_thermo 1\ndump_restart 1\nrun 4\ntime_step 500\nensemble nve\nrun 10")
    md(apps, "run.in", "overwrite=true", status=1)
    assert results_of(apps.folder) == before

    folder(apps, NVT + "dump_exyz 2 0 0 0 1\nrun 4")
    (apps.folder / "dump.7.xyz").write_text("another run's")
    assert "dump.7.xyz exists" in md(apps, "run.in", "output.results=c.out", status=2).stderr


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("compute_lsqt x 1", 'the keyword "compute_lsqt" is not supported'),
        ("dump_therm 1", 'did you mean "dump_thermo"'),
        ("ensemble pimd 4 300 300 100", 'the ensemble "pimd" is not supported'),
        ("ensemble npt_mttk temp 1 1 iso 0 0 couple xy", 'the option "couple"'),
        ("ensemble npt_mttk temp 1 1", "needs a direction"),
        ("ensemble npt_ber 1 1 100 0 100", "1, 3 or 6 pressures"),
        ("ensemble nvt_nhc 300 300 0.1", "counts steps"),
        ("ensemble nvt_nhc 0 0 100", "more than 0 K"),
        ("ensemble nvt_ber -5 300 100", "temperature"),
        ("ensemble heat_lan 300 100 10 0 2", "a group of method 0 must be a whole number from 0 to 1"),
        ("ensemble heat_lan 300 100 400 0 1", "below temperature"),
        ("time_step 1 0.1", "longest move is not supported"),
        ("replicate 2 2 2", "must come before"),
        ("dump_thermo 0", "an interval must be"),
        ("dump_thermo 1,000", '"1,000" is not a number'),
        ("dump_xyz 1 a.xyz bec", 'the option "bec"'),
        ("fix 2 0", "grouping method must be a whole number from 0 to 1"),
        ("compute 0 1 1 temprature", 'did you mean "temperature"'),
        ("compute_dos 20 10 400", "resolve angular frequencies only up to 157"),
        ("compute_hnemd 10 0 0 0", "driving force is zero"),
        ("compute_msd 1 10 group 0", "lacks a value"),
        ("active 1 0 0 0 1", "several models"),
        ("compute_elastic 0.01 hexagonal", "cubic"),
        ("ensemble nvt_ber 300 100", "nvt_ber takes two temperatures and their coupling"),
        ("deform 0.01 0 0 0", "no axis"),
        ("dump_xyz 10 model.xyz", "write over model.xyz, which is the run's structure"),
        ("dump_xyz 1 0", "METHOD GROUP EVERY FILE"),
        ("compute_phonon 0.01", "kpoints.in, which does not exist"),
    ],
)
def test_a_bad_statement_is_refused_by_its_line_before_any_step(apps, statement, message):
    folder(apps, f"ensemble nve\ndump_thermo 1\nrun 1\n\n{statement}\nrun 1")
    stderr = md(apps, "run.in", status=2).stderr
    assert "run.in:6: " in stderr and message in stderr
    assert not (apps.folder / "thermo.out").exists()


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("run 1", "needs an ensemble"),
        ("ensemble nve", "nothing to do"),
        ("ensemble nve\ndump_thermo 1\ndump_thermo 2\nrun 1", "already, on line 3"),
        ("ensemble nve\ndump_thermo 1\ndump_xyz 1 ./thermo.out\nrun 1", "another keyword writes thermo.out"),
        ("ensemble nve\ndump_xyz 1 model.xyz\nrun 1", "model.xyz"),
        ("ensemble nve\nfix 0\nmove 1 1 0 0 0\nrun 1", "some of those atoms are fixed"),
        ("ensemble nvt_lan 300 300 100\ncompute_hnemd 1 1e-5 0 0\nrun 1", "Langevin"),
        ("ensemble nve\ncompute_msd 1 1e7\nreplicate 30 30 30\nrun 1", "memory"),
    ],
)
def test_statements_that_do_not_go_together_are_refused(apps, statements, message):
    folder(apps, statements)
    assert message in md(apps, "run.in", "overwrite=true", status=2, ranks=2).stderr


def test_toml_takes_the_same_keywords(apps):
    (apps.folder / "case.toml").write_text(
        f'model = "{MODEL}"\nstructure = "{DIAMOND}"\nreplicate = [2, 2, 2]\ndump_thermo = 2\n'
        '[stages.relax]\nensemble = "minimize"\n[stages.rest]\nensemble = "static"\ncompute_elastic = 0.01\n'
        '[stages.warm]\nensemble = "nvt"\ntemperature = 900\ntime.steps = 4\ndump_xyz = ["2 a.xyz", "4 b.xyz force"]\n'
    )
    md(apps, "case.toml")
    assert numbers(apps, "elastic.out").shape == (6, 6)
    assert numbers(apps, "thermo.out")[:, 0] == pytest.approx([900, 900], rel=0.2)
    assert [len(frames(apps.folder / name)) for name in ("a.xyz", "b.xyz")] == [2, 1]
    assert "ensemble=static" in md(apps, "case.toml", "stages.warm.compute_elastic=0.01", status=2).stderr
    assert "no column group" in md(apps, "case.toml", "stages.warm.fix=0", status=2).stderr


def test_rdf_out_has_the_models_order_and_the_csv_that_of_the_elements(apps, shared):
    model = shared / "data/potential/models/PbTe_NEP4.txt"
    folder(apps, "time_step 0\nensemble nve\ncompute_rdf 5 20 1\nrun 1", elements=("Te", "Pb"))
    header, *parameters = model.read_text().splitlines()
    (apps.folder / "nep.txt").write_text("\n".join([" ".join([*header.split()[:2], "Pb", "Te"]), *parameters, ""]))
    structure = apps.folder / "model.xyz"
    structure.write_text(structure.read_text().replace("Te ", "Pb ", 5))
    run(apps, "output.rdf=rdf.csv", "analysis.rdf_radius=5", "analysis.rdf_bins=20")
    assert (apps.folder / "rdf.out").read_text().startswith("#radius total Pb-Pb Pb-Te Te-Te\n")
    csv = table(apps.folder / "rdf.csv")
    assert list(csv)[2:] == ["g_Te-Te", "g_Te-Pb", "g_Pb-Pb"]
    np.testing.assert_allclose(numbers(apps, "rdf.out")[:, :1:-1].T, list(csv.values())[2:], rtol=1e-6)


@pytest.mark.parametrize(
    "setting",
    [
        "temperature=900",
        "temperature=300",
        "time.dt=2 fs",
        "ensemble=npt",
        "ensemble=nve",
        "initial_temperature=50",
        "thermostat.kind=langevin",
        "dump_thermo=5",
    ],
)
def test_a_key_of_the_command_line_that_all_stages_override_is_refused(apps, setting):
    folder(apps, NVT + "dump_thermo 1\nrun 2\ndump_thermo 1\nrun 2")
    assert f"such as stages.run1.{setting.split('=')[0]}" in md(apps, "run.in", setting, status=2).stderr


def test_a_default_that_one_stage_takes_or_that_the_case_has_is_accepted(apps):
    folder(apps, "minimize fire -1 2\n" + NVT + "dump_thermo 1\nrun 2\nrun 4")
    assert "stages.run1.temperature" in md(apps, "run.in", "temperature=900", status=2).stderr
    run(apps, "dump_thermo=2", "stages.run1.temperature=900", "time.steps=6")
    assert len(numbers(apps, "thermo.out")) == 3
    (apps.folder / "case.toml").write_text(
        'model = "nep.txt"\nstructure = "model.xyz"\ntemperature = 900\n'
        '[stages.a]\nensemble = "nvt"\ntemperature = 500\ntime.steps = 2\n'
    )
    md(apps, "case.toml")
    assert "stages.a.temperature" in md(apps, "case.toml", "temperature=700", status=2).stderr


def test_a_restart_cannot_change_the_length_of_an_earlier_stage(apps):
    statements = NVT + "dump_thermo 1\nrun {}\ndump_thermo 1\nrun {}"
    folder(apps, statements.format(4, 4))
    md(apps, "run.in")
    for lengths in ((8, 4), (8, 8), (2, 4)):
        folder(apps, statements.format(*lengths))
        assert f"stages.run1.time.steps = {lengths[0]}" in md(apps, "run.in", "--restart", "auto", status=2).stderr
    folder(apps, statements.format(4, 6))
    md(apps, "run.in", "--restart", "auto")
    assert len(numbers(apps, "thermo.out")) == 10


@pytest.mark.parametrize("restart", ["auto", "results.out.checkpoint.h5"])
def test_a_restart_appends_stages_and_inserts_none(apps, restart):
    first = NVT + "dump_thermo 2\ncompute_hac 1 3 1\ndump_restart 3\nrun 6\n"
    more = "ensemble nve\ndump_thermo 2\ndump_exyz 2\nrun 4\nminimize fire -1 2\ndump_restart 2\nrun 2"
    folder(apps, first)
    md(apps, "run.in")
    folder(apps, "minimize fire -1 2\n" + first)
    assert "stages.minimize1" in md(apps, "run.in", "--restart", restart, status=2).stderr
    folder(apps, first + more)
    md(apps, "run.in", "--restart", restart)
    appended = results_of(apps.folder)
    run(apps)
    assert results_of(apps.folder) == appended


def test_an_interval_longer_than_its_stage_gets_a_note_and_leaves_no_earlier_file(apps):
    folder(apps, NVT + "dump_restart 5\nrun 5")
    assert "first interval" not in md(apps, "run.in").stderr
    assert (apps.folder / "restart.xyz").exists()
    statements = ["dump_thermo 100", "dump_restart 100", "compute_hnemd 100 1e-4 0 0", "compute 0 5 20 temperature"]
    folder(apps, NVT + "\n".join(statements) + "\nrun 50")
    stderr = md(apps, "run.in", "overwrite=true").stderr
    for statement in statements:
        assert f"{statement}: the stage run1 ends at its step 50, before the first interval of 100" in stderr
    assert not list(apps.folder.glob("restart.xyz*"))


def test_dump_xyz_may_begin_with_its_group(apps):
    earlier = "dump_xyz -1 0 2 a.xyz potential\ndump_xyz 1 1 2 b.xyz force group\n"
    folder(apps, NVT + earlier + "dump_xyz 2 c.xyz potential\ndump_xyz 2 d.xyz group 1 1 force group_labels\nrun 4")
    run(apps)
    found = results_of(apps.folder)
    assert found["a.xyz"] == found["c.xyz"] != ""
    assert found["b.xyz"] == found["d.xyz"] != ""


def test_a_static_stage_prints_no_kinetic_terms(apps):
    folder(apps, "minimize fire 1e-4 100 1\ncompute_elastic 0.01", copies=(1, 1, 1))
    done = md(apps, "run.in", "precision=double", "summary=summary.json")
    states = re.findall(r"(?:static of 8 atoms from|Last state:) (\S+) eV/atom, (\S+) GPa", done.stderr + done.stdout)
    potential = json.loads((apps.folder / "summary.json").read_text())["final_potential_energy"] / 8
    assert len(states) == 2
    for energy, pressure in states:
        assert float(energy) == pytest.approx(potential, abs=1e-6)
        assert abs(float(pressure)) < 2e-3


def test_two_conductivities_of_one_stage_have_two_names(apps):
    folder(apps, NVT + "compute_hnemd 2 1e-4 0 0\ncompute_hac 1 3 1\nrun 8")
    assert run(apps).keys() == {"kappa_x", "kappa_y", "kappa_z", "kappa_hac", "kappa_hnemd"}


@pytest.mark.parametrize(("option", "curve"), [("", "second half: D"), ("all_groups 1", "group 1")])
def test_thermo_msd_and_rdf_are_drawn(apps, option, curve):
    folder(apps, NVT + 2 * f"dump_thermo 2\ncompute_msd 1 30 {option}\ncompute_rdf 5 20 5\nrun 10\n")
    run(apps)
    for verb, text in {"thermo": "volume", "msd": curve, "rdf": "the last of 2 tables"}.items():
        apps.run("plot", verb, f"{verb}.out", "-o", "picture.svg")
        assert text in (apps.folder / "picture.svg").read_text()
    for verb, other in {"thermo": "rdf", "msd": "thermo", "rdf": "msd"}.items():
        assert f"or a {verb}.out" in apps.run("plot", verb, f"{other}.out", "-o", "picture.svg", status=2).stderr
