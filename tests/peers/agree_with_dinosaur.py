#!/usr/bin/env python3
"""Runs Dinosaur and Millrace in double precision from the same rough, random states over mountains, with settings far
from the defaults, and prints their largest differences. Fails if they exceed round-off.

Installs Dinosaur into the cache on first use.
"""

import argparse
import os
from pathlib import Path

from compare_with_dinosaur import install_dinosaur

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bin", nargs="?", type=Path, default=here.parents[1] / "build/openmp/bin", help="of the apps")
    apps = parser.parse_args().bin.resolve()
    python = install_dinosaur("1.4.0", cuda=False)
    command = [str(python), str(here / "dinosaur_agreement.py"), str(apps / "millrace-atmos")]
    os.execve(python, command, {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"})
