#include "core/driver/detail/profiling.hpp"

#include <algorithm>
#include <utility>

#include "core/driver/detail/console.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/profile/detail/report.hpp"
#include "core/profile/detail/trace.hpp"
#include "core/text.hpp"

namespace millrace::detail {
namespace {

constexpr const char* trace_key = "profile.trace";

void write_trace(ResultFile file, std::vector<RankRecording> ranks) {
  std::int64_t dropped = 0;
  for (const RankRecording& rank : ranks) dropped += rank.dropped_slices;
  file.write(trace_json(std::move(ranks)));
  if (dropped == 0) return;
  notice(concat("the trace lacks the last ", dropped, " events; see profile.trace_events and profile.trace_start"));
}

}  // namespace

void describe_profile_keys(Schema& schema) {
  schema.path(trace_key, std::nullopt, "JSON file for a timeline that Perfetto opens; implies --profile")
      .result()
      .per_job();
  schema.integer("profile.trace_events", 500'000, "most events in the trace, of all ranks together")
      .range(1, 1e7)
      .per_job();
  schema.duration("profile.trace_start", 0.0, "wall time after which the trace begins").at_least(0).per_job();
}

bool wants_profile(const Invocation& call) { return call.profile || call.config.has(trace_key); }

ResultFile trace_file(const Invocation& call) {
  if (!call.config.has(trace_key)) {
    for (const char* key : {"profile.trace_events", "profile.trace_start"}) {
      call.config.reject_if_changed(key, "there is no profile.trace");
    }
  }
  // The jobs of a chain have one command.
  const auto of_earlier_job = [&](const std::filesystem::path& file) {
    return call.restart && beginning_of(file, 100).find(R"("format":"millrace-trace")") != std::string::npos;
  };
  return {call.config, trace_key, of_earlier_job};
}

TraceLimits plan_trace(const Invocation& call) {
  if (!call.config.has(trace_key)) return {};
  const std::int64_t share = std::max<std::int64_t>(call.config.integer("profile.trace_events") / call.comm.size(), 1);
  return {static_cast<std::size_t>(share), call.config.duration("profile.trace_start")};
}

void report_profile(const Invocation& call, const RankRecording& mine, const Roofs& roofs, double wall_seconds,
                    Summary& summary) {
  std::vector<RankRecording> ranks = gather_recordings(call.comm, mine);
  call.comm.on_root([&] {
    const ProfileReport report = make_report(ranks, roofs, wall_seconds);
    print_result(profile_table(report));
    add_to_summary(report, summary);
    if (call.config.has(trace_key)) write_trace(call.trace, std::move(ranks));
  });
}

}  // namespace millrace::detail
