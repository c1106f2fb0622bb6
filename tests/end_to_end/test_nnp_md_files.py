"""What millrace-nnp md reads and writes, by other programs' readers, and how it refuses and fails."""

import re

import numpy as np
import pytest
from md_runs import CRYSTAL, DIAMOND, MODEL, changed_model, frames, md, summary_of, table, thermo_of, write_structure

HOT = ("temperature=5000", "time.dt=2", "time.steps=120", "output.every_steps=30", "precision=double", "ensemble=npt")
PAIR = (f"model={MODEL}", "time.steps=200", "output.trajectory=t.xyz", "output.every_steps=1")


@pytest.fixture(scope="module")
def hot(module_apps):
    """One run in a triclinic cell, written in both formats."""
    (atoms,) = frames(DIAMOND)
    atoms.set_cell(atoms.cell @ [[1, 0, 0], [0.1, 1, 0], [0.05, 0.08, 1]], scale_atoms=True)
    atoms.write(module_apps.folder / "skew.xyz")
    case = (*CRYSTAL, "structure=skew.xyz", *HOT)
    md(module_apps, *case, "output.trajectory=t.xyz", "output.thermo=thermo.csv", "output.rdf=rdf.csv")
    md(module_apps, *case, "output.trajectory=t.h5md", "output.unwrapped=true", "output.msd=msd.csv")
    return module_apps


def test_ase_reads_frames_whose_labels_are_those_of_predict(hot):
    hot.run("nnp", "predict", f"model={MODEL}", "input=t.xyz", "output=predicted.xyz")
    found, thermo = frames(hot.folder / "t.xyz"), table(hot.folder / "thermo.csv")
    assert [frame.info["step"] for frame in found] == [0, 30, 60, 90, 120] == list(thermo["step"])
    for row, (frame, predicted) in enumerate(zip(found, frames(hot.folder / "predicted.xyz"))):
        np.testing.assert_allclose(frame.get_forces(), predicted.get_forces(), atol=1e-9)
        assert thermo["potential_energy_eV"][row] == pytest.approx(predicted.get_potential_energy(), abs=1e-9)
        assert abs(frame.get_scaled_positions(wrap=False) - 0.5).max() <= 0.5 + 1e-9
        frame.set_velocities(frame.arrays["vel"] * 10.1805057)
        assert thermo["kinetic_energy_eV"][row] == pytest.approx(frame.get_kinetic_energy())
        motion = frame.get_momenta().T @ frame.get_velocities()
        pressure = (motion + predicted.info["virial"].reshape(3, 3)) / frame.get_volume() * 160.21766
        for name in ("xx", "yy", "zz", "xy", "yz", "zx"):
            assert thermo[f"p{name}_GPa"][row] == pytest.approx(
                pressure["xyz".index(name[0]), "xyz".index(name[1])], abs=1e-5
            )
        assert thermo["density_g_cm3"][row] == pytest.approx(1.660539 * frame.get_masses().sum() / frame.get_volume())


@pytest.mark.filterwarnings("ignore")
def test_mdanalysis_reads_the_same_run_from_h5md(hot):
    universe = pytest.importorskip("MDAnalysis").Universe(str(hot.folder / "t.h5md"))
    expected = frames(hot.folder / "t.xyz")
    assert len(universe.trajectory) == len(expected)
    for step, frame in zip(universe.trajectory, expected):
        assert (step.data["step"], step.time) == (frame.info["step"], pytest.approx(frame.info["Time"] / 1000))
        np.testing.assert_allclose(step.dimensions, frame.cell.cellpar(), rtol=1e-6)
        cells = frame.cell.scaled_positions(step.positions - frame.positions)
        np.testing.assert_allclose(cells, cells.round(), atol=1e-6)
        np.testing.assert_allclose(step.velocities, 1000 * frame.arrays["vel"], rtol=1e-5)
        np.testing.assert_allclose(step.forces, 96.48533 * frame.get_forces(), rtol=1e-5)


def expected_distribution(path, first, second):
    neighbor_list = pytest.importorskip("ase.neighborlist").neighbor_list
    edges, sums = np.linspace(0, 8, 161), []
    for frame in frames(path):
        i, j, distance = neighbor_list("ijd", frame, 8)
        a, b = (np.isin(frame.get_chemical_symbols(), symbols) for symbols in (first, second))
        sums.append(np.histogram(distance[a[i] & b[j]], edges)[0] * frame.get_volume() / (a.sum() * b.sum()))
    return np.mean(sums, axis=0) / np.diff(4 * np.pi / 3 * edges**3)


def test_the_radial_distribution_is_that_of_the_frames(hot):
    expected = expected_distribution(hot.folder / "t.xyz", "Si", "Si")
    np.testing.assert_allclose(table(hot.folder / "rdf.csv")["g"], expected, rtol=1e-6)


def test_partial_distributions_and_displacements_of_two_elements(apps, shared):
    data = shared / "data/potential"
    case = (f"model={data}/models/water_NEP4.txt", f"structure={data}/water_RPBE_D3.xyz.xz", "frame=-1", "time.dt=0.5")
    files = ("output.trajectory=t.xyz", "output.rdf=rdf.csv", "output.msd=msd.csv", "output.precision=double")
    md(apps, *case, *files, "time.steps=10", "output.every_steps=10", "output.unwrapped=true")
    found = table(apps.folder / "rdf.csv")
    for name, pair in {"g": (["H", "O"], ["H", "O"]), "g_H-H": "HH", "g_H-O": "HO", "g_O-O": "OO"}.items():
        np.testing.assert_allclose(found[name], expected_distribution(apps.folder / "t.xyz", *pair), rtol=1e-6)
    first, last = frames(apps.folder / "t.xyz")
    squares = ((last.positions - first.positions) ** 2).sum(axis=1)
    for symbol in "HO":
        expected = squares[first.symbols == symbol].mean()
        assert table(apps.folder / "msd.csv")[f"msd_{symbol}_A2"][-1] == pytest.approx(expected, rel=1e-4)


def test_displacements_follow_atoms_across_boundaries_and_leave_out_the_cell(hot):
    with pytest.importorskip("h5py").File(hot.folder / "t.h5md") as file:
        positions, cells = (file[f"particles/trajectory/{name}/value"][:] for name in ("position", "box/edges"))
    fractions = (positions - positions.mean(axis=1, keepdims=True)) @ np.linalg.inv(cells)
    squares = ((fractions - fractions[0]) @ cells) ** 2
    assert 0.1 < squares[-1].sum(axis=1).max() < 25
    found = table(hot.folder / "msd.csv")
    np.testing.assert_allclose(found["msd_A2"], squares.sum(axis=2).mean(axis=1), rtol=1e-8, atol=1e-12)
    np.testing.assert_allclose(found["msd_y_A2"], squares[:, :, 1].mean(axis=1), rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(("kind", "text"), [("thermo", "density"), ("rdf", "g(r)"), ("msd", "second half: D")])
def test_each_table_is_drawn(hot, kind, text):
    hot.run("plot", kind, f"{kind}.csv", "-o", "picture.svg")
    assert text in (hot.folder / "picture.svg").read_text()


def test_a_plot_refuses_a_table_of_another_kind(hot):
    assert "output.rdf" in hot.run("plot", "rdf", "thermo.csv", "-o", "picture.svg", status=2).stderr


def test_the_last_state_and_ase_s_momenta_start_a_run_where_another_ended(apps):
    case = (f"model={MODEL}", "precision=double")
    ended = summary_of(apps, *CRYSTAL, *case, "time.steps=20", "output.structure=last.xyz")["final_total_energy"]
    (atoms,) = frames(apps.folder / "last.xyz")
    atoms.set_masses(atoms.arrays.pop("mass"))
    atoms.set_velocities(atoms.arrays.pop("vel") * 10.1805057)
    atoms.write(apps.folder / "ase.xyz")
    for name, tolerance in (("last.xyz", 1e-10), ("ase.xyz", 1e-5)):
        found = summary_of(apps, *case, f"structure={name}", "time.steps=0")
        assert found["initial_total_energy"] == pytest.approx(ended, abs=tolerance)
    assert "no effect" in md(apps, *case, "structure=last.xyz", "time.steps=0", "temperature=50", status=2).stderr
    redrawn = summary_of(apps, *case, "structure=last.xyz", "time.steps=0", "initial_temperature=50")
    assert redrawn["final_temperature"] == pytest.approx(50)


def test_a_committee_saves_the_frames_on_which_it_disagrees(apps):
    other = changed_model(apps.folder / "other.txt", 1.02)
    case = (*CRYSTAL, "temperature=2000", "time.steps=60", "precision=double", f'model=["{MODEL}","{other}"]')
    thermo = thermo_of(apps, *case, "output.trajectory=t.xyz", "output.every_steps=10", every=10)
    apps.run("nnp", "predict", f"model={other}", "input=t.xyz", "output=other.xyz")
    pairs = zip(frames(apps.folder / "t.xyz"), frames(apps.folder / "other.xyz"))
    spread = np.array([np.linalg.norm(a.get_forces() - b.get_forces(), axis=1).max() / 2 for a, b in pairs])
    np.testing.assert_allclose(thermo["force_spread_eV_A"], spread, atol=1e-9)

    threshold = np.sort(spread)[2:4].mean()
    found = summary_of(apps, *case, f"committee.threshold={threshold}", "output.uncertain=next.xyz")
    assert (found["uncertain_frames"], found["largest_force_spread"]) == (4, pytest.approx(spread.max()))
    assert [frame.info["step"] for frame in frames(apps.folder / "next.xyz")] == list(
        thermo["step"][spread > threshold]
    )
    training = ("nnp", "train", "data.train=next.xyz", f"model.initial={MODEL}", "optimizer.steps=1")
    assert "next.xyz:1: frame 1: labels=model" in apps.run(*training, status=2).stderr
    apps.run(*training, "data.accept_model_labels=true")
    assert summary_of(apps, *case, f"model={MODEL}")["final_total_energy"] == found["final_total_energy"]


@pytest.mark.parametrize("ranks", [None, 2])
def test_a_collapse_names_step_atoms_and_distance_and_keeps_the_good_frames(apps, ranks):
    atoms = ["Si 20 20 20 0 0 0", "Si 5 5 5 0.3 0 0", "Si 10 5 5 -0.3 0 0"]
    structure = write_structure(apps.folder / "in.xyz", atoms, 'Lattice="30 0 0 0 30 0 0 0 30"', ":vel:R:3")
    message = md(apps, *PAIR, structure, "limits.closest=1.5", status=1, ranks=ranks).stderr
    step, distance = re.search(
        r"at step (\d+) .*atoms [23] \(Si\) and [23] \(Si\) .* distance of (\S+) Å", message
    ).groups()
    kept = frames(apps.folder / "t.xyz")
    assert len(kept) == int(step) > 3 and float(distance) < 1.5 < kept[-1].get_distance(1, 2)


def test_atoms_that_fly_apart_stop_the_run_and_leave_older_output_alone(apps):
    (apps.folder / "t.xyz").write_text("older")
    message = md(apps, *CRYSTAL, *PAIR, "time.dt=40", "limits.closest=0", "overwrite=true", status=1).stderr
    assert re.search(r"at step \d+ .*atom \d+ \(Si\) flies off.*nearest atom is \d+ \(Si\), at a distance of", message)
    assert (apps.folder / "t.xyz").read_text() == "older" and "t.xyz.partial" in message
    assert all(np.isfinite(frame.positions).all() for frame in frames(apps.folder / "t.xyz.partial"))


def test_a_step_that_is_too_long_from_the_start_is_not_blamed_on_the_structure(apps):
    message = md(apps, *CRYSTAL, *PAIR, "time.dt=100", "temperature=3000", status=1).stderr
    assert re.search(r"at step 1 .*flies off.*shorter time.dt", message)
    assert len(frames(apps.folder / "t.xyz")) == 1


def test_the_last_frame_before_a_runaway_is_that_of_its_step(apps):
    case = (*CRYSTAL, *PAIR, "time.dt=40", "limits.closest=0")
    md(apps, *case, status=1)
    last = frames(apps.folder / "t.xyz")[-1].info["step"]
    md(apps, *case, f"time.steps={last}", "output.trajectory=good.xyz")
    assert last > 0 and (apps.folder / "t.xyz").read_text() == (apps.folder / "good.xyz").read_text()


@pytest.mark.parametrize(
    ("settings", "ranks", "cause"),
    [
        ("pressure=-3e4", None, r"atom 2 \(Si\) has flown beyond .* nearest atom is 1 "),
        ("pressure=3e4 barostat.bulk_modulus=1", 2, "the cell is too thin"),
    ],
)
def test_a_cell_that_runs_away_stops_the_run_at_a_step(apps, settings, ranks, cause):
    gas = write_structure(apps.folder / "gas.xyz", ["Si 1 1 1", "Si 90 90 90"], 'Lattice="99 0 0 0 99 0 0 0 99"')
    message = md(apps, *PAIR, gas, "ensemble=npt", "temperature=0", *settings.split(), status=1, ranks=ranks).stderr
    step = re.search(rf"at step (\d+) .*{cause}", message)[1]
    assert len(frames(apps.folder / "t.xyz")) == int(step) and "good frames" in message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("structure=iron.xyz", "iron.xyz:4: frame 1: the element Fe is not in the model"),
        ("structure=light.xyz", "light.xyz:3: frame 1: the mass is"),
        ("structure=open.xyz replicate=[2,1,1]", "not periodic along vector 1"),
        ("structure=open.xyz ensemble=npt", "a pressure needs a periodic structure"),
        ("structure=open.xyz output.rdf=g.csv", "needs a density"),
        ("structure=open.xyz limits.closest=3", "atoms 1 (Si) and 2 (Si)"),
        ("replicate=[9000,9000,9000]", "the limit is"),
        ("replicate=[2,2]", "three numbers"),
        ("frame=2", "the file has 1 frames"),
        ("temperature=[300,600]", "a ramp needs a thermostat"),
        ("pressure=1", "the cell is fixed"),
        ("stages.a.ensemble=nvt stages.a.pressure=1", "the cell is fixed"),
        ("output.trajectory=t.dcd", "that format is not written"),
        ("structure=thin.xyz output.rdf=g.csv analysis.rdf_radius=50", "too many images"),
        ("structure=thin.xyz replicate=[790,790,790] neighbors.skin=10", "of memory"),
        ("output.uncertain=u.xyz", "several models"),
        ("output.thermo=t.xyz", "the same file"),
        ("structure=open.xyz output.structure=open.xyz overwrite=true", "the same file"),
        ("output.thermo=iron.xyz", "iron.xyz exists"),
        ("stages.a.ensemble=nvt stages.b.ensemble=nve", "the stage a has no length"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(apps, settings, message):
    write_structure(apps.folder / "iron.xyz", ["Si 0 0 0", "Fe 2 0 0"])
    write_structure(apps.folder / "open.xyz", ["Si 0 0 0", "Si 2 0 0"])
    write_structure(apps.folder / "light.xyz", ["Si 0 0 0 0"], columns=":mass:R:1")
    write_structure(apps.folder / "thin.xyz", ["Si 0 0 0"], 'Lattice="1.2 0 0 0 1.2 0 0 0 1.2"')
    assert message in md(apps, f"structure={DIAMOND}", *PAIR, *settings.split(), status=2).stderr
    assert len(list(apps.folder.iterdir())) == 4
