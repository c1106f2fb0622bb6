"""The CUDA build beside the OpenMP one, with the tolerances that hold between rank counts there."""

import numpy as np
import pytest
from cuda_runs import SILICON_MODEL, silicon_data, sized, summary_of
from md_runs import DIAMOND, table
from test_atmosphere_ranks import PRIMITIVE, assert_same
from test_nnp_predict import read_xyz
from test_nnp_train import SHAPE, record

AUTO = ("--restart", "auto")


def assert_same_training(folder, name, other):
    found, expected = (record(folder / f"{stem}.loss.csv") for stem in (name, other))
    assert expected["loss"][-1] < expected["loss"][0]
    for column in ("loss", "validation_loss", "test_force_rmse"):
        np.testing.assert_allclose(found[column], expected[column], rtol=1e-8, err_msg=column)


def assert_same_end(folder, name, other):
    found, expected = (read_xyz(folder / file)[-1] for file in (name, other))
    np.testing.assert_allclose(found["pos"], expected["pos"], rtol=0, atol=1e-10)
    np.testing.assert_allclose(found["vel"], expected["vel"], rtol=0, atol=1e-11)


def test_two_ranks_train_a_potential_and_run_dynamics_with_it(apps, openmp, shared):
    training = ["nnp", "train", *silicon_data(apps, shared), "precision=double", "optimizer.steps=3"]
    apps.run(*training, "output.model=cuda.txt", ranks=2)
    openmp.run(*training, "output.model=openmp.txt")
    assert_same_training(apps.folder, "cuda", "openmp")

    # Planes of atoms lie on the ranks' borders, so half of their atoms cross them.
    case = ["nnp", "md", "model=cuda.txt", f"structure={DIAMOND}", "replicate=[6,2,2]", "precision=double"]
    case += ["ensemble=npt", "temperature=1500", "neighbors.skin=0.3", f"time.steps={sized(30, 100)}"]
    case += ["output.unwrapped=true", "output.every_steps=10"]
    assert summary_of(apps, *case, "output.trajectory=cuda.xyz", ranks=2)["neighbor_rebuilds"] > 1
    openmp.run(*case, "output.trajectory=openmp.xyz")
    assert_same_end(apps.folder, "cuda.xyz", "openmp.xyz")


@pytest.mark.parametrize("algorithm", ["auto", "hierarchical"])
def test_fit_on_two_ranks_follows_the_processors_steps(apps, openmp, shared, algorithm):
    """The table has the energies of a real molecule against three of its distances."""
    frames = read_xyz(shared / "data/potential/acac_train_300K.xyz.xz")
    rows = [[*np.linalg.norm(frame["pos"][1:4] - frame["pos"][0], axis=1), frame["energy"][0]] for frame in frames]
    np.savetxt(apps.folder / "table.csv", rows, delimiter=",", header="a,b,c,energy", comments="")
    case = ["nnp", "fit", "data.train=table.csv", "precision=double", "optimizer.batch=100", "optimizer.steps=20"]
    found = summary_of(apps, *case, f"parallel.algorithm={algorithm}", ranks=2)
    assert found["test_rmse"] == pytest.approx(summary_of(openmp, *case)["test_rmse"], rel=1e-8)


def test_the_atmosphere_restarts_from_openmp_to_cuda_and_back(apps, openmp):
    case = ["atmos", "run", *PRIMITIVE, "precision=double", "fixer.mass=true", "output.every_steps=4"]
    openmp.run(*case, "time.steps=12", "output.file=unbroken.nc")
    for runner, steps in ((openmp, 4), (apps, 8), (openmp, 12)):
        runner.run(*case, f"time.steps={steps}", "output.file=chain.nc", *AUTO)
    assert_same(apps.folder, "chain.nc", "unbroken.nc")


def test_md_restarts_from_openmp_to_cuda_and_back(apps, openmp, shared):
    case = ["nnp", "md", f"model={shared / SILICON_MODEL}", f"structure={DIAMOND}", "replicate=[2,2,2]"]
    case += ["precision=double", "ensemble=nvt", "thermostat.kind=langevin", "output.every_steps=4"]
    openmp.run(*case, "time.steps=24", "output.trajectory=unbroken.xyz", "output.thermo=unbroken.csv")
    for runner, steps in ((openmp, 7), (apps, 18), (openmp, 24)):
        runner.run(*case, f"time.steps={steps}", "output.trajectory=chain.xyz", "output.thermo=chain.csv", *AUTO)
    assert_same_end(apps.folder, "chain.xyz", "unbroken.xyz")
    assert len(read_xyz(apps.folder / "chain.xyz")) == 7
    found, expected = (table(apps.folder / name)["total_energy_eV"] for name in ("chain.csv", "unbroken.csv"))
    np.testing.assert_allclose(found, expected, rtol=1e-11)


def test_training_restarts_from_openmp_to_cuda_and_back(apps, openmp, shared):
    case = ["nnp", "train", *silicon_data(apps, shared), *SHAPE, "precision=double"]
    openmp.run(*case, "optimizer.steps=3", "output.model=unbroken.txt")
    for runner, steps in ((openmp, 1), (apps, 2), (openmp, 3)):
        runner.run(*case, f"optimizer.steps={steps}", "output.model=chain.txt", *AUTO)
    assert_same_training(apps.folder, "chain", "unbroken")
