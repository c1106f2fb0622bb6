#include "core/exec/stream.hpp"

#include <Kokkos_Core.hpp>

#include <mutex>
#include <optional>
#include <utility>

#include "core/exec/cuda/check.hpp"
#include "core/exec/cuda/recording.hpp"
#include "core/exec/detail/device.hpp"
#include "core/exec/detail/launch.hpp"
#include "core/exec/graph.hpp"
#include "core/profile/profile.hpp"

namespace millrace {

using detail::check_cuda;
using detail::Recording;
using detail::use_runtime_device;

namespace {

// Kokkos does not promise that instances can be made and ended concurrently.
std::mutex one_instance_at_a_time;

#if KOKKOS_VERSION < 30700 && defined(KOKKOS_ENABLE_OPENMP)
/// This Kokkos makes an instance only if OpenMP is initialised, which it notes in a variable of the initialising
/// thread.
class LentOpenMp {
 public:
  LentOpenMp() : own_(std::exchange(Kokkos::Impl::t_openmp_instance, of_the_runtime)) {}
  ~LentOpenMp() { Kokkos::Impl::t_openmp_instance = own_; }
  LentOpenMp(const LentOpenMp&) = delete;
  LentOpenMp& operator=(const LentOpenMp&) = delete;

  static void remember() { of_the_runtime = Kokkos::Impl::t_openmp_instance; }

 private:
  static inline Kokkos::Impl::OpenMPExec* of_the_runtime = nullptr;
  Kokkos::Impl::OpenMPExec* own_;
};
#else
struct LentOpenMp {
  static void remember() {}
};
#endif

}  // namespace

void detail::let_any_thread_make_streams() { LentOpenMp::remember(); }

struct Event::Impl {
  Impl() {
    use_runtime_device();
    check_cuda(cudaEventCreateWithFlags(&handle, cudaEventDisableTiming), "creating an event");
  }
  ~Impl() { cudaEventDestroy(handle); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  cudaEvent_t handle = nullptr;
};

Event::Event() : impl_(std::make_unique<Impl>()) {}
Event::~Event() = default;
Event::Event(Event&&) noexcept = default;
Event& Event::operator=(Event&&) noexcept = default;

bool Event::done() const {
  use_runtime_device();
  const cudaError_t status = cudaEventQuery(impl_->handle);
  if (status == cudaErrorNotReady) return false;
  check_cuda(status, "querying an event");
  return true;
}

void Event::wait() const {
  use_runtime_device();
  check_cuda(cudaEventSynchronize(impl_->handle), "waiting for an event");
}

struct Stream::Impl {
  explicit Impl(std::string stream_name) : name(std::move(stream_name)) {
    use_runtime_device();
    check_cuda(cudaStreamCreateWithFlags(&handle, cudaStreamNonBlocking), "creating a stream");
    int device = 0;
    check_cuda(cudaGetDevice(&device), "asking for the device");
    const std::lock_guard lock(one_instance_at_a_time);
    [[maybe_unused]] const LentOpenMp lent;
    exec.emplace(handle);
    check_cuda(cudaSetDevice(device), "choosing the device");  // Kokkos 3 has switched to the Runtime's.
  }
  ~Impl() {
    cudaStreamSynchronize(handle);
    const std::lock_guard lock(one_instance_at_a_time);
    exec.reset();
    cudaStreamDestroy(handle);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  std::string name;
  cudaStream_t handle = nullptr;
  std::optional<Exec> exec;
  Recording* recording = nullptr;
};

Stream::Stream(std::string name) : impl_(std::make_unique<Impl>(std::move(name))) {}
Stream::~Stream() = default;
Stream::Stream(Stream&&) noexcept = default;
Stream& Stream::operator=(Stream&&) noexcept = default;

const std::string& Stream::name() const { return impl_->name; }

void* Stream::native_handle() const {
  use_runtime_device();
  return impl_->handle;
}

const Exec& Stream::exec() {
  use_runtime_device();
  return *impl_->exec;
}

void Stream::copy_bytes(void* target, const void* source, std::size_t bytes) {
  if (bytes == 0) return;
  const Region region("millrace::stream::copy", *this, Work::copy(static_cast<double>(bytes)));
  check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, detail::cuda_stream(*this)), "copying");
}

void Stream::record(Event& event) {
  check_cuda(cudaEventRecord(event.impl_->handle, detail::cuda_stream(*this)), "recording an event");
}

void Stream::wait(const Event& event) {
  check_cuda(cudaStreamWaitEvent(detail::cuda_stream(*this), event.impl_->handle, 0), "ordering two streams");
}

void Stream::fence() { check_cuda(cudaStreamSynchronize(detail::cuda_stream(*this)), "waiting for a stream"); }

bool Stream::recording() const { return impl_->recording != nullptr; }

void Stream::end_segment(std::function<void()> action) {
  impl_->recording->end_segment(impl_->handle, std::move(action));
  Recording::begin_segment(impl_->handle);
}

struct Graph::Impl {
  bool warm = false;  // Kokkos and the vendor libraries allocate in their first call, which capture forbids.
  std::unique_ptr<Recording> recording;
};

Graph::Graph() : impl_(std::make_unique<Impl>()) {}
Graph::~Graph() = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;

void Graph::reset() { *impl_ = Impl{}; }

void Graph::run(Stream& stream, const void* body, void (*call)(const void*)) {
  // A tool fences around every kernel, which capture forbids too.
  if (!impl_->warm || stream.recording() || detail::graphs_suspended() || Kokkos::Profiling::profileLibraryLoaded()) {
    call(body);
    impl_->warm = true;
    return;
  }
  cudaStream_t handle = detail::cuda_stream(stream);
  if (!impl_->recording) {
    auto recording = std::make_unique<Recording>();
    Recording::begin_segment(handle);
    stream.impl_->recording = recording.get();
    try {
      call(body);
    } catch (...) {
      stream.impl_->recording = nullptr;
      Recording::abandon_segment(handle);
      throw;
    }
    stream.impl_->recording = nullptr;
    recording->end_segment(handle, nullptr);
    impl_->recording = std::move(recording);
  }
  impl_->recording->replay(handle);
}

}  // namespace millrace
