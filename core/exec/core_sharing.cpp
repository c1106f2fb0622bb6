#include "core/exec/core_sharing.hpp"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <fstream>
#include <string>
#include <vector>

#include "core/text.hpp"

namespace millrace::internal {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds between_looks{15}, shortest_rest{400}, longest_rest{3200};
/// Of its time, a thread on a core of its own queues for under a hundredth, and one of two on a core for half.
constexpr double most_queued = 0.25;

/// The time that a thread has been ready to run without a core.
class QueueClock {
 public:
  void attach(pid_t thread) { path_ = concat("/proc/self/task/", thread, "/schedstat"); }

  /// Its share of the time since the last call. That is less if the process has had its cores all the same: BLAS's
  /// threads spin for a moment after each use, and soon stop.
  double lap(double cores) {
    std::int64_t running = 0, queued = 0;
    std::ifstream(path_) >> running >> queued;
    const Clock::time_point now = Clock::now();
    const std::clock_t used = std::clock();
    const double seconds = std::chrono::duration<double>(now - last_).count();
    const double share = std::min(1e-9 * static_cast<double>(queued - queued_) / seconds,
                                  cores - static_cast<double>(used - used_) / CLOCKS_PER_SEC / seconds);
    used_ = used;
    queued_ = queued;
    last_ = now;
    return share;
  }

 private:
  std::string path_;
  std::int64_t queued_ = 0;
  std::clock_t used_ = 0;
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
  const auto threads = static_cast<int>(clocks.size());
  for (milliseconds rest = shortest_rest;; rest = std::min(4 * rest, longest_rest)) {
    for (QueueClock& clock : clocks) clock.lap(threads);
    for (std::size_t look = 0;; ++look) {
      if (end.wait_for(between_looks) == std::future_status::ready) return;
      if (clocks[look % clocks.size()].lap(threads) > most_queued) break;
      if (look > 4 * clocks.size()) rest = shortest_rest;
    }
    rest_from_spinning(threads, rest, end);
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
