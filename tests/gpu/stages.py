"""stages.py NAME runs one stage of the bundle, and exits with its outcome."""

import subprocess
import sys

import check_stages  # noqa: F401  # registers its stages
import speed_stages  # noqa: F401
from stage import STAGES, Outcome, Stage, Verdict

# isort: split
from measure import BenchmarkError


def in_order() -> list[Stage]:
    """Those that give the verdict on the apps come first. In both parts, tests come before speeds."""
    return sorted(STAGES.values(), key=lambda stage: not stage.first)


if __name__ == "__main__":
    verdict = Verdict()
    try:
        STAGES[sys.argv[1]].run(verdict)
    except (BenchmarkError, OSError, subprocess.CalledProcessError) as error:
        print(f"\n```\n{error}\n```")
        sys.exit(Outcome.FAILED)
    sys.exit(verdict.outcome())
