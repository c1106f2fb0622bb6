#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/particles/detail/domain.hpp"

namespace millrace::detail {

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

}  // namespace millrace::detail
