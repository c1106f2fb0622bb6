#pragma once

#include <memory>

#include "core/exec/stream.hpp"

namespace millrace::detail {

/// Measures the time between two points of a stream. On a GPU neither end makes anything wait.
class StreamTimer {
 public:
  StreamTimer();
  ~StreamTimer();
  StreamTimer(const StreamTimer&) = delete;
  StreamTimer& operator=(const StreamTimer&) = delete;

  void start(Stream& stream);
  /// A failure here is reported by seconds().
  void stop(Stream& stream) noexcept;
  /// Waits for the stop.
  double seconds() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail
