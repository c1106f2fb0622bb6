"""Heat currents and correlations, against exact laws, NEP_CPU's virials, and NumPy's sums over dumped frames."""

import numpy as np
import pytest
from cuda_runs import write_frames
from md_runs import BOLTZMANN, md, table, write_structure
from run_in_folders import KINETIC_UNIT, LATTICE, NVT, correlation, folder, integral, numbers, run, stacked
from test_nnp_predict import read_xyz

VOLUME = (2 * LATTICE) ** 3
CONDUCTIVITY_UNIT = 1.602177e6
EVERYTHING = "dump_xyz {} all.xyz precision double mass velocity force potential unwrapped_position virial group_labels"


class Dump:
    def __init__(self, apps):
        frames = read_xyz(apps.folder / "all.xyz")
        self.x, self.v, self.f = (stacked(frames, key) for key in ("unwrapped_position", "vel", "forces"))
        self.potential, self.mass = stacked(frames, "energy_atom")[..., 0], frames[0]["mass"][:, 0]
        self.groups = frames[0]["group"].astype(int).T
        self.w = stacked(frames, "virials").reshape(*self.v.shape, 3)
        self.kinetic = KINETIC_UNIT / 2 * self.mass * (self.v**2).sum(axis=-1)
        self.flux = self.w * self.v[:, :, None, :]  # [frame, atom, direction of the heat, of the motion]

    def parts(self):
        j = self.flux.sum(axis=1)
        return np.stack([j[:, 0, :2].sum(-1), j[:, 0, 2], j[:, 1, :2].sum(-1), j[:, 1, 2], j[:, 2].sum(-1)], axis=1)


def check_exact_current(apps, statements="", **options):
    """For an open cluster, the potential current is the sum of r times the rate of each atom's energy."""
    dt = 1e-3
    moving = f"velocity 2000 seed 1\ntime_step {dt}\nensemble nve\n{EVERYTHING.format(1)}\nrun 3"
    folder(apps, statements + moving, rattle=0.25, pbc="F F F")
    run(apps, "precision=double", "output.heat_current=j.csv", "output.every_steps=1", **options)
    dump, rows = Dump(apps), table(apps.folder / "j.csv")
    energies = dump.potential + dump.kinetic
    assert list(rows["step"]) == [0, 1, 2, 3]
    exact = (energies[2] - energies[0]) / (2 * dt) @ dump.x[1]
    np.testing.assert_allclose([rows[f"j{k}_potential"][2] for k in "xyz"], exact, atol=1e-6 * np.abs(exact).max())
    np.testing.assert_allclose([rows[f"j{k}_convective"][2] for k in "xyz"], energies[1] @ dump.v[1], rtol=1e-9)


@pytest.mark.parametrize("ranks", [None, 3])
def test_the_heat_current_is_the_rate_of_the_energys_moment(apps, ranks):
    check_exact_current(apps, ranks=ranks)


def check_current_of_nep_cpu(apps, shared, name, ranks, precision="double"):
    (model,) = (shared / "data/potential/models").glob(f"{name}.txt*")
    source = write_frames(shared / f"data/potential/reference/{name}.xyz.xz", apps.folder / "one.xyz", slice(1))
    (reference,) = read_xyz(source)
    velocities = np.random.default_rng(0).normal(0, 0.004, reference["pos"].shape)
    lines = source.read_text().splitlines()[2:]
    atoms = [" ".join([*line.split()[:4], *map(str, velocity)]) for line, velocity in zip(lines, velocities)]
    structure = write_structure(apps.folder / "in.xyz", atoms, f'Lattice="{reference["Lattice"]}"', ":vel:R:3")
    keys = ["replicate=[2,1,2]", "copy_velocities=true", "time.steps=0", f"precision={precision}", "overwrite=true"]
    md(apps, f"model={model}", structure, *keys, "output.heat_current=j.csv", ranks=ranks)
    expected = 4 * np.einsum("iab,ib->a", reference["virials"].reshape(-1, 3, 3), velocities)
    found = [table(apps.folder / "j.csv")[f"j{k}_potential"][0] for k in "xyz"]
    np.testing.assert_allclose(found, expected, atol=(1e-8 if precision == "double" else 1e-4) * np.abs(expected).max())


@pytest.mark.parametrize(
    ("name", "ranks"), [("Si_2022_NEP4_4body", 1), ("UNEP_v1", 2), ("water_NEP4", 3), ("made_up_all_terms", 4)]
)
def test_the_heat_current_has_the_virials_of_nep_cpu(apps, shared, name, ranks):
    check_current_of_nep_cpu(apps, shared, name, ranks)


def test_green_kubo_follows_its_definition(apps):
    folder(
        apps, NVT + f"run 20\nensemble nve\n{EVERYTHING.format(2)}\ncompute_hac 2 12 3\ncompute_viscosity 2 12\nrun 256"
    )
    results, dump = run(apps), Dump(apps)
    parts = dump.parts()
    hac = correlation(parts, dump.flux.sum(axis=(1, 3))[:, [0, 0, 1, 1, 2]], 12)
    kappa = integral(hac, 2) * CONDUCTIVITY_UNIT / (BOLTZMANN * 600**2 * VOLUME)
    expected = np.c_[(np.arange(12) + 0.5) * 0.002, hac * KINETIC_UNIT, kappa].reshape(4, 3, 11).mean(axis=1)
    np.testing.assert_allclose(numbers(apps, "hac.out"), expected, rtol=1e-6)
    assert results["kappa"][0] == pytest.approx(kappa[6:].sum(axis=1).mean() / 3, rel=1e-6)
    assert 0 < results["kappa"][1] < results["kappa"][0]

    stress = dump.w.sum(axis=1) + KINETIC_UNIT * np.einsum("i,tia,tib->tab", dump.mass, dump.v, dump.v)
    stress = stress.reshape(-1, 9)[:, [0, 4, 8, 1, 2, 5, 3, 6, 7]]
    acf = correlation(*[stress - stress.mean(axis=0)] * 2, 12)
    viscosity = integral(acf, 2) * 1.602177e-4 / (BOLTZMANN * 600 * VOLUME)
    found = numbers(apps, "viscosity.out")
    np.testing.assert_allclose(found[:, 1:10], acf, atol=1e-4 * acf.max())
    np.testing.assert_allclose(found[:, 10:], viscosity, atol=1e-4 * viscosity.max())
    assert results["shear_viscosity"][0] == pytest.approx(viscosity[6:, 3:6].mean(), rel=1e-3)


def test_hnemd_drives_by_the_virials_and_its_power_is_the_current(apps):
    drive = np.array([0, 0.02, 0])
    folder(
        apps, NVT + f"run 50\nensemble nve\ntime_step 0.05\ncompute_hnemd 20 0 0.02 0\n{EVERYTHING.format(1)}\nrun 100"
    )
    results = run(apps, "precision=double")
    apps.run("nnp", "predict", "model=nep.txt", "input=all.xyz", "output=plain.xyz", "precision=double")
    dump = Dump(apps)
    added = np.einsum("a,tiab->tib", drive, dump.w)
    plain = stacked(read_xyz(apps.folder / "plain.xyz"), "forces")
    np.testing.assert_allclose(dump.f - plain, added - added.mean(axis=1, keepdims=True), atol=1e-10)
    total = (dump.potential + dump.kinetic).sum(axis=1)
    work = integral(dump.flux.sum(axis=(1, 3)) @ drive, 0.05)
    np.testing.assert_allclose(total - total[0], work, atol=0.02 * np.abs(work).max())
    kappa = dump.parts().reshape(5, 20, 5).mean(axis=1) * CONDUCTIVITY_UNIT / (600 * VOLUME * 0.02)
    np.testing.assert_allclose(numbers(apps, "kappa.out"), kappa, rtol=1e-6)
    along = kappa[:, 2] + kappa[:, 3]
    assert results["kappa"] == pytest.approx((along.mean(), along.std(ddof=1) / 5**0.5), rel=1e-5)


def hann(lags, count):
    return (1 + np.cos(np.pi * lags / count)) / 2


@pytest.mark.parametrize("ranks", [None, 2])
def test_the_correlations_of_atoms_follow_their_definitions(apps, ranks):
    computes = "compute_shc 2 20 1 30 150 group 1 1\ncompute_dos 2 20 150 group 0 -1 num_dos_points 30\n"
    computes += "compute_sdc 2 20 group 0 1\ncompute_msd 2 20 all_groups 1 save_every 50\n"
    folder(apps, NVT + f"{computes}{EVERYTHING.format(2)}\nrun 100", copies=(2, 3, 3))
    run(apps, "neighbors.skin=0.2", ranks=ranks)
    dump, omega, lags = Dump(apps), np.arange(1, 31) * 5.0, np.arange(20)

    def compare(found, expected):
        np.testing.assert_allclose(
            found / np.abs(expected).max(axis=0), expected / np.abs(expected).max(axis=0), atol=1e-5
        )

    w, v = dump.w[:, dump.groups[1] == 1, 1], dump.v[:, dump.groups[1] == 1]
    k = 1000 * np.concatenate([correlation(v, w, 20)[:0:-1], correlation(w, v, 20)]).sum(axis=1)
    both = np.arange(-19, 20)
    k = np.c_[k[:, 0] + k[:, 1], k[:, 2]] * hann(both, 20)[:, None]
    found = numbers(apps, "shc.out")
    compare(found[:39], np.c_[both * 0.002, k])
    compare(found[39:], np.c_[omega, 2 * 0.002 * np.cos(np.outer(omega, both * 0.002)) @ k])

    for slab in (0, 1):
        v = dump.v[:, dump.groups[0] == slab]
        vac = correlation(v, v, 20).mean(axis=1)
        compare(numbers(apps, "mvac.out")[20 * slab :][:20, 1:], vac / vac[0])
        weighted = vac / vac[0] * (hann(lags, 20) * np.where(lags > 0, 2, 1))[:, None]
        dos = 2 * 0.002 * v.shape[1] * np.cos(np.outer(omega, lags * 0.002)) @ weighted
        compare(numbers(apps, "dos.out")[30 * slab :][:30], np.c_[omega, dos])
    compare(numbers(apps, "sdc.out"), np.c_[lags * 0.002, 1e6 * vac, integral(1e6 * vac, 0.002)])

    columns = [lags * 0.002]
    for part in (0, 1):
        x = dump.x[:, dump.groups[1] == part]
        msd = np.array([((x[lag:] - x[: len(x) - lag]) ** 2).mean(axis=(0, 1)) for lag in lags])
        columns += [msd, np.diff(msd, axis=0, prepend=0) / 0.004]
    compare(numbers(apps, "msd.out"), np.column_stack(columns))
    assert (apps.folder / "msd_step100.out").read_text() == (apps.folder / "msd.out").read_text()


def test_a_stretching_cell_is_no_displacement(apps):
    folder(apps, "velocity 0\nensemble nve\ndeform 0.005 1 1 1\ncompute_msd 2 5\nrun 20")
    run(apps)
    assert numbers(apps, "msd.out")[:, 1:4].max() < 1e-10


def test_lags_beyond_a_short_run_are_nan_and_the_rest_is_right(apps):
    folder(apps, NVT + "compute_sdc 1 8\nrun 5")
    assert "fewer samples than lags" in md(apps, "run.in").stderr
    assert list(np.isnan(numbers(apps, "sdc.out")[:, 1])) == [False] * 5 + [True] * 3


def test_compute_gives_the_means_of_each_group(apps):
    folder(
        apps, NVT + f"compute 0 2 3 momentum jk jp virial force potential temperature\n{EVERYTHING.format(2)}\nrun 12"
    )
    run(apps)
    dump, unit = Dump(apps), KINETIC_UNIT**0.5
    columns = [
        dump.kinetic[..., None] / (1.5 * BOLTZMANN * 32),
        dump.potential[..., None],
        dump.f,
        dump.w.reshape(6, 64, 9),
        unit * dump.flux.sum(axis=-1),
        unit * (dump.potential + dump.kinetic)[..., None] * dump.v,
        unit * dump.mass[:, None] * dump.v,
    ]
    sums = np.einsum("tiq,ig->tqg", np.concatenate(columns, axis=-1), np.eye(2)[dump.groups[0]])
    expected = np.c_[sums.reshape(2, 3, -1).mean(axis=1), np.zeros((2, 2))]
    np.testing.assert_allclose(numbers(apps, "compute.out"), expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", ["lan", "nhc", "bdp"])
def test_a_source_and_a_sink_keep_their_temperatures_and_account_for_the_energy(apps, kind):
    heating = f"ensemble heat_{kind} 500 20 300 1 5\nfix 0\ncompute 0 10 10 temperature\ndump_thermo 100\nrun 12000"
    folder(apps, "velocity 1000 seed 1\n" + heating, copies=(6, 2, 1))
    results = run(apps)
    rows, thermo = numbers(apps, "compute.out"), numbers(apps, "thermo.out")
    profile = rows[20:, :6].mean(axis=0)
    # The other thermostats leave a group's momentum, a sixteenth of its degrees of freedom, near the mean temperature.
    assert profile[[1, 5]] == pytest.approx([800, 200] if kind == "lan" else [781, 219], rel=0.06)
    assert profile[0] == 0 and profile[1] > profile[2] > profile[4] > profile[5]
    assert np.ptp(thermo[:, 1] + thermo[:, 2] + rows[:, 6] + rows[:, 7]) < 0.01 * rows[-1, 7]
    value, error = results["heat_flow"]
    assert value == pytest.approx((rows[-1, 7] - rows[59, 7]) / 6, rel=0.2) and 0 < error < 0.3 * value


def test_the_radial_distribution_is_that_of_output_rdf(apps):
    folder(apps, NVT + "compute_rdf 6 30 5\nrun 10")
    keys = ["analysis.rdf_radius=6", "analysis.rdf_bins=30", "analysis.every_steps=5", "analysis.start=1"]
    run(apps, "output.rdf=g.csv", *keys)
    assert (apps.folder / "rdf.out").read_text().startswith("#radius total Si-Si\n")
    np.testing.assert_array_equal(numbers(apps, "rdf.out").T, list(table(apps.folder / "g.csv").values()))


def test_the_plots_show_the_results_and_refuse_other_tables(apps):
    computes = "compute_hac 1 8 1\ncompute_hnemd 10 1e-3 0 0\ncompute_shc 1 8 0 9 99\n"
    computes += "compute_viscosity 1 8\ncompute_dos 1 8 99\n"
    heating = "ensemble heat_bdp 300 20 100 0 1\ncompute 0 1 4 temperature\nrun 40"
    folder(apps, f"replicate 2 2 2\ncompute_phonon 0.01\n{NVT}{computes}run 160\n{heating}", copies=(2, 1, 1))
    (apps.folder / "kpoints.in").write_text("0 0 0 G\n0.5 0 0 Xpoint\n")
    value, error = run(apps)["kappa_hnemd"]
    shown = {"hac": "W/(m K)", "kappa": f"x: {value:.3g} ± {error:.2g}", "shc": "motion along z", "viscosity": "mPa s"}
    shown |= {"dos": "density of states", "profile": "taken by the sink", "phonons": "Xpoint"}
    for verb, text in shown.items():
        name = {"profile": "compute", "phonons": "omega2"}.get(verb, verb)
        apps.run("plot", verb, f"{name}.out", "-o", "picture.svg")
        assert text in (apps.folder / "picture.svg").read_text()
    assert "11 columns" in apps.run("plot", "hac", "kappa.out", "-o", "picture.svg", status=2).stderr
