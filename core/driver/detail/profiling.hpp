#pragma once

#include "core/config/schema.hpp"
#include "core/driver/detail/invocation.hpp"
#include "core/driver/summary.hpp"
#include "core/profile/detail/recording.hpp"
#include "core/profile/detail/roofs.hpp"

namespace millrace::detail {

void describe_profile_keys(Schema& schema);

/// Whether --profile or a trace was asked for.
bool wants_profile(const Invocation& call);

ResultFile trace_file(const Invocation& call);

/// This rank's share of the trace.
TraceLimits plan_trace(const Invocation& call);

/// Collective. Prints the table, adds to the summary and writes the trace.
void report_profile(const Invocation& call, const RankRecording& mine, const Roofs& roofs, double wall_seconds,
                    Summary& summary);

}  // namespace millrace::detail
