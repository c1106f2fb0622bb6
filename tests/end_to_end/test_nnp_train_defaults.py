"""A bare command of millrace-nnp train or predict keeps what a model knows, and refuses labels that cannot be right."""

import json
import re

import numpy as np
import pytest
from md_runs import MODEL
from test_nnp_predict import read_xyz
from test_nnp_train import SHAPE


@pytest.fixture(scope="module")
def silicon(module_apps):
    module_apps.run("nnp", "sample", "output=si.xyz", "frames=60")
    return read_xyz(module_apps.folder / "si.xyz")


def write(path, frames, symbols=lambda atom: "Si"):
    """The arrays pos and *forces are columns; all else goes to the comment."""
    text = ""
    for frame in frames:
        columns = {
            key: value
            for key, value in frame.items()
            if key == "pos" or key.startswith("force") or key.endswith("forces")
        }
        keys = {key: value for key, value in frame.items() if key not in (*columns, "Properties")}
        comment = " ".join(f'{key}="{" ".join(map(str, np.ravel(value)))}"' for key, value in keys.items())
        text += f"{len(frame['pos'])}\n{comment} Properties=species:S:1{''.join(f':{key}:R:3' for key in columns)}\n"
        for atom, row in enumerate(np.hstack(list(columns.values()))):
            text += f"{symbols(atom)} {' '.join(map(str, row))}\n"
    path.write_text(text)
    return text


def lattice(frame):
    return np.array(frame["Lattice"].split(), dtype=float)


def scaled(frame, **factors):
    return frame | {
        key: factor * (lattice(frame) if key == "Lattice" else frame[key]) for key, factor in factors.items()
    }


def with_stress(frame, factor):
    stress = -frame["virial"] / np.linalg.det(lattice(frame).reshape(3, 3))
    return {key: value for key, value in frame.items() if key != "virial"} | {"stress": factor * stress}


def train(apps, *words, **options):
    return apps.run(
        "nnp", "train", "data.train=in.xyz", *SHAPE, "optimizer.steps=0", "overwrite=true", *words, **options
    )


def predictions(apps, model, structures):
    apps.run("nnp", "predict", f"model={model}", f"input={structures}", "output=out.xyz", "overwrite=true")
    return np.concatenate([[*frame["energy"], *frame["forces"].ravel()] for frame in read_xyz(apps.folder / "out.xyz")])


@pytest.mark.parametrize(("kind", "ranks"), [("lm", None), ("adam", 2)])
def test_fine_tuning_keeps_the_elements_and_pairs_that_its_data_lack(apps, silicon, kind, ranks):
    folder = apps.folder
    texts = [
        write(folder / "si.xyz", silicon[:10]),
        write(folder / "ge.xyz", silicon[10:20], lambda atom: "Ge"),
        write(folder / "alloy.xyz", silicon[20:30], lambda atom: ("Si", "Ge")[atom % 2]),
    ]
    (folder / "in.xyz").write_text("".join(texts))
    train(apps, "optimizer.steps=6", "output.model=base.txt")
    tuning = ("model.initial=base.txt", f"optimizer.kind={kind}", "optimizer.steps=6", "output.model=tuned.txt")
    # Another zero of energy moves the output bias, which all elements share.
    write(folder / "in.xyz", [frame | {"energy": frame["energy"] + 8} for frame in silicon[30:50]])
    train(apps, *tuning, ranks=ranks)
    np.testing.assert_allclose(*(predictions(apps, name, "ge.xyz") for name in ("base.txt", "tuned.txt")), atol=1e-10)
    assert abs(predictions(apps, "base.txt", "si.xyz") - predictions(apps, "tuned.txt", "si.xyz")).max() > 1

    (folder / "in.xyz").write_text(texts[0] + texts[1])
    train(apps, *tuning, ranks=ranks)
    # Before the 9 scales come the coefficients of 2 x 3 x 5 functions, each for Si-Si, Si-Ge, Ge-Si and Ge-Ge.
    base, tuned = (np.loadtxt(folder / name, skiprows=6)[-129:-9].reshape(30, 4) for name in ("base.txt", "tuned.txt"))
    assert list((base == tuned).all(axis=0)) == [False, True, True, False]


def test_a_new_model_lists_no_element_without_data(apps, silicon):
    write(apps.folder / "in.xyz", silicon)
    assert "has no Ge" in train(apps, "model.elements=Si,Ge", status=2, ranks=2).stderr


def test_the_environment_changes_no_model(apps, silicon):
    write(apps.folder / "in.xyz", silicon[:20])
    models = set()
    for env in ({}, {"FALL": "2026", "INITIAL": "JD", "REPEATS": "3"}):
        train(apps, "optimizer.steps=4", env=env)
        models.add((apps.folder / "nep.txt").read_text())
    assert len(models) == 1


def test_both_verbs_compare_the_symmetric_part_of_a_virial(apps, silicon):
    errors = []
    for skew in (0, 4):
        write(
            apps.folder / "in.xyz",
            [silicon[0] | {"virial": silicon[0]["virial"] + skew * np.array([0, 1, 0, -1, 0, 0, 0, 0, 0])}],
        )
        apps.run("nnp", "predict", f"model={MODEL}", "input=in.xyz", "summary=p.json")
        apps.run("nnp", "train", f"model.initial={MODEL}", "data.train=in.xyz", "evaluate_only=true", "summary=t.json")
        errors.append(json.loads((apps.folder / "p.json").read_text())["virial_rmse"])
        errors.append(json.loads((apps.folder / "t.json").read_text())["train_virial_rmse"])
    np.testing.assert_allclose(errors, errors[0], rtol=1e-10)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: with_stress(f, -1602.18), "kbar"),
        (lambda f: with_stress(f, 160.218), "GPa"),
        (lambda f: with_stress(f, -1), "opposite sign"),
        (lambda f: scaled(f, virial=1 / 8), "per atom"),
        (lambda f: scaled(f, forces=-1), "gradients"),
        (lambda f: scaled(f, forces=1 / 51.42), "Hartree/Bohr"),
        (lambda f: scaled(f, energy=1 / 27.211), "Hartree"),
        (lambda f: scaled(f, energy=1000), "meV"),
        (lambda f: scaled(f, energy=23.06, forces=23.06, virial=0), "kcal/mol"),
        (lambda f: scaled(f, pos=1.8897, Lattice=1.8897), "Bohr"),
        (lambda f: scaled(f, pos=0.1, Lattice=0.1), "nm"),
        (lambda f: f | with_stress(f, 2), "virial and stress contradict"),
        (lambda f: f | {"force": 2 * f["forces"]}, "forces and force contradict"),
        (lambda f: f | {"labels": "model"}, "labels=model"),
    ],
)
def test_labels_that_cannot_be_right_are_refused_with_the_cause(apps, silicon, change, message):
    write(apps.folder / "in.xyz", map(change, silicon))
    said = train(apps, status=2).stderr
    assert "in.xyz" in said and message in said
    assert [path.name for path in apps.folder.iterdir()] == ["in.xyz"]


def test_predict_refuses_other_units_and_keeps_columns(apps, silicon):
    command = ("nnp", "predict", f"model={MODEL}", "input=in.xyz", "output=out.xyz")
    write(apps.folder / "in.xyz", [scaled(frame, pos=1.8897, Lattice=1.8897) for frame in silicon])
    assert "Bohr" in apps.run(*command, status=2, ranks=2).stderr
    (apps.folder / "in.xyz").write_text(
        "2\nProperties=species:S:1:tags:I:1:pos:R:3:q:R:1\nSi 7 0 0 0 0.5\nSi 9 2 0 0 -1\n"
    )
    apps.run(*command)
    (found,) = read_xyz(apps.folder / "out.xyz")
    assert (list(found["tags"].ravel()), list(found["q"].ravel()), found["labels"]) == ([7, 9], [0.5, -1], "model")


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f | {"forces": f["forces"] + 300, "energy": f["energy"] + 150},
        lambda f: f | {"forces": f["forces"] + 60 * np.eye(8, 3)},
        lambda f: f | {"energy": f["energy"] + 150},
        lambda f: scaled(f, energy=0),
        lambda f: f | {"virial": f["virial"] + 800},
    ],
)
@pytest.mark.parametrize("place", [5, 30])
def test_an_outlying_frame_is_named(apps, silicon, change, place):
    number = int(np.argsort([abs(frame["forces"]).max() for frame in silicon])[place])
    write(apps.folder / "in.xyz", [*silicon[:number], change(silicon[number]), *silicon[number + 1 :]])
    assert f"in.xyz:{10 * number + 1}: frame {number + 1}: it is an outlier" in train(apps, status=2).stderr
    assert "Worst fitted force" in train(apps, "data.check_outliers=false").stdout


def test_close_dimers_single_atoms_and_hot_cells_are_no_outliers(apps, silicon):
    apps.run("nnp", "sample", "output=hard.xyz", "frames=40", "strain=0.15", "rattle=0.5", "seed=2")
    apps.run("nnp", "sample", "output=hot.xyz", "frames=20", "temperature=15000")
    dimers = [
        {
            "energy": 50 / r**4 - 8 / r**2,
            "pos": np.array([[0, 0, 0], [r, 0, 0]]),
            "forces": np.outer([-1, 1], [200 / r**5 - 16 / r**3, 0, 0]),
        }
        for r in np.arange(0.3, 4, 0.1)
    ]
    atom = {"energy": 0, "pos": np.zeros((1, 3)), "forces": np.zeros((1, 3))}
    text = write(apps.folder / "dimers.xyz", [*dimers, atom])
    (apps.folder / "in.xyz").write_text(
        text + "".join((apps.folder / name).read_text() for name in ("hard.xyz", "hot.xyz"))
    )
    assert "Fitting: 94 frames" in train(apps).stderr
    assert "Fitting: 38 frames" in train(apps, "data.train=dimers.xyz").stderr


def test_every_published_data_set_passes_the_checks(apps, shared):
    paths = sorted((shared / "data/potential").rglob("*.xyz.xz"))
    assert len(paths) > 10
    for path in paths:
        assert "Fitting" in train(apps, f"data.train={path}", "optimizer.kind=adam").stderr


def test_labels_under_other_names_are_named(apps, silicon):
    renamed = {"energy": "REF_energy", "forces": "REF_forces", "stress": "REF_stress"}
    frames = [{renamed.get(key, key): value for key, value in with_stress(frame, 1).items()} for frame in silicon]
    write(apps.folder / "in.xyz", frames)
    keys = [f"data.{key}_key={name}" for key, name in renamed.items()]
    assert " ".join(keys) in train(apps, status=2).stderr
    assert keys[2] in train(apps, *keys[:2], status=2).stderr
    assert "57 with a virial" in train(apps, *keys).stderr
    assert "0 with a virial" in train(apps, *keys[:2], "loss.lambda_v=0").stderr


def test_the_report_keeps_fitted_frames_apart_and_lists_the_worst(apps, silicon):
    write(apps.folder / "in.xyz", silicon)
    done = train(apps, "optimizer.steps=3", "output.reports=r", "summary=s.json", ranks=2)
    found = json.loads((apps.folder / "s.json").read_text())
    assert re.search(rf"\nfitted +57 +\S+ +{1000 * found['fitted_force_rmse']:.2f} ", done.stdout)
    squares = {
        name: found[f"{name}_frames"] * found[f"{name}_force_rmse"] ** 2 for name in ("train", "fitted", "validation")
    }
    assert squares["train"] == pytest.approx(squares["fitted"] + squares["validation"])
    predicted, reference = np.hsplit(np.loadtxt(apps.folder / "r/force_train.out"), 2)
    errors = np.sqrt(((predicted - reference) ** 2).reshape(60, 24).mean(axis=1))
    worst = max((row for row in found["worst_frames"] if row["label"] == "force"), key=lambda row: row["error"])
    assert (worst["frame"], worst["error"]) == (errors.argmax() + 1, pytest.approx(errors.max(), rel=1e-6))


@pytest.mark.parametrize(
    "settings",
    [
        "optimizer.kind=lm optimizer.batch=4",
        "optimizer.learning_rate=0.01",
        "loss.lambda_v=0 loss.lambda_shear=2",
        "loss.lambda_f=0 loss.force_delta=1",
        "output.test_every_steps=2",
        f"model.initial={MODEL} evaluate_only=true loss.lambda_e=2",
        f"model.initial={MODEL} evaluate_only=true optimizer.steps=2",
        f"model.initial={MODEL} evaluate_only=true model.zbl=2.5",
        f"model.initial={MODEL} evaluate_only=true model.hidden=3",
    ],
)
def test_a_changed_key_of_a_method_that_is_off_is_refused(apps, silicon, settings):
    write(apps.folder / "in.xyz", silicon[:5])
    key = settings.split()[-1].split("=")[0]
    assert f"{key} = " in apps.run("nnp", "train", "data.train=in.xyz", *settings.split(), status=2).stderr


def test_a_converged_run_goes_on_when_its_loss_changes(apps, silicon):
    write(apps.folder / "in.xyz", silicon[:1])
    words = ("model.hidden=1", "model.n_max=0", "model.basis_size=1", "optimizer.steps=100000", "summary=s.json")
    steps = []
    for change in ((), ("loss.lambda_f=20", "restart.allow_changes=true", "--restart", "nep.txt.checkpoint.h5")):
        train(apps, *words, *change)
        steps.append(json.loads((apps.folder / "s.json").read_text())["steps"])
    assert steps[0] < steps[1] < 100000
