#!/usr/bin/env python3
"""Writes every kind of the atmosphere's output, and runs cfchecker on it. Fails on any error or warning.

The checker goes into a virtual environment in the cache, and needs the library udunits2, which comes with
cdo. The table of standard names is the one that the package compliance-checker carries.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import CACHE, SOURCE

ENVIRONMENT = CACHE / "cfchecker"

FILES = ["statistics.file={}_means.nc", "statistics.series={}_series.nc", "statistics.maps=u", "output.file={}.nc"]
MORE = ["output.more.file={}_more.nc", "output.more.compression=1"]
PRIMITIVE = [
    "grid.levels=4",
    "forcing.kind=held_suarez",
    'output.more.variables=["vorticity","divergence","omega","geopotential_height","total_energy"]',
    "output.more.pressure_levels=[5e4,1e5]",
]
SUMMARISED = [f"{table}.ensemble=mean_and_spread" for table in ("output", "output.more", "statistics")]
RUNS = {
    "plain": PRIMITIVE,
    "shallow": ["equations=shallow_water", 'output.more.variables=["vorticity","divergence"]'],
    "members": [*PRIMITIVE, "ensemble.forcing.t_min=[190,200]"],
    "spread": [*PRIMITIVE, "ensemble.members=2", *SUMMARISED],
}
# No file names an area type or a region, but the checker insists on both tables.
EMPTY_TABLE = "<table><version_number>0</version_number><date>none</date></table>"


def install_checker() -> tuple[Path, Path]:
    """Returns the program and the table of standard names."""
    program, pip = ENVIRONMENT / "bin/cfchecks", [str(ENVIRONMENT / "bin/pip"), "install", "-q"]
    if not program.exists():
        subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", str(ENVIRONMENT)], check=True)
        subprocess.run([*pip, "--no-deps", "compliance-checker==6.1.0"], check=True)
        subprocess.run([*pip, "cfchecker==4.1.0", "numpy<2"], check=True)
    return program, next(ENVIRONMENT.glob("lib/*/site-packages/compliance_checker/data/cf-standard-name-table.xml"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="the folder of the apps")
    app = parser.parse_args().bin.resolve() / "millrace-atmos"
    checker, names = install_checker()
    with tempfile.TemporaryDirectory() as folder:
        for name, keys in RUNS.items():
            files = [key.format(name) for key in (*FILES, *MORE)]
            command = [str(app), "run", "grid.truncation=10", "time.duration=1 day", *files, *keys]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        empty = Path(folder, "empty.xml")
        empty.write_text(EMPTY_TABLE)
        tables = ["-s", str(names), "-a", str(empty), "-r", str(empty)]
        outputs = sorted(str(path) for path in Path(folder).glob("*.nc"))
        return subprocess.run([str(checker), "-v", "auto", *tables, *outputs], check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
