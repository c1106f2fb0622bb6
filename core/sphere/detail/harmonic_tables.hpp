#pragma once

#include "core/exec/memory.hpp"
#include "core/sphere/detail/columns.hpp"
#include "core/sphere/sphere.hpp"

namespace millrace::detail {

/// What all transforms on a sphere share. Copies share the memory.
template <class Real>
struct HarmonicTables {
  HarmonicTables(Stream& stream, Sphere on);

  Sphere sphere;
  DeviceView<Real**> legendre;  ///< [row of this rank's wavenumber set][pair], in the north; padding rows are zero
  DeviceView<LatitudePair<Real>*> latitudes;  ///< of this rank's pairs
};

}  // namespace millrace::detail
