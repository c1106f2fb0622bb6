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
from .training import MOST_NAMED_CURVES, read_columns

THERMO_PANELS = {
    "temperature (K)": {"temperature_K": "temperature"},
    "energy (eV)": {"potential_energy_eV": "potential", "total_energy_eV": "total"},
    "pressure (GPa)": {"pressure_GPa": "pressure"},
    "density (g/cm³)": {"density_g_cm3": "density"},
    "largest spread of the models' forces (eV/Å)": {"force_spread_eV_A": "spread"},
}
CM2_PER_S = 1e-4  # One Å²/ps.


def read_table(path: Path, kind: str, *needed: str) -> dict[str, Array]:
    columns = read_columns(path, kind)
    if columns is None or any(name not in columns for name in needed):
        raise InputError(f"{path}: expected the table that millrace-nnp md writes to output.{kind}")
    return columns


def draw_parts(axes: Axes, x: Array, parts: dict[str, Array]) -> None:
    """The curves of elements or of their pairs. One alone would repeat the total."""
    if len(parts) < 2:
        return
    for index, (name, values) in enumerate(parts.items()):
        style = {"label": picture.plain(name)} if index < MOST_NAMED_CURVES else {"color": "lightgrey", "zorder": 0}
        axes.plot(x, values, linewidth=1.1, **style)


def draw_thermo(arguments: Namespace) -> Figure:
    columns = read_table(arguments.file, "thermo", "step", "stage", "time_fs", "temperature_K")
    by_step = arguments.steps or columns["time_fs"][-1] == columns["time_fs"][0]
    x, x_label = (columns["step"], "step") if by_step else (columns["time_fs"] / 1000, "time (ps)")
    shown = {title: curves for title, curves in THERMO_PANELS.items() if curves.keys() <= columns.keys()}
    figure, panels = picture.new_figure([arguments.file.name], (len(shown) + 1) // 2, 2)
    for axes, (title, curves) in zip(panels, shown.items()):
        for name, label in curves.items():
            axes.plot(x, columns[name], label=label, linewidth=1, marker="." if x.size < 30 else "")
        for end in x[:-1][np.diff(columns["stage"]) != 0]:
            axes.axvline(end, color="grey", linestyle=":")
        axes.set(xlabel=x_label, title=title)
        axes.grid(alpha=0.3)
        if len(curves) > 1:
            axes.legend()
    for axes in panels[len(shown) :]:
        axes.set_visible(False)
    return figure


def draw_rdf(arguments: Namespace) -> Figure:
    columns = read_table(arguments.file, "rdf", "distance_A", "g")
    distance = columns["distance_A"]
    figure, (axes,) = picture.new_figure([arguments.file.name])
    axes.plot(distance, columns["g"], color="black", label="all atoms")
    draw_parts(axes, distance, {name[2:]: g for name, g in columns.items() if name.startswith("g_")})
    axes.axhline(1, color="grey", linewidth=0.8, zorder=0)
    axes.set(xlabel="distance (Å)", ylabel="g(r)", title="radial distribution", xlim=(0, None), ylim=(0, None))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def draw_msd(arguments: Namespace) -> Figure:
    columns = read_table(arguments.file, "msd", "time_fs", "msd_A2")
    time, total = columns["time_fs"] / 1000, columns["msd_A2"]
    figure, (axes,) = picture.new_figure([arguments.file.name])
    axes.plot(time, total, color="black", label="all atoms", marker="." if time.size < 30 else "")
    draw_parts(axes, time, {name[4:-3]: values for name, values in columns.items() if name[4:5].isupper()})
    late = (time >= time[-1] / 2) & np.isfinite(total)
    if np.unique(time[late]).size > 2:
        slope, offset = np.polyfit(time[late], total[late], 1)
        label = f"second half: D = {slope / 6 * CM2_PER_S:.3g} cm²/s"
        axes.plot(time[late], offset + slope * time[late], "--", color="tab:red", label=label)
    axes.set(xlabel="time since the first sample (ps)", ylabel="Å²", title="mean squared displacement")
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
