"""Small runs of every verb that has checkpoints, behind one interface. Each has a main result and others."""

import shutil

import h5py
from md_runs import DIAMOND, MODEL, SAMPLES


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Family:
    length_key = "time.steps"
    inputs = ()

    def __init__(self, apps):
        self.apps = apps

    def prepare(self, folder):
        (folder / "logs").mkdir(parents=True)
        for file in self.inputs:
            shutil.copy(file, folder)

    def main(self, name):
        return self.results(name)[0]

    def checkpoint(self, name):
        return self.main(name).removesuffix(".nc") + ".checkpoint.h5"

    @property
    def main_key(self):
        return self.result_keys[0]

    def start(self, folder, name, length, *arguments, **options):
        results = [f"{key}={file}" for key, file in zip(self.result_keys, self.results(name))]
        return self._run(*self.physics, *self.cadence, *results, *arguments, length=length, cwd=folder, **options)

    def resume(self, checkpoint, length, *arguments, **options):
        return self._run("--restart", checkpoint, *arguments, length=length, **options)

    def _run(self, *arguments, length, **options):
        env = {"OMP_NUM_THREADS": "1"}
        return self.apps.run(*self.verb, *arguments, f"{self.length_key}={length}", env=env, **options)


class Atmosphere(Family):
    verb = ("atmos", "run")
    physics = ("grid.truncation=10", "grid.levels=2", "forcing.kind=held_suarez", "time.dt=1200")
    cadence = ("output.every_steps=2", "statistics.every=2400")
    result_keys = ("output.file", "statistics.series")

    def results(self, name):
        return f"{name}.nc", f"logs/{name}_series.nc"

    def history(self, folder, name):
        with h5py.File(folder / self.main(name)) as fields, h5py.File(folder / self.results(name)[1]) as series:
            return fields["step"][:].tolist(), fields["u"][:].tolist(), series["step"][:].tolist()


class Dynamics(Family):
    verb = ("nnp", "md")
    inputs = (MODEL, DIAMOND)
    physics = ("model=nep.txt", "structure=diamond.xyz", "temperature=300", "ensemble=nvt", "precision=double")
    cadence = ("output.every_steps=2",)
    result_keys = ("output.trajectory", "output.thermo", "output.structure")

    def results(self, name):
        return f"{name}.xyz", f"logs/{name}_thermo.csv", f"{name}_last.xyz"

    def history(self, folder, name):
        rows = (folder / self.results(name)[1]).read_text().splitlines()[2:]
        frames = (folder / self.main(name)).read_text().count("Lattice")
        return frames, [[f"{float(cell):.5g}" for cell in row.split(",")[:5]] for row in rows]


class Training(Family):
    verb = ("nnp", "train")
    inputs = (SAMPLES.parent / "train/train.xyz",)
    length_key = "optimizer.steps"
    physics = (
        "data.train=train.xyz",
        "model.n_max=[1,1]",
        "model.basis_size=[2,2]",
        "model.l_max=[1]",
        "model.hidden=[2]",
        "optimizer.kind=lm",
        "precision=double",
    )
    cadence = ()
    result_keys = ("output.model", "output.reports")

    def results(self, name):
        return f"{name}.txt", f"logs/{name}_reports"

    def history(self, folder, name):
        return (folder / self.main(name)).read_text(), (folder / self.results(name)[1] / "loss.out").read_text()


FAMILIES = (Atmosphere, Dynamics, Training)
