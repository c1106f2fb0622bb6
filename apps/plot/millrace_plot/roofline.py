"""A machine's roofs, and a profiled run's kernels under them."""

from __future__ import annotations

import json
import math
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import picture
from .errors import InputError

MOST_BYTES = 1 << 26
MOST_KERNELS = 12
LEAST_SHARE = 0.005
MARKERS = {"float32": "o", "float64": "s", "bits": "D"}


@dataclass
class Kernel:
    """All regions of one label and arithmetic that declare operations."""

    name: str
    arithmetic: str
    operations: float = 0
    bytes: float = 0
    seconds: float = 0
    seconds_at_roof: float = 0
    share: float = 0


@dataclass
class Profile:
    peaks: dict[str, float]
    bandwidths: dict[str, float]
    kernels: list[Kernel]
    setting: str


def read_profile(path: Path) -> Profile:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: a summary has at most {MOST_BYTES >> 20} MiB")
    try:
        summary = json.loads(path.read_text(encoding="utf-8-sig"))
        peaks, bandwidths = (
            {str(roof["roof"]): float(roof[rate]) for roof in summary["roofs"] if rate in roof}
            for rate in ("operations_per_second", "bytes_per_second")
        )
        kernels: dict[tuple[str, str], Kernel] = {}
        for row in summary.get("profile", []):
            if row["declares_work"] and row["operations_per_second"] and row["bytes"]:
                key = row["region"].removeprefix("millrace::"), row["arithmetic"]
                kernel = kernels.setdefault(key, Kernel(*key))
                seconds = row["operations"] / row["operations_per_second"]
                kernel.operations += row["operations"]
                kernel.bytes += row["bytes"]
                kernel.seconds += seconds
                kernel.seconds_at_roof += seconds * row["roof_fraction"]
                kernel.share += row["share"]
        rates = [*peaks.values(), *bandwidths.values(), *(k.operations / k.bytes / k.seconds for k in kernels.values())]
        if set(peaks) != set(MARKERS) or not bandwidths or not all(0 < rate < math.inf for rate in rates):
            raise ValueError("its rates are incomplete")
        setting = f"one of {summary['ranks']} ranks" if summary["ranks"] > 1 else "one rank"
        setting += f", {summary['backend']}, {summary['threads']} thread{'s' * (summary['threads'] > 1)}"
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: expected a summary of --profile or of millrace-bench roofline ({cause})") from error
    by_time = sorted(kernels.values(), key=lambda kernel: -kernel.seconds)
    hot = [kernel for kernel in by_time if kernel.seconds >= LEAST_SHARE * by_time[0].seconds]
    return Profile(peaks, bandwidths, hot[:MOST_KERNELS], setting)


def draw_roofs(axes: Axes, profile: Profile) -> None:
    used = {kernel.arithmetic for kernel in profile.kernels}
    peaks = {name: rate for name, rate in profile.peaks.items() if name != "bits" or name in used or not used}
    top, slowest, fastest = max(peaks.values()), min(profile.bandwidths.values()), max(profile.bandwidths.values())
    intensities = [kernel.operations / kernel.bytes for kernel in profile.kernels]
    left = min([min(peaks.values()) / fastest / 4, *(x / 2 for x in intensities)])
    right = max([8 * top / slowest, *(3 * x for x in intensities)])
    for name, rate in peaks.items():
        axes.loglog([rate / fastest, right], [rate / 1e9] * 2, color="black", linewidth=1.2)
        axes.annotate(f"{name}, {rate / 1e9:.0f} ", (right, rate / 1e9), ha="right", va="bottom")
    for name, rate in profile.bandwidths.items():
        x = np.array([left, top / rate])
        axes.loglog(x, x * rate / 1e9, color="grey", linewidth=1)
        angle = math.degrees(math.atan(rate / 1e9))
        label = picture.plain(f"  {name}, {rate / 1e9:.0f} GB/s")
        options: dict[str, Any] = {"rotation": angle, "transform_rotates_text": True, "rotation_mode": "anchor"}
        axes.text(left, left * rate / 1e9, label, color="dimgrey", va="bottom", fontsize=8, **options)
    axes.set_xlim(left, right)


def draw_roofline(arguments: Namespace) -> Figure:
    profile = read_profile(arguments.file)
    figure, (axes,) = picture.new_figure([arguments.file.name, profile.setting])
    draw_roofs(axes, profile)
    for index, kernel in enumerate(profile.kernels):
        figures = f"{kernel.share:.0%} of the run, at {kernel.seconds_at_roof / kernel.seconds:.0%} of its roof"
        axes.plot(
            kernel.operations / kernel.bytes,
            kernel.operations / kernel.seconds / 1e9,
            MARKERS.get(kernel.arithmetic, "x"),
            color=f"C{index}",
            markersize=5 + 10 * math.sqrt(min(max(kernel.share, 0), 1)),
            label=f"{picture.plain(kernel.name)}\n{figures}",
        )
    if profile.kernels:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=8)
    axes.set(xlabel="operations for each byte", ylabel="10⁹ operations a second")
    axes.grid(alpha=0.25)
    return figure
