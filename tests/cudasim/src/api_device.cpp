// The CUDA runtime: errors and devices.
#include <cstring>

#include "api.hpp"
#include "limits.hpp"
#include "memory.hpp"

using namespace cudasim;

namespace {

thread_local cudaError_t last_error = cudaSuccess;

struct ErrorWords {
  cudaError_t code;
  const char *name, *meaning;
};

#define WORDS(code, meaning) \
  ErrorWords { code, #code, meaning }
constexpr ErrorWords error_words[] = {
    WORDS(cudaSuccess, "no error"),
    WORDS(cudaErrorInvalidValue, "invalid argument"),
    WORDS(cudaErrorMemoryAllocation, "out of memory"),
    WORDS(cudaErrorInvalidSymbol, "invalid device symbol"),
    WORDS(cudaErrorInvalidDeviceFunction, "invalid device function"),
    WORDS(cudaErrorNoKernelImageForDevice, "no kernel image is available for execution on the device"),
    WORDS(cudaErrorPeerAccessUnsupported, "peer access is not supported between these two devices"),
    WORDS(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    WORDS(cudaErrorInvalidDevice, "invalid device ordinal"),
    WORDS(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    WORDS(cudaErrorIllegalState, "not possible in the present state"),
    WORDS(cudaErrorSymbolNotFound, "named symbol not found"),
    WORDS(cudaErrorNotReady, "device not ready"),
    WORDS(cudaErrorPeerAccessAlreadyEnabled, "peer access is already enabled"),
    WORDS(cudaErrorStreamCaptureUnsupported, "operation not permitted when stream is capturing"),
    WORDS(cudaErrorStreamCaptureInvalidated, "operation failed due to a previous error during capture"),
    WORDS(cudaErrorStreamCaptureMerge, "two captures would merge"),
    WORDS(cudaErrorStreamCaptureUnmatched, "the capture began in another stream"),
    WORDS(cudaErrorStreamCaptureUnjoined, "a capturing stream has unjoined work"),
    WORDS(cudaErrorStreamCaptureIsolation, "a capture would depend on uncaptured work"),
    WORDS(cudaErrorStreamCaptureImplicit, "the default stream would depend on a capture"),
    WORDS(cudaErrorCapturedEvent, "the event was last recorded in a capture"),
    WORDS(cudaErrorStreamCaptureWrongThread, "the capture began in another thread"),
    WORDS(cudaErrorUnknown, "unknown error")};

const ErrorWords& words_of(cudaError_t code) {
  return *std::ranges::find(error_words, std::end(error_words) - 1, code, &ErrorWords::code);
}

void require_device(int device) {
  require(!visible_devices().empty(), cudaErrorNoDevice);
  require(device >= 0 && device < std::ssize(visible_devices()), cudaErrorInvalidDevice, "there is no device ", device);
}

cudaDeviceProp properties_of(int device) {
  require_device(device);
  cudaDeviceProp p{};
  text("cudasim sm_", options().capability).copy(p.name, sizeof p.name - 1);
  std::memset(p.uuid.bytes, 1 + visible_devices()[device], sizeof p.uuid.bytes);
  p.pciBusID = 1 + visible_devices()[device];
  p.major = options().capability / 10;
  p.minor = options().capability % 10;
  p.warpSize = warp_size;
  p.multiProcessorCount = options().multiprocessors;
  p.totalGlobalMem = options().memory_bytes;
  p.totalConstMem = 64 << 10;
  p.l2CacheSize = 50 << 20;
  p.memoryBusWidth = 5120;
  p.sharedMemPerBlock = default_shared_bytes;
  p.sharedMemPerBlockOptin = h100::shared_per_block;
  p.sharedMemPerMultiprocessor = h100::shared_per_multiprocessor;
  p.reservedSharedMemPerBlock = first_shared_address;
  p.regsPerBlock = p.regsPerMultiprocessor = h100::registers_per_multiprocessor;
  p.maxThreadsPerBlock = h100::threads_per_block;
  p.maxThreadsPerMultiProcessor = h100::threads_per_multiprocessor;
  p.maxBlocksPerMultiProcessor = h100::blocks_per_multiprocessor;
  std::ranges::copy(h100::largest_block, p.maxThreadsDim);
  std::ranges::copy(h100::largest_grid, p.maxGridSize);
  p.asyncEngineCount = 3;
  p.unifiedAddressing = p.managedMemory = p.concurrentManagedAccess = p.concurrentKernels = p.canMapHostMemory = 1;
  return p;
}

int attribute_of(const cudaDeviceProp& p, cudaDeviceAttr attribute) {
  // clang-format off
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return p.major;
    case cudaDevAttrComputeCapabilityMinor: return p.minor;
    case cudaDevAttrWarpSize: return p.warpSize;
    case cudaDevAttrMultiProcessorCount: return p.multiProcessorCount;
    case cudaDevAttrL2CacheSize: return p.l2CacheSize;
    case cudaDevAttrMaxThreadsPerBlock: return p.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return p.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxSharedMemoryPerBlock: return static_cast<int>(p.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return static_cast<int>(p.sharedMemPerBlockOptin);
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return static_cast<int>(p.sharedMemPerMultiprocessor);
    case cudaDevAttrSingleToDoublePrecisionPerfRatio: return 2;
    default: die(text("cudaDeviceGetAttribute: attribute ", attribute, " is not implemented"));
  }
  // clang-format on
}

}  // namespace

std::recursive_mutex& cudasim::api_mutex() {
  static auto& mutex = *new std::recursive_mutex;
  return mutex;
}

const std::vector<int>& cudasim::visible_devices() {
  static const std::vector<int>& visible = *[] {
    auto* const numbers = new std::vector<int>;
    const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
    for (int number = 0; list == nullptr && number < options().devices; ++number) numbers->push_back(number);
    std::istringstream in(list == nullptr ? "" : list);
    for (int number; in >> number && number >= 0 && number < options().devices; in.ignore()) numbers->push_back(number);
    return numbers;
  }();
  return visible;
}

int& cudasim::current_device() {
  thread_local int device = 0;
  return device;
}

cudaError_t cudasim::report(const char* function, const ApiError& error) {
  if (!error.why.empty()) note(text(function, " fails with ", words_of(error.code).name, ": ", error.why));
  if (error.code != cudaErrorNotReady) last_error = error.code;
  return error.code;
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorName(cudaError_t code) { return words_of(code).name; }
const char* cudaGetErrorString(cudaError_t code) { return words_of(code).meaning; }

cudaError_t cudaGetDeviceCount(int* count) {
  return api([&] {
    *count = static_cast<int>(visible_devices().size());
    require_device(0);
  });
}

cudaError_t cudaGetDevice(int* device) { return *device = current_device(), cudaSuccess; }

cudaError_t cudaSetDevice(int device) {
  return api([&] {
    require_device(device);
    current_device() = device;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return api([&] { *properties = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return api([&] { *value = attribute_of(properties_of(device), attribute); });
}

cudaError_t cudaDeviceEnablePeerAccess(int peer, unsigned) {
  return api([&] {
    require_device(peer);
    require(peer != current_device(), cudaErrorInvalidDevice, "a device is not its own peer");
    require(enable_peer_access(current_device(), peer), cudaErrorPeerAccessAlreadyEnabled);
  });
}

cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSuccess; }
