"""Pictures of the files that GPUMD's computes write: heat transport, phonons and spectra."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import picture
from .errors import InputError
from .field import Array
from .training import read_numbers

CONDUCTIVITY = "thermal conductivity (W/(m K))"
BATCHES = 16


def read_columns_of(path: Path, keyword: str, count: int) -> Array:
    rows = read_numbers(path)
    if rows.shape[1] != count:
        raise InputError(f"{path}: expected the {count} columns of {keyword}, not {rows.shape[1]}")
    return rows


def runs_in(path: Path, rows: Array) -> Array:
    """As [run, row, column]. A file has one run after the other, each from the least value of its first column."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) <= 0) + 1)
    if any(run.shape != runs[0].shape or not np.allclose(run[:, 0], runs[0][:, 0]) for run in runs):
        raise InputError(f"{path}: its runs differ in their first column, so they have no mean")
    return np.array(runs)


def errors_beside(path: Path, rows: int) -> Array | None:
    """Those that Millrace has written for a file of one run."""
    beside = path.with_name(f"{path.stem}_error{path.suffix}")
    errors = read_numbers(beside) if beside.exists() else None
    return errors if errors is not None and len(errors) == rows else None


def standard_error(samples: Array) -> Array:
    """Of the mean along the first axis; NaN for one sample."""
    error: Array = samples.std(axis=0) / np.sqrt(len(samples) - 1 or np.nan)
    return error


def draw_mean(axes: Axes, x: Array, runs: Array, label: str, error: Array | None = None) -> None:
    mean, band = runs.mean(axis=0), standard_error(runs) if error is None or len(runs) > 1 else error
    (line,) = axes.plot(x, mean, label=label, linewidth=1.2)
    axes.fill_between(x, mean - band, mean + band, color=line.get_color(), alpha=0.2, linewidth=0)


def finish(axes: Axes, x_label: str, title: str) -> None:
    axes.set(xlabel=x_label, title=title)
    axes.grid(alpha=0.3)
    axes.legend()


def along_axes(parts: Array) -> list[Array]:
    """From GPUMD's five parts, along the last axis."""
    return [parts[..., 0] + parts[..., 1], parts[..., 2] + parts[..., 3], parts[..., 4]]


def draw_hac(arguments: Namespace) -> Figure:
    runs = runs_in(arguments.file, read_columns_of(arguments.file, "compute_hac", 11))
    time, errors = runs[0, :, 0], errors_beside(arguments.file, runs.shape[1])
    figure, (left, right) = picture.new_figure([arguments.file.name], 1, 2)
    for k, (correlation, kappa) in enumerate(zip(along_axes(runs[..., 1:6]), along_axes(runs[..., 6:]))):
        draw_mean(left, time, correlation, "xyz"[k])
        draw_mean(right, time, kappa, "xyz"[k], None if errors is None else errors[:, 1 + k])
    finish(left, "correlation time (ps)", "correlation of the heat current (eV³/amu)")
    finish(right, "correlation time (ps)", CONDUCTIVITY)
    return figure


def draw_kappa(arguments: Namespace) -> Figure:
    rows = read_columns_of(arguments.file, "compute_hnemd", 5)
    counts = np.arange(1, len(rows) + 1, dtype=np.float64)
    figure, (axes,) = picture.new_figure([arguments.file.name])
    for name, values in zip("xyz", along_axes(rows)):
        batches = np.array([batch.mean() for batch in np.array_split(values, min(BATCHES, len(rows)))])
        error = standard_error(batches)
        label = f"{name}: {values.mean():.3g} ± {error:.2g}"
        draw_mean(axes, counts, np.cumsum(values)[None] / counts, label, error * np.sqrt(len(rows) / counts))
    finish(axes, "rows", f"running mean of the {CONDUCTIVITY}")
    return figure


def draw_shc(arguments: Namespace) -> Figure:
    rows = read_columns_of(arguments.file, "compute_shc", 3)
    starts = np.flatnonzero((rows[1:, 0] < 0) & (rows[:-1, 0] >= 0)) + 1
    runs = np.split(rows, starts)
    times = 2 * int((runs[0][:, 0] < 0).sum()) + 1
    if len(runs[0]) <= times or any(run.shape != runs[0].shape for run in runs):
        raise InputError(
            f"{arguments.file}: expected runs of like length, each with its times and then its frequencies"
        )
    correlations, spectra = np.split(np.array(runs), [times], axis=1)
    errors, frequency = errors_beside(arguments.file, spectra.shape[1]), spectra[0, :, 0] / (2 * np.pi)
    figure, (left, right) = picture.new_figure([arguments.file.name], 1, 2)
    draw_mean(left, correlations[0, :, 0], correlations[..., 1:].sum(axis=-1), "all motion")
    draw_mean(right, frequency, spectra[..., 1:].sum(axis=-1), "all motion", None if errors is None else errors[:, 1])
    draw_mean(right, frequency, spectra[..., 2], "motion along z")
    finish(left, "correlation time (ps)", "correlation of virial and velocity (eV Å/ps)")
    finish(right, "frequency (THz)", "spectral heat current (eV Å/(ps THz))")
    return figure


def draw_profile(arguments: Namespace) -> Figure:
    rows = read_numbers(arguments.file)
    groups = rows.shape[1] - 2 if arguments.groups is None else arguments.groups
    if not 1 <= groups <= rows.shape[1] - 2 or (rows[:, :groups] < 0).any():
        raise InputError(
            f"{arguments.file}: expected temperatures and then two energies; for more columns, give --groups"
        )
    late = rows[len(rows) // 2 :, :groups]
    batches = np.array([batch.mean(axis=0) for batch in np.array_split(late, min(BATCHES // 2, len(late)))])
    free = np.flatnonzero(late.max(axis=0) > 0)
    figure, (left, right) = picture.new_figure([arguments.file.name], 1, 2)
    left.errorbar(free, late.mean(axis=0)[free], standard_error(batches)[free], marker="o", label="second half")
    right.plot(-rows[:, -2], label="given by the source")
    right.plot(rows[:, -1], label="taken by the sink")
    finish(left, "group", "temperature (K)")
    finish(right, "row", "heat (eV)")
    return figure


def draw_viscosity(arguments: Namespace) -> Figure:
    runs = runs_in(arguments.file, read_columns_of(arguments.file, "compute_viscosity", 19))
    figure, (axes,) = picture.new_figure([arguments.file.name])
    draw_mean(axes, runs[0, :, 0], 1000 * np.concatenate(runs[..., 13:16].transpose(2, 0, 1)), "mean of xy, xz and yz")
    finish(axes, "correlation time (ps)", "shear viscosity (mPa s)")
    return figure


def draw_dos(arguments: Namespace) -> Figure:
    runs = runs_in(arguments.file, read_columns_of(arguments.file, "compute_dos", 4))
    figure, (axes,) = picture.new_figure([arguments.file.name])
    for index, run in enumerate(runs):
        axes.plot(run[:, 0] / (2 * np.pi), run[:, 1:].sum(axis=1), label=f"table {index + 1}" if index < 10 else None)
    finish(axes, "frequency (THz)", "vibrational density of states (1/THz)")
    return figure


def draw_phonons(arguments: Namespace) -> Figure:
    rows = read_numbers(arguments.file)
    with arguments.file.open(encoding="utf-8-sig") as file:
        words = file.readline(1 << 20).split()
    count = (len(words) - 1) // 2
    try:
        ticks = [float(word) for word in words[1 : 1 + count]] if words[:1] == ["#"] else []
    except ValueError:
        ticks = []
    if not ticks or rows.shape[1] % 3 != 1:
        raise InputError(f"{arguments.file}: expected the omega2.out of compute_phonon, with its first line")
    figure, (axes,) = picture.new_figure([arguments.file.name])
    axes.plot(rows[:, 0], np.sign(rows[:, 1:]) * np.sqrt(np.abs(rows[:, 1:])) / (2 * np.pi), color="tab:blue")
    axes.set_xticks(ticks, [picture.plain(name) for name in words[1 + count :][:count]])
    axes.set(title="phonon frequency (THz); imaginary ones are negative", xlim=(ticks[0], ticks[-1]))
    axes.grid(alpha=0.3)
    return figure
