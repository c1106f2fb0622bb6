#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/profile/work.hpp"

namespace millrace::detail {

inline constexpr int no_parent = -1;

/// The sums of one label under one parent.
struct RegionTotal {
  int parent = no_parent;  ///< An earlier index.
  Activity activity = Activity::compute;
  Arithmetic arithmetic = Arithmetic::float32;
  bool beside_parent = false;  ///< It runs on another stream, so its time is no part of its parent's.
  std::int64_t calls = 0;
  double seconds = 0;  ///< Includes the regions inside it.
  double operations = 0;
  double bytes = 0;
};

/// One pass through a region, in nanoseconds from the start of the recording.
struct Slice {
  std::int64_t begin;
  std::int64_t end;
  int region;
  int track;
};

struct TraceLimits {
  std::size_t slices = 0;  ///< Zero for no trace.
  double start_seconds = 0;
};

/// All that one rank has recorded.
struct RankRecording {
  std::vector<RegionTotal> regions;  ///< In the order of first use.
  std::vector<std::string> labels;   ///< One for each region.
  std::vector<Slice> slices;
  std::vector<std::string> tracks;  ///< Names of threads and streams.
  std::int64_t dropped_slices = 0;
};

/// Collective. Every rank's recording on rank 0, and nothing on the others.
std::vector<RankRecording> gather_recordings(const Communicator& comm, const RankRecording& mine);

}  // namespace millrace::detail
