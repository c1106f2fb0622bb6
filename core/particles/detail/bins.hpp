#pragma once

#include <Kokkos_Macros.hpp>

#include <cstdint>

#include "core/particles/detail/capacity.hpp"

namespace millrace::internal {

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

/// Sites sorted by type, by the cube that holds them, and by position. Where they are sparse the grid of cubes is
/// folded onto itself, so that memory follows their number and not their spread.
struct BinView {
  double origin[3], inverse_width;
  int counts[3];
  int sites;
  int reach;         ///< Cubes to the radius.
  const int* begin;  ///< [type][z][y][x], and the end.
  const Site* sorted;
  const int* index;  ///< Where each sorted site came from.

  KOKKOS_FUNCTION int cube(const Site& site, int axis) const {
    return static_cast<int>(static_cast<std::int64_t>((site.position[axis] - origin[axis]) * inverse_width) %
                            counts[axis]);
  }
  KOKKOS_FUNCTION int bins_per_type() const { return counts[0] * counts[1] * counts[2]; }
  KOKKOS_FUNCTION int bin(const Site& site) const {
    return ((site.type * counts[2] + cube(site, 2)) * counts[1] + cube(site, 1)) * counts[0] + cube(site, 0);
  }

  /// Calls `body(place in sorted)` once for every site within the radius of `center`, which is one of the sites, and
  /// for some beyond; types come in rising order.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each_candidate(const Site& center, int types, const Body& body) const {
    const int span = 2 * reach + 1;
    int first[3];
    for (int axis = 0; axis < 3; ++axis) first[axis] = (cube(center, axis) - reach + counts[axis]) % counts[axis];
    const int wrapped = first[0] + span > counts[0] ? first[0] + span - counts[0] : 0;
    for (int type = 0; type < types; ++type) {
      for (int k = 0, z = first[2]; k < span; ++k, z = z + 1 == counts[2] ? 0 : z + 1) {
        for (int j = 0, y = first[1]; j < span; ++j, y = y + 1 == counts[1] ? 0 : y + 1) {
          const int* const row = begin + ((type * counts[2] + z) * counts[1] + y) * counts[0];
          for (int i = row[first[0]], end = row[first[0] + span - wrapped]; i < end; ++i) body(i);
          for (int i = row[0], end = row[wrapped]; i < end; ++i) body(i);
        }
      }
    }
  }
};

/// The least and the greatest coordinates of some sites.
struct Bounds {
  double low[3], high[3];
};

class Bins {
 public:
  /// Enqueues the sort within Capacity::fit, and returns a view in device memory. There are `most` sites, or as many as
  /// `count` has on the device. The result depends on their set and not on their order, unless two coincide.
  const BinView* sort(Stream& stream, const Capacity& capacity, const Site* sites, int most, const std::int64_t* count,
                      int types, double radius, int reach);

 private:
  DeviceArray<BinView> view_{"millrace::particles::bins"};
  DeviceArray<Bounds> bounds_{"millrace::particles::bounds"};
  DeviceArray<int> begin_{"millrace::particles::bin_begin"};
  DeviceArray<int> place_{"millrace::particles::place_in_bin"};
  DeviceArray<int> members_{"millrace::particles::bin_members"};
  DeviceArray<Site> sorted_{"millrace::particles::sorted_sites"};
};

}  // namespace millrace::internal
