#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace millrace::detail {

struct RegionTotal {
  std::string label;
  int depth = 0;  ///< regions open around it when it first ran
  std::int64_t calls = 0;
  double seconds = 0;  ///< includes the regions inside it
  double operations = 0;
  double bytes = 0;
};

/// Times regions for as long as it lives, which must be within the Runtime's life. Graphs are not replayed meanwhile.
class Profiler {
 public:
  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// In the order of first use. Waits for regions still running on a GPU.
  std::vector<RegionTotal> totals();
  /// The table that --profile prints, with shares of `wall_seconds`.
  std::string table(double wall_seconds);
};

}  // namespace millrace::detail
