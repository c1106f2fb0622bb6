#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/exec/stream.hpp"

namespace millrace {

namespace detail {

class StreamTimer;
struct RegionRecord;

struct RegionTotal {
  std::string label;
  int depth = 0;  ///< regions open around it when it first ran
  std::int64_t calls = 0;
  double seconds = 0;  ///< includes the regions inside it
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

}  // namespace detail

/// Names a scope for --profile and Kokkos Tools. Labels are literals that read "millrace::module::what".
/// Only regions on the thread that made the Runtime are timed.
class Region {
 public:
  /// Times the work that the scope enqueues on the stream.
  Region(const char* label, Stream& stream);
  /// Times the calling thread.
  explicit Region(const char* label);
  ~Region();
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;

 private:
  Region(const char* label, Stream* stream);

  Stream* stream_;
  detail::RegionRecord* record_ = nullptr;
  detail::StreamTimer* timer_ = nullptr;
  double started_ = 0;
};

}  // namespace millrace
