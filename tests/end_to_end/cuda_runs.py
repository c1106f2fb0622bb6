"""What the tests of the CUDA build share. They run on a GPU, or under tests/cudasim at smaller sizes."""

import json
import lzma
import os
import subprocess

import pytest

SIMULATED = "CUDASIM_ACTIVE" in os.environ
SHORT = SIMULATED and os.environ.get("MILLRACE_LONG_TESTS") != "1"

needs_simulator = pytest.mark.skipif(not SIMULATED, reason="needs the simulator")
SILICON_MODEL = "data/potential/models/Si_2022_NEP4_4body.txt"


def sized(short, long):
    return short if SHORT else long


def gpu_count():
    if SIMULATED:
        return int(os.environ.get("CUDASIM_DEVICES", "1"))
    return subprocess.check_output(["nvidia-smi", "--list-gpus"], text=True).count("\n")


def summary_of(apps, app, *arguments, **options):
    apps.run(app, *arguments, "summary=summary.json", **options)
    return json.loads((apps.folder / "summary.json").read_text())


def write_frames(source, target, chosen):
    """A slice of the frames of a compressed XYZ file."""
    lines, frames = lzma.decompress(source.read_bytes()).decode().strip().splitlines(), []
    while lines:
        count = int(lines[0]) + 2
        frames.append("\n".join([*lines[:count], ""]))
        del lines[:count]
    target.write_text("".join(frames[chosen]))
    return target


def silicon_data(apps, shared):
    """The keys that give train mlearn Si, or a sample of it that has crystals, liquids and surfaces."""
    keys = []
    for part, stride in (("train", sized(12, 1)), ("test", sized(6, 1))):
        source = shared / f"data/potential/mlearn_Si_{part}.xyz.xz"
        keys.append(f"data.{part}={write_frames(source, apps.folder / f'{part}.xyz', slice(0, None, stride))}")
    return keys
