#pragma once

#include <future>
#include <thread>

namespace millrace::internal {

/// OpenMP's threads spin between kernels. That is fastest on cores of their own, but on shared ones a spinning thread
/// keeps the one that it waits for from running. While this exists, they sleep instead whenever they queue for cores.
class CoreSharing {
 public:
  /// For the team of the calling thread. It does nothing if OMP_WAIT_POLICY or GOMP_SPINCOUNT is set.
  explicit CoreSharing(int threads);
  ~CoreSharing();
  CoreSharing(const CoreSharing&) = delete;
  CoreSharing& operator=(const CoreSharing&) = delete;

 private:
  std::promise<void> end_;
  std::thread watcher_;
};

}  // namespace millrace::internal
