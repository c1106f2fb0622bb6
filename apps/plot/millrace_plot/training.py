"""Pictures of a training run of millrace-nnp: loss curves, parity plots and dimer curves."""

from __future__ import annotations

import warnings
from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import picture
from .errors import InputError
from .field import Array

FORMAT_VERSION = 1
COLOURS = {"train": "tab:blue", "validation": "tab:green", "test": "tab:orange"}
UNITS = {"energy": "eV/atom", "force": "eV/Å", "virial": "eV/atom"}
GPUMD_ERRORS = [f"{data}_{quantity}_rmse" for data in ("train", "test") for quantity in UNITS]
GPUMD_COLUMNS = ["step", "loss", "l1", "l2", *GPUMD_ERRORS]
NO_VIRIAL = -1e6  # GPUMD's reference value for a frame without one.
MOST_POINTS = 200_000
MOST_NAMED_CURVES = 10


def read_numbers(path: Path, skipped_lines: int = 0, delimiter: str | None = None) -> Array:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # An empty file is reported below.
            numbers: Array = np.loadtxt(
                path, skiprows=skipped_lines, delimiter=delimiter, ndmin=2, encoding="utf-8-sig"
            )
    except ValueError as error:
        raise InputError(f"{path}: this is not a table of numbers ({error})") from error
    if numbers.size == 0:
        raise InputError(f"{path}: it has no rows")
    return numbers


def read_columns(path: Path, kind: str) -> dict[str, Array] | None:
    """The columns of one of Millrace's tables, or None if the file does not start as one of this kind."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            title, names = file.readline(1000).strip(), file.readline(1 << 20).strip().split(",")
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: this is not a table in UTF-8, as Millrace writes them") from error
    if not title.startswith(f"# millrace {kind} "):
        return None
    if title.rstrip(",").split()[-1] != str(FORMAT_VERSION):
        raise InputError(f"{path}: only version {FORMAT_VERSION} of this format can be read")
    numbers = read_numbers(path, 2, ",")
    if numbers.shape[1] != len(names):
        raise InputError(f"{path}: it has {len(names)} column names but {numbers.shape[1]} columns")
    return dict(zip(names, numbers.T))


def read_loss(path: Path) -> dict[str, Array]:
    columns = read_columns(path, "loss")
    if columns is not None:
        return columns
    numbers = read_numbers(path)
    if numbers.shape[1] != len(GPUMD_COLUMNS):
        raise InputError(f"{path}: expected a .loss.csv file, or a loss.out with {len(GPUMD_COLUMNS)} columns")
    return dict(zip(GPUMD_COLUMNS, numbers.T))


def draw_history(axes: Axes, x: Array, y: Array | None, label: str) -> None:
    """Errors that were not measured are NaN in our files and 0 in GPUMD's."""
    if y is not None and np.any(y > 0):
        axes.semilogy(x[y > 0], y[y > 0], label=label, color=COLOURS.get(label, "black"), marker=".", markersize=3)


def draw_loss(arguments: Namespace) -> Figure:
    path = arguments.file
    columns = read_loss(path)
    x_name, x_label = ("wall_seconds", "wall time (s)") if arguments.wall_time else ("step", "step")
    if x_name not in columns:
        raise InputError(f"{path}: it has no column {x_name}; the .loss.csv file beside the model has")
    x = columns[x_name]
    kept = x[columns["best"] == 1] if "best" in columns else x[:0]
    figure, panels = picture.new_figure([path.name], 2, 2)
    draw_history(panels[0], x, columns.get("loss"), "loss")
    panels[0].set_title("loss")
    for axes, (quantity, unit) in zip(panels[1:], UNITS.items()):
        for data in COLOURS:
            draw_history(axes, x, columns.get(f"{data}_{quantity}_rmse"), data)
        axes.set_title(f"{quantity} RMSE ({unit})")
    for axes in panels:
        if not axes.lines:
            axes.set_visible(False)
            continue
        if kept.size:
            axes.axvline(kept[-1], color="grey", linestyle=":", label="model kept")
        axes.set_xlabel(x_label)
        axes.grid(alpha=0.3, which="both")
        axes.legend()
    return figure


def read_pairs(path: Path) -> tuple[Array, Array]:
    """The predicted and the reference values that have a label, as flat arrays."""
    numbers = read_numbers(path)
    if numbers.shape[1] % 2:
        raise InputError(f"{path}: expected predicted values and as many reference values on each row")
    predicted, reference = (half.ravel() for half in np.hsplit(numbers, 2))
    labelled = np.isfinite(reference) & (reference != NO_VIRIAL)
    return predicted[labelled], reference[labelled]


def draw_pairs(axes: Axes, quantity: str, sets: dict[str, tuple[Array, Array]]) -> None:
    for data, (predicted, reference) in sets.items():
        rmse = np.sqrt(np.mean((predicted - reference) ** 2))
        shown = np.argsort(abs(predicted - reference))[::-1]  # Thinning must not hide the outliers.
        shown = np.union1d(shown[:1000], shown[:: 1 + shown.size // MOST_POINTS])
        label = f"{data}: RMSE {1000 * rmse:.3g} m{UNITS[quantity]}"
        axes.plot(reference[shown], predicted[shown], ".", ms=4, color=COLOURS[data], label=label, rasterized=True)
    limits = (min(axes.get_xlim()[0], axes.get_ylim()[0]), max(axes.get_xlim()[1], axes.get_ylim()[1]))
    axes.plot(limits, limits, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlim=limits, ylim=limits, xlabel="reference", ylabel="model", aspect="equal")
    axes.set_title(f"{quantity} ({UNITS[quantity]})")
    axes.legend(loc="upper left")


def draw_parity(arguments: Namespace) -> Figure:
    folder = arguments.file
    found: dict[str, dict[str, tuple[Array, Array]]] = {}
    for quantity in UNITS:
        for data in ("train", "test"):
            path = folder / f"{quantity}_{data}.out"
            if path.is_file() and (pairs := read_pairs(path))[0].size:
                found.setdefault(quantity, {})[data] = pairs
    if not found:
        raise InputError(f"{folder}: expected a folder with energy_train.out and the like; see the key output.reports")
    figure, panels = picture.new_figure([folder.resolve().name], 1, len(found))
    figure.set_size_inches(4.4 * len(found), 4.8)
    for axes, (quantity, sets) in zip(panels, found.items()):
        draw_pairs(axes, quantity, sets)
    return figure


def draw_dimers(arguments: Namespace) -> Figure:
    path = arguments.file
    curves = read_columns(path, "dimers")
    if curves is None or "distance" not in curves or len(curves) < 2:
        raise InputError(f"{path}: expected the .dimers.csv file that train writes beside the model")
    distance = curves.pop("distance")
    figure, (whole, well) = picture.new_figure([path.name], 1, 2)
    for index, name in enumerate(sorted(curves, key=lambda name: float(curves[name].min()))):
        style = {"label": picture.plain(name)} if index < MOST_NAMED_CURVES else {"color": "lightgrey", "zorder": 0}
        whole.plot(distance, curves[name], **style)
        well.plot(distance, curves[name], **style)
    if max(float(abs(curve).max()) for curve in curves.values()) > 20:
        whole.set_yscale("symlog", linthresh=1)
    depth = max(0.5, -min(float(curve[distance >= distance[-1] / 3].min()) for curve in curves.values()))
    well.set_ylim(-1.3 * depth, 2 * depth)
    for axes, title in ((whole, "whole range"), (well, "near the well")):
        axes.axhline(0, color="grey", linewidth=0.8)
        axes.set(xlabel="distance (Å)", ylabel="energy above two free atoms (eV)", title=title)
        axes.grid(alpha=0.3)
    well.legend()
    return figure
