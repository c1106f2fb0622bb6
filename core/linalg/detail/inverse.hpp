#pragma once

#include <vector>

namespace millrace::detail {

/// The inverse of a square matrix in host memory, by LAPACK. For set-up. Throws RunError if it is singular.
std::vector<double> inverse(std::vector<double> matrix, int size);

}  // namespace millrace::detail
