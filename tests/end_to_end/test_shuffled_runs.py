"""Copies, moves, branches, interrupts and restarts runs in random order. Each changes its own files only."""

import dataclasses
import itertools
import random
import shutil
from pathlib import Path

import pytest
from heat_runs import checkpoint_step
from run_families import FAMILIES, files_in

ACTIONS = 25


@dataclasses.dataclass
class Run:
    folder: Path
    name: str
    files: set  # Relative to the folder.
    has_command: bool = True  # A branch has none that --restart auto could repeat.


class Shuffle:
    def __init__(self, family, seed):
        self.family, self.top, self.random = family, family.apps.folder, random.Random(seed)
        self.names = (f"n{number}" for number in itertools.count())
        self.runs, self.saved = [], []
        self.begin(None)

    def checkpoint(self, run):
        return run.folder / self.family.checkpoint(run.name)

    def beyond(self, checkpoint):
        return checkpoint_step(checkpoint) + self.random.randint(2, 4)

    def job(self, run, action):
        """What changes or vanishes must be the run's. What appears must be in its folder, and becomes the run's."""
        before = files_in(self.top)
        action()
        after = files_in(self.top)
        touched = {path for path, data in before.items() if after.get(path) != data}
        assert touched <= {run.folder / file for file in run.files}
        run.files |= {path.relative_to(run.folder) for path in after.keys() - before.keys()}

    def new_folder(self):
        return self.top / next(self.names)

    def begin(self, beside):
        run = Run(beside.folder if beside and beside.has_command else self.new_folder(), next(self.names), set())
        if not run.folder.exists():
            self.family.prepare(run.folder)
        self.job(run, lambda: self.family.start(run.folder, run.name, 2))
        self.runs.append(run)

    def extend(self, run, *arguments, status=0):
        length = self.beyond(self.checkpoint(run))
        if run.has_command and self.random.random() < 0.5:
            automatic = (run.folder, run.name, length, "--restart", "auto")
            self.job(run, lambda: self.family.start(*automatic, *arguments, status=status))
        else:
            self.job(run, lambda: self.family.resume(self.checkpoint(run), length, *arguments, status=status))

    def interrupt(self, run):
        self.extend(run, "wall_limit=1e-9", status=3)

    def interrupt_a_replacement(self, run):
        if run.has_command:
            stranger = Run(run.folder, run.name, {file for file in run.files if ".partial" in file.name})
            keys = ("seed=9", "overwrite=true", "wall_limit=1e-9")
            self.job(stranger, lambda: self.family.start(run.folder, run.name, 99, *keys, status=3))
            run.files |= stranger.files

    def copy_folder(self, run):
        copy = self.new_folder()
        shutil.copytree(run.folder, copy)
        neighbours = [other for other in self.runs if other.folder == run.folder]
        self.runs += [dataclasses.replace(other, folder=copy, files=set(other.files)) for other in neighbours]

    def move_folder(self, run):
        old, new = run.folder, run.folder.rename(self.new_folder())
        for other in self.runs + self.saved:
            other.folder = new if other.folder == old else other.folder

    def copy_checkpoint(self, run):
        trial = Run(self.new_folder(), run.name, {Path(self.family.checkpoint(run.name))}, has_command=False)
        self.family.prepare(trial.folder)
        shutil.copy(self.checkpoint(run), trial.folder)
        self.extend(trial)
        self.runs.append(trial)

    def save_checkpoint(self, run):
        self.saved.append(Run(run.folder, f"{next(self.names)}.h5", set()))
        shutil.copy(self.checkpoint(run), run.folder / self.saved[-1].name)

    def source(self, run):
        saved = [one.folder / one.name for one in self.saved if one.folder == run.folder]
        return self.random.choice([self.checkpoint(run), *saved])

    def branch(self, run):
        source, branch = self.source(run), Run(run.folder, next(self.names), set(), has_command=False)
        main = f"{self.family.main_key}={run.folder / self.family.main(branch.name)}"
        self.job(branch, lambda: self.family.resume(source, self.beyond(source), main))
        self.runs.append(branch)

    def go_back(self, run):
        if (source := self.source(run)) != self.checkpoint(run):
            self.job(Run(run.folder, "", set()), lambda: self.family.resume(source, self.beyond(source), status=2))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("family", FAMILIES)
def test_no_run_changes_the_files_of_another(apps, family, seed):
    shuffle = Shuffle(family(apps), seed)
    actions = (
        shuffle.begin,
        shuffle.extend,
        shuffle.interrupt,
        shuffle.interrupt_a_replacement,
        shuffle.copy_folder,
        shuffle.move_folder,
        shuffle.copy_checkpoint,
        shuffle.save_checkpoint,
        shuffle.branch,
        shuffle.go_back,
    )
    for _ in range(ACTIONS):
        shuffle.random.choice(actions)(shuffle.random.choice(shuffle.runs))
    for run in shuffle.runs:
        shuffle.extend(run)
