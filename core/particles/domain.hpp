#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/comm/device_collectives.hpp"
#include "core/exec/stream.hpp"
#include "core/particles/id_order.hpp"

namespace millrace::internal {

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

class Halo;
class Capacity;
struct ListView;

struct DomainShape {
  int types = 1;
  int extras = 0;
  double cutoff = 0;
  double skin = 0;
  int sum_width = 0;     ///< Of HaloView::sums.
  int shared_width = 0;  ///< Of HaloView::shared.
};

/// What kernels tell the host. Any of the three reasons also sets `paused`.
struct Alarms {
  /// The first so many are the same on all ranks after Domain::share_alarms.
  static constexpr std::size_t shared = 3;

  int paused;
  int stale;                 ///< The lists may lack a pair within the cutoff.
  int unruly;                ///< A particle is too fast, or is beyond Domain::farthest or not finite.
  int failed;                ///< For the owner's kernels to set.
  std::int64_t evaluations;  ///< For them to count.
};

/// This rank's part of a system of particles on the device, with ghosts and neighbour lists out to cutoff plus skin.
class Domain {
 public:
  /// The largest coordinate.
  static constexpr double farthest = 1e8;

  /// Takes each rank's share. Collective; throws an InputError if the particles are unusable. The stream must outlive
  /// it.
  Domain(Stream& stream, const Communicator& comm, const DomainShape& shape, const HostParticles& particles);
  ~Domain();

  [[nodiscard]] ParticleView view() const;
  [[nodiscard]] std::int64_t total_count() const;
  /// Not counting the first lists.
  [[nodiscard]] std::int64_t rebuilds() const;
  /// The current cell. Waits.
  [[nodiscard]] Cell cell() const;

  /// This rank's share by id_shares. Collective, and leaves the run as it is.
  [[nodiscard]] HostParticles gather() const;
  /// Leaves the choice of what goes to its ids to the caller, and takes a device array of `width` numbers for each
  /// particle of view() along. Between the two halves the run goes on while the copy travels.
  void start_gather(const double* values, int width) const;
  [[nodiscard]] Download finish_gather() const;
  /// The share of such an array alone. It leaves a gather that is under way alone. Collective.
  [[nodiscard]] std::vector<double> gather(const double* values, int width) const;

  /// Enqueues the move of the sites to the current positions, short of sending them, and raises `stale` and `unruly`.
  void follow(double fastest_allowed);
  /// Wraps, migrates, sorts and searches, and clears the alarms. No particle may be unruly. Collective, and waits.
  void rebuild() { rebuild(cell()); }
  /// For a caller that knows the current cell. A lone rank then waits once, unless its arrays must grow.
  void rebuild(const Cell& now);
  /// Both wait. The second brings the cell along.
  void clear_alarms();
  [[nodiscard]] Alarms read_alarms() const;
  [[nodiscard]] const Cell& cell_at_alarms() const;
  /// Enqueues the all-reduce that pauses every rank if one is paused.
  void share_alarms(DeviceCollectives& ranks);

  [[nodiscard]] Alarms* alarms() const;
  [[nodiscard]] Halo& halo();
  [[nodiscard]] const ListView& lists() const;
  /// Where the particles of each type begin whose neighbours are all on this rank, then those of each type whose
  /// neighbours may not be, then the end.
  [[nodiscard]] const std::vector<int>& groups() const;

  /// Fills another halo with the current sites out to any radius. The lists must not be stale. Collective, and waits.
  void surround(Halo& halo, Capacity& capacity, double radius) const;
  [[nodiscard]] Stream& stream() const;
  [[nodiscard]] const Communicator& communicator() const;
  [[nodiscard]] const DomainShape& shape() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

/// Counts pairs by distance, out to any radius and over all periodic images. It leaves the run as it is.
class PairHistogram {
 public:
  PairHistogram(double radius, int bins);
  ~PairHistogram();

  /// Ordered pairs of the whole system as [type][neighbour's type][bin], on every rank. Collective, and waits.
  std::vector<std::int64_t> count(const Domain& domain);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::internal
