#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace millrace::detail {

/// Throws RunError unless the back end can run on that device.
void require_device(int device);
/// For the thread that has just started Kokkos.
void let_any_thread_make_streams();
/// Names and versions of the back end's vendor libraries.
std::vector<std::string> vendor_libraries();

// For DeviceThreads. Devices are counted from the Runtime's.

/// Throws InputError unless this process can drive so many.
void require_devices(int count);
/// Makes that device the calling thread's for good.
void choose_device(int device);
/// Memory on the calling thread's device; null if that is the Runtime's, where Kokkos allocates.
std::shared_ptr<void> allocate_on_other_device(std::size_t bytes);

/// By which another process of this machine opens device memory.
using DeviceMemoryName = std::array<char, 64>;
/// Both give null where the GPUs or the system do not allow it, and on the host.
std::shared_ptr<std::byte> allocate_for_peers(std::size_t bytes, DeviceMemoryName& name);
std::shared_ptr<std::byte> open_peer_memory(const DeviceMemoryName& name);

/// NVTX ranges of the calling thread, for NVIDIA's profilers. Nothing on the host.
void push_vendor_range(const char* label);
void pop_vendor_range();

}  // namespace millrace::detail
