"""The CUDA build's potentials on real data, against NEP_CPU's values, exact laws and one another."""

import numpy as np
import pytest
from cuda_runs import SILICON_MODEL, silicon_data, sized, summary_of, write_frames
from md_runs import DIAMOND, MODEL, changed_model, diamond, table
from run_in_folders import MIXED, assert_close_results, folder, results_of, run
from test_nnp_fit import read_table
from test_nnp_predict import REFERENCE_MODELS, compare_with_nep_cpu, read_xyz
from test_nnp_properties import check_d3
from test_nnp_train import SHAPE
from test_nnp_transport import check_current_of_nep_cpu, check_exact_current


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_predict_matches_nep_cpu(apps, shared, name, precision):
    compare_with_nep_cpu(apps, shared, name, precision)


def test_predict_gives_the_published_errors_through_its_pipeline(apps, shared):
    data = shared / "data/potential"
    found = summary_of(apps, "nnp", "predict", f"model={data}/models/PbTe_NEP4.txt", f"input={data}/PbTe_train.xyz.xz")
    assert found["energy_rmse"] == pytest.approx(0.414e-3, abs=0.5e-6)
    assert found["force_rmse"] == pytest.approx(0.03990, abs=0.5e-5)


@pytest.mark.parametrize(("precision", "ranks"), [("single", None), ("double", 2)])
@pytest.mark.parametrize("name", ["Si_2022_NEP4_4body", "water_NEP4"])
def test_the_forces_of_md_match_nep_cpu(apps, shared, name, precision, ranks):
    reference = shared / f"data/potential/reference/{name}.xyz.xz"
    structure = write_frames(reference, apps.folder / "start.xyz", slice(1))
    keys = [f"model={shared}/data/potential/models/{name}.txt", f"structure={structure}", f"precision={precision}"]
    apps.run("nnp", "md", *keys, "time.steps=0", "output.trajectory=t.xyz", "output.precision=double", ranks=ranks)
    ours, theirs = read_xyz(apps.folder / "t.xyz")[0], read_xyz(reference)[0]
    tolerance = 1e-10 if precision == "double" else 1e-4  # those of predict
    for key in ("energy", "forces"):
        scale = max(np.abs(theirs[key]).max(), 1)
        np.testing.assert_allclose(ours[key], theirs[key], rtol=0, atol=tolerance * scale, err_msg=key)


def test_md_keeps_the_energy_through_rebuilds(apps, shared):
    keys = [f"model={shared / SILICON_MODEL}", f"structure={DIAMOND}", "replicate=[2,2,2]", "temperature=1500"]
    keys += [f"time.steps={sized(60, 1000)}", "neighbors.skin=0.3", "output.thermo=t.csv"]
    assert summary_of(apps, "nnp", "md", *keys, "output.thermo_every_steps=10")["neighbor_rebuilds"] > 1
    found = table(apps.folder / "t.csv")
    # Verlet's error is (omega dt)^2 / 4 of the energy that changes form: 0.2 % for silicon's 15 THz at 1 fs.
    assert np.ptp(found["total_energy_eV"]) < 0.004 * np.ptp(found["kinetic_energy_eV"])


@pytest.mark.parametrize("method", ["ensemble=nve", "ensemble=nvt thermostat.kind=langevin", "ensemble=minimize"])
def test_md_holds_fixed_atoms_as_the_processor_does(apps, openmp, method):
    structure = diamond(apps.folder / "in.xyz", ":move_mask:I:1", lambda atom: int(atom > 0))
    (apps.folder / "in.xyz").write_text(
        (apps.folder / "in.xyz").read_text().replace("Si 0.0 0.0 0.0", "Si 0.2 0.2 0.2")
    )
    keys = ["nnp", "md", f"model={MODEL}", structure, *method.split(), "precision=double", "time.steps=8"]
    apps.run(*keys, "output.structure=cuda.xyz")
    openmp.run(*keys, "output.structure=openmp.xyz")
    ours, theirs = (read_xyz(apps.folder / name)[0]["pos"] for name in ("cuda.xyz", "openmp.xyz"))
    assert list(ours[0]) == [0.2, 0.2, 0.2]
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-10)


def test_md_relaxes_a_squeezed_cell_as_the_processor_does(apps, openmp):
    keys = ["nnp", "md", f"model={MODEL}", diamond(apps.folder / "in.xyz", lengths=(1, 1, 0.96)), "precision=double"]
    keys += ["ensemble=npt", "temperature=1", "barostat.tau=10", "time.steps=20", "output.every_steps=10"]
    apps.run(*keys, "output.thermo=cuda.csv")
    openmp.run(*keys, "output.thermo=openmp.csv")
    ours, theirs = (table(apps.folder / name) for name in ("cuda.csv", "openmp.csv"))
    assert ours["c_A"][-1] / ours["a_A"][-1] > 0.98
    np.testing.assert_allclose(ours["c_A"], theirs["c_A"], rtol=1e-10)


@pytest.mark.parametrize(("precision", "ranks"), [("single", None), ("double", 2)])
def test_the_heat_current_has_the_virials_of_nep_cpu(apps, shared, precision, ranks):
    check_current_of_nep_cpu(apps, shared, "Si_2022_NEP4_4body", ranks, precision)


def test_the_heat_current_is_exact(apps):
    check_exact_current(apps)


@pytest.mark.parametrize(("elements", "precision", "ranks"), [(["O", "H"], "single", None), (["Es", "H"], "double", 2)])
def test_d3_is_that_of_its_makers(apps, elements, precision, ranks):
    check_d3(apps, elements, "pbe", precision, ranks)


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_run_in_gives_the_processors_files(apps, openmp, ranks):
    changed_model(apps.folder / "other.txt", 1.02)
    committee = "dump_observer average 2 4 0 1\nactive 2 0 0 1 0\nrun 4"
    folder(apps, "potential other.txt\n" + MIXED.format(steps=8) + committee, copies=(4, 1, 1))
    keys = ["precision=double", "neighbors.skin=0.2"]
    run(openmp, *keys)
    theirs = results_of(apps.folder)
    run(apps, *keys, ranks=ranks)
    assert_close_results(results_of(apps.folder), theirs, 1e-5)


@pytest.mark.parametrize("kind", ["lm", "adam"])
def test_fine_tuning_holds_absent_elements_as_the_processor_does(apps, openmp, kind):
    """The loss has the norms of all parameters, the held ones too."""
    openmp.run("nnp", "sample", "output=si.xyz", "frames=4")
    silicon = (apps.folder / "si.xyz").read_text()
    (apps.folder / "both.xyz").write_text(silicon + silicon.replace("Si ", "Ge "))
    openmp.run("nnp", "train", "data.train=both.xyz", *SHAPE, "optimizer.steps=2", "output.model=base.txt")
    keys = ["nnp", "train", "data.train=si.xyz", "model.initial=base.txt", f"optimizer.kind={kind}"]
    keys += ["optimizer.steps=2", "precision=double", "overwrite=true"]
    assert summary_of(apps, *keys)["loss"] == pytest.approx(summary_of(openmp, *keys)["loss"], rel=1e-8)


def test_train_learns_silicon_and_predict_confirms_it(apps, shared):
    trained = summary_of(apps, "nnp", "train", *silicon_data(apps, shared), f"optimizer.steps={sized(3, 8)}")
    # The forces are 0.88 eV/Å. GPUMD ends at 0.146 on the whole set.
    assert trained["test_force_rmse"] < sized(0.4, 0.146)
    predicted = summary_of(apps, "nnp", "predict", "model=nep.txt", "input=test.xyz")
    assert predicted["force_rmse"] == pytest.approx(trained["test_force_rmse"], rel=1e-5)


@pytest.mark.parametrize(
    ("keys", "share"),
    [
        ([f"optimizer.steps={sized(60, 300)}", "optimizer.kind=lm"], 1e-3),
        ([f"optimizer.steps={sized(1500, 10000)}", "optimizer.kind=adam", "optimizer.batch=32"], 0.03),
    ],
)
def test_fit_learns_the_morse_curve(apps, keys, share):
    apps.run("nnp", "fit", "data.train=morse", *keys, "output.table=fit.csv")
    found = read_table(apps.folder / "fit.csv")
    truth = (1 - np.exp(1 - found["r"])) ** 2
    assert np.sqrt(np.mean((found["predicted"] - truth)[found["set"] == "test"] ** 2)) < share * truth.std()
