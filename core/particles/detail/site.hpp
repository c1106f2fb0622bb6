#pragma once

#include <Kokkos_Macros.hpp>

namespace millrace::detail {

/// A particle or a ghost of one, as its neighbours read it: one sector of a GPU's cache.
struct alignas(32) Site {
  double position[3];
  int type;
  int id;
};

KOKKOS_FORCEINLINE_FUNCTION double squared_distance(const Site& a, const Site& b) {
  const double x = b.position[0] - a.position[0], y = b.position[1] - a.position[1], z = b.position[2] - a.position[2];
  return x * x + y * y + z * z;
}

}  // namespace millrace::detail
