#include "core/exec/core_sharing.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace millrace::internal {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;
using std::chrono::nanoseconds;

constexpr milliseconds between_looks{15}, shortest_rest{100}, longest_rest{3200};
/// Of its time, a thread on a core of its own queues for under a hundredth, and one of two on a core for half.
constexpr double most_queued = 0.25;

/// The time that a thread has been ready to run without a core.
class QueueClock {
 public:
  void attach(pid_t thread) { path_ = concat("/proc/self/task/", thread, "/schedstat"); }

  /// Its share of the time since the last call.
  double lap() {
    std::int64_t running = 0, queued = 0;
    std::ifstream(path_) >> running >> queued;
    const Clock::time_point now = Clock::now();
    const double share = std::chrono::duration<double>(nanoseconds(queued - queued_)) / (now - last_);
    queued_ = queued;
    last_ = now;
    return share;
  }

 private:
  std::string path_;
  std::int64_t queued_ = 0;
  Clock::time_point last_;
};

/// OpenMP reads its policy of waiting before main(), but it also stops spinning while it has more threads than cores.
/// So a second team, which only sleeps and ends with its first thread, is the one switch there is.
void rest_from_spinning(int threads, milliseconds duration, const std::future<void>& end) {
  std::thread([&] {
#pragma omp parallel num_threads(std::max(2, omp_get_num_procs() - threads + 2))
    if (omp_get_thread_num() == 0) end.wait_for(duration);
  }).join();
}

/// Waking counts as queueing, so only spinning again shows whether the cores are free. The rests between such trials
/// grow for as long as they are not.
void watch(std::vector<QueueClock> clocks, const std::future<void>& end) {
  for (milliseconds rest = shortest_rest;; rest = std::min(2 * rest, longest_rest)) {
    for (QueueClock& clock : clocks) clock.lap();
    for (std::size_t look = 0;; ++look) {
      if (end.wait_for(between_looks) == std::future_status::ready) return;
      if (clocks[look % clocks.size()].lap() > most_queued) break;
      if (look > 4 * clocks.size()) rest = shortest_rest;
    }
    rest_from_spinning(static_cast<int>(clocks.size()), rest, end);
  }
}

}  // namespace

CoreSharing::CoreSharing(int threads) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets variables
  if (threads < 2 || std::getenv("OMP_WAIT_POLICY") != nullptr || std::getenv("GOMP_SPINCOUNT") != nullptr) return;
  std::vector<QueueClock> clocks(threads);
#pragma omp parallel num_threads(threads)
  clocks[omp_get_thread_num()].attach(gettid());
  watcher_ = std::thread(watch, std::move(clocks), end_.get_future());
}

CoreSharing::~CoreSharing() {
  end_.set_value();
  if (watcher_.joinable()) watcher_.join();
}

}  // namespace millrace::internal
