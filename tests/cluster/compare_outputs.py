"""Fails unless two output files hold the same variables, equal to round-off."""

import sys

import netCDF4
import numpy as np
import numpy.typing as npt

# Relative to a variable's largest value. Sums over ranks round differently, and a day of dynamics amplifies that.
TOLERANCE = 1e-9


def variables_of(file: str) -> dict[str, npt.NDArray[np.float64]]:
    with netCDF4.Dataset(file) as dataset:
        return {name: np.array(variable[...], dtype=np.float64) for name, variable in dataset.variables.items()}


def main(expected_file: str, actual_file: str) -> None:
    expected, actual = variables_of(expected_file), variables_of(actual_file)
    if actual.keys() != expected.keys():
        sys.exit("the files hold different variables")
    for name, values in expected.items():
        bound = TOLERANCE * float(np.abs(values).max())
        np.testing.assert_allclose(actual[name], values, rtol=0, atol=bound, equal_nan=False, err_msg=name)
    print(f"{len(expected)} variables agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
