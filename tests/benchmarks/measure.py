"""What the benchmark scripts share: running an app for its summary, and printing tables."""

import json
import os
import platform
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Optional

SOURCE = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("MILLRACE_SHARED") or SOURCE.parent / "shared")
_USER_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
CACHE = Path(os.environ.get("MILLRACE_CACHE") or _USER_CACHE / "millrace").resolve()

# Layers and time step (s) of the Held-Suarez benchmark at each truncation.
HELD_SUAREZ = {21: (20, 2400), 42: (20, 1200), 85: (32, 600), 170: (32, 300), 340: (32, 150)}

# Lets Open MPI run as root, as in a container. Other MPIs ignore these.
MPI_AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


class BenchmarkError(Exception):
    """A program failed, so there is no figure to report."""


def case_name(truncation: int) -> str:
    return f"T{truncation} L{HELD_SUAREZ[truncation][0]}"


def held_suarez(truncation: int, precision: str, steps: int) -> list[str]:
    """The arguments of millrace-atmos."""
    levels, dt = HELD_SUAREZ[truncation]
    return [
        *("run", "forcing.kind=held_suarez", "initial.state=rest", "dynamics.integrator=sil3"),
        *(f"grid.truncation={truncation}", f"grid.levels={levels}", f"time.dt={dt}", f"time.steps={steps}"),
        f"precision={precision}",
    ]


def mlp_fit(hidden: Sequence[int], points: int, precision: str, steps: int) -> list[str]:
    """The arguments of millrace-nnp for full-batch Adam steps on the Morse curve."""
    return [
        *("fit", "data.train=morse", f"data.points={points}", "data.test_fraction=0", f"model.hidden={list(hidden)}"),
        *("optimizer.kind=adam", f"optimizer.batch={points}", f"optimizer.steps={steps}", f"precision={precision}"),
    ]


def launcher(ranks: Optional[int]) -> list[str]:
    return [*shlex.split(os.environ.get("MILLRACE_LAUNCHER", "mpiexec -n")), str(ranks)] if ranks else []


def run_app(
    app: Path,
    arguments: Sequence[str],
    ranks: Optional[int] = None,
    env: Optional[Mapping[str, str]] = None,
    scratch: Optional[Path] = None,
) -> dict[str, Any]:
    """Runs the app in a temporary folder under `scratch`. Returns its summary, with `elapsed_seconds` added."""
    if not app.is_file():
        raise BenchmarkError(f"{app} is missing; run ./bootstrap build")
    command = [*launcher(ranks), str(app.resolve()), *arguments, "summary=summary.json"]
    environment = {**os.environ, **MPI_AS_ROOT, **(env or {})}
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        start = time.perf_counter()
        result = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
        )
        elapsed = time.perf_counter() - start
        if result.returncode != 0:
            raise BenchmarkError(f"{shlex.join(command)} exited with {result.returncode}:\n{result.stderr}")
        return {**json.loads(Path(folder, "summary.json").read_text()), "elapsed_seconds": elapsed}


def python_with(name: str, *packages: str) -> Path:
    """A Python in the cache's folder of that name, into which the first call installs the packages."""
    folder = CACHE / name
    python = folder / "bin/python"
    if not (folder / ".complete").exists():
        print(f"Installing {' '.join(packages)} in {folder}", file=sys.stderr)
        try:
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], stdout=sys.stderr, check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], stdout=sys.stderr, check=True)
        except subprocess.CalledProcessError as error:
            raise BenchmarkError(f"could not install {' '.join(packages)}") from error
        (folder / ".complete").touch()
    return python


def record_comparison(case: str, peer: str, unit: str, theirs: Sequence[float], ours: Sequence[float]) -> None:
    """Appends the times of a case's repeats to the file that MILLRACE_COMPARISONS names, if it names one."""
    if path := os.environ.get("MILLRACE_COMPARISONS"):
        row = {"case": case, "peer": peer, "unit": unit, "theirs": list(theirs), "ours": list(ours)}
        with open(path, "a", encoding="utf-8") as file:
            print(json.dumps({**row, "processor": processor()}), file=file)


def with_range(values: Sequence[float]) -> str:
    """The median, then the least and the greatest."""
    return f"{statistics.median(values):.4g} ({min(values):.4g} to {max(values):.4g})"


def table_row(cells: Iterable[object]) -> str:
    return "| " + " | ".join(str(cell) for cell in cells) + " |"


def table_head(*titles: str) -> str:
    return table_row(titles) + "\n" + table_row("---" for _ in titles)


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    name = next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{name}, {len(os.sched_getaffinity(0))} cores"
