#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "core/comm/communicator.hpp"

namespace millrace::detail {

/// The most that this process has had resident.
std::int64_t peak_memory_bytes();

/// What the system and this process's control groups can still give; infinite if unknown. `root` holds proc and sys.
double available_host_memory(const std::filesystem::path& root = "/");

/// What this process alone can still allocate: the same, within its limit on the address space (ulimit -v).
double allocatable_host_memory();

/// Collective. Throws InputError on all ranks unless each can allocate its `bytes` beside the others on its node.
void require_host_memory(const Communicator& comm, double bytes, const std::string& purpose);

/// Likewise for the GPU with the UUID `device`, which ranks may share.
void require_device_memory(const Communicator& comm, double bytes, const std::string& device, double free_bytes);

}  // namespace millrace::detail
