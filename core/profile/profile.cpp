#include "core/profile/profile.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <iomanip>
#include <memory>
#include <sstream>

#include "core/exec/detail/launch.hpp"
#include "core/exec/detail/stream_timer.hpp"
#include "core/profile/detail/profiler.hpp"

namespace millrace {
namespace detail {

/// A region's sums. Its timers are read only when they come round again, so that the host can run ahead of a GPU.
struct RegionRecord {
  static constexpr std::size_t timers_in_flight = 64;

  StreamTimer& next_timer() {
    if (timers.size() < timers_in_flight) return *timers.emplace_back(std::make_unique<StreamTimer>());
    StreamTimer& oldest = *timers[reuses++ % timers_in_flight];
    total.seconds += oldest.seconds();
    return oldest;
  }

  RegionTotal settled() const {
    RegionTotal result = total;
    for (const auto& timer : timers) result.seconds += timer->seconds();
    return result;
  }

  RegionTotal total;
  std::vector<std::unique_ptr<StreamTimer>> timers;
  std::size_t reuses = 0;
};

struct OpenRegion {
  RegionRecord* record;
  StreamTimer* timer = nullptr;
  double started = 0;
};

namespace {

struct Registry {
  RegionRecord& find(const char* label) {
    for (RegionRecord& record : records) {
      if (record.total.label == label) return record;
    }
    RegionRecord& record = records.emplace_back();
    record.total = {.label = label, .depth = static_cast<int>(open.size())};
    return record;
  }

  std::deque<RegionRecord> records;
  std::deque<OpenRegion> open;
};

std::unique_ptr<Registry> registry;

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

}  // namespace

Profiler::Profiler() {
  registry = std::make_unique<Registry>();
  suspend_graphs(true);
}

Profiler::~Profiler() {
  suspend_graphs(false);
  registry.reset();
}

std::vector<RegionTotal> Profiler::totals() {
  std::vector<RegionTotal> totals;
  for (const RegionRecord& record : registry->records) totals.push_back(record.settled());
  return totals;
}

std::string Profiler::table(double wall_seconds) {
  const std::vector<RegionTotal> regions = totals();
  const auto indented = [](const RegionTotal& region) {
    return std::string(2 * static_cast<std::size_t>(region.depth), ' ') + region.label;
  };
  int width = 6;
  for (const RegionTotal& region : regions) width = std::max(width, static_cast<int>(indented(region).size()));
  std::ostringstream text;
  text << std::left << std::setw(width) << "region" << std::right << std::setw(10) << "calls" << std::setw(12)
       << "seconds" << std::setw(14) << "ms per call" << std::setw(9) << "share" << '\n'
       << std::fixed;
  for (const RegionTotal& region : regions) {
    text << std::left << std::setw(width) << indented(region) << std::right << std::setw(10) << region.calls
         << std::setprecision(3) << std::setw(12) << region.seconds << std::setprecision(4) << std::setw(14)
         << 1e3 * region.seconds / static_cast<double>(region.calls) << std::setprecision(1) << std::setw(7)
         << (wall_seconds > 0 ? 100 * region.seconds / wall_seconds : 0.0) << " %\n";
  }
  return text.str();
}

}  // namespace detail

Region::Region(const char* label, Stream& stream, const Work& work) : Region(label, &stream, work) {}

Region::Region(const char* label, const Work& work) : Region(label, nullptr, work) {}

Region::Region(const char* label, Stream* stream, const Work& work) : stream_(stream) {
  if (!detail::on_runtime_thread()) return;
  detail::push_tools_region(label);
  if (!detail::registry) return;
  detail::RegionRecord& record = detail::registry->find(label);
  ++record.total.calls;
  record.total.operations += work.operations;
  record.total.bytes += work.bytes;
  open_ = &detail::registry->open.emplace_back(detail::OpenRegion{&record});
  if (stream_ != nullptr) {
    open_->timer = &record.next_timer();
    open_->timer->start(*stream_);
  } else {
    open_->started = detail::now();
  }
}

Region::~Region() {
  if (!detail::on_runtime_thread()) return;
  if (open_ != nullptr) {
    if (open_->timer != nullptr) {
      open_->timer->stop(*stream_);
    } else {
      open_->record->total.seconds += detail::now() - open_->started;
    }
    detail::registry->open.pop_back();
  }
  detail::pop_tools_region();
}

}  // namespace millrace
