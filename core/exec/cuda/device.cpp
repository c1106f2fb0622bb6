#include "core/exec/detail/device.hpp"

#include <nvtx3/nvToolsExt.h>

#include <Kokkos_Macros.hpp>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "core/exec/cuda/check.hpp"
#include "core/exec/detail/stream_timer.hpp"
#include "core/exec/runtime.hpp"

namespace millrace {

using detail::check_cuda;

namespace {
int runtime_device = 0;
int visible_devices = 1;
thread_local int devices_past_runtimes = 0;
}  // namespace

std::optional<std::size_t> free_device_memory() {
  detail::use_runtime_device();
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), "asking for free memory");
  return free_bytes;
}

std::vector<std::string> device_uuids() {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess) return {};
  std::vector<std::string> uuids;
  for (int device = 0; device < count; ++device) {
    cudaDeviceProp properties{};
    check_cuda(cudaGetDeviceProperties(&properties, device), "reading a device's properties");
    std::ostringstream text;
    text << std::hex << std::setfill('0');
    for (const char byte : properties.uuid.bytes) text << std::setw(2) << int{static_cast<unsigned char>(byte)};
    uuids.push_back(text.str());
  }
  return uuids;
}

namespace detail {

void require_device(int device) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess || count == 0) {
    throw RunError(concat("this is the CUDA build, and it finds no GPU (", cudaGetErrorString(status),
                          "); run it on a GPU node, or use the OpenMP build"));
  }
  if (device < 0 || device >= count) throw RunError(concat("there is no GPU ", device, ": ", count, " are visible"));
  runtime_device = device;
  visible_devices = count;
}

void use_runtime_device() {
  thread_local int current = -1;
  const int wanted = (runtime_device + devices_past_runtimes) % visible_devices;
  if (current == wanted) return;
  check_cuda(cudaSetDevice(wanted), "choosing the device");
  current = wanted;
}

void require_devices(int count) {
  if (count > visible_devices) {
    throw InputError(concat(count, " devices are asked for, but this process sees ", visible_devices));
  }
  // Kokkos 3 launches on whichever GPU is current, and from 4.3 on an instance takes that of its stream.
  if (KOKKOS_VERSION >= 40000 && KOKKOS_VERSION < 40300) {
    throw InputError("several GPUs in one process need Kokkos 3, or 4.3 or later; start a rank for each GPU");
  }
}

void choose_device(int device) { devices_past_runtimes = device; }

std::shared_ptr<void> allocate_on_other_device(std::size_t bytes) {
  use_runtime_device();
  if (devices_past_runtimes == 0) return nullptr;
  // Without peer access, copies between the two go through the host. It may be on already, or impossible.
  if (cudaDeviceEnablePeerAccess(runtime_device, 0) != cudaSuccess) cudaGetLastError();
  void* memory = nullptr;
  check_cuda(cudaMalloc(&memory, std::max<std::size_t>(bytes, 1)), "allocating");
  return {memory, [](void* freed) { cudaFree(freed); }};
}

std::vector<std::string> vendor_libraries() {
  return {concat("CUDA ", CUDART_VERSION / 1000, '.', CUDART_VERSION % 1000 / 10, " with cuBLAS and cuFFT")};
}

void push_vendor_range(const char* label) { nvtxRangePushA(label); }

void pop_vendor_range() { nvtxRangePop(); }

struct StreamTimer::Impl {
  cudaEvent_t started = nullptr;
  cudaEvent_t stopped = nullptr;
};

StreamTimer::StreamTimer() : impl_(std::make_unique<Impl>()) {
  use_runtime_device();
  check_cuda(cudaEventCreate(&impl_->started), "creating a timer");
  check_cuda(cudaEventCreate(&impl_->stopped), "creating a timer");
}

StreamTimer::~StreamTimer() {
  cudaEventDestroy(impl_->started);
  cudaEventDestroy(impl_->stopped);
}

void StreamTimer::start(Stream& stream) {
  check_cuda(cudaEventRecord(impl_->started, cuda_stream(stream)), "starting a timer");
}

void StreamTimer::stop(Stream& stream) noexcept { cudaEventRecord(impl_->stopped, cuda_stream(stream)); }

double StreamTimer::seconds() const {
  check_cuda(cudaEventSynchronize(impl_->stopped), "waiting for a timer");
  float milliseconds = 0;
  check_cuda(cudaEventElapsedTime(&milliseconds, impl_->started, impl_->stopped), "reading a timer");
  return 1e-3 * milliseconds;
}

}  // namespace detail
}  // namespace millrace
