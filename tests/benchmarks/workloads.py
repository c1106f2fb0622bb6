"""Short runs of each app, which the profiles, the growth table and the study share."""

import lzma
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

from measure import SHARED, SOURCE, case_name, held_suarez, mlp_fit, run_app

DATA = SHARED.resolve() / "data/potential"
CORES = len(os.sched_getaffinity(0))


@dataclass
class Workload:
    app: str
    arguments: Sequence[str]
    threads: int = CORES

    def run(self, folder: Path, *more: str, ranks: Optional[int] = None) -> dict[str, Any]:
        """`folder` holds the apps."""
        environment = {"OMP_NUM_THREADS": str(self.threads)}
        return run_app(folder / f"millrace-{self.app}", [*self.arguments, *more], ranks, environment)


def step_seconds(summary: dict[str, Any]) -> float:
    """Of a step, or of an image."""
    if "atom_steps_per_second" in summary:
        return float(summary["atoms"] / summary["atom_steps_per_second"])
    return float(summary.get("seconds_per_step") or 1 / summary["images_per_second"])


def atmosphere(truncation: int, steps: int, precision: str = "single") -> Workload:
    return Workload("atmos", held_suarez(truncation, precision, steps))


def fit(hidden: Sequence[int], points: int, steps: int) -> Workload:
    return Workload("nnp", mlp_fit(hidden, points, "single", steps))


def training(scratch: Path, copies: int, steps: int) -> Workload:
    """On copies of mlearn Si, which it writes to `scratch`."""
    path = scratch / f"si_{copies}.xyz"
    path.write_bytes(lzma.decompress((DATA / "mlearn_Si_train.xyz.xz").read_bytes()) * copies)
    return Workload("nnp", ["train", f"data.train={path}", f"optimizer.steps={steps}"])


def dynamics(cells: Sequence[int], steps: int, threads: int = CORES, precision: str = "single") -> Workload:
    """Silicon, with eight atoms in a cell."""
    files = f"model={DATA}/models/Si_2022_NEP4_4body.txt", f"structure={SOURCE}/apps/nnp/cases/diamond.xyz"
    keys = f"replicate={list(cells)}", "temperature=600", f"time.steps={steps}", f"precision={precision}"
    return Workload("nnp", ["md", *files, *keys], threads)


def resnet(batch: int, repeats: int) -> Workload:
    return Workload("bnn", ["bench", f"batch={batch}", f"repeats={repeats}"])


def heat(rows: int, steps: int) -> Workload:
    return Workload("heat", ["run", "grid.nx=1024", f"grid.ny={rows}", f"time.steps={steps}"])


def profiled_workloads(scratch: Path) -> dict[str, Workload]:
    """By the cases of the comparisons with peers."""
    steps = {(42, "single"): 60, (42, "double"): 40, (85, "single"): 10, (85, "double"): 6}
    return {
        **{f"Held-Suarez {case_name(t)}, {real}": atmosphere(t, count, real) for (t, real), count in steps.items()},
        "MD of Si, 8000 atoms, single, one core": dynamics([10] * 3, 50, threads=1),
        "MD of Si, 8000 atoms, double, one core": dynamics([10] * 3, 30, threads=1, precision="double"),
        "binary ResNet-18, batch 16": resnet(16, 20),
        "training on mlearn Si to 0.128 eV/Å": training(scratch, 1, 2),
        "fit 1-64-64-1, 1024 points": fit([64, 64], 1024, 1000),
        "fit 1-64-64-1, 65536 points": fit([64, 64], 65536, 20),
        "fit 1-256-256-256-256-1, 65536 points": fit([256] * 4, 65536, 1),
    }
