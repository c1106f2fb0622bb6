#pragma once

#include <cmath>

#include "core/particles/detail/cell.hpp"
#include "core/random.hpp"

namespace millrace::detail {

/// A cell as kernels read it. The vectors of open directions are unit normals.
struct CellBasis {
  double vectors[3][3];
  double reciprocal[3][3];
  double inverse_heights[3];
  bool periodic[3];

  MILLRACE_ALSO_IN_KERNELS double fraction(const double* position, int axis) const {
    return reciprocal[axis][0] * position[0] + reciprocal[axis][1] * position[1] + reciprocal[axis][2] * position[2];
  }

  /// How many images of the cell lie within a radius of a particle, on average.
  [[nodiscard]] double images_within(double radius) const {
    double images = 1;
    for (int axis = 0; axis < 3; ++axis) images *= periodic[axis] ? 1 + 2 * radius * inverse_heights[axis] : 1;
    return images;
  }
};

/// The most that a halo takes.
inline constexpr double most_images = 30000;

/// Of a regular cell.
CellBasis basis_of(const Cell& cell);

/// The linear map that takes a cell to a later one, and leaves open directions alone.
struct Deformation {
  double matrix[3][3] = {};

  /// `later` is [vector][3].
  MILLRACE_ALSO_IN_KERNELS Deformation(const CellBasis& basis, const double* later) {
    for (int k = 0; k < 3; ++k) {
      for (int i = 0; i < 3; ++i) {
        const double component = basis.periodic[k] ? later[3 * k + i] : basis.vectors[k][i];
        for (int j = 0; j < 3; ++j) matrix[i][j] += component * basis.reciprocal[k][j];
      }
    }
  }

  /// No length shrinks by a smaller factor than this, by Gershgorin's theorem for the matrix's Gram matrix.
  MILLRACE_ALSO_IN_KERNELS double least_stretch() const {
    double least = 0;
    for (int i = 0; i < 3; ++i) {
      double bound = 0;
      for (int j = 0; j < 3; ++j) {
        const double entry = matrix[0][i] * matrix[0][j] + matrix[1][i] * matrix[1][j] + matrix[2][i] * matrix[2][j];
        bound += i == j ? entry : -::fabs(entry);
      }
      if (i == 0 || bound < least) least = bound;
    }
    return least > 0 ? ::sqrt(least) : 0;
  }
};

}  // namespace millrace::detail
