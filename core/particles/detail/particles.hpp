#pragma once

#include <cstdint>
#include <vector>

#include "core/particles/detail/cell.hpp"

namespace millrace::detail {

/// A whole system on the host. A particle's id is its index; vectors go particle by particle.
struct Particles {
  Cell cell;
  std::vector<int> types;
  std::vector<double> masses;
  std::vector<double> positions;   ///< Wrapped into the cell at each rebuild, so up to a skin outside it.
  std::vector<double> velocities;  ///< Empty means zeros.
  std::vector<int> images;         ///< Unwrapped = position + sum of images[k] cell.vectors[k]. Empty means zeros.
  std::vector<double> extras;      ///< DomainShape::extras numbers that travel with each particle. Empty means zeros.

  /// The state of the last rebuild. Owners, order and lists are a function of it and of the rank count alone, so a run
  /// that is given it back goes on bit for bit. Without reference positions, a run starts with a rebuild.
  Cell reference_cell;
  std::vector<double> reference_positions;

  [[nodiscard]] std::int64_t count() const { return static_cast<std::int64_t>(types.size()); }
};

/// The particles that a rank owns, in device memory. A rebuild changes their order, their number and the pointers.
struct ParticleView {
  int count;  ///< May be zero.
  int extras;
  const std::int64_t* id;
  const int* type;
  const double* mass;
  double* position;  ///< [particle][3]
  double* velocity;  ///< [particle][3]
  const int* image;  ///< [particle][3]
  double* extra;     ///< [particle][extras]
  /// [vector][3]. A kernel may change it, alike on all ranks, and then moves the particles along itself.
  double* cell;
  /// Not zero while steps that were enqueued ahead must do nothing: their kernels begin with `if (*paused) return;`.
  const int* paused;
};

}  // namespace millrace::detail
