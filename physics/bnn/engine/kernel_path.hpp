#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace millrace::bnn {

/// The kernels that run the convolutions and dense layers. `automatic` is the fastest that is available.
enum class KernelPath : std::uint8_t { automatic, portable, avx2, avx512, tensor_cores, byte_tensor_cores };

/// In the order of the enumeration; the first is "auto".
const std::vector<std::string>& kernel_path_names();
const std::string& to_string(KernelPath path);
/// Throws InputError for an unknown name.
KernelPath parse_kernel_path(const std::string& name);

/// What this build can run on this machine, fastest first.
std::vector<KernelPath> available_kernel_paths();

}  // namespace millrace::bnn
