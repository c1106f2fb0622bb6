#include "core/profile/detail/trace.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <tuple>

#include "core/profile/detail/roofs.hpp"

namespace millrace::detail {
namespace {

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

/// Sorts each track, outer slices first. A viewer drops a slice that ends after the one around it, which the rounding
/// of a GPU's times can cause.
void nest(std::vector<Slice>& slices) {
  std::ranges::sort(slices, {}, [](const Slice& s) { return std::tuple(s.track, s.begin, -s.end, s.region); });
  std::vector<const Slice*> open;
  for (Slice& slice : slices) {
    while (!open.empty() && (open.back()->track != slice.track || open.back()->end <= slice.begin)) open.pop_back();
    if (!open.empty()) slice.end = std::min(slice.end, open.back()->end);
    open.push_back(&slice);
  }
}

double microseconds(std::int64_t nanoseconds) { return 1e-3 * static_cast<double>(nanoseconds); }

}  // namespace

std::string trace_json(std::vector<RankRecording> ranks) {
  std::string text = R"({"displayTimeUnit":"ms","otherData":{"format":"millrace-trace","version":1},"traceEvents":[)";
  const auto out = std::back_inserter(text);
  // Viewers take 0 for the idle task, and want no thread's number twice or equal to another process's.
  std::size_t first_thread = ranks.size() + 1;
  for (std::size_t process = 1; process <= ranks.size(); ++process) {
    RankRecording& rank = ranks[process - 1];
    text += process == 1 ? "\n" : ",\n";
    fmt::format_to(out, R"({{"ph":"M","name":"process_name","pid":{},"args":{{"name":"rank {}"}}}})", process,
                   process - 1);
    for (std::size_t track = 0; track < rank.tracks.size(); ++track) {
      text += ",\n";
      fmt::format_to(out, R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":{}}}}})", process,
                     first_thread + track, json_string(rank.tracks[track]));
    }
    std::vector<std::string> names(rank.labels.size());
    std::ranges::transform(rank.labels, names.begin(), json_string);
    nest(rank.slices);
    for (const Slice& slice : rank.slices) {
      text += ",\n";
      fmt::format_to(out, R"({{"ph":"X","name":{},"cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                     names[slice.region], name_of(rank.regions[slice.region].activity), process,
                     first_thread + slice.track, microseconds(slice.begin), microseconds(slice.end - slice.begin));
    }
    first_thread += rank.tracks.size();
  }
  text += "\n]}\n";
  return text;
}

}  // namespace millrace::detail
