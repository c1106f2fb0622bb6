#pragma once

#include <cstdint>
#include <memory>

#include "core/comm/communicator.hpp"
#include "core/exec/stream.hpp"
#include "core/particles/detail/particles.hpp"

namespace millrace::detail {

struct DomainShape {
  int types = 1;
  int extras = 0;
  double cutoff = 0;
  double skin = 0;
};

/// This rank's part of a system of particles, on the device. What is not a plain accessor is collective and waits.
class Domain {
 public:
  /// Takes the particles of rank 0. The stream must outlive it.
  Domain(Stream& stream, const Communicator& comm, const DomainShape& shape, const Particles& particles);
  ~Domain();

  [[nodiscard]] ParticleView view() const;
  [[nodiscard]] std::int64_t total_count() const;
  [[nodiscard]] std::int64_t rebuilds() const;
  /// The current cell. Waits, but is not collective.
  [[nodiscard]] Cell cell() const;

  /// Everything on rank 0, and the two cells on the others. It leaves the run as it is.
  [[nodiscard]] Particles gather() const;
  /// On rank 0, in the order of ids, a device array of `width` numbers for each particle of view().
  [[nodiscard]] std::vector<double> gather(const double* values, int width) const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail
