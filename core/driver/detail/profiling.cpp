#include "core/driver/detail/profiling.hpp"

#include <algorithm>
#include <utility>

#include "core/driver/detail/console.hpp"
#include "core/driver/detail/targets.hpp"
#include "core/error.hpp"
#include "core/profile/detail/report.hpp"
#include "core/profile/detail/trace.hpp"
#include "core/text.hpp"

namespace millrace::detail {
namespace {

constexpr const char* trace_key = "profile.trace";

void require_trace_writable(const Invocation& call) {
  const NamedFile trace{trace_key, file_setting(call.config, trace_key)};
  if (is_stream(trace.path)) return;
  std::vector<NamedFile> others{{"the case file", call.case_file}};
  if (call.restart && !call.restarts_automatically()) others.push_back({"the checkpoint", *call.restart});
  for (const KeySpec& key : call.config.schema().keys()) {
    if (key.type != KeyType::path || key.name == trace_key) continue;
    others.push_back({key.name, file_setting(call.config, key.name)});
  }
  require_distinct({trace}, others);
  require_writable(trace);
  if (is_present(trace.path) && !call.restart && !call.config.boolean("overwrite")) {
    throw InputError(concat(trace.path.string(), " (", trace_key, ") exists; add overwrite=true to replace it"));
  }
}

void write_trace(const Config& config, std::vector<RankRecording> ranks) {
  std::int64_t dropped = 0;
  for (const RankRecording& rank : ranks) dropped += rank.dropped_slices;
  write_text_file(file_setting(config, trace_key), trace_json(std::move(ranks)));
  if (dropped == 0) return;
  notice(concat("the trace lacks the last ", dropped, " events; see profile.trace_events and profile.trace_start"));
}

}  // namespace

void describe_profile_keys(Schema& schema) {
  schema.path(trace_key, std::nullopt, "JSON file for a timeline that Perfetto opens; implies --profile").per_job();
  schema.integer("profile.trace_events", 500'000, "most events in the trace, of all ranks together")
      .range(1, 1e7)
      .per_job();
  schema.duration("profile.trace_start", 0.0, "wall time after which the trace begins").at_least(0).per_job();
}

bool wants_profile(const Invocation& call) { return call.profile || call.config.has(trace_key); }

TraceLimits plan_trace(const Invocation& call) {
  if (!call.config.has(trace_key)) return {};
  call.comm.on_root([&] { require_trace_writable(call); });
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
    if (call.config.has(trace_key)) write_trace(call.config, std::move(ranks));
  });
}

}  // namespace millrace::detail
