#!/usr/bin/env python3
"""Shows the margin of stability of the atmosphere's default steps, for docs/performance.md.

Each case runs from a developed flow with its defaults. Then it runs with longer steps, which are given and so are never
shortened. The margin is the longest of those that holds. Exits with status 1 if there is none.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Optional

import xarray
from measure import SOURCE, BenchmarkError, run_app, table_head, table_row

# Layers and steps of a trial. Past the limit a wave grows by a tenth or more in each step.
TRIALS = {21: (20, 2000), 42: (20, 800), 85: (16, 300), 170: (10, 150)}
FACTORS = (2, 1.75, 1.5, 1.25)


def hybrid_levels(layers: int) -> list[str]:
    """Even at sea level, and flat above 200 hPa."""
    edges = [k / layers for k in range(layers + 1)]
    shares = [max((5 * edge - 1) / 4, 0) ** 1.3 for edge in edges]
    return [f"grid.hybrid_a={[1e5 * (edge - share) for edge, share in zip(edges, shares)]}", f"grid.hybrid_b={shares}"]


class Trials:
    """Runs the app, and keeps checkpoints by name."""

    def __init__(self, app: Path, folder: Path) -> None:
        self.app = app
        self.folder = folder

    def start(self, name: str) -> str:
        return f"initial.file={self.folder / name}.h5"

    def run(self, name: str, keys: Sequence[str]) -> dict[str, Any]:
        """The summary, with the integrator and the strongest wind."""
        winds = self.folder / "winds.nc"
        files = [f"checkpoint.file={self.folder / name}.h5", f"output.file={winds}", "overwrite=true"]
        summary = run_app(self.app, ["run", *keys, *files, "output.variables=max_wind_speed", "output.every_steps=10"])
        records = xarray.load_dataset(winds, decode_times=False)
        return {**summary, "integrator": records.integrator, "wind": float(records.max_wind_speed.max())}

    def margin(self, keys: Sequence[str], default: dict[str, Any]) -> Optional[float]:
        for factor in FACTORS:
            step = [f"time.dt={factor * default['dt']}", f"dynamics.integrator={default['integrator']}"]
            try:
                # A wind far above the default run's is a blow-up that has not ended yet.
                if self.run("longer", [*keys, *step])["wind"] < 1.25 * default["wind"]:
                    return factor
            except BenchmarkError as error:
                if "blew up" not in str(error):
                    raise
        return None


def cases(trials: Trials, truncation: int, mountains: str) -> Iterator[tuple[str, list[str]]]:
    """A climate goes on from the case of the same name before it, and the forecasts from the one over mountains."""
    layers, steps = TRIALS[truncation]
    size = [f"grid.truncation={truncation}", f"time.steps={steps}"]
    sigma = [*size, f"grid.levels={layers}"]
    yield "climate", [trials.start("climate"), *sigma]
    yield "climate over mountains", [trials.start("climate over mountains"), mountains, *sigma]
    forecast = [trials.start("climate over mountains"), "forcing.kind=drag"]
    yield "forecast over mountains", [*forecast, *sigma]
    yield "the same on hybrid levels", [*forecast, *size, *hybrid_levels(layers)]
    trials.run("young wave", ["initial.state=baroclinic_wave", f"grid.levels={layers}", "time.duration=8 days"])
    yield "baroclinic wave", [trials.start("young wave"), *size]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orography", type=Path, help="the Earth's, as from `cdo -f nc topo earth.nc`")
    parser.add_argument("--app", type=Path, default=SOURCE / "build/openmp/bin/millrace-atmos")
    parser.add_argument("--truncations", type=int, nargs="+", choices=list(TRIALS), default=list(TRIALS))
    options = parser.parse_args()
    mountains = f"orography.file={options.orography.resolve()}"
    print(table_head("grid", "case", "integrator", "step, s", "top wind, m/s", "divided steps", "margin"), flush=True)
    margins = []
    with tempfile.TemporaryDirectory() as folder:
        trials = Trials(options.app, Path(folder))
        trials.run("climate", ["forcing.kind=held_suarez", "grid.truncation=21", "time.duration=200 days"])
        trials.run("climate over mountains", [trials.start("climate"), mountains, "time.duration=50 days"])
        for truncation in options.truncations:
            for name, keys in cases(trials, truncation, mountains):
                default = trials.run("default", keys)
                margins.append(trials.margin(keys, default))
                (trials.folder / "default.h5").replace(trials.folder / f"{name}.h5")
                cells = [
                    default["integrator"],
                    f"{default['dt']:g}",
                    f"{default['wind']:.0f}",
                    default["divided_steps"],
                ]
                grid = f"T{truncation} L{TRIALS[truncation][0]}"
                print(table_row([grid, name, *cells, margins[-1] or "none"]), flush=True)
    return int(None in margins)


if __name__ == "__main__":
    sys.exit(main())
