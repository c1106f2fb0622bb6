#pragma once

#include <optional>

#include "core/comm/channel.hpp"
#include "core/particles/detail/particle_store.hpp"

namespace millrace::internal {

/// A copy of an owned particle, for this rank or another.
struct Ghost {
  int slot;
  int shift[3];  ///< In cell vectors.
};

/// The slots hold the owned particles, their images on this rank, the ghosts received, and the ghosts to send. All but
/// the last are the sites of this rank.
struct HaloView {
  int owned, local, site_count, slot_count;  ///< The end of each of the four parts.
  Site* sites;
  double* sums;            ///< [slot][width]: what neighbours contribute to each. Zero after a build.
  double* shared;          ///< [slot][width]: what Halo::spread has copied from each particle to its ghosts.
  const int* ghost_begin;  ///< For each owned particle, and the end.
  const Ghost* ghosts;

  /// Puts a particle and all its ghosts at a position.
  KOKKOS_FORCEINLINE_FUNCTION void place(std::int64_t particle, const double* position, const double* cell) const {
    const double x[3] = {position[0], position[1], position[2]};
    for (int axis = 0; axis < 3; ++axis) sites[particle].position[axis] = x[axis];
    for (int i = ghost_begin[particle]; i < ghost_begin[particle + 1]; ++i) {
      const Ghost ghost = ghosts[i];
      for (int axis = 0; axis < 3; ++axis) {
        sites[ghost.slot].position[axis] =
            x[axis] + (ghost.shift[0] * cell[axis] + ghost.shift[1] * cell[3 + axis] + ghost.shift[2] * cell[6 + axis]);
      }
    }
  }
};

/// Every image of every particle within a radius of this rank's slabs, however thin those are. Ghosts come straight
/// from their owners, in no fixed order.
class Halo {
 public:
  /// Leaves all sites at their reference positions. Collective; throws a RunError if there are too many. It waits,
  /// but for a lone rank within Capacity::fit, whose view counts all the room until `trim` follows the fit.
  void build(Stream& stream, const Communicator& comm, const ParticleArrays& particles, const Slabs& slabs,
             Capacity& capacity, double radius, int sum_width, int shared_width = 0);
  void trim(const Capacity& capacity);
  [[nodiscard]] const HaloView& view() const { return view_; }

  /// Enqueues HaloView::place for all particles.
  void place(Stream& stream, const double* positions, const double* cell) const;
  /// Between these two, the ghosts received are undefined.
  void start_sending(Stream& stream);
  void finish_sending(Stream& stream);
  /// The sums of the ghosts received replace those of the ghosts that their owners sent.
  void start_returning(Stream& stream);
  void finish_returning(Stream& stream);
  /// The shared numbers of each particle, and of all its ghosts, become the first of its `width` values.
  void spread(Stream& stream, const double* values, int width);

 private:
  void lay_out(const ParticleArrays& particles, std::int64_t local, std::int64_t sites, std::int64_t slots);
  void fill_slots(Stream& stream, const ParticleArrays& particles, const Slabs& slabs, double radius,
                  const Demand* demand);
  void build_among_ranks(Stream& stream, const Communicator& comm, const ParticleArrays& particles, const Slabs& slabs,
                         double radius);

  HaloView view_{};
  DeviceArray<Site> sites_{"millrace::particles::sites"};
  DeviceArray<double> sums_{"millrace::particles::site_sums"};
  DeviceArray<double> shared_{"millrace::particles::shared"};
  DeviceArray<int> ghost_begin_{"millrace::particles::ghost_begin"};
  DeviceArray<Ghost> ghosts_{"millrace::particles::ghosts"};
  DeviceArray<std::int64_t> counters_{"millrace::particles::ghost_counts"};
  // After the arrays that they use. None on one rank.
  std::optional<Channel> sending_, summing_, sharing_;
  int sum_width_ = 0, shared_width_ = 0;
};

/// For each owned particle, all the other sites within a radius, by rising type.
struct ListView {
  /// On a GPU, the lists of a warp's particles are interleaved.
  static constexpr int stride = on_gpu ? 32 : 1;

  int rows;  ///< More than any count.
  int* counts;
  int* entries;

  /// Its entries are `stride` apart.
  KOKKOS_FORCEINLINE_FUNCTION int* of(std::int64_t particle) const {
    return entries + particle / stride * rows * stride + particle % stride;
  }
};

class VerletList {
 public:
  /// As a Capacity::fit. `sites` counts those of a halo that is not yet trimmed, on the device, and is otherwise null.
  void build(Stream& stream, const HaloView& halo, const std::int64_t* sites, int types, double radius, Bins& bins,
             Capacity& capacity);
  [[nodiscard]] const ListView& view() const { return view_; }

 private:
  ListView view_{1, nullptr, nullptr};
  DeviceArray<int> counts_{"millrace::particles::neighbor_counts"};
  DeviceArray<int> entries_{"millrace::particles::neighbors"};
};

/// Smaller cubes mean fewer candidates, but more runs of them for each type.
inline int search_reach(int types) { return types <= 3 ? 2 : 1; }

}  // namespace millrace::internal
