"""What the tests of the driver share. They all run the heat example."""

import json
import time
from pathlib import Path

import h5py
import numpy as np

FOREVER = "time.steps=1000000000"


def heat(apps, *settings, **options):
    """One thread, since on these grids more would only slow down a busy machine."""
    return apps.run("heat", "run", *settings, env={"OMP_NUM_THREADS": "1", **options.pop("env", {})}, **options)


def start_heat(apps, *settings, **options):
    return apps.start("heat", "run", *settings, env={"OMP_NUM_THREADS": "1", **options.pop("env", {})}, **options)


def records(path):
    with h5py.File(path) as file:
        return {name: file[name][:] for name in ("step", "time", "temperature")}


def steps(path):
    return records(path)["step"].tolist()


def assert_same_records(path, reference):
    found, expected = records(path), records(reference)
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name)


def checkpoint_step(path):
    with h5py.File(path) as file:
        return np.asarray(file["values"].attrs["step"]).item()


def checkpoint_state(path):
    with h5py.File(path) as file:
        return file["fields/temperature"][:]


def summary(path):
    return json.loads(path.read_text())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def wait_until(condition, process):
    deadline = time.monotonic() + 60
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline, "waited a minute in vain"
        time.sleep(0.005)


def finish(process, status):
    """Returns the standard output."""
    stdout, stderr = process.communicate(timeout=60)
    assert process.returncode == status, stderr
    return stdout


def rank_processes(launcher):
    """The ids of the launcher's descendants that run the app, by rank."""
    found = {}
    pending = [launcher.pid]
    while pending:
        process = Path("/proc", str(pending.pop()))
        pending += [int(word) for file in process.glob("task/*/children") for word in file.read_text().split()]
        if (process / "exe").resolve().name == "millrace-heat":
            variables = dict(entry.partition("=")[::2] for entry in (process / "environ").read_text().split("\0"))
            found[int(variables.get("PMIX_RANK", variables.get("PMI_RANK", "0")))] = int(process.name)
    return [found[rank] for rank in sorted(found)]
