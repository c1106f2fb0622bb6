#pragma once

#include <memory>

#include "core/profile/detail/recording.hpp"

namespace millrace::detail {

/// Times regions for as long as it lives, which must be within the Runtime's life. Graphs are not replayed meanwhile.
class Profiler {
 public:
  explicit Profiler(const TraceLimits& trace = {});
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// Waits for regions whose streams have not reached their end.
  RankRecording take();

  struct Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail
