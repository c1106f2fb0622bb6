#pragma once

#include <cstdint>
#include <memory>

#include "core/exec/stream.hpp"

namespace millrace::detail {

/// The time at which a stream passes a point of its work. Placing it makes nothing wait.
class StreamMark {
 public:
  StreamMark();
  ~StreamMark();
  StreamMark(const StreamMark&) = delete;
  StreamMark& operator=(const StreamMark&) = delete;

  /// Only once it has been reached may it be placed again. A failure here is reported by nanoseconds().
  void place(Stream& stream) noexcept;
  [[nodiscard]] bool reached() const;
  /// On the host's steady clock. Waits, and may be asked once for each placing.
  std::int64_t nanoseconds();

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail
