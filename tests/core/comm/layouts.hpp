#pragma once

#include <numeric>
#include <vector>

#include "core/comm/collectives.hpp"

namespace millrace::test {

using Groups = std::vector<std::vector<int>>;

/// One group, one per rank, uneven ones, interleaved ones, and one in reverse order.
inline std::vector<Groups> group_layouts(int ranks) {
  std::vector<int> all(static_cast<std::size_t>(ranks));
  std::iota(all.begin(), all.end(), 0);
  std::vector<Groups> layouts{{all}};
  if (ranks == 1) return layouts;
  Groups alone;
  Groups interleaved(2);
  for (const int rank : all) {
    alone.push_back({rank});
    interleaved[rank % 2 == 0 ? 1 : 0].push_back(rank);
  }
  layouts.push_back(alone);
  layouts.push_back(interleaved);
  layouts.push_back({{all.rbegin(), all.rend()}});
  if (ranks >= 3) layouts.push_back({{all.rbegin(), all.rend() - 1}, {0}});
  if (ranks >= 4) layouts.push_back({{1}, {all.begin() + 2, all.end()}, {0}});
  return layouts;
}

/// The hierarchical algorithm on each layout, with and without shared memory, then MPI and the automatic choice.
inline std::vector<CollectiveOptions> option_sets(int ranks, std::size_t resident_bytes) {
  std::vector<CollectiveOptions> sets;
  for (const Groups& groups : group_layouts(ranks)) {
    CollectiveOptions options{.algorithm = CollectiveAlgorithm::hierarchical,
                              .groups = groups,
                              .channels = 3,
                              .resident_bytes = resident_bytes};
    sets.push_back(options);
    options.max_shared_bytes = 0;
    options.channels = 64;
    sets.push_back(options);
  }
  sets.push_back({.algorithm = CollectiveAlgorithm::hierarchical, .channels = 1, .resident_bytes = resident_bytes});
  sets.push_back({.algorithm = CollectiveAlgorithm::mpi, .resident_bytes = resident_bytes, .check = true});
  sets.push_back({.resident_bytes = resident_bytes, .check = true});
  return sets;
}

}  // namespace millrace::test
