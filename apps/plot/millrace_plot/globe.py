"""The Equal Earth projection (Šavrič, Patterson and Jenny), centred on the middle of a field's longitudes."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes
from numpy.polynomial import Polynomial

from .field import Array, Field

_NORTHING = Polynomial([0, 1.340264, 0, -0.081106, 0, 0, 0, 0.000893, 0, 0.003796])


def is_global(field: Field) -> bool:
    lat = field.y.values
    return field.x.circles_the_globe and field.y.is_latitude and bool(-90 <= lat[0] < -75 and 75 < lat[-1] <= 90)


def project(lon: Array, lat: Array) -> tuple[Array, Array]:
    """From degrees, with longitude between -180 and 180."""
    theta = np.arcsin(np.sqrt(3) / 2 * np.sin(np.radians(lat)))
    x = 2 / np.sqrt(3) * np.radians(lon) * np.cos(theta) / _NORTHING.deriv()(theta)
    return x, _NORTHING(theta)


def project_field(lon: Array, lat: Array, values: Array) -> tuple[Array, Array, Array]:
    """A Gaussian grid stops short of the poles, so its outermost rows are repeated there."""
    x, y = project(*np.meshgrid(lon - lon[0] - 180, np.concatenate([[-90], lat, [90]])))
    return x, y, np.pad(values, ((1, 1), (0, 0)), mode="edge")


def frame(axes: Axes, ink: str) -> None:
    """Replaces the axes' box by the outline and the graticule."""
    meridian = np.linspace(-90, 90, 91, dtype=np.float64)
    for lon in range(-180, 181, 60):
        edge = abs(lon) == 180
        line = project(np.full_like(meridian, lon), meridian)
        axes.plot(*line, color=ink, linewidth=0.8 if edge else 0.4, alpha=1 if edge else 0.2, clip_on=False)
    for lat in range(-90, 91, 30):
        edge = abs(lat) == 90
        x, y = project(np.array([-180.0, 180.0]), np.full(2, lat))
        axes.plot(x, y, color=ink, linewidth=0.8 if edge else 0.4, alpha=1 if edge else 0.2, clip_on=False)
        if not edge:
            label = f"{abs(lat)}°{'N' if lat > 0 else 'S' if lat < 0 else ''}"
            axes.text(x[0] - 0.07 - abs(lat) / 400, y[0], label, ha="right", va="center", fontsize=8)
    axes.set_aspect("equal")
    axes.set_axis_off()
