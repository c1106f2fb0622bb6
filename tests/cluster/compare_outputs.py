"""Fails unless two output files hold the same variables, equal to round-off."""

import sys

import numpy as np
import xarray as xr

# Relative to a variable's largest value. Sums over ranks round differently, and a day of dynamics amplifies that.
TOLERANCE = 1e-9


def main(expected_file: str, actual_file: str) -> None:
    expected = xr.load_dataset(expected_file, decode_times=False)
    actual = xr.load_dataset(actual_file, decode_times=False)
    if set(actual.variables) != set(expected.variables):
        sys.exit("the files hold different variables")
    for name, variable in expected.variables.items():
        bound = TOLERANCE * float(np.abs(variable.values).max())
        np.testing.assert_allclose(actual[name].values, variable.values, rtol=0, atol=bound, err_msg=str(name))
    print(f"{len(expected.variables)} variables agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
