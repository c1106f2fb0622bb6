"""millrace-nnp predict, against NEP_CPU's reference values and on models that are made up here."""

import gzip
import json
import lzma
import resource
import shlex

import numpy as np
import pytest

REFERENCE_MODELS = [
    "PbTe_NEP4",
    "Si_2022_NEP4_4body",
    "Si_2022_NEP4_5body",
    "UNEP_v1",
    "made_up_all_terms",
    "made_up_nep5_flexible",
    "water_NEP4",
]
EVERYTHING = ["per_atom.virials=true", "per_atom.descriptors=true"]
DIMER = '2\nLattice="9 0 0 0 9 0 0 0 9" Properties=species:S:1:pos:R:3\nSi 0 0 0\nO 1.6 0 0\n'


def read_xyz(path):
    """A dictionary for each frame, with its keys as text and its properties, energy and virial as arrays."""
    lines = iter((lzma.open if path.suffix == ".xz" else open)(path, "rt").read().splitlines())
    frames = []
    for count in lines:
        frame = dict(word.split("=", 1) for word in shlex.split(next(lines)))
        table = np.array([next(lines).split()[1:] for _ in range(int(count))], dtype=float)
        properties = frame["Properties"].split(":")[3:]
        ends = np.cumsum([int(width) for width in properties[2::3]])
        names = ["virials" if name == "virial" else name for name in properties[::3]]
        frame.update(zip(names, np.split(table, ends[:-1], axis=1)))
        frame.update({key: np.array(frame[key].split(), dtype=float) for key in ("energy", "virial") if key in frame})
        frames.append(frame)
    return frames


def structures(frames, atoms=30):
    """Shaken chains of Si and O in a skewed cell."""
    random = np.random.default_rng(1)
    text = ""
    for _ in range(frames):
        text += f'{atoms}\nLattice="{1.7 * atoms} 0 0 1 3 0 0.5 0.2 4" config_type="a chain"\n'
        for atom, (x, y, z) in enumerate(random.uniform(-0.3, 0.3, (atoms, 3))):
            text += f"{random.choice(['Si', 'O'])} {1.7 * atom + x:.6f} {y:.6f} {z:.6f}\n"
    return text


@pytest.fixture
def predict(apps):
    """Runs on nep.txt and in.xyz, which it provides."""
    header = "nep4_zbl 2 Si O\nzbl 1 2\ncutoff 5 4 50 50\nn_max 2 2\nbasis_size 3 3\nl_max 4 2 0\nANN 5 0\n"
    descriptors = 3 + 5 * 3
    numbers = np.random.default_rng(0).normal(0, 0.3, 2 * 5 * (descriptors + 2) + 1 + 4 * 24 + descriptors)
    (apps.folder / "nep.txt").write_text(header + "".join(f"{number}\n" for number in numbers))
    (apps.folder / "in.xyz").write_text(DIMER)
    return lambda *keys, **options: apps.run("nnp", "predict", "model=nep.txt", "input=in.xyz", *keys, **options)


def compare_with_nep_cpu(apps, shared, name, precision):
    (model,) = (shared / "data/potential/models").glob(f"{name}.txt*")
    reference = shared / f"data/potential/reference/{name}.xyz.xz"
    keys = [f"model={model}", f"input={reference}", "output=out.xyz", f"precision={precision}", *EVERYTHING]
    apps.run("nnp", "predict", *keys)
    ours, theirs = read_xyz(apps.folder / "out.xyz"), read_xyz(reference)
    assert len(ours) == len(theirs)
    for frame, expected in zip(ours, theirs):
        np.testing.assert_array_equal(frame["pos"], expected["pos"])
        for key in ("energy", "virial", "forces", "energies", "virials", "descriptor"):
            if precision == "double":
                np.testing.assert_allclose(frame[key], expected[key], rtol=1e-10, atol=1e-10, err_msg=key)
            else:
                # Rounding goes with the largest terms, and a frame's virial sums it over the atoms.
                scale = max(np.abs(expected[key]).max(), len(frame["pos"]) if key == "virial" else 1)
                np.testing.assert_allclose(frame[key], expected[key], rtol=0, atol=1e-4 * scale, err_msg=key)


@pytest.mark.parametrize("precision", ["double", "single"])
@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_matches_nep_cpu(apps, shared, name, precision):
    compare_with_nep_cpu(apps, shared, name, precision)


def test_reports_the_published_errors_of_pbte(apps, shared):
    data = shared / "data/potential"
    apps.run("nnp", "predict", f"model={data}/models/PbTe_NEP4.txt", f"input={data}/PbTe_train.xyz.xz", "summary=s")
    summary = json.loads((apps.folder / "s").read_text())
    assert summary["energy_rmse"] == pytest.approx(0.414e-3, abs=0.5e-6)
    assert summary["force_rmse"] == pytest.approx(0.03990, abs=0.5e-5)
    assert (summary["frames"], summary["atoms"], summary["precision"]) == (25, 6250, "double")
    assert "virial_rmse" not in summary


def test_threads_ranks_and_compression_do_not_change_a_digit(apps, predict):
    text = structures(400).encode()
    (apps.folder / "in.xyz").write_bytes(text)
    (apps.folder / "in.gz").write_bytes(gzip.compress(text[:9999]) + gzip.compress(text[9999:]))
    (apps.folder / "in.xz").write_bytes(lzma.compress(text, preset=0))
    predict("output=one", *EVERYTHING, env={"OMP_NUM_THREADS": "1"})
    predict("output=threads", "input=in.gz", *EVERYTHING, env={"OMP_NUM_THREADS": "2"})
    predict("output=ranks", "input=in.xz", *EVERYTHING, ranks=2)
    outputs = {(apps.folder / name).read_text() for name in ("one", "threads", "ranks")}
    assert len(outputs) == 1
    assert outputs.pop().count('config_type="a chain"') == 400


def test_errors_are_those_of_the_named_labels(apps, predict):
    predict("output=exact.xyz", "summary=s")
    assert "energy_rmse" not in json.loads((apps.folder / "s").read_text())
    (exact,) = read_xyz(apps.folder / "exact.xyz")
    forces = [" ".join(map(str, row)) for row in exact["forces"] + 0.25]
    (apps.folder / "in.xyz").write_text(
        f"2\nenergy=7 REF_energy={exact['energy'][0] + 1} Properties=species:S:1:REF_forces:R:3:pos:R:3\n"
        f"Si {forces[0]} 0 0 0\nO {forces[1]} 1.6 0 0\n"
    )
    predict("data.energy_key=REF_energy", "data.forces_key=REF_forces", "summary=s", ranks=3)
    summary = json.loads((apps.folder / "s").read_text())
    assert (summary["energy_rmse"], summary["force_rmse"]) == pytest.approx((0.5, 0.25))
    assert '"dft_energy"' in predict("data.energy_key=dft_energy", status=2).stderr


@pytest.mark.parametrize(
    ("bad", "message", "ranks"),
    [
        (DIMER.replace("O 1.6", "Fe 1.6"), "in.xyz:4804: frame 151: the element Fe is not in the model", 2),
        (DIMER.replace("1.6", "9"), "in.xyz:4803: frame 151: atom 1 overlaps", None),
        (DIMER.replace("2\n", "3\n", 1), "frame 151: its atom count on line 4801 is 3", 2),
    ],
)
def test_a_bad_frame_leaves_the_old_output(apps, predict, bad, message, ranks):
    (apps.folder / "in.xyz").write_text(structures(150) + bad)
    (apps.folder / "out.xyz").write_text("precious")
    assert message in predict("output=out.xyz", "overwrite=true", status=2, ranks=ranks).stderr
    assert (apps.folder / "out.xyz").read_text() == "precious"
    assert sorted(path.name for path in apps.folder.iterdir()) == ["in.xyz", "nep.txt", "out.xyz"]


def test_replaces_only_what_it_may(apps, predict):
    (apps.folder / "out.xyz").write_text("precious")
    assert "overwrite=true" in predict("output=out.xyz", status=2).stderr
    assert "same file" in predict("output=in.xyz", "overwrite=true", status=2).stderr
    predict("output=out.xyz", "overwrite=true")
    assert predict("output=/dev/stdout").stdout == (apps.folder / "out.xyz").read_text()


def test_a_failed_write_is_an_error(apps, predict):
    (apps.folder / "in.xyz").write_text(structures(400))

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    assert "cannot write" in predict("output=out.xyz", *EVERYTHING, status=1, preexec_fn=limit_file_size).stderr
    assert not list(apps.folder.glob("out.xyz*"))


@pytest.mark.usefixtures("without_asan")
def test_memory_does_not_grow_with_the_file(apps, predict):
    peaks = []
    for copies in (1, 20):
        (apps.folder / "in.xyz").write_text(structures(300) * copies)
        predict("output=out.xyz", "overwrite=true", "summary=s")
        peaks.append(json.loads((apps.folder / "s").read_text())["peak_memory_bytes"])
    assert peaks[1] - peaks[0] < 0.5 * (apps.folder / "out.xyz").stat().st_size
