#include "core/exec/detail/device_threads.hpp"

#include <algorithm>
#include <utility>

#include "core/exec/detail/device.hpp"

namespace millrace::detail {

DeviceThreads::DeviceThreads(int devices) : failures_(devices), meeting_(devices + 1) {
  if (devices == 1) return;
  require_devices(devices);
  try {
    for (int device = 0; device < devices; ++device) threads_.emplace_back([this, device] { serve(device); });
  } catch (...) {
    // Lets the threads that did start end.
    static_cast<void>(meeting_.arrive(devices + 1 - std::ssize(threads_)));
    throw;
  }
}

DeviceThreads::~DeviceThreads() {
  body_ = nullptr;
  if (!threads_.empty()) meeting_.arrive_and_wait();
}

void DeviceThreads::serve(int device) {
  choose_device(device);
  for (meeting_.arrive_and_wait(); body_ != nullptr; meeting_.arrive_and_wait()) {
    try {
      (*body_)(device);
    } catch (...) {
      failures_[device] = std::current_exception();
    }
    meeting_.arrive_and_wait();
  }
}

void DeviceThreads::run(const std::function<void(int)>& body) {
  if (threads_.empty()) return body(0);
  body_ = &body;
  std::ranges::fill(failures_, nullptr);
  meeting_.arrive_and_wait();  // They start,
  meeting_.arrive_and_wait();  // and have all finished.
  for (const std::exception_ptr& failure : failures_) {
    if (failure) std::rethrow_exception(failure);
  }
}

}  // namespace millrace::detail
