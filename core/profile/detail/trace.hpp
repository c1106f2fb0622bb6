#pragma once

#include <string>
#include <vector>

#include "core/profile/detail/recording.hpp"

namespace millrace::detail {

/// The slices in Chrome's trace event format: a process for each rank, and in it a thread for each track.
std::string trace_json(std::vector<RankRecording> ranks);

}  // namespace millrace::detail
