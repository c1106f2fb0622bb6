#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace millrace {

struct RuntimeOptions {
  int threads = 0;  ///< 0 leaves the count to OpenMP
  int device = 0;   ///< index into device_uuids()
};

/// Starts Kokkos and ends it. Streams, buffers and Views must not outlive it. Throws RunError if there is no GPU in a
/// CUDA build.
class Runtime {
 public:
  explicit Runtime(const RuntimeOptions& options = {});
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;
};

/// Host threads of the running Runtime.
int thread_count();
/// Free bytes on the running Runtime's GPU; nothing on the host.
std::optional<std::size_t> free_device_memory();

// These need no Runtime.

/// "OpenMP" or "CUDA".
std::string backend_name();
/// Names and versions, such as "Kokkos 4.6.1".
std::vector<std::string> backend_libraries();
/// The GPUs that this process sees; empty on the host.
std::vector<std::string> device_uuids();

}  // namespace millrace
