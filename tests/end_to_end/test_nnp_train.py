"""millrace-nnp train, on structures from millrace-nnp sample."""

import json
import re
import shutil
import signal
import time

import numpy as np
import pytest

SHAPE = ["model.cutoff=[4,4]", "model.n_max=[2,2]", "model.basis_size=[4,4]", "model.l_max=[2]", "model.hidden=[5]"]
DECK = """# GPUMD's own layout
version 4
type 1 Si
cutoff 4 4
n_max 2 2
basis_size 4 4
l_max 2 0 0
neuron 5
zbl 1.6
population 50
generation 100000
"""


@pytest.fixture(scope="module")
def data(module_apps):
    module_apps.run("nnp", "sample", "output=train.xyz", "frames=41")
    module_apps.run("nnp", "sample", "output=test.xyz", "frames=2", "cells=2", "seed=1")
    return module_apps.folder


@pytest.fixture
def train(apps, data):
    """Trains a tiny model NAME.txt in the test's folder."""
    for name in ("train.xyz", "test.xyz"):
        shutil.copy(data / name, apps.folder)

    def run(name, *words, launch=apps.run, **options):
        files = ["data.train=train.xyz", "data.test=test.xyz", f"output.model={name}.txt", f"summary={name}.json"]
        return launch("nnp", "train", *files, *SHAPE, "optimizer.steps=3", *words, **options)

    return run


def summary(path):
    return json.loads(path.read_text())


def record(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1, names=True, ndmin=1)


def record_without_times(path):
    return [re.sub(",[^,]*", "", line, count=1) for line in path.read_text().splitlines()]


def rmse(path):
    predicted, reference = np.hsplit(np.loadtxt(path, ndmin=2), 2)
    return np.sqrt(np.mean((predicted - reference) ** 2))


def test_the_example_learns_its_potential_and_is_drawn(apps, source, tmp_path):
    apps.run("nnp", "sample", "output=silicon.xyz")
    case = source / "apps/nnp/cases/silicon.toml"
    done = apps.run("nnp", "train", case, "data.train=silicon.xyz", "output.reports=reports", "summary=s.json")
    result = summary(tmp_path / "s.json")
    forces = np.loadtxt(tmp_path / "reports/force_test.out")[:, 3:]
    assert result["test_force_rmse"] < 0.03 * forces.std()
    assert result["test_energy_rmse"] < 0.005
    assert (result["train_frames"], result["validation_frames"], result["test_frames"]) == (180, 9, 20)
    assert "Memory needed" in done.stderr
    assert re.search(rf"\n  Si +{1000 * result['test_force_rmse']:.2f}\n", done.stdout)

    rows = record(tmp_path / "nep.loss.csv")
    best = rows[np.argmin(rows["validation_loss"])]
    assert result["best_step"] == best["step"]
    assert result["test_force_rmse"] == pytest.approx(best["test_force_rmse"], rel=1e-2)
    assert np.all(np.diff(rows["wall_seconds"]) >= 0)

    label = f"test: RMSE {1000 * result['test_force_rmse']:.3g} meV/Å"
    for *words, text in [
        ("loss", "nep.loss.csv", "--wall-time", "model kept"),
        ("parity", "reports", label),
        ("dimers", "nep.dimers.csv", "Si-Si"),
    ]:
        apps.run("plot", *words, "-o", "picture.svg")
        assert text in (tmp_path / "picture.svg").read_text()
    assert "expected the .dimers.csv" in apps.run("plot", "dimers", "nep.txt", "-o", "no.svg", status=2).stderr


def test_nep_in_gives_gpumds_files(apps, data, tmp_path):
    folder = tmp_path / "deck"
    folder.mkdir()
    for name in ("train.xyz", "test.xyz"):
        shutil.copy(data / name, folder)
    (folder / "nep.in").write_text(DECK)
    done = apps.run("nnp", "train", "deck/nep.in", "optimizer.steps=4", "summary=s.json")
    assert "population, generation" in done.stderr
    model = (folder / "nep.txt").read_text()
    assert model.split()[:6] == ["nep4_zbl", "1", "Si", "zbl", "0.8", "1.6"]
    assert np.loadtxt(folder / "loss.out").shape == (4, 10)
    result = summary(tmp_path / "s.json")
    for name, frames, atoms in (("train", 41, 8), ("test", 2, 64)):
        for quantity, shape in {"energy": (frames, 2), "force": (frames * atoms, 6), "virial": (frames, 12)}.items():
            path = folder / f"{quantity}_{name}.out"
            assert np.loadtxt(path).shape == shape
            assert rmse(path) == pytest.approx(result[f"{name}_{quantity}_rmse"], rel=1e-5)
    labels = (folder / "train.xyz").read_text()
    energies = np.array(re.findall(r"energy=(\S+)", labels), dtype=float)
    virials = np.array([row.split() for row in re.findall(r'virial="([^"]*)"', labels)], dtype=float)
    np.testing.assert_allclose(np.loadtxt(folder / "energy_train.out")[:, 1], energies / 8, rtol=1e-10)
    six = virials[:, [0, 4, 8, 1, 5, 6]] / 8
    np.testing.assert_allclose(np.loadtxt(folder / "virial_train.out")[:, 6:], six, atol=1e-6)
    apps.run("plot", "loss", "deck/loss.out", "-o", "loss.svg")

    trained = np.loadtxt(folder / "force_train.out")
    elsewhere = ("data.train=deck/train.xyz", "evaluate_only=true", "output.reports=deck")
    apps.run("nnp", "train", *elsewhere, f"model.initial={shutil.copy(folder / 'nep.txt', tmp_path)}", status=2)
    (folder / "force_train.out").write_text("stale")
    (folder / "nep.in").write_text(DECK + "prediction 1\n")
    apps.run("nnp", "train", "nep.in", cwd=folder)
    np.testing.assert_allclose(np.loadtxt(folder / "force_train.out"), trained, atol=1e-6)
    assert (folder / "nep.txt").read_text() == model


@pytest.mark.parametrize("kind", ["lm", "adam"])
def test_ranks_give_the_same_loss(train, tmp_path, kind):
    for ranks in (1, 2, 3):
        words = ["precision=double", f"optimizer.kind={kind}", f"output.reports=r{ranks}"]
        train(f"m{ranks}", *words, ranks=ranks if ranks > 1 else None)
    one = record(tmp_path / "m1.loss.csv")
    assert one["loss"][3] < one["loss"][0]
    for ranks in (2, 3):
        rows = record(tmp_path / f"m{ranks}.loss.csv")
        for column in ("loss", "validation_loss", "test_force_rmse"):
            np.testing.assert_allclose(rows[column], one[column], rtol=1e-8)
        forces = [np.loadtxt(tmp_path / f"r{count}/force_train.out") for count in (1, ranks)]
        np.testing.assert_allclose(*forces, atol=1e-6)


@pytest.mark.parametrize("kind", ["lm", "adam"])
def test_a_chain_of_jobs_equals_an_unbroken_run(train, tmp_path, kind):
    train("whole", f"optimizer.kind={kind}")
    for status in (3, 3, 0):
        train("chain", f"optimizer.kind={kind}", "wall_limit=1e-6", "--restart", "auto", status=status)
    assert (tmp_path / "chain.txt").read_text() == (tmp_path / "whole.txt").read_text()
    assert record_without_times(tmp_path / "chain.loss.csv") == record_without_times(tmp_path / "whole.loss.csv")


def test_a_finished_run_is_done_until_it_is_made_longer(train, tmp_path):
    train("whole", "optimizer.steps=5")
    train("m")
    model = (tmp_path / "m.txt").read_text()
    (tmp_path / "m.txt").unlink()
    assert "already done" in train("m", "--restart", "auto").stdout
    assert (tmp_path / "m.txt").read_text() == model
    train("m", "optimizer.steps=5", "--restart", "auto")
    assert (tmp_path / "m.txt").read_text() == (tmp_path / "whole.txt").read_text()
    assert "past the 3 steps" in train("m", "--restart", "m.txt.checkpoint.h5", status=2).stderr
    elsewhere = ["output.model=whole.txt", "optimizer.steps=6", "checkpoint.file=c.h5"]
    assert "whole.txt exists" in train("m", *elsewhere, "--restart", "m.txt.checkpoint.h5", status=2).stderr

    path = tmp_path / "train.xyz"
    path.write_text(path.read_text().replace("energy=-", "energy=-1", 1))
    assert "not those of the checkpoint" in train("m", "--restart", "auto", status=2).stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_loses_and_doubles_no_row(apps, train, tmp_path, number):
    words = ["optimizer.kind=adam", "optimizer.steps=1000000", "checkpoint.every_steps=5", "--restart", "auto"]
    process = train("m", *words, launch=apps.start)
    deadline = time.monotonic() + 60
    while not (tmp_path / "m.txt.checkpoint.h5").exists():
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.01)
    process.send_signal(number)
    process.communicate(timeout=60)
    assert process.returncode == (3 if number == signal.SIGTERM else -number)
    assert (tmp_path / "m.txt").exists() == (number == signal.SIGTERM)
    train("m", *words, "wall_limit=1e-6", status=3)
    result = summary(tmp_path / "m.json")
    assert result["first_step"] >= 5
    assert list(record(tmp_path / "m.loss.csv")["step"]) == list(range(result["steps"] + 1))


def test_training_goes_on_from_a_model(train, tmp_path):
    train("first", "precision=double")
    train("second", "precision=double", "model.initial=first.txt")
    rows = record(tmp_path / "second.loss.csv")
    assert rows["test_force_rmse"][0] == pytest.approx(summary(tmp_path / "first.json")["test_force_rmse"], rel=1e-8)
    assert rows["train_force_rmse"][-1] < rows["train_force_rmse"][0]
    assert "has another value" in train("third", "model.initial=first.txt", "model.hidden=6", status=2).stderr
    assert "same file" in train("first", "model.initial=first.txt", "overwrite=true", status=2).stderr


def test_the_test_set_changes_nothing_in_the_model(apps, train, tmp_path):
    apps.run("nnp", "sample", "output=dense.xyz", "frames=9", "strain=0.15", "rattle=0.5", "seed=2")
    train("a")
    train("b", "data.test=dense.xyz")
    train("c", 'data.test=""')
    assert len({(tmp_path / f"{name}.txt").read_text() for name in "abc"}) == 1
    assert summary(tmp_path / "a.json")["test_force_rmse"] != summary(tmp_path / "b.json")["test_force_rmse"]
    assert summary(tmp_path / "c.json")["test_force_rmse"] is None


def test_one_frame_is_enough_for_two_ranks(apps, train, tmp_path):
    apps.run("nnp", "sample", "output=one.xyz", "frames=1")
    train("m", "data.train=one.xyz", "data.validation_fraction=0.5", ranks=2)
    result = summary(tmp_path / "m.json")
    assert (result["train_frames"], result["validation_frames"]) == (1, 0)


def test_a_run_that_cannot_improve_ends_early(apps, train, tmp_path):
    apps.run("nnp", "sample", "output=one.xyz", "frames=1")
    words = ["data.train=one.xyz", "model.hidden=1", "model.n_max=0", "model.basis_size=1", "optimizer.steps=100000"]
    assert "ended early" in train("m", *words).stderr
    result = summary(tmp_path / "m.json")
    assert result["converged"]
    assert result["finished"]
    assert result["steps"] == record(tmp_path / "m.loss.csv")["step"][-1] < 100000
    assert "already done" in train("m", *words, "--restart", "auto").stdout


def test_a_published_model_has_its_known_errors_and_dimers_that_collapse(apps, shared, tmp_path):
    folder = shared / "data/potential"
    files = [f"data.train={folder}/PbTe_train.xyz.xz", f"model.initial={folder}/models/PbTe_NEP4.txt"]
    done = apps.run("nnp", "train", *files, "evaluate_only=true", "summary=s.json")
    result = summary(tmp_path / "s.json")
    assert result["train_energy_rmse"] == pytest.approx(0.414e-3, abs=1e-6)
    assert result["train_force_rmse"] == pytest.approx(0.03990, abs=1e-5)
    assert [row["element"] for row in result["elements"]] == ["Te", "Pb"]
    assert re.search("warning: the dimer curve turns attractive .*Te-Pb", done.stderr)
    assert [path.name for path in tmp_path.iterdir()] == ["s.json"]


def test_labels_may_have_other_names(train, tmp_path):
    train("usual")
    for name in ("train.xyz", "test.xyz"):
        path = tmp_path / name
        path.write_text(path.read_text().replace("energy=", "my_e=").replace(":forces:", ":my_f:"))
    assert "data.energy_key" in train("m", status=2).stderr
    train("m", "data.energy_key=my_e", "data.forces_key=my_f")
    assert (tmp_path / "m.txt").read_text() == (tmp_path / "usual.txt").read_text()


def test_an_earlier_model_is_only_replaced_on_purpose_and_by_a_good_one(train, tmp_path):
    train("m")
    model = (tmp_path / "m.txt").read_text()
    assert "overwrite=true" in train("m", "seed=1", status=2).stderr
    diverging = ["optimizer.kind=adam", "optimizer.learning_rate=1e300", "overwrite=true"]
    assert "not finite" in train("m", *diverging, status=1).stderr
    assert (tmp_path / "m.txt").read_text() == model
    train("m", "seed=1", "overwrite=true")
    assert (tmp_path / "m.txt").read_text() != model


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("data.train=absent.xyz", "absent.xyz"),
        ("model.elements=Ge", "train.xyz:"),
        ("model.hidden=[8,8]", "one hidden layer"),
        ("loss.type_weight=[1,2]", "one number for each"),
        ("time.steps=3", "unknown key"),
        ("output.model=absent/m.txt", "folder does not exist"),
        ("output.model=train.xyz overwrite=true", "same file"),
        ("optimizer.kind=lm model.hidden=1024 model.n_max=16 model.l_max=8", "use Adam"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(train, tmp_path, words, message):
    assert message in train("m", *words.split(), status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["test.xyz", "train.xyz"]


def test_a_restart_with_other_weights_keeps_its_progress(apps, train):
    train("staged", "optimizer.steps=8", "checkpoint.every=1 min")
    train("staged", "optimizer.steps=12", "loss.lambda_f=20", "restart.allow_changes=true", "--restart", "auto")
    assert summary(apps.folder / "staged.json")["best_step"] > 8


def test_overwriting_without_a_test_set_leaves_no_stale_reports(apps, train):
    train("first", "output.reports=reports")
    assert (apps.folder / "reports/force_test.out").exists()
    train("first", "output.reports=reports", 'data.test=""', "overwrite=true")
    assert not list((apps.folder / "reports").glob("*_test.out"))
