"""Pictures of a run of millrace-nnp md: thermodynamics, radial distribution and mean squared displacement."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import picture
from .errors import InputError
from .field import Array
from .training import MOST_NAMED_CURVES, read_columns, read_numbers

THERMO_PANELS = {
    "temperature (K)": {"temperature_K": "temperature"},
    "energy (eV)": {"potential_energy_eV": "potential", "total_energy_eV": "total"},
    "pressure (GPa)": {"pressure_GPa": "pressure"},
    "density (g/cm³)": {"density_g_cm3": "density"},
    "volume (Å³)": {"cell_A3": "volume"},
    "largest spread of the models' forces (eV/Å)": {"force_spread_eV_A": "spread"},
}
CM2_PER_S = 1e-4  # One Å²/ps.


def read_table(path: Path, kind: str, *needed: str) -> dict[str, Array] | None:
    """None for a file without Millrace's title, which may be GPUMD's."""
    columns = read_columns(path, kind)
    if columns is not None and any(name not in columns for name in needed):
        raise refusal(path, kind)
    return columns


def refusal(path: Path, kind: str) -> InputError:
    return InputError(f"{path}: expected the table that millrace-nnp md writes to output.{kind}, or a {kind}.out")


def read_gpumd(path: Path, kind: str) -> Array:
    try:
        return read_numbers(path)
    except InputError as error:
        raise InputError(f"{refusal(path, kind)}; {str(error).removeprefix(f'{path}: ')}") from error


def last_table(path: Path, rows: Array) -> tuple[Array, str]:
    """Each stage appends a table, whose first column starts anew. Returns the last, and a title for it."""
    tables = np.split(rows, np.flatnonzero(np.diff(rows[:, 0]) <= 0) + 1)
    return tables[-1], path.name + (f", the last of {len(tables)} tables" if len(tables) > 1 else "")


def read_thermo_out(path: Path) -> dict[str, Array]:
    rows = read_gpumd(path, "thermo")
    if rows.shape[1] != 18:
        raise refusal(path, "thermo")
    columns = {
        "temperature_K": rows[:, 0],
        "potential_energy_eV": rows[:, 2],
        "total_energy_eV": rows[:, 1] + rows[:, 2],
    }
    volume = np.abs(np.linalg.det(rows[:, 9:].reshape(-1, 3, 3)))
    return columns | ({"pressure_GPa": rows[:, 3:6].mean(axis=1), "cell_A3": volume} if volume.any() else {})


def read_rdf_out(path: Path) -> tuple[dict[str, Array], str]:
    rows, title = last_table(path, read_gpumd(path, "rdf"))
    with path.open(encoding="utf-8-sig") as file:
        names = file.readline(1 << 20).split()
    if names[:2] != ["#radius", "total"] or len(names) != rows.shape[1]:
        raise refusal(path, "rdf")
    return dict(zip(["distance_A", "g", *(f"g_{pair}" for pair in names[2:])], rows.T)), title


def read_msd_out(path: Path) -> tuple[Array, dict[str, Array], str]:
    """The times in ps, each group's displacement, and a title."""
    rows, title = last_table(path, read_gpumd(path, "msd"))
    if rows.shape[1] == 1 or rows.shape[1] % 6 != 1:
        raise refusal(path, "msd")
    groups = rows[:, 1:].reshape(len(rows), -1, 6)[..., :3].sum(axis=-1).T
    return rows[:, 0], {f"group {k}" if len(groups) > 1 else "x + y + z": one for k, one in enumerate(groups)}, title


def draw_parts(axes: Axes, x: Array, parts: dict[str, Array]) -> None:
    """The curves of elements or of their pairs. One alone would repeat the total."""
    if len(parts) < 2:
        return
    for index, (name, values) in enumerate(parts.items()):
        style = {"label": picture.plain(name)} if index < MOST_NAMED_CURVES else {"color": "lightgrey", "zorder": 0}
        axes.plot(x, values, linewidth=1.1, **style)


def draw_thermo(arguments: Namespace) -> Figure:
    columns = read_table(arguments.file, "thermo", "step", "stage", "time_fs", "temperature_K")
    if columns is None:
        if arguments.steps:
            raise InputError(
                f"{arguments.file}: --steps needs the table of output.thermo, since a thermo.out has no steps"
            )
        columns = read_thermo_out(arguments.file)
        x, x_label = np.cumsum(np.ones_like(columns["temperature_K"])), "row"
    elif arguments.steps or columns["time_fs"][-1] == columns["time_fs"][0]:
        x, x_label = columns["step"], "step"
    else:
        x, x_label = columns["time_fs"] / 1000, "time (ps)"
    stage_ends = x[:-1][np.diff(columns.get("stage", np.zeros_like(x))) != 0]
    shown = {title: curves for title, curves in THERMO_PANELS.items() if curves.keys() <= columns.keys()}
    figure, panels = picture.new_figure([arguments.file.name], (len(shown) + 1) // 2, 2)
    for axes, (title, curves) in zip(panels, shown.items()):
        for name, label in curves.items():
            axes.plot(x, columns[name], label=label, linewidth=1, marker="." if x.size < 30 else "")
        for end in stage_ends:
            axes.axvline(end, color="grey", linestyle=":")
        axes.set(xlabel=x_label, title=title)
        axes.grid(alpha=0.3)
        if len(curves) > 1:
            axes.legend()
    for axes in panels[len(shown) :]:
        axes.set_visible(False)
    return figure


def draw_rdf(arguments: Namespace) -> Figure:
    table = read_table(arguments.file, "rdf", "distance_A", "g")
    columns, title = read_rdf_out(arguments.file) if table is None else (table, arguments.file.name)
    distance = columns["distance_A"]
    figure, (axes,) = picture.new_figure([title])
    axes.plot(distance, columns["g"], color="black", label="all atoms")
    draw_parts(axes, distance, {name[2:]: g for name, g in columns.items() if name.startswith("g_")})
    axes.axhline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlabel="distance (Å)", ylabel="g(r)", title="radial distribution", xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def draw_slope(axes: Axes, time: Array, squares: Array) -> None:
    known = np.isfinite(squares)
    late = known & (time >= time[known].max(initial=0) / 2)
    if np.unique(time[late]).size > 2:
        slope, offset = np.polyfit(time[late], squares[late], 1)
        label = f"second half: D = {slope / 6 * CM2_PER_S:.3g} cm²/s"
        axes.plot(time[late], offset + slope * time[late], "--", color="tab:red", label=label)


def draw_msd(arguments: Namespace) -> Figure:
    columns = read_table(arguments.file, "msd", "time_fs", "msd_A2")
    if columns is None:
        time, parts, title = read_msd_out(arguments.file)
        totals, x_label = parts if len(parts) == 1 else {}, "lag (ps)"
    else:
        time, title = columns["time_fs"] / 1000, arguments.file.name
        parts = {name[4:-3]: values for name, values in columns.items() if name[4:5].isupper()}
        totals, x_label = {"all atoms": columns["msd_A2"]}, "time since the first sample (ps)"
    figure, (axes,) = picture.new_figure([title])
    for label, total in totals.items():
        axes.plot(time, total, color="black", label=label, marker="." if time.size < 30 else "")
        draw_slope(axes, time, total)
    draw_parts(axes, time, parts)
    axes.set(xlabel=x_label, ylabel="Å²", title="mean squared displacement")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
