#!/usr/bin/env python3
"""Measures and draws docs/study.md: the time of a training step against layers, width and data, and the rooflines.

Measuring takes two minutes on two cores; use an otherwise idle machine. The tables and summaries stay in --results, so
the parts can run one at a time. The part `draw` prints the page's tables and writes its pictures.
"""

import argparse
import lzma
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import workloads
from measure import SOURCE, mlp_fit, processor, table_head, table_row, with_range

sys.path.insert(0, str(SOURCE / "apps/plot"))
from millrace_plot import picture
from millrace_plot.roofline import draw_roofline
from millrace_plot.sweep import draw_curves, read_table

POINTS = 16384
Sweeps = dict[str, tuple[str, dict[str, float]]]
# Each sweep's table, the name of its axis, and the number on that axis for each value of its first key.
MORSE: Sweeps = {
    "morse_layers": ("hidden layers of 64", {str([64] * count): count for count in (1, 2, 4, 8, 16)}),
    "morse_width": ("width of two layers", {str([width] * 2): width for width in (16, 32, 64, 128, 256, 512)}),
    "morse_points": ("points", {str(1 << power): 1 << power for power in (8, 10, 12, 14, 16, 18)}),
}
NEP: Sweeps = {
    "nep_width": ("neurons", {f"[{width}]": width for width in (8, 15, 30, 60)}),
    "nep_data": ("copies of mlearn Si", {f"{copies}.xyz": copies for copies in (0.1, 0.25, 0.5, 1, 2, 4)}),
}


def sweep(options: argparse.Namespace, name: str, keys: Sequence[str], command: Sequence[str], folder: str) -> None:
    table = ["-o", options.results / f"{name}.csv", "--overwrite", f"--repeats={options.repeats}"]
    subprocess.run(
        [options.bin / "millrace-sweep", *table, *keys, "--", "millrace-nnp", *command], cwd=folder, check=True
    )


def profile(options: argparse.Namespace, name: str, command: Sequence[str], folder: str) -> None:
    summary = f"summary={options.results / name}.json"
    subprocess.run([options.bin / "millrace-nnp", *command, "--profile", summary], cwd=folder, check=True)


def without(command: Sequence[str], *keys: str) -> list[str]:
    return [word for word in command if word.partition("=")[0] not in keys]


def values(options: argparse.Namespace, axis: dict[str, float]) -> list[str]:
    return list(axis)[:2] if options.small else list(axis)


def morse(options: argparse.Namespace) -> None:
    count, steps = (256, 3) if options.small else (POINTS, 200)
    usual = mlp_fit([64, 64], count, "single", min(steps, 12))
    points = values(options, MORSE["morse_points"][1])
    with tempfile.TemporaryDirectory() as folder:
        for name in ("morse_layers", "morse_width"):
            keys = ["--vary", "model.hidden", *values(options, MORSE[name][1])]
            sweep(options, name, keys, without(usual, "model.hidden"), folder)
        keys = ["--vary", "data.points", *points, "--with", "optimizer.batch", *points]
        sweep(options, "morse_points", keys, without(usual, "data.points", "optimizer.batch"), folder)
        profile(options, "morse_adam", mlp_fit([64, 64], count, "single", steps), folder)
        profile(options, "morse_lm", ["fit", "data.train=morse", *["optimizer.steps=3"] * options.small], folder)


def frames_of(path: Path) -> list[bytes]:
    lines, frames = lzma.decompress(path.read_bytes()).strip().splitlines(), []
    while lines:
        count = int(lines[0]) + 2
        frames.append(b"\n".join([*lines[:count], b""]))
        del lines[:count]
    return frames


def nep(options: argparse.Namespace) -> None:
    frames = frames_of(workloads.DATA / "mlearn_Si_train.xyz.xz")[:: 40 if options.small else 1]
    usual = ["train", "data.train=1.xyz", "output.model={scratch}/nep.txt", "optimizer.steps=1"]
    kinds = ["--vary", "optimizer.kind", "lm", "adam"]
    with tempfile.TemporaryDirectory() as folder:
        for name, copies in NEP["nep_data"][1].items():
            Path(folder, name).write_bytes(
                b"".join(frames[:: round(1 / copies)] if copies < 1 else frames * int(copies))
            )
        sweep(
            options,
            "nep_width",
            ["--vary", "model.hidden", *values(options, NEP["nep_width"][1]), *kinds],
            usual,
            folder,
        )
        keys = ["--vary", "data.train", *values(options, NEP["nep_data"][1]), *kinds]
        sweep(options, "nep_data", keys, without(usual, "data.train"), folder)
        profile(
            options, "nep_lm", ["train", "data.train=1.xyz", f"optimizer.steps={2 if options.small else 6}"], folder
        )


def parallel(options: argparse.Namespace) -> None:
    """Prints the table of docs/parallel-strategy.md. The fastest run counts."""
    print(table_head("case", "one core, ms a step", "two threads", "two ranks", "communication on two ranks"))
    with tempfile.TemporaryDirectory() as folder:
        cases = {
            "Morse, 256 points": workloads.fit([64, 64], 256, 2000),
            "Morse, 16,384 points": workloads.fit([64, 64], POINTS, 40),
            "NEP training": workloads.training(Path(folder), 1, 1),
            "MD, 512 atoms": workloads.dynamics([4] * 3, 200),
            "MD, 8000 atoms": workloads.dynamics([10] * 3, 20),
        }
        for name, case in cases.items():
            layouts = [(replace(case, threads=threads), ranks) for threads, ranks in ((1, None), (2, None), (1, 2))]
            rounds = [[c.run(options.bin, "--profile", ranks=n) for c, n in layouts] for _ in range(options.repeats)]
            best = [min(runs, key=workloads.step_seconds) for runs in zip(*rounds)]
            one, *two = map(workloads.step_seconds, best)
            seconds = {row["activity"]: row["seconds"] for row in best[2]["activities"]}
            share = f"{100 * seconds['communication'] / sum(seconds.values()):.0f} %"
            print(table_row([name, f"{1e3 * one:.3g}", *(f"{one / time:.2f}" for time in two), share]), flush=True)


def draw_sweeps(options: argparse.Namespace, sweeps: Sweeps, name: str) -> None:
    figure, panels = picture.new_figure([], 1, len(sweeps))
    figure.set(size_inches=(3.2 * len(sweeps), 2.9), dpi=90)
    for axes, (table_name, (axis, numbers)) in zip(panels, sweeps.items()):
        table = read_table(options.results / f"{table_name}.csv")
        curves = {
            label.partition("=")[2]: {f"{numbers[value]:g}": [1e3 * t for t in times] for value, times in curve.items()}
            for label, curve in table.curves(table.keys[0], "seconds_per_step").items()
        }
        draw_curves(axes, curves, axis, "ms a step")
        axes.tick_params(axis="x", labelsize=7.5)
        print(table_head(axis, *(f"{number:g}" for number in numbers.values())))
        for label, curve in curves.items():
            print(table_row([f"{label} ms".strip(), *(f"{statistics.median(times):.3g}" for times in curve.values())]))
        spreads = [max(times) / min(times) for curve in curves.values() for times in curve.values()]
        print(f"\nThe slowest repeat over the fastest: {with_range(spreads)}\n")
    picture.save(figure, options.pictures / f"{name}.png")


def draw(options: argparse.Namespace) -> None:
    options.pictures.mkdir(exist_ok=True)
    draw_sweeps(options, MORSE, "morse_times")
    draw_sweeps(options, NEP, "nep_times")
    for name in ("morse_adam", "morse_lm", "nep_lm"):
        figure = draw_roofline(argparse.Namespace(file=options.results / f"{name}.json"))
        figure.set(size_inches=(7.5, 3.8), dpi=90)
        picture.save(figure, options.pictures / f"{name}_roofline.png")
    print(processor())


def main() -> None:
    parts = {"morse": morse, "nep": nep, "parallel": parallel, "draw": draw}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", default=list(parts), choices=list(parts))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--small", action="store_true", help="tiny cases, to try the script")
    folders = {
        "bin": SOURCE / "build/openmp/bin",
        "results": SOURCE / "build/study",
        "pictures": SOURCE / "docs/study",
    }
    for name, default in folders.items():
        parser.add_argument(f"--{name}", type=lambda text: Path(text).resolve(), default=default, metavar="FOLDER")
    options = parser.parse_args()
    options.results.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        parts[part](options)


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(str(error))
