"""The heat example's answers, and what every app does with its command line, output and summary."""

import os
import pty
import resource
import shutil
import subprocess
import tomllib

import numpy as np
import pytest
import xarray as xr
from heat_runs import FOREVER, assert_same_records, contents, finish, heat, records, start_heat, steps, summary

UNEVEN = ("grid.nx=23", "grid.ny=17", "initial.waves_y=2", "time.steps=40", "output.every_steps=8")


def pattern(n, waves):
    return np.cos(2 * np.pi * waves * np.arange(n) / n)


@pytest.mark.parametrize(("precision", "dtype"), [("single", np.float32), ("double", np.float64)])
def test_a_cosine_decays_as_the_difference_scheme_says(apps, precision, dtype):
    heat(apps, *UNEVEN, "time.dt=4e-4", f"precision={precision}", "output.file=out.nc")
    found = records(apps.folder / "out.nc")
    growth = 1 - 4 * 4e-4 * ((23 * np.sin(np.pi / 23)) ** 2 + (17 * np.sin(2 * np.pi / 17)) ** 2)
    expected = growth ** found["step"][:, None, None] * np.outer(pattern(17, 2), pattern(23, 1))
    assert found["temperature"].dtype == dtype
    assert found["step"].tolist() == [0, 8, 16, 24, 32, 40]
    np.testing.assert_array_equal(found["time"], found["step"] * 4e-4)
    # At most one rounding error of a value near 1 per step.
    np.testing.assert_allclose(found["temperature"], expected, rtol=0, atol=40 * np.finfo(dtype).eps)


def test_the_error_against_the_exact_solution_is_of_second_order(apps):
    errors = []
    for n in (16, 32):
        grid = (f"grid.nx={n}", f"grid.ny={n}", f"time.dt={0.02 / n**2}")
        heat(apps, *grid, "precision=double", "time.duration=0.01", f"output.file={n}.nc")
        exact = np.exp(-8 * np.pi**2 * 0.01) * np.outer(pattern(n, 1), pattern(n, 1))
        errors.append(np.abs(records(apps.folder / f"{n}.nc")["temperature"][-1] - exact).max())
    assert errors[0] / errors[1] == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(("ranks", "mesh"), [(1, "[1,1]"), (2, "[2,1]"), (2, "[1,2]"), (3, "[3,1]"), (4, "[2,2]")])
def test_ranks_write_the_same_file(apps, ranks, mesh):
    heat(apps, *UNEVEN, "output.file=one.nc")
    heat(apps, *UNEVEN, "output.file=many.nc", f"parallel.mesh={mesh}", "summary=s.json", ranks=ranks)
    assert_same_records(apps.folder / "many.nc", apps.folder / "one.nc")
    assert summary(apps.folder / "s.json")["ranks"] == ranks


def test_a_rank_may_hold_nothing(apps):
    heat(apps, "grid.ny=2", "output.file=one.nc")
    heat(apps, "grid.ny=2", "output.file=many.nc", ranks=3)
    assert_same_records(apps.folder / "many.nc", apps.folder / "one.nc")


@pytest.fixture(scope="module")
def example(module_apps, source):
    result = heat(
        module_apps, source / "examples/heat/plate.toml", "output.file=plate.nc", "summary=s.json", "--profile"
    )
    return module_apps.folder, result


def test_xarray_opens_the_output_with_its_settings(example):
    with xr.open_dataset(example[0] / "plate.nc") as data:
        assert data.temperature.dims == ("time", "y", "x")
        assert data.temperature.units == "K"
        assert data.time[-1] - data.time[0] == np.timedelta64(2, "m")
        assert data.x[64] == 0.5
        assert tomllib.loads(data.millrace_settings)["kappa"] == 1.11e-4
        assert data.millrace_version in data.source


@pytest.mark.parametrize(("command", "expected"), [("ncdump -h", "(13 currently)"), ("cdo -s ntime", "13")])
def test_netcdf_tools_open_the_output(example, command, expected):
    if not shutil.which(command.split()[0]):
        pytest.skip(f"needs {command.split()[0]}")
    assert expected in subprocess.check_output([*command.split(), example[0] / "plate.nc"], text=True)


def test_summary_profile_and_files(example):
    folder, result = example
    found = summary(folder / "s.json")
    assert (found["steps"], found["ranks"], found["threads"], found["precision"]) == (1200, 1, 1, "single")
    assert found["backend"] in {"OpenMP", "CUDA"}
    assert 0 < 1195 * found["seconds_per_step"] < found["wall_seconds"]
    assert found["simulated_years_per_day"] == pytest.approx(0.1 / found["seconds_per_step"] / 365.25)
    assert found["peak_memory_bytes"] > 2 * 4 * 128**2
    assert any("step" in line and "1200" in line.split() for line in result.stdout.splitlines()[3:])
    assert sorted(contents(folder)) == ["plate.checkpoint.h5", "plate.nc", "s.json"]


def test_a_run_without_output_leaves_no_file(apps):
    assert "Finished at step 100" in heat(apps).stdout
    assert not contents(apps.folder)


def test_a_case_file_with_an_equals_sign_is_told_from_a_setting_that_ends_alike(apps):
    (apps.folder / "steps=3.toml").write_text("time.steps = 3")
    heat(apps, "steps=3.toml", "summary=s.toml")
    assert summary(apps.folder / "s.toml")["steps"] == 3


def test_lengths_and_intervals(apps):
    result = heat(apps, "kappa=1e-6", "time.dt=4", "time.duration=41", "output.every=10", "output.file=a.nc")
    assert "11 steps" in result.stderr
    assert steps(apps.folder / "a.nc") == [0, 3, 5, 8, 10]
    heat(apps, "time.steps=0", "output.file=b.nc", "output.precision=double", "summary=s.json")
    assert steps(apps.folder / "b.nc") == [0]
    assert records(apps.folder / "b.nc")["temperature"].dtype == np.float64
    assert summary(apps.folder / "s.json")["seconds_per_step"] is None


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(apps):
    terminal, its_end = pty.openpty()
    process = start_heat(apps, FOREVER, stderr=its_end)
    os.close(its_end)
    shown = b""
    while b"left" not in shown:
        shown += os.read(terminal, 1000)
    assert b"\r\x1b[K[" in shown
    process.terminate()
    finish(process, 3)
    os.close(terminal)

    process = start_heat(apps, FOREVER, "overwrite=true")
    line = next(line for line in process.stderr if "left" in line)
    assert "/step" in line
    assert "\x1b" not in line


def test_help_and_version_print_once(apps):
    text = apps.run("heat", "--help", ranks=2).stdout
    assert text.count("checkpoint.wall_every") == 1
    assert "m2/s" in text
    assert all(name in apps.run("heat", "--version").stdout for name in ("Kokkos", "HDF5", "MPI"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (["kapa=2"], 'did you mean "kappa"'),
        (["missing.toml"], "missing.toml"),
        (["output.file=missing/out.nc"], "folder does not exist"),
        (["output.file=."], "it is a folder"),
        (["summary=missing/s.json"], "folder does not exist"),
        (["checkpoint.file=missing/c.h5"], "folder does not exist"),
        (["output.file=a", "checkpoint.file=./a"], "same file"),
        (["output.file=a", "summary=a"], "same file"),
        (["case", "output.file=case", "overwrite=true"], "the case file"),
        (["case", "summary=case"], "the case file"),
        (["parallel.mesh=[2,2]"], "mesh [2, 2]"),
        (["parallel.mesh=1"], "parallel.mesh"),
        (["grid.nx=1000000", "grid.ny=1000000", "output.file=a"], "8 TB of memory"),
        (["--restart", "missing.h5"], "missing.h5"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(apps, settings, expected):
    (apps.folder / "case").write_text("kappa = 2\n")
    assert expected in heat(apps, *settings, status=2).stderr
    assert contents(apps.folder) == {"case": b"kappa = 2\n"}


@pytest.mark.parametrize(("setting", "expected"), [("kapa=2", "kapa"), ("output.file=no/out.nc", "out.nc")])
def test_ranks_give_one_message(apps, setting, expected):
    assert heat(apps, setting, ranks=3, status=2).stderr.count(expected) == 1


def test_an_unwritable_folder_is_found_before_any_work(apps):
    folder = apps.folder / "closed"
    folder.mkdir(0o555)
    if os.access(folder, os.W_OK):
        pytest.skip("this user may write anywhere")
    assert "Permission denied" in heat(apps, FOREVER, "output.file=closed/out.nc", status=2).stderr


@pytest.mark.usefixtures("without_asan")
def test_a_limit_on_the_address_space_is_respected(apps):
    if "CUDA" in apps.run("heat", "--version").stdout:
        pytest.skip("the grid would be on the GPU")

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))

    assert "1.15 GB of memory" in heat(apps, "grid.nx=12000", "grid.ny=12000", preexec_fn=limit, status=2).stderr
