#pragma once

#include <cstdint>
#include <vector>

#include "core/particles/detail/bins.hpp"
#include "core/particles/detail/decomposition.hpp"
#include "core/particles/domain.hpp"

namespace millrace::internal {

/// Like ParticleView, for those who may change everything.
struct ParticleArrays {
  int count, extras;
  std::int64_t* id;
  int *type, *image;
  double *mass, *position, *velocity, *reference, *extra;
};

/// The particles that a rank owns, and their journeys between ranks.
class ParticleStore {
 public:
  /// Holds this rank's share of the `particles`, which have passed Domain's checks.
  ParticleStore(Stream& stream, Communicator comm, int extras, const HostParticles& particles);

  [[nodiscard]] const ParticleArrays& arrays() const { return arrays_; }

  /// Sends each particle to the rank that owns its reference position, and sorts those that are then here by group and
  /// place. A group is a type, plus `types` for particles within `radius` of another rank. Returns where each group
  /// begins, and the end. Collective, and waits, unless it is a lone rank's second or later call within Capacity::fit.
  const std::vector<int>& arrange(const Slabs& slabs, double radius, int types, Bins& bins, Capacity& capacity);
  /// Enqueues the download of the particles and of `width` values of each, on a stream of its own.
  void start_gather(const double* values, int width);
  /// Without cells and reference positions. Collective.
  Download finish_gather(std::int64_t total);

 private:
  [[nodiscard]] std::size_t words() const;
  /// Returns the number of records here.
  int migrate(const Slabs& slabs);
  /// Of records in the order of a sort, or as they lie.
  void unpack(int count, const BinView* order, const Demand* demand);
  /// Calls `visit(device array, its vector on the host, count)`, with the wider types first.
  template <class Visit>
  void for_each_gathered(const double* values, const Visit& visit);
  void start_download(const double* values);

  Stream& stream_;
  Communicator comm_;
  ParticleArrays arrays_{};
  std::vector<int> groups_;
  DeviceArray<std::int64_t> ids_{"millrace::particles::ids"};
  DeviceArray<int> integers_{"millrace::particles::types_and_images"};
  DeviceArray<double> reals_{"millrace::particles::state"};
  DeviceArray<double> records_{"millrace::particles::records"};
  DeviceArray<std::int64_t> counters_{"millrace::particles::migrants"};
  DeviceArray<Site> keys_{"millrace::particles::sort_keys"};
  DeviceArray<double, Buffer::pinned> fetched_{"millrace::particles::fetched_records"};
  int gathered_count_ = 0, gathered_width_ = 0;
  std::vector<std::int64_t> gathered_ids_;
  std::vector<double> gathered_values_;
  HostParticles gathered_particles_;
  Event gathered_;
  Stream downloads_{"millrace::particles::download"};  // Last, so that it drains before any memory is freed.
};

}  // namespace millrace::internal
