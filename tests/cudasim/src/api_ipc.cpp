// The CUDA runtime: device memory that another process opens. Its bytes move into a file that both map.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "memory.hpp"
#include "streams.hpp"

using namespace cudasim;

namespace {

struct Handle {
  pid_t process;
  int file;
  int device;  // by its number on the machine
  u64 bytes;
};
static_assert(sizeof(Handle) <= sizeof(cudaIpcMemHandle_t));

const Allocation& allocation_at(void* pointer, bool imported) {
  const Allocation* owner = allocation_near(reinterpret_cast<u64>(pointer));
  require(owner != nullptr && !owner->freed && owner->kind == Memory::device && owner->imported == imported &&
              as_pointer(owner->begin) == pointer,
          cudaErrorInvalidValue, pointer, " is not what ", imported ? "cudaIpcOpenMemHandle" : "cudaMalloc", " gave");
  return *owner;
}

}  // namespace

cudaError_t cudaIpcGetMemHandle(cudaIpcMemHandle_t* name, void* pointer) {
  return api([&] {
    const Allocation& allocation = allocation_at(pointer, false);
    const Handle handle{getpid(), memfd_create("cudasim", MFD_CLOEXEC), visible_devices()[allocation.device],
                        allocation.size};
    back_with_file(allocation, handle.file, false);
    *name = {};
    std::memcpy(name->reserved, &handle, sizeof handle);
  });
}

cudaError_t cudaIpcOpenMemHandle(void** pointer, cudaIpcMemHandle_t name, unsigned flags) {
  return api([&] {
    forbid_in_capture();
    Handle handle{};
    std::memcpy(&handle, name.reserved, sizeof handle);
    require(flags == cudaIpcMemLazyEnablePeerAccess && handle.process != getpid(), cudaErrorInvalidValue,
            "the flags are wrong, or the memory is this process's own");
    const auto seen = std::ranges::find(visible_devices(), handle.device);
    require(seen != visible_devices().end(), cudaErrorPeerAccessUnsupported);
    const int device = static_cast<int>(seen - visible_devices().begin());
    const int file = open(text("/proc/", handle.process, "/fd/", handle.file).c_str(), O_RDWR | O_CLOEXEC);
    require(file >= 0, cudaErrorInvalidResourceHandle, "the process that made the handle has ended");
    const Allocation* allocation = allocate(handle.bytes, Memory::device, device);
    require(allocation != nullptr, cudaErrorMemoryAllocation);
    back_with_file(*allocation, file, true);
    close(file);
    if (device != current_device()) enable_peer_access(current_device(), device);
    *pointer = reinterpret_cast<void*>(allocation->begin);
  });
}

/// Waits for nothing, so work that still reads the memory meets a freed allocation.
cudaError_t cudaIpcCloseMemHandle(void* pointer) {
  return api([&] { release(allocation_at(pointer, true)); });
}
