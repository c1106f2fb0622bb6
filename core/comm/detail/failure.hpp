#pragma once

#include "core/comm/communicator.hpp"

namespace millrace::detail {

/// What a failing rank has found out about the others.
struct Verdict {
  bool all_failed = false;
  /// True on exactly one of the failing ranks.
  bool speaks = false;
  /// The exit status that the job ends with, if this rank speaks or all failed.
  int status = 0;
};

/// Called by each rank that fails, on a communicator kept for this purpose. Returns within seconds.
Verdict settle_failure(const Communicator& comm, bool has_message, int status);

}  // namespace millrace::detail
