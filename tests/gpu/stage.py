"""What a stage of the bundle is. To add one, write a function under @stage in check_stages.py or speed_stages.py.

A stage runs in a process of its own. It prints Markdown for the report, sends details to standard error for the log,
and tells its Verdict of every value that it checks and every target that it measures against.
"""

import json
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, NoReturn, TypeVar

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import SOURCE

BUNDLE = SOURCE.parent
CORES = len(os.sched_getaffinity(0))
SIMULATED = "CUDASIM_ACTIVE" in os.environ
NOT_TIMED = "not timed"

Size = TypeVar("Size")


class Outcome(IntEnum):
    """The exit status of a stage."""

    PASSED = 0
    FAILED = 1
    MISSED_TARGET = 3
    COULD_NOT_RUN = 77
    TIMED_OUT = 124

    def __str__(self) -> str:
        return "passed" if self is Outcome.PASSED else self.name.replace("_", " ")


class Verdict:
    """Each method returns a cell of the report."""

    def __init__(self) -> None:
        self.checks: list[bool] = []
        self.missed = False

    def check(self, right: bool, text: str = "right") -> str:
        self.checks.append(bool(right))
        return text if right else "WRONG" if text == "right" else f"{text} (WRONG)"

    def within(self, difference: float, tolerance: float) -> str:
        return self.check(abs(difference) <= tolerance, f"{difference:.1e}")

    def against(self, ratio: float, target: float) -> str:
        if SIMULATED:
            return NOT_TIMED
        met = ratio >= target
        self.missed |= not met
        return f"{ratio:.2f}" + ("" if met else f" (MISSES {target})")

    def outcome(self) -> Outcome:
        """A stage that checks nothing has failed."""
        if not self.checks or not all(self.checks):
            return Outcome.FAILED
        return Outcome.MISSED_TARGET if self.missed else Outcome.PASSED


def timed(value: float, form: str = ".4g") -> str:
    """A time, a rate or a ratio of them. The simulator's mean nothing."""
    return NOT_TIMED if SIMULATED else format(value, form)


@dataclass
class Stage:
    name: str
    run: Callable[[Verdict], None]
    share: float  # of the time, relative to the other stages
    first: bool  # among those that give the verdict on the apps
    cuda_only: bool
    optional: bool


STAGES: dict[str, Stage] = {}


def stage(
    share: float, first: bool = False, cuda_only: bool = False, optional: bool = False
) -> Callable[[Callable[[Verdict], None]], Stage]:
    def register(run: Callable[[Verdict], None]) -> Stage:
        return STAGES.setdefault(run.__name__, Stage(run.__name__, run, share, first, cuda_only, optional))

    return register


def manifest() -> Any:
    return json.loads((BUNDLE / "manifest.json").read_text())


def app(name: str) -> Path:
    return Path(os.environ["MILLRACE_BIN"], f"millrace-{name}")


def sized(on_gpu: Size, otherwise: Size) -> Size:
    """The other size is for a rehearsal, under the simulator or with the OpenMP build."""
    return on_gpu if not SIMULATED and manifest()["cuda"] else otherwise


def give_up(reason: str) -> NoReturn:
    print(reason)
    sys.exit(Outcome.COULD_NOT_RUN)


def shared(name: str) -> Path:
    path = Path(os.environ["MILLRACE_SHARED"], name)
    if not path.exists():
        give_up("The bundle was made without the reference data.")
    return path


def silicon() -> list[str]:
    model = shared("data/potential/models/Si_2022_NEP4_4body.txt")
    return [f"model={model}", f"structure={SOURCE}/apps/nnp/cases/diamond.xyz"]
