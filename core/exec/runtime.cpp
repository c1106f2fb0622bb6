#include "core/exec/runtime.hpp"

#include <omp.h>
#include <Kokkos_Core.hpp>

#include <atomic>
#include <thread>

#include "core/exec/buffer.hpp"
#include "core/exec/core_sharing.hpp"
#include "core/exec/device.hpp"
#include "core/exec/memory.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"

namespace millrace {
namespace {

std::thread::id runtime_thread;
int runtime_threads = 1;
std::atomic<bool> graphs_are_suspended{false};
std::optional<internal::CoreSharing> core_sharing;

}  // namespace

Runtime::Runtime(const RuntimeOptions& options) {
  internal::require_device(options.device);
  runtime_thread = std::this_thread::get_id();
  runtime_threads = options.threads > 0 ? options.threads : omp_get_max_threads();
  // Kokkos warns of unbound threads on every start; the driver reports placement itself.
#if KOKKOS_VERSION >= 30700
  Kokkos::InitializationSettings settings;
  settings.set_num_threads(runtime_threads).set_disable_warnings(true);
  if (on_gpu) settings.set_device_id(options.device);
#else
  Kokkos::InitArguments settings;
  settings.num_threads = runtime_threads;
  settings.device_id = options.device;
  settings.disable_warnings = true;
#endif
  Kokkos::initialize(settings);
  core_sharing.emplace(runtime_threads);
  internal::let_any_thread_make_streams();
  static constexpr internal::ToolHooks hooks{internal::push_tools_region, internal::pop_tools_region};
  internal::set_tool_hooks(&hooks);
}

Runtime::~Runtime() {
  internal::set_tool_hooks(nullptr);
  core_sharing.reset();
  Kokkos::finalize();
}

int thread_count() { return runtime_threads; }

std::string backend_name() { return on_gpu ? "CUDA" : "OpenMP"; }

std::vector<std::string> backend_libraries() {
  std::vector<std::string> libraries = internal::vendor_libraries();
  libraries.insert(libraries.begin(), concat("Kokkos ", KOKKOS_VERSION / 10000, '.', KOKKOS_VERSION / 100 % 100, '.',
                                             KOKKOS_VERSION % 100));
  return libraries;
}

template <class Space>
Buffer Buffer::allocate(const std::string& label, std::size_t bytes) {
  const auto view =
      std::make_shared<Kokkos::View<char*, Space>>(Kokkos::view_alloc(Kokkos::WithoutInitializing, label), bytes);
  Buffer buffer;
  buffer.owner_ = view;
  buffer.data_ = reinterpret_cast<std::byte*>(view->data());
  buffer.size_ = bytes;
  return buffer;
}

Buffer Buffer::device(const std::string& label, std::size_t bytes) {
  Buffer buffer;
  buffer.owner_ = internal::allocate_on_other_device(bytes);
  if (!buffer.owner_) return allocate<DeviceSpace>(label, bytes);
  buffer.data_ = static_cast<std::byte*>(buffer.owner_.get());
  buffer.size_ = bytes;
  return buffer;
}

Buffer Buffer::pinned(const std::string& label, std::size_t bytes) { return allocate<PinnedSpace>(label, bytes); }

namespace internal {

bool on_runtime_thread() { return std::this_thread::get_id() == runtime_thread; }

const std::string& reused_string(const char* text) {
  thread_local std::string reused;
  return reused.assign(text);
}

// Kokkos Tools keep one stack of regions for the whole process.
void push_tools_region(const char* label) {
  push_vendor_range(label);
  if (Kokkos::Profiling::profileLibraryLoaded() && on_runtime_thread())
    Kokkos::Profiling::pushRegion(reused_string(label));
}

void pop_tools_region() {
  if (Kokkos::Profiling::profileLibraryLoaded() && on_runtime_thread()) Kokkos::Profiling::popRegion();
  pop_vendor_range();
}

void suspend_graphs(bool suspended) { graphs_are_suspended = suspended; }

bool graphs_suspended() { return graphs_are_suspended; }

}  // namespace internal
}  // namespace millrace
