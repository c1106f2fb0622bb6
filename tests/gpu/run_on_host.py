"""Runs the stages of an unpacked bundle, each within its time limit, and writes report.md and log.txt.

The exit status is 0 only if every stage passed. A speed below its target is marked in the report, and is no failure.
"""

import argparse
import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TextIO

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from stages import BUNDLE, STAGES, UNAVAILABLE, Stage


def host_has(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def prepend(variable: str, *folders: Path) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))


def set_up_environment(work: Path) -> None:
    """Bundled libraries stand in only for missing ones, since mpiexec and Python see them too."""
    libraries = work / "lib"
    libraries.mkdir()
    for library in (BUNDLE / "lib").iterdir():
        # HDF5 insists on the release that the program was compiled against.
        if library.name.startswith("libhdf5") or not host_has(library.name):
            (libraries / library.name).symlink_to(library)
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    prepend("LD_LIBRARY_PATH", libraries, toolkit / "lib64")
    prepend("PATH", BUNDLE / "tools", toolkit / "bin")
    prepend("PYTHONPATH", BUNDLE / "python")
    os.environ.update(MILLRACE_BIN=str(BUNDLE / "bin"), MILLRACE_SHARED=str(BUNDLE / "shared"), TMPDIR=str(work))


def stop(process: "subprocess.Popen[str]") -> None:
    """Interrupts first, which lets pytest and mpiexec end what they started in other process groups."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(timeout=3)
            time.sleep(0.5)


def run_stage(stage: Stage, limit: float, log: TextIO) -> tuple[str, str]:
    """Returns the outcome and the stage's part of the report, which holds what it finished in time."""
    print(f"\n======== {stage.name}", file=log, flush=True)
    command = [sys.executable, "-uB", str(Path(__file__).with_name("stages.py")), stage.name]
    with tempfile.TemporaryFile("w+") as report:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=report, stderr=log, text=True, start_new_session=True
        )
        try:
            outcome = {0: "passed", UNAVAILABLE: "COULD NOT RUN"}.get(process.wait(timeout=limit), "FAILED")
        except subprocess.TimeoutExpired:
            outcome = "TIMED OUT"
        finally:
            if process.poll() is None:
                stop(process)
        report.seek(0)
        return outcome, report.read()


def main() -> int:
    manifest = json.loads((BUNDLE / "manifest.json").read_text())
    usual = [name for name, stage in STAGES.items() if not stage.optional and (manifest["cuda"] or not stage.cuda_only)]
    parser = argparse.ArgumentParser(prog="run", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=Path("results"), help="folder (default: results)")
    parser.add_argument("--stages", nargs="+", default=usual, choices=list(STAGES), help=f"default: {' '.join(usual)}")
    parser.add_argument("--seconds", type=float, default=560, help="for all the stages together (default: 560)")
    options = parser.parse_args()
    version = f"{sys.version_info.major}.{sys.version_info.minor}"
    if version != manifest["python"]:
        print(f"warning: the bundle's Python packages are for {manifest['python']}; use --host-python {version}")

    options.results.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + options.seconds
    stages = [STAGES[name] for name in options.stages]
    outcomes = []
    with contextlib.ExitStack() as stack:
        set_up_environment(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        log = stack.enter_context((options.results / "log.txt").open("w"))
        report = stack.enter_context((options.results / "report.md").open("w"))
        print(f"# Millrace {manifest['revision']}", file=report)
        for index, stage in enumerate(stages):
            start = time.monotonic()
            # Each gets its share of the time that is left, so a quick stage leaves more for the later ones.
            limit = (deadline - start) * stage.share / sum(later.share for later in stages[index:])
            outcome, text = run_stage(stage, limit, log)
            outcomes.append(f"{stage.name}: {outcome}, {time.monotonic() - start:.0f} s of {limit:.0f}")
            for stream in (report, sys.stdout):
                print(f"\n## {outcomes[-1]}\n\n{text}", end="", file=stream, flush=True)
    print("", *outcomes, f"The report and the log are in {options.results}", sep="\n")
    return 0 if all(": passed" in outcome for outcome in outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
