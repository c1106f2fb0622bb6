#!/usr/bin/env python3
"""Runs Dinosaur and Millrace in double precision from the same rough, random states over mountains, with settings far
from the defaults, and prints their largest differences. Fails if they exceed round-off.

Installs Dinosaur into the cache on first use. The argument, if any, is the folder of the apps.
"""

import os
import sys
from pathlib import Path

from compare_with_dinosaur import install_dinosaur

if __name__ == "__main__":
    here = Path(__file__).resolve().parent
    python = install_dinosaur("1.4.0", cuda=False)
    apps = Path(sys.argv[1]).resolve() if len(sys.argv) > 1 else here.parents[1] / "build/openmp/bin"
    command = [str(python), str(here / "dinosaur_agreement.py"), str(apps / "millrace-atmos")]
    os.execve(python, command, {**os.environ, "JAX_PLATFORMS": "cpu", "JAX_ENABLE_X64": "1"})
