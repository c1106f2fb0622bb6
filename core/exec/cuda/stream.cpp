#include <cuda_runtime_api.h>
#include <Kokkos_Core.hpp>

#include <functional>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/exec/cuda/check.hpp"
#include "core/exec/device.hpp"
#include "core/exec/graph.hpp"
#include "core/exec/region.hpp"
#include "core/exec/stream.hpp"

namespace millrace::internal {

/// A stream's launches as CUDA graphs, with host actions between them. Recording runs nothing.
class Recording {
 public:
  /// Where its launches are of the same kinds, it updates those of `outdated`, which is faster than making them.
  explicit Recording(std::unique_ptr<Recording> outdated) : outdated_(std::move(outdated)) {}
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  static void begin_segment(cudaStream_t stream);
  /// `then` may be empty.
  void end_segment(cudaStream_t stream, std::function<void()> then);
  /// Leaves capture after a failure.
  static void abandon_segment(cudaStream_t stream) noexcept;

  void finish() { outdated_.reset(); }

  void replay(cudaStream_t stream) const;

 private:
  struct Segment {
    cudaGraphExec_t launches = nullptr;  // null if there are none
    std::function<void()> then;
  };

  /// Null if that fails.
  cudaGraphExec_t update_outdated(cudaGraph_t graph);

  std::vector<Segment> segments_;
  std::unique_ptr<Recording> outdated_;
};

Recording::~Recording() {
  for (const Segment& segment : segments_) {
    if (segment.launches != nullptr) cudaGraphExecDestroy(segment.launches);
  }
}

void Recording::begin_segment(cudaStream_t stream) {
  // Thread-local, so that the writer thread may go on waiting for its events.
  check_cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting to record a graph");
}

cudaGraphExec_t Recording::update_outdated(cudaGraph_t graph) {
  if (!outdated_ || segments_.size() >= outdated_->segments_.size()) return nullptr;
  cudaGraphExec_t& launches = outdated_->segments_[segments_.size()].launches;
  if (launches == nullptr) return nullptr;
  cudaGraphExecUpdateResultInfo result{};
  if (cudaGraphExecUpdate(launches, graph, &result) == cudaSuccess) return std::exchange(launches, nullptr);
  cudaGetLastError();
  return nullptr;
}

void Recording::end_segment(cudaStream_t stream, std::function<void()> then) {
  cudaGraph_t graph = nullptr;
  check_cuda(cudaStreamEndCapture(stream, &graph), "recording a graph");
  Segment segment{nullptr, std::move(then)};
  std::size_t nodes = 0;
  cudaError_t status = cudaGraphGetNodes(graph, nullptr, &nodes);
  if (status == cudaSuccess && nodes > 0) {
    segment.launches = update_outdated(graph);
    if (segment.launches == nullptr) status = cudaGraphInstantiateWithFlags(&segment.launches, graph, 0);
  }
  cudaGraphDestroy(graph);
  check_cuda(status, "instantiating a graph");
  segments_.push_back(std::move(segment));
}

void Recording::abandon_segment(cudaStream_t stream) noexcept {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();  // The failure is already on its way as an exception.
}

void Recording::replay(cudaStream_t stream) const {
  for (const Segment& segment : segments_) {
    if (segment.launches != nullptr) check_cuda(cudaGraphLaunch(segment.launches, stream), "launching a graph");
    if (segment.then) segment.then();
  }
}

}  // namespace millrace::internal

namespace millrace {

using internal::check_cuda;
using internal::Recording;
using internal::use_runtime_device;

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

void internal::let_any_thread_make_streams() { LentOpenMp::remember(); }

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
  check_cuda(cudaMemcpyAsync(target, source, bytes, cudaMemcpyDefault, internal::cuda_stream(*this)), "copying");
}

void Stream::record(Event& event) {
  check_cuda(cudaEventRecord(event.impl_->handle, internal::cuda_stream(*this)), "recording an event");
}

void Stream::wait(const Event& event) {
  check_cuda(cudaStreamWaitEvent(internal::cuda_stream(*this), event.impl_->handle, 0), "ordering two streams");
}

void Stream::lend_to_default_instance(Event& event) {
  record(event);
  check_cuda(cudaStreamWaitEvent(Exec().cuda_stream(), event.impl_->handle, 0), "ordering two streams");
}

void Stream::take_back(Event& event) {
  check_cuda(cudaEventRecord(event.impl_->handle, Exec().cuda_stream()), "recording an event");
  wait(event);
}

void Stream::fence() { check_cuda(cudaStreamSynchronize(internal::cuda_stream(*this)), "waiting for a stream"); }

bool Stream::recording() const { return impl_->recording != nullptr; }

void Stream::end_segment(std::function<void()> action) {
  impl_->recording->end_segment(impl_->handle, std::move(action));
  Recording::begin_segment(impl_->handle);
}

struct Graph::Impl {
  bool warm = false;  // Kokkos and the vendor libraries allocate in their first call, which capture forbids.
  std::unique_ptr<Recording> recording, outdated;
};

Graph::Graph() : impl_(std::make_unique<Impl>()) {}
Graph::~Graph() = default;
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;

void Graph::reset() {
  impl_->warm = false;
  if (impl_->recording) impl_->outdated = std::move(impl_->recording);
}

void Graph::run(Stream& stream, const void* body, void (*call)(const void*)) {
  // A tool fences around every kernel, which capture forbids too.
  if (!impl_->warm || stream.recording() || internal::graphs_suspended() || Kokkos::Profiling::profileLibraryLoaded()) {
    call(body);
    impl_->warm = true;
    return;
  }
  cudaStream_t handle = internal::cuda_stream(stream);
  if (!impl_->recording) {
    auto recording = std::make_unique<Recording>(std::move(impl_->outdated));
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
    recording->finish();
    impl_->recording = std::move(recording);
  }
  impl_->recording->replay(handle);
}

}  // namespace millrace
