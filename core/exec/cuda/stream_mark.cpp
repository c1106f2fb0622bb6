#include "core/exec/detail/stream_mark.hpp"

#include <chrono>
#include <cmath>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "core/exec/cuda/check.hpp"

namespace millrace::detail {
namespace {

cudaEvent_t new_event() {
  use_runtime_device();
  cudaEvent_t event = nullptr;
  check_cuda(cudaEventCreate(&event), "creating a time mark");
  return event;
}

/// An event whose time on the host's clock is known. CUDA tells only the time between two events.
struct Anchor {
  Anchor() {
    Stream idle("clock");
    check_cuda(cudaEventRecord(event, cuda_stream(idle)), "reading the device's clock");
    idle.fence();
    nanoseconds = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  }

  std::mutex mutex;
  cudaEvent_t event = new_event();  // Never destroyed: CUDA may have shut down before statics do.
  std::int64_t nanoseconds = 0;
};

/// That of the calling thread's device.
Anchor& current_anchor() {
  static std::mutex mutex;
  static std::map<int, Anchor> anchors;
  use_runtime_device();
  int device = 0;
  check_cuda(cudaGetDevice(&device), "asking for the device");
  const std::lock_guard lock(mutex);
  return anchors[device];
}

}  // namespace

struct StreamMark::Impl {
  /// An event belongs to one device, and a mark may serve the threads of several in turn.
  void move_to(Anchor& anchor) {
    if (known == &anchor) return;
    if (cudaEvent_t former = std::exchange(event, new_event())) cudaEventDestroy(former);
    known = &anchor;
  }

  cudaEvent_t event = nullptr;
  Anchor* known = nullptr;
  std::exception_ptr failure;
};

StreamMark::StreamMark() : impl_(std::make_unique<Impl>()) {}

StreamMark::~StreamMark() {
  if (impl_->event != nullptr) cudaEventDestroy(impl_->event);
}

void StreamMark::place(Stream& stream) noexcept {
  try {
    impl_->move_to(current_anchor());
    check_cuda(cudaEventRecord(impl_->event, cuda_stream(stream)), "placing a time mark");
  } catch (...) {
    impl_->failure = std::current_exception();
  }
}

bool StreamMark::reached() const {
  use_runtime_device();
  return impl_->failure || cudaEventQuery(impl_->event) != cudaErrorNotReady;
}

std::int64_t StreamMark::nanoseconds() {
  if (impl_->failure) std::rethrow_exception(impl_->failure);
  use_runtime_device();
  check_cuda(cudaEventSynchronize(impl_->event), "waiting for a time mark");
  Anchor& known = *impl_->known;
  const std::lock_guard lock(known.mutex);
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, known.event, impl_->event), "reading a time mark");
  const std::int64_t time = known.nanoseconds + std::llround(1e6 * milliseconds);
  // A float resolves 0.1 us for only a second, so the anchor moves along.
  if (milliseconds > 500) {
    std::swap(known.event, impl_->event);
    known.nanoseconds = time;
  }
  return time;
}

}  // namespace millrace::detail
