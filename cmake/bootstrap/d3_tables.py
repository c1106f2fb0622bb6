"""Prints D3's reference values and damping parameters as JSON, in atomic units, from its makers' package dftd3.

Its C interface does not give the reference values, so they come from its Fortran modules, whose names hold for the
release that ./bootstrap installs.
"""

import ctypes
import importlib.util
import json
import sys
import tomllib
from pathlib import Path
from typing import Any

ELEMENTS = 103
MOST_REFERENCES = 7
# What GPUMD calls some of the functionals.
OTHER_NAMES = {"bp86": "bp", "hsehjs": "hse06", "lcwpbe08": "lcwpbe"}


def read_elements(library: ctypes.CDLL) -> list[dict[str, Any]]:
    def call(name: str, *integers: int) -> float:
        function = library[name]
        function.restype = ctypes.c_double
        return float(function(*(ctypes.byref(ctypes.c_int(integer)) for integer in integers)))

    library["__dftd3_reference_MOD_init_reference_c6"]()
    counts = (ctypes.c_int * ELEMENTS).in_dll(library, "__dftd3_reference_MOD_number_of_references")
    numbers = (ctypes.c_double * MOST_REFERENCES * ELEMENTS).in_dll(library, "__dftd3_reference_MOD_reference_cn")

    def block(a: int, b: int) -> list[list[float]]:
        return [
            [call("__dftd3_reference_MOD_get_c6", i + 1, j + 1, a + 1, b + 1) for j in range(counts[b])]
            for i in range(counts[a])
        ]

    return [
        {
            "radius": call("__mctc_data_covrad_MOD_get_covalent_rad_num", a + 1),
            "moment": call("__dftd3_data_r4r2_MOD_get_r4r2_val_num", a + 1),
            "coordination": numbers[a][: counts[a]],
            "c6": [block(a, b) for b in range(a + 1)],
        }
        for a in range(ELEMENTS)
    ]


def read_functionals(file: Path) -> dict[str, Any]:
    table = tomllib.loads(file.read_text(encoding="utf-8"))
    defaults = table["default"]["parameter"]["d3"]["bj"]
    functionals = {
        name.replace("_", "").replace("-", ""): {
            key: (defaults | entry["d3"]["bj"])[key] for key in ("s6", "s8", "a1", "a2")
        }
        for name, entry in table["parameter"].items()
        if "bj" in entry["d3"]
    }
    return functionals | {other: functionals[name] for other, name in OTHER_NAMES.items()}


def main() -> None:
    package = importlib.util.find_spec("dftd3")
    if package is None or package.origin is None:
        sys.exit("the package dftd3 is not installed")
    folder = Path(package.origin).parent
    library = ctypes.CDLL(str(next(folder.glob("_libdftd3*.so"))))
    json.dump(
        {"functionals": read_functionals(folder / "parameters.toml"), "elements": read_elements(library)}, sys.stdout
    )


if __name__ == "__main__":
    main()
