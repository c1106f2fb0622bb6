#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace millrace::detail {

/// Throws RunError unless the back end can run on that device.
void require_device(int device);
/// Names and versions of the back end's vendor libraries.
std::vector<std::string> vendor_libraries();

// For DeviceThreads. Devices are counted from the Runtime's.

/// Throws InputError unless this process can drive so many.
void require_devices(int count);
/// Makes that device the calling thread's for good.
void choose_device(int device);
/// Memory on the calling thread's device; null if that is the Runtime's, where Kokkos allocates.
std::shared_ptr<void> allocate_on_other_device(std::size_t bytes);

/// NVTX ranges of the calling thread, for NVIDIA's profilers. Nothing on the host.
void push_vendor_range(const char* label);
void pop_vendor_range();

}  // namespace millrace::detail
