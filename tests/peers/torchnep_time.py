#!/usr/bin/env python3
"""Times TorchNEP on mlearn Si until its force error on the test set first reaches a target, or its deck ends.

Installs PyTorch and TorchNEP into the cache on first use. Prints each epoch's line with the seconds since the process
started, then a JSON line. TorchNEP is given the test set as its validation file, which is how it reports on one.
"""

import argparse
import json
import lzma
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "benchmarks"))
from measure import CACHE, SHARED

DECK = """type 1 Si
cutoff 5 5
n_max 6 6
basis_size 8 8
neuron 30
l_max 4 1 0
epoch 60
batch 8
stage2 1
"""
PROGRAM = """from torchnep import train_nep
train_nep("nep.in", "train.xyz", output_dir="output", device="cpu", valid_file="test.xyz", run_seed=0)
"""
EPOCH = re.compile(r"Epoch +(\d+) .*\| test E ([\d.]+) F ([\d.]+)")


def install_torchnep() -> Path:
    """Returns a Python that has it."""
    folder = CACHE / "torch-peers"
    python = folder / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], stdout=sys.stderr, check=True)
    if not list(folder.glob("lib/*/site-packages/torchnep")):
        install = [str(python), "-m", "pip", "install", "--quiet", "torch", "numpy", "torchnep"]
        subprocess.run(install, stdout=sys.stderr, check=True)
    return python


def time_torchnep(data: Path, target: float) -> dict[str, Any]:
    """Returns the figures of the epoch that reached the target, or else of the last one."""
    python = install_torchnep()
    # Settings that hold OpenBLAS to older kernels would handicap it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    last: dict[str, Any] = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nep.in").write_text(DECK)
        for name in ("train", "test"):
            Path(folder, f"{name}.xyz").write_bytes(lzma.decompress((data / f"mlearn_Si_{name}.xyz.xz").read_bytes()))
        start = time.perf_counter()
        command = [str(python), "-u", "-c", PROGRAM]
        with subprocess.Popen(command, cwd=folder, env=env, stdout=subprocess.PIPE, text=True) as process:
            assert process.stdout is not None
            for line in process.stdout:
                seconds = time.perf_counter() - start
                print(f"{seconds:7.1f} s  {line}", end="", file=sys.stderr, flush=True)
                if found := EPOCH.search(line):
                    last = {"seconds": seconds, "epoch": int(found[1]), "reached": float(found[3]) <= target}
                    last.update(test_energy_rmse=float(found[2]), test_force_rmse=float(found[3]))
                    if last["reached"]:
                        process.kill()
                        break
    if not last:
        sys.exit("TorchNEP did not finish an epoch")
    return last


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=SHARED / "data/potential", help="folder of mlearn_Si_*.xyz.xz")
    parser.add_argument("--target", type=float, default=0.128, help="eV/A (default: 0.128)")
    options = parser.parse_args()
    print(json.dumps(time_torchnep(options.data, options.target)))


if __name__ == "__main__":
    main()
