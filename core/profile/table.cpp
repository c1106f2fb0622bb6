#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "core/driver/detail/console.hpp"
#include "core/profile/detail/report.hpp"

namespace millrace::detail {
namespace {

using Cells = std::vector<std::string>;

/// The first column to the left and the others to the right.
std::string aligned(const std::vector<Cells>& lines) {
  std::vector<std::size_t> widths(lines.front().size());
  for (const Cells& cells : lines) {
    for (std::size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const Cells& cells : lines) {
    text += fmt::format("{:<{}}", cells[0], widths[0]);
    for (std::size_t i = 1; i < cells.size(); ++i) text += fmt::format("  {:>{}}", cells[i], widths[i]);
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

/// Three digits or more; empty unless that shows a positive number.
std::string figure(double value, std::string_view unit) {
  if (!std::isfinite(value) || value < 0.005) return "";
  return fmt::format("{:.{}f}{}", value, value < 10 ? 2 : value < 100 ? 1 : 0, unit);
}

std::string percent(double fraction) { return fmt::format("{:.1f} %", 100 * fraction); }

std::string operations_rate(double per_second, Arithmetic arithmetic) {
  return figure(1e-9 * per_second, arithmetic == Arithmetic::bits ? " Gbitop/s" : " Gflop/s");
}

void add_times(Cells& cells, const Spread& seconds, const ProfileReport& report) {
  cells.push_back(fmt::format("{:.3f}", seconds.mean()));
  cells.push_back(percent(seconds.mean() / report.wall_seconds));
  if (report.ranks == 1) return;
  cells.push_back(fmt::format("{:.3f}", seconds.min));
  cells.push_back(fmt::format("{:.3f}", seconds.max));
  cells.push_back(std::to_string(seconds.ranks));
}

void add_time_headings(Cells& cells, const ProfileReport& report) {
  cells.insert(cells.end(), {"seconds", "share"});
  if (report.ranks > 1) cells.insert(cells.end(), {"min", "max", "ranks"});
}

Cells region_cells(const ProfileRow& row, const ProfileReport& report) {
  const auto calls = static_cast<double>(row.calls);
  Cells cells{std::string(2 * static_cast<std::size_t>(row.depth), ' ') + row.label,
              fmt::format("{:.0f}", calls / row.seconds.ranks)};
  add_times(cells, row.seconds, report);
  cells.push_back(fmt::format("{:.4f}", 1e3 * row.seconds.sum / calls));
  cells.push_back(row.operations == 0 ? figure(1e-9 * row.bytes_per_second(), " GB/s")
                                      : operations_rate(row.operations_per_second(), row.arithmetic));
  cells.push_back(figure(row.intensity(), ""));
  cells.push_back(row.bound.seconds > 0 && row.active_seconds > 0 ? percent(row.roof_fraction()) : "");
  cells.push_back(row.activity == Activity::compute ? row.bound.roof : name_of(row.activity));
  return cells;
}

}  // namespace

std::string roofs_table(const Roofs& roofs) {
  std::vector<Cells> lines{{"roof of a rank", "rate", "holds"}};
  for (const Arithmetic kind : {Arithmetic::float32, Arithmetic::float64, Arithmetic::bits}) {
    lines.push_back({name_of(kind), operations_rate(roofs.peak(kind), kind)});
  }
  for (const MemoryLevel& level : roofs.levels) {
    lines.push_back({level.name, figure(1e-9 * level.bytes_per_second, " GB/s"),
                     level.capacity_bytes > 0 ? bytes_text(level.capacity_bytes) : ""});
  }
  return aligned(lines);
}

std::string profile_table(const ProfileReport& report) {
  std::vector<Cells> regions{{"region", "calls"}};
  add_time_headings(regions[0], report);
  regions[0].insert(regions[0].end(), {"ms per call", "rate", "intensity", "of roof", "bound by"});
  for (const ProfileRow& row : report.rows) {
    // Set-up and checks make many small messages and copies.
    const bool of_core = row.label.starts_with("millrace::comm::") || row.label.starts_with("millrace::stream::");
    if (!of_core || row.seconds.max >= 1e-3 * report.wall_seconds) regions.push_back(region_cells(row, report));
  }

  std::vector<Cells> activities{{"activity"}};
  add_time_headings(activities[0], report);
  for (std::size_t i = 0; i < activity_names.size(); ++i) {
    add_times(activities.emplace_back(Cells{activity_names[i]}), report.activities[i], report);
  }
  std::string text = aligned(regions) + "\n" + aligned(activities) + "\n" + roofs_table(report.roofs);
  const auto too_fast = [](const ProfileRow& row) { return row.seconds.sum > 1e-3 && row.roof_fraction() > 1.05; };
  if (std::ranges::any_of(report.rows, too_fast)) {
    text +=
        "A region is above its roof. If the machine was busy when the roofs were measured, run\n"
        "millrace-bench roofline with as many ranks and threads.\n";
  }
  return text;
}

}  // namespace millrace::detail
