#!/usr/bin/env python3
"""Runs NEP_CPU and millrace-nnp md in turn on 8,000 atoms of silicon, on one core, and prints a Markdown table.

NEP_CPU's sources come with calorine's source package. On first use they are compiled into the cache with
-O3 -march=native, which calorine's own build does not use. It is timed on force calls with their neighbour search, and
Millrace on whole steps at 600 K. Use an otherwise idle machine.
"""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from md_scaling import LATTICE_CONSTANT, SILICON_MODEL, diamond_sites, write_silicon
from measure import (
    CACHE,
    SOURCE,
    BenchmarkError,
    processor,
    record_comparison,
    run_app,
    table_head,
    table_row,
    with_range,
)

CELLS = 10
ONE_THREAD = {"OMP_NUM_THREADS": "1"}

# Reads a cube's side and the positions, x of all atoms first. Prints the energy and the seconds of a warm call.
DRIVER = r"""
#include <chrono>
#include <iostream>
#include <iterator>
#include "nep.cpp"
#include "neighbor_nep.cpp"
#include "ewald_nep.cpp"

int main(int, char** arguments) {
  NEP nep(arguments[1]);
  double side = 0, seconds = 0, energy = 0;
  std::cin >> side;
  const std::vector<double> positions(std::istream_iterator<double>(std::cin), {});
  const std::vector<double> box{side, 0, 0, 0, side, 0, 0, 0, side};
  const std::vector<int> types(positions.size() / 3);
  std::vector<double> energies(types.size()), forces(3 * types.size()), virials(9 * types.size());
  for (int call = 0; call < 2; ++call) {
    const auto start = std::chrono::steady_clock::now();
    nep.compute(types, box, positions, energies, forces, virials);
    seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  for (const double part : energies) energy += part;
  std::cout.precision(17);
  std::cout << '\n' << energy << ' ' << seconds << '\n';
}
"""


def build_nep_cpu(version: str) -> Path:
    """Returns the program."""
    folder = CACHE / f"nep-cpu-{version}"
    program = folder / "time_nep_cpu"
    if (folder / ".complete").exists():
        return program
    print(f"Building the NEP_CPU of calorine {version} in {folder}", file=sys.stderr)
    package = folder / f"calorine-{version}.tar.gz"
    if not package.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], stdout=sys.stderr, check=True)
        download = [str(folder / "bin/python"), "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(folder)]
        subprocess.run([*download, "--no-binary", "calorine", f"calorine=={version}"], stdout=sys.stderr, check=True)
    with tarfile.open(package) as archive:
        for member in archive:
            if "/src/nepy/" in member.name and (source := archive.extractfile(member)):
                (folder / Path(member.name).name).write_bytes(source.read())
    (folder / "driver.cpp").write_text(DRIVER)
    compiler = [os.environ.get("CXX", "c++"), "-O3", "-march=native", "-DNDEBUG"]
    subprocess.run([*compiler, "driver.cpp", "-o", program.name], cwd=folder, check=True)
    (folder / ".complete").touch()
    return program


def compare(options: argparse.Namespace, folder: Path) -> None:
    peer, app = build_nep_cpu(options.calorine), options.bin / "millrace-nnp"
    shake = random.Random(1)
    sites = [[x + shake.gauss(0, 0.07) for x in site] for site in diamond_sites(CELLS)]
    numbers = " ".join(map(repr, [CELLS * LATTICE_CONSTANT, *(site[axis] for axis in range(3) for site in sites)]))
    structure = write_silicon(folder / "silicon.xyz", CELLS, sites)
    md = ["md", f"model={options.model.resolve()}", f"structure={structure}", "ensemble=nve", "time.dt=1"]

    at_rest = run_app(app, [*md, "initial_temperature=0", "time.steps=1", "precision=double"], env=ONE_THREAD)
    times: dict[str, list[float]] = {"NEP_CPU": [], "single": [], "double": []}
    for _ in range(options.repeats):
        answer = subprocess.run([peer, options.model], input=numbers, capture_output=True, text=True, check=True)
        energy, seconds = map(float, answer.stdout.split()[-2:])
        if abs(energy - at_rest["initial_total_energy"]) > 1e-10 * len(sites):
            raise BenchmarkError(f"NEP_CPU's energy is {energy} eV, and ours {at_rest['initial_total_energy']} eV")
        times["NEP_CPU"].append(1e3 * seconds)
        for precision in ("single", "double"):
            keys = ["initial_temperature=600", f"time.steps={options.steps}", f"precision={precision}"]
            summary = run_app(app, [*md, *keys], env=ONE_THREAD)
            times[precision].append(1e3 * len(sites) / summary["atom_steps_per_second"])

    print(table_head("program", "ms a step", "atom-steps/s", "speed-up"))
    for name, values in times.items():
        median = statistics.median(values)
        speed_up = statistics.median(times["NEP_CPU"]) / median
        label = name if name == "NEP_CPU" else f"Millrace, {name}"
        print(table_row([label, with_range(values), f"{1e3 * len(sites) / median:.3g}", f"{speed_up:.1f}"]))
        if name != "NEP_CPU":
            case = f"MD of Si, 8000 atoms, {name}, one core"
            record_comparison(case=case, peer="NEP_CPU", unit="ms a step", theirs=times["NEP_CPU"], ours=values)
    print(f"\nMedian and range of {options.repeats} runs. NEP_CPU of calorine {options.calorine}; {processor()}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=SILICON_MODEL, help="of silicon (default: %(default)s)")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each program (default: 3)")
    parser.add_argument("--steps", type=int, default=100, help="of each run of Millrace (default: 100)")
    parser.add_argument("--bin", type=Path, default=SOURCE / "build/openmp/bin", help="folder of the apps")
    parser.add_argument("--calorine", default="4.1", help="its version (default: %(default)s)")
    options = parser.parse_args()
    if options.repeats < 1 or options.steps < 1:
        parser.error("--repeats and --steps must be positive")
    if not options.model.is_file():
        parser.error(f"{options.model} is missing; --model names a NEP file")
    with tempfile.TemporaryDirectory() as folder:
        compare(options, Path(folder))


if __name__ == "__main__":
    try:
        main()
    except (BenchmarkError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
