#pragma once

#include <complex>
#include <vector>

namespace millrace::internal {

/// Those of a Hermitian matrix in host memory, ascending, by LAPACK. Throws RunError if they cannot be found.
std::vector<double> eigenvalues(std::vector<std::complex<double>> matrix, int size);

}  // namespace millrace::internal
