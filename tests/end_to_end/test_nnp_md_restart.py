"""A run of millrace-nnp md that is stopped or killed and then continued leaves the files of an unbroken one."""

import itertools
import resource
import shutil
import signal

import h5py
import numpy as np
import pytest
from heat_runs import wait_until
from md_runs import CRYSTAL, DIAMOND, MODEL, SAMPLES, changed_model, frames, md, summary_of, table

AUTO = ("--restart", "auto")
STAGES = """
precision = "double"
time.dt = 2
temperature = 3000
committee.threshold = 0.05
[stages.relax]
ensemble = "minimize"
minimize.cell = "axes"
pressure = 3
time.steps = 10
[stages.heat]
ensemble = "npt"
temperature = [3000, 6000]
time.steps = 30
[stages.measure]
ensemble = "nvt"
thermostat.kind = "langevin"
time.steps = 30
"""


def staged_run(apps, folder, trajectory="t.xyz"):
    """The arguments of a run that writes every kind of file to the folder."""
    (apps.folder / folder).mkdir()
    (apps.folder / "case.toml").write_text(STAGES)
    models = f'model=["{MODEL}","{changed_model(apps.folder / "other.txt", 1.02)}"]'
    names = {"trajectory": trajectory, "thermo": "thermo.csv", "rdf": "rdf.csv", "msd": "msd.csv"}
    names |= {"uncertain": "uncertain.xyz", "structure": "last.xyz"}
    return ("case.toml", *CRYSTAL, models, *(f"output.{key}={folder}/{name}" for key, name in names.items()))


def contents(folder):
    """Of the outputs. The bytes of an HDF5 file depend on its history, so there it is those of its arrays."""
    found = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".xyz", ".csv")}
    for path in folder.glob("*.h5md"):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            found |= {name: file[name][:].tobytes() for name in names if isinstance(file[name], h5py.Dataset)}
    return found


@pytest.mark.parametrize(("trajectory", "ranks"), [("t.xyz", None), ("t.h5md", None), ("t.xyz", 2)])
def test_a_chain_of_jobs_equals_an_unbroken_run(apps, trajectory, ranks):
    """The jobs end within stages and between them."""
    md(apps, *staged_run(apps, "unbroken", trajectory), ranks=ranks)
    chain = staged_run(apps, "chain", trajectory)
    for steps in (27, 70) if ranks else (4, 10, 27, 40, 53, 70, 70):
        md(apps, *chain, f"time.steps={steps}", *AUTO, ranks=ranks)
    assert contents(apps.folder / "chain") == contents(apps.folder / "unbroken")
    assert len(frames(apps.folder / "chain/uncertain.xyz")) > 2


@pytest.mark.parametrize(("trajectory", "stride"), [("t.xyz", 7), ("t.h5md", 23)])
def test_a_kill_in_the_midst_of_any_write_loses_nothing(apps, preload, trajectory, stride, request):
    periods = ("output.every_steps=10", "checkpoint.every_steps=25")
    md(apps, *staged_run(apps, "unbroken", trajectory), *periods)
    expected = contents(apps.folder / "unbroken")
    for operation in itertools.count(3, 1 if request.config.getoption("verbose") > 1 else stride):
        folder = apps.folder.resolve() / str(operation)
        run = (*staged_run(apps, folder.name, trajectory), *periods)
        disk = {**preload("faulty_disk.c"), "DISK_FOLDER": str(folder)}
        if md(apps, *run, env={**disk, "DISK_KILL_AT": str(operation)}, status=None).returncode != -signal.SIGKILL:
            break
        md(apps, *run, *AUTO, env=disk)
        assert contents(folder) == expected, f"after a kill at operation {operation}"
    assert operation > 50


def test_a_signal_stops_the_run_and_other_ranks_continue_it(apps):
    case = (*CRYSTAL, "replicate=[4,2,2]", "precision=double", "ensemble=nvt", "output.every_steps=1")
    process = apps.start("nnp", "md", *case, "time.steps=1e9", "output.thermo=thermo.csv")
    wait_until((apps.folder / "thermo.csv").exists, process)
    process.send_signal(signal.SIGTERM)
    assert process.wait(timeout=60) == 3
    length = f"time.steps={table(apps.folder / 'thermo.csv')['step'][-1] + 20}"
    md(apps, "--restart", "thermo.csv.checkpoint.h5", length, ranks=3)
    md(apps, *case, length, "output.thermo=unbroken.csv")
    found, expected = (table(apps.folder / name) for name in ("thermo.csv", "unbroken.csv"))
    np.testing.assert_allclose(found["total_energy_eV"], expected["total_energy_eV"], rtol=1e-11)


def test_a_full_disk_ends_the_run_after_a_whole_frame(apps):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000_000, 20_000_000))

    run = (*CRYSTAL, "time.steps=1e6", "output.every_steps=1", "output.trajectory=t.xyz", "output.precision=double")
    assert "cannot write" in md(apps, *run, preexec_fn=limit, status=1).stderr
    lines = (apps.folder / "t.xyz").read_text().split("\n")
    assert len(lines) > 66 and len(lines) % 66 == 1 and lines[-1] == ""


def test_a_restart_refuses_other_physics_and_other_files(apps):
    shutil.copy(MODEL, apps.folder)
    run = (*CRYSTAL, "model=nep.txt", "output.thermo=thermo.csv", "output.every_steps=5")
    md(apps, *run, "time.steps=10", "output.trajectory=t.xyz")
    before = contents(apps.folder)
    restart = ("--restart", "t.xyz.checkpoint.h5", "time.steps=20")
    assert "would change temperature" in md(apps, *restart, "temperature=900", status=2).stderr
    assert "past the 5 steps" in md(apps, *restart, "time.steps=5", status=2).stderr
    assert "old bins" in md(apps, *restart, "analysis.rdf_radius=5", "restart.allow_changes=true", status=2).stderr
    changed_model(apps.folder / "nep.txt", 1.01)
    assert "parameters have changed" in md(apps, *restart, status=2).stderr
    assert contents(apps.folder) == before
    md(apps, *run, "time.steps=10", "overwrite=true")
    assert "another run" in md(apps, *restart, "restart.allow_changes=true", status=2).stderr


def test_an_edited_structure_is_not_taken_for_the_finished_run(apps):
    shutil.copy(DIAMOND, apps.folder / "in.xyz")
    run = (f"model={MODEL}", "structure=in.xyz", "time.steps=2", "output.thermo=thermo.csv", *AUTO)
    md(apps, *run)
    (apps.folder / "in.xyz").write_text(DIAMOND.read_text().replace("5.431", "5.5"))
    assert "structure file has" in md(apps, *run, status=2).stderr


def test_a_restart_changes_between_dynamics_and_minimisation(apps):
    md(apps, *CRYSTAL, "temperature=900", "time.steps=20", "output.thermo=thermo.csv")
    restart = ("--restart", "thermo.csv.checkpoint.h5", "restart.allow_changes=true")
    relaxed = summary_of(apps, *restart, "ensemble=minimize", "time.steps=500")
    assert relaxed["converged"]
    heated = summary_of(apps, *restart, "ensemble=nve", f"time.steps={relaxed['steps'] + 1}")
    assert heated["final_temperature"] == pytest.approx(900, rel=0.05)


def test_a_stored_run_keeps_its_isotropic_barostat(apps):
    shutil.copytree(SAMPLES, apps.folder, dirs_exist_ok=True)
    restart = ("--restart", "t.h5md.checkpoint.h5", "restart.allow_changes=true")
    md(apps, f"model={MODEL}", f"structure={DIAMOND}", *restart, "temperature=0", "time.steps=2000")
    found = table(apps.folder / "thermo.csv")
    assert np.ptp(found["a_A"]) > 0
    np.testing.assert_array_equal(found["a_A"], found["c_A"])


def test_the_files_of_version_1_are_continued_and_drawn(apps):
    """Never regenerate them. They come from this command with time.steps=4."""
    case = (f"model={MODEL}", f"structure={DIAMOND}", "ensemble=npt", "precision=double", "output.every_steps=2")
    expected = summary_of(apps, *case, "time.steps=8", "output.rdf=new_rdf.csv", "output.msd=new_msd.csv")
    shutil.copytree(SAMPLES, apps.folder, dirs_exist_ok=True)
    for kind in ("thermo", "rdf", "msd"):
        apps.run("plot", kind, f"{kind}.csv", "-o", "picture.svg")
    shutil.copy(DIAMOND, apps.folder)
    found = summary_of(apps, "--restart", "t.h5md.checkpoint.h5", "time.steps=8")
    assert (found["first_step"], found["rdf_samples"]) == (4, 5)
    assert found["final_total_energy"] == pytest.approx(expected["final_total_energy"], abs=1e-9)
    with h5py.File(apps.folder / "t.h5md") as file:
        assert list(file["particles/trajectory/position/step"]) == list(table(apps.folder / "thermo.csv")["step"])
    np.testing.assert_allclose(*(table(apps.folder / name)["msd_A2"] for name in ("msd.csv", "new_msd.csv")), atol=1e-9)
