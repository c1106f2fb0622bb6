"""Pictures of a table of millrace-sweep: any column against a key, and strong and weak scaling."""

from __future__ import annotations

import csv
import io
import math
import statistics
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from . import picture
from .errors import InputError
from .text import DEFAULT_ENCODING, read_text

FIRST_LINE = "# millrace sweep 1"
MOST_BYTES = 1 << 26
MOST_CURVES = 20
MOST_TICKS = 16
RATES = ("_per_second", "_per_day")

Row = dict[str, str]
Curve = dict[str, list[float]]  # the repeats at each value of the key


def number(text: str) -> float | None:
    """A decimal comma is what a spreadsheet leaves in some languages."""
    try:
        value = float(text.replace(",", "."))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


@dataclass
class Table:
    path: Path
    keys: list[str]  # those that were varied
    rows: list[Row]  # of the runs that succeeded

    def column(self, name: str) -> str:
        if name not in self.rows[0]:
            raise InputError(f"{self.path}: it has no column {name}, only {', '.join(self.rows[0])}")
        return name

    def default_result(self) -> str:
        names = [name for name in self.rows[0] if name == "seconds_per_step" or name.endswith(RATES)]
        return self.column(min(names, key=lambda name: name.endswith("_per_day"), default="elapsed_seconds"))

    def moves_with(self, key: str, other: str) -> bool:
        return len({(row[key], row[other]) for row in self.rows}) == len({row[other] for row in self.rows})

    def curves(self, x: str, y: str) -> dict[str, Curve]:
        """One for each combination of the keys that vary apart from x."""
        others = [key for key in self.keys if not self.moves_with(key, x)] if x in self.keys else []
        curves: dict[str, Curve] = {}
        for row in self.rows:
            if (value := number(row[y])) is not None:
                label = ", ".join(f"{key}={row[key]}" for key in others)
                curves.setdefault(label, {}).setdefault(row[x], []).append(value)
        if not 0 < len(curves) <= MOST_CURVES:
            raise InputError(f"{self.path}: the numbers in {y} make {len(curves)} curves, not 1 to {MOST_CURVES}")
        return curves


def read_table(path: Path, encoding: str = DEFAULT_ENCODING) -> Table:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: a table has at most {MOST_BYTES >> 20} MiB")
    lines = [line for line in read_text(path, encoding).splitlines() if line.strip(' \t,;"')]
    if len(lines) < 2 or lines[0].strip(' \t,;"').lower() != FIRST_LINE:
        raise InputError(f'{path}: expected a table of millrace-sweep, which starts with "{FIRST_LINE}"')
    try:
        reader = csv.reader(io.StringIO("\n".join(lines[1:])), delimiter=max(",;\t", key=lines[1].count))
        names, *records = ([cell.strip() for cell in record] for record in reader)
    except csv.Error as error:
        raise InputError(f"{path}: {error}") from error
    names = [name.lower() for name in names]
    if "repeat" not in names or "status" not in names:
        raise InputError(f"{path}: the columns repeat and status are missing")
    for index, record in enumerate(records, 1):
        if len(record) != len(names):
            raise InputError(f"{path}: row {index} has {len(record)} cells for {len(names)} columns")
    rows = [row for record in records if number((row := dict(zip(names, record)))["status"]) == 0]
    if not rows:
        raise InputError(f"{path}: no run in it has succeeded")
    return Table(path, names[: names.index("repeat")], rows)


def spans_decades(values: list[float]) -> bool:
    return min(values) > 0 and max(values) >= 4 * min(values)


def draw_curves(axes: Axes, curves: dict[str, Curve], x: str, y: str) -> None:
    """The medians, with bars from the least to the greatest repeat."""
    texts = list(dict.fromkeys(text for curve in curves.values() for text in curve))
    numbers = {text: value for text in texts if (value := number(text)) is not None}
    places = numbers if len(numbers) == len(texts) else {text: float(i) for i, text in enumerate(texts)}
    for label, curve in curves.items():
        points = sorted((places[text], statistics.median(ys), min(ys), max(ys)) for text, ys in curve.items())
        bars = [[mid - low for _, mid, low, _ in points], [high - mid for _, mid, _, high in points]]
        xs, medians = [point[0] for point in points], [point[1] for point in points]
        axes.errorbar(xs, medians, bars, marker="o", markersize=4, capsize=2, label=picture.plain(label))
    if places is numbers and spans_decades(list(numbers.values())):
        axes.set_xscale("log")
    if spans_decades([value for curve in curves.values() for values in curve.values() for value in values]):
        axes.set_yscale("log")
    if len(texts) <= MOST_TICKS or places is not numbers:
        shown = texts[:: math.ceil(len(texts) / MOST_TICKS)]
        axes.set_xticks([places[text] for text in shown], [picture.plain(text) for text in shown])
        axes.set_xticks([], minor=True)
    axes.set(xlabel=picture.plain(x), ylabel=picture.plain(y))
    axes.grid(alpha=0.25)
    if any(curves):
        axes.legend(frameon=False, fontsize=8)


def draw_sweep(arguments: Namespace) -> Figure:
    table = read_table(arguments.file, arguments.encoding)
    x = table.column(arguments.x or (*table.keys, "repeat")[0])
    y = table.column(arguments.y or table.default_result())
    figure, (axes,) = picture.new_figure([table.path.name])
    draw_curves(axes, table.curves(x, y), x, y)
    return figure


def speed_ups(curve: Curve, is_rate: bool, weak: bool) -> Curve:
    """Over the fewest workers. In weak scaling a time is for ever more work, whereas a rate counts the work itself."""
    fewest = min(curve, key=int)
    first = statistics.median(curve[fewest])
    return {
        count: [value / first if is_rate else first / value * (int(count) / int(fewest)) ** weak for value in values]
        for count, values in curve.items()
    }


def draw_scaling(arguments: Namespace) -> Figure:
    table = read_table(arguments.file, arguments.encoding)
    counts = [key for key in table.keys if key in ("ranks", "threads") and len({row[key] for row in table.rows}) > 1]
    if not counts and not arguments.x:
        raise InputError(f"{table.path}: the sweep varies neither ranks nor threads")
    x, y = table.column(arguments.x or counts[0]), table.column(arguments.y or table.default_result())
    curves = table.curves(x, y)
    for count, values in (point for curve in curves.values() for point in curve.items()):
        if not count.isdecimal() or int(count) < 1 or min(values) <= 0:
            raise InputError(f"{table.path}: {x} must be whole numbers, and they and {y} positive")
    # Simulated time is no measure of work, so its rate is an inverse time.
    if y.endswith("_per_day"):
        curves = {label: {n: [1 / v for v in vs] for n, vs in curve.items()} for label, curve in curves.items()}
    gains = {label: speed_ups(curve, y.endswith("_per_second"), arguments.weak) for label, curve in curves.items()}
    efficiencies = {
        label: {n: [100 * gain * min(map(int, curve)) / int(n) for gain in curve[n]] for n in curve}
        for label, curve in gains.items()
    }
    heading = [table.path.name, f"{'weak' if arguments.weak else 'strong'} scaling of {y}"]
    figure, (left, right) = picture.new_figure(heading, 1, 2)
    draw_curves(left, gains, x, "scaled speed-up" if arguments.weak else "speed-up")
    workers = sorted({int(count) for curve in gains.values() for count in curve})
    left.plot(workers, [count / workers[0] for count in workers], ":", color="grey")
    left.set_yscale(left.get_xscale())
    draw_curves(right, efficiencies, x, "efficiency (%)")
    right.axhline(100, linestyle=":", color="grey")
    right.set_yscale("linear")
    right.set_ylim(bottom=0)
    return figure
