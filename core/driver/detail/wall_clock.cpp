#include "core/driver/detail/wall_clock.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>

#include "core/driver/detail/console.hpp"

namespace millrace::detail {

double wall_seconds() {
  static const auto start = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

bool WallLimit::reached(double now, double seconds_to_stop) const {
  if (!is_hard) return now >= end;
  // File systems have bad moments, and the launcher needs time too.
  const double margin = 2 * seconds_to_stop + std::clamp(0.1 * end, 1.5, 60.0);
  return now + margin >= end;
}

WallLimit read_wall_limit(const Config& config) {
  if (config.has("wall_limit")) return {config.duration("wall_limit"), false};
  const char* text = std::getenv("SLURM_JOB_END_TIME");  // NOLINT(concurrency-mt-unsafe): nothing sets variables
  if (text == nullptr || *text == '\0') return {};
  const double now = std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
  const double left = std::strtod(text, nullptr) - now;
  if (left > 0) return {wall_seconds() + left, true};
  notice("SLURM_JOB_END_TIME is not a time in the future, so it sets no wall limit");
  return {};
}

}  // namespace millrace::detail
