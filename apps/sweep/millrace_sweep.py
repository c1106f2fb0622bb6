#!/usr/bin/env python3
"""Runs an app for every combination of some keys' values, and writes the summaries as a table."""

from __future__ import annotations

import argparse
import contextlib
import csv
import io
import itertools
import json
import math
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FIRST_LINE = "# millrace sweep 1"
MOST_RUNS = 100_000
STOP_SECONDS = 10
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# Hides a negative value from argparse, which would take -1e-5 for an option. No argument can hold this character.
VALUE_MARK = "\0"
EXAMPLE = """example:
  millrace-sweep -o sweep.csv --vary grid.truncation 21 42 --vary ranks 1 2 -- millrace-atmos run time.steps=50

The keys `ranks` and `threads` set the launcher's count and OMP_NUM_THREADS. In the command, {run} becomes the number
of the run, and {scratch} a folder that is removed after it."""

Row = dict[str, object]
Point = dict[str, str]


class InputError(Exception):
    """The arguments are at fault: exit status 2."""


class StoppedError(Exception):
    """A signal has come during a run."""


class Stop:
    """Notes a signal. Only the wait for a run is interrupted, so that no table is left half written."""

    def __init__(self) -> None:
        self.asked = False
        self.waiting = False
        for number in STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN:  # as nohup leaves SIGHUP
                signal.signal(number, self.ask)

    def ask(self, _number: int, _frame: object) -> None:
        self.asked = True
        if self.waiting:
            self.waiting = False
            raise StoppedError


def say(text: str) -> None:
    """A closed terminal must not cost a row."""
    with contextlib.suppress(OSError):
        os.write(2, f"{text}\n".encode(errors="backslashreplace"))


def print_result(text: str) -> None:
    data = os.fsencode(text)
    try:
        while data:
            data = data[os.write(1, data) :]
    except OSError as error:
        raise OSError(f"cannot write to standard output: {error.strerror}") from error


class AddKey(argparse.Action):
    """Collects axes. Each is a list of keys that change together, with their values."""

    def __call__(self, _: object, options: argparse.Namespace, words: object, flag: str | None = None) -> None:
        assert isinstance(words, list)
        key, *values = (word.removeprefix(VALUE_MARK) for word in words)
        axes = options.axes
        if not values or "=" in key:
            raise InputError(f"{flag} takes a key and then its values, as in {flag} threads 1 2 4")
        if key == "summary" or any(key in axis for axis in axes):
            raise InputError(f"{key} is already set by the sweep")
        if key in ("ranks", "threads") and not all(value.isdecimal() and int(value) > 0 for value in values):
            raise InputError(f"{key} must be positive whole numbers, not {' '.join(values)}")
        if flag == "--vary":
            axes.append({})
        elif not axes or len(next(iter(axes[-1].values()))) != len(values):
            raise InputError(f"--with {key} must follow a --vary that has as many values")
        axes[-1][key] = values


def parse_arguments(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="millrace-sweep",
        usage="%(prog)s -o TABLE --vary KEY VALUE... [options] -- APP VERB [CASE.toml] [key=value ...]",
        description=__doc__,
        epilog=EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="TABLE", help="CSV file with a row for each run")
    add("--vary", action=AddKey, nargs="+", metavar=("KEY", "VALUE"), help="a key and its values; may be repeated")
    add("--with", action=AddKey, nargs="+", metavar=("KEY", "VALUE"), help="a key that changes with the last --vary")
    add("--repeats", type=int, default=1, metavar="N", help="passes over all combinations (default: 1)")
    add("--timeout", type=float, metavar="SECONDS", help="end a run that takes longer")
    add("--launcher", default=os.environ.get("MILLRACE_LAUNCHER", "mpiexec -n"), help='before the ranks ("mpiexec -n")')
    add("--overwrite", action="store_true", help="replace an existing table")
    parser.set_defaults(axes=[])
    end = words.index("--") if "--" in words else len(words)
    marked = words[:end]
    among_values = False
    for index, word in enumerate(marked):
        if re.match(r"-(\.?\d|inf$)", word):
            marked[index] = VALUE_MARK + word if among_values else word
        elif word.startswith("-"):
            among_values = word in ("--vary", "--with")
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):  # argparse ignores a failure to print its help.
            options = parser.parse_args(marked)
    finally:
        print_result(printed.getvalue())
    options.command = words[end + 1 :]
    if len(options.command) < 2:
        raise InputError("give the app, its verb and its settings after --")
    if options.repeats < 1 or not (options.timeout is None or 0 < options.timeout < math.inf):
        raise InputError("--repeats and --timeout must be positive")
    for word in options.command[1:]:
        key = word.partition("=")[0]
        if "=" in word and (key == "summary" or any(key in axis for axis in options.axes)):
            raise InputError(f"{key} is set by the sweep; take it out of the command")
    return options


def points_of(axes: list[dict[str, list[str]]], repeats: int) -> list[Point]:
    steps = [[dict(zip(axis, values)) for values in zip(*axis.values())] for axis in axes]
    if repeats * math.prod(map(len, steps)) > MOST_RUNS:
        raise InputError(f"a sweep has at most {MOST_RUNS} runs")
    return [{key: value for part in parts for key, value in part.items()} for parts in itertools.product(*steps)]


def find_program(name: str) -> str:
    """The apps beside this one come first."""
    found = shutil.which(name, path=os.pathsep.join([str(Path(__file__).resolve().parent), *os.get_exec_path()]))
    if found is None:
        raise InputError(f"cannot find the program {name}")
    return found


def is_table(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(100)
    return not start or start.removeprefix(b"\xef\xbb\xbf").lstrip(b'"').startswith(FIRST_LINE.encode())


def files_named(options: argparse.Namespace) -> set[str]:
    """All that might be a file in the command, in the values, and in case files."""
    words = [*options.command, *(value for axis in options.axes for values in axis.values() for value in values)]
    names = set()
    for word in words:
        value = word.partition("=")[2]
        names |= {word, value, *(item.strip("[]\"' ") for item in (value or word).split(","))}
    for word in words:
        if word.lower().endswith(".toml") and os.path.isfile(word):
            for value in re.findall(rb"""["']([^"'\n\0]+)["']|= *([^\s"'#\0]+)""", Path(word).read_bytes()):
                names.add(os.path.join(os.path.dirname(word), os.fsdecode(b"".join(value))))
    return {os.path.realpath(name) for name in names}


def check_destination(options: argparse.Namespace) -> None:
    path = options.output
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: it is not a regular file")
    if os.path.realpath(path) in files_named(options):
        raise InputError(f"{path}: the table would replace a file of the runs")
    if not os.access(path.resolve().parent, os.W_OK):
        raise InputError(f"{path}: its folder does not exist or is not writable")
    if path.exists() and not is_table(path):
        raise InputError(f"{path} exists and is no table of a sweep; choose another name")
    if path.exists() and not options.overwrite:
        raise InputError(f"{path} exists; add --overwrite to replace it")


def claim_partial(table: Path) -> Path:
    """The first free one of TABLE.partial, TABLE.2.partial, ..., since the others hold other sweeps' rows."""
    number = 1
    while True:
        partial = table.with_name(f"{table.name}{f'.{number}' if number > 1 else ''}.partial")
        try:
            partial.touch(exist_ok=False)
        except FileExistsError:
            number += 1
        else:
            return partial


def living_parents() -> dict[int, int]:
    """The parent of each process that has not ended."""
    parents = {}
    for file in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            state, parent = (file / "stat").read_bytes().rpartition(b")")[2].split()[:2]
            if state != b"Z":
                parents[int(file.name)] = int(parent)
    return parents


def end_run(process: subprocess.Popen[bytes]) -> None:
    """A launcher needs the chance to take its ranks with it. A script would leave its children running."""
    parents = living_parents()
    family = [process.pid]
    for member in family:
        family += [child for child, parent in parents.items() if parent == member]
    deadline = time.monotonic() + STOP_SECONDS
    for number, members in ((signal.SIGTERM, family[:1]), (signal.SIGTERM, family[1:]), (signal.SIGKILL, family)):
        for member in living_parents().keys() & members:
            with contextlib.suppress(OSError):
                os.kill(member, number)
        while living_parents().keys() & members and time.monotonic() < deadline:
            time.sleep(0.05)
    process.kill()
    process.wait()


def execute(command: list[str], environment: dict[str, str], options: argparse.Namespace, log: Path) -> int | str:
    with log.open("wb") as output:
        process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        try:
            options.stop.waiting = True
            return "stopped" if options.stop.asked else process.wait(options.timeout)
        finally:
            options.stop.waiting = False
    except StoppedError:
        return 0 if process.poll() == 0 else "stopped"
    except subprocess.TimeoutExpired:
        return "timeout"
    finally:
        if process.poll() is None:
            end_run(process)


def results_in(summary: Path) -> Row:
    members = json.loads(summary.read_text(encoding="utf-8"))
    row = {name: value for name, value in members.items() if not isinstance(value, (list, dict))}
    return row | {f"profile.{part['activity']}_seconds": part["seconds"] for part in members.get("activities", [])}


def run_point(options: argparse.Namespace, point: Point, number: int) -> Row:
    # Beside the table, since ranks on other nodes do not see this one's /tmp.
    with tempfile.TemporaryDirectory(prefix=".millrace-sweep-", dir=options.output.resolve().parent) as folder:
        summary, log, scratch = (Path(folder, name) for name in ("summary.json", "log", "scratch"))
        scratch.mkdir()
        settings = [f"{key}={value}" for key, value in point.items() if key not in ("ranks", "threads")]
        words = [*options.command, *settings]
        words = [word.replace("{run}", str(number)).replace("{scratch}", str(scratch)) for word in words]
        launcher = [*options.launcher, point["ranks"]] if "ranks" in point else []
        threads = {"OMP_NUM_THREADS": point["threads"]} if "threads" in point else {}
        start = time.perf_counter()
        status = execute([*launcher, *words, f"summary={summary}"], {**os.environ, **threads}, options, log)
        row: Row = {"status": status, "elapsed_seconds": time.perf_counter() - start}
        if status == 0 and summary.exists():
            return row | results_in(summary)
        if options.stop.asked:
            return row | {"status": "stopped"}
        ending = log.read_bytes()[-2000:].decode(errors="replace").strip()
        say(f"{ending}\nmillrace-sweep: status {status} from {shlex.join(words)}")
        return row | {"status": status or "no summary"}


def cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        try:
            float(value)
        except ValueError:
            return " " + value
    return value


def write_table(path: Path, rows: list[Row]) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row))
    with tempfile.TemporaryDirectory(prefix=".millrace-sweep-", dir=path.parent) as folder:
        draft = Path(folder, "table")
        with draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
            print(FIRST_LINE, file=file)
            csv.writer(file, lineterminator="\n").writerows(
                [map(cell, names), *([cell(row.get(name)) for name in names] for row in rows)]
            )
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)


def print_medians(points: list[Point], rows: list[Row]) -> None:
    wanted = ("elapsed_seconds", "peak_memory_bytes")
    rates = [name for row in rows for name in row if name.endswith(("_per_step", "_per_second", "_per_day"))]
    names = [name for name in dict.fromkeys([*rates, *wanted]) if name not in points[0]]
    lines = [[*points[0], *names]]
    for index, point in enumerate(points):
        runs = [row for row in rows[index :: len(points)] if row["status"] == 0]
        columns = [[value for row in runs if isinstance(value := row.get(name), (int, float))] for name in names]
        lines.append([*point.values(), *(f"{statistics.median(values):.4g}" if values else "-" for values in columns)])
    widths = [max(map(len, column)) for column in zip(*lines)]
    print_result("".join("  ".join(map(str.rjust, line, widths)) + "\n" for line in lines))


def run_all(options: argparse.Namespace, points: list[Point], partial: Path, rows: list[Row]) -> None:
    # Repeats come round in turn, so that a slow spell of the machine touches all points alike.
    for repeat, point in itertools.product(range(1, options.repeats + 1), points):
        if options.stop.asked:
            return
        settings = " ".join(f"{key}={value}" for key, value in point.items())
        say(f"run {len(rows) + 1} of {options.repeats * len(points)}: {settings}")
        results = run_point(options, point, len(rows) + 1)
        if results["status"] == "stopped":
            return
        row: Row = {**point, "repeat": repeat}
        rows.append(row | {key: value for key, value in results.items() if key not in row})
        write_table(partial, rows)


def identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_mtime_ns) if path.exists() else None


def sweep(options: argparse.Namespace) -> int:
    points = points_of(options.axes, options.repeats)
    check_destination(options)
    options.command[0] = find_program(options.command[0])
    if "ranks" in points[0]:
        options.launcher = shlex.split(options.launcher)
        find_program(options.launcher[0] if options.launcher else "")
    table = options.output.resolve()
    checked = identity(table)
    options.stop = Stop()
    partial = claim_partial(table)
    rows: list[Row] = []
    try:
        run_all(options, points, partial, rows)
    finally:
        statuses = {row["status"] for row in rows}
        if 0 not in statuses:
            partial.unlink()
    if len(rows) < options.repeats * len(points):
        say("millrace-sweep: stopped" + (f"; the finished runs are in {partial}" if 0 in statuses else ""))
        return 1
    if 0 not in statuses:
        say("millrace-sweep: no run succeeded, so there is no table")
        return 2 if statuses == {2} else 1
    obstacle = None
    if table.exists() and identity(table) != checked:
        obstacle = "it was written during the sweep"
    elif table.exists() and statuses != {0}:
        obstacle = "some runs failed"
    if obstacle:
        say(f"millrace-sweep: {table} stays, since {obstacle}; the new table is {partial}")
    else:
        partial.replace(table)
    print_medians(points, rows)
    return 0 if statuses == {0} and not obstacle else 1


def main() -> int:
    try:
        return sweep(parse_arguments(sys.argv[1:]))
    except (InputError, ValueError, OSError) as error:
        say(f"millrace-sweep: {error}")
        return 1 if isinstance(error, OSError) else 2


if __name__ == "__main__":
    sys.exit(main())
