#pragma once

#include <limits>

#include "core/config/config.hpp"

namespace millrace::detail {

/// Seconds since the first call, which an app makes as it starts.
double wall_seconds();

/// When a job must stop, in wall_seconds().
struct WallLimit {
  double end = std::numeric_limits<double>::infinity();
  bool is_hard = false;  ///< The job is killed at `end`, so it must have finished writing by then.

  /// `seconds_to_stop` is an estimate of the time from deciding to stop until all is written.
  [[nodiscard]] bool reached(double now, double seconds_to_stop) const;
};

/// From the key wall_limit, else from SLURM_JOB_END_TIME.
WallLimit read_wall_limit(const Config& config);

}  // namespace millrace::detail
