#include "physics/bnn/engine/kernel_path.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "physics/bnn/engine/detail/kernels.hpp"

namespace millrace::bnn {

const std::vector<std::string>& kernel_path_names() {
  static const std::vector<std::string> names{"auto",   "portable",     "avx2",
                                              "avx512", "tensor_cores", "byte_tensor_cores"};
  return names;
}

const std::string& to_string(KernelPath path) { return kernel_path_names().at(static_cast<std::size_t>(path)); }

KernelPath parse_kernel_path(const std::string& name) {
  const std::vector<std::string>& names = kernel_path_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw InputError("unknown kernel path \"" + name +
                     "\"; choose auto, portable, avx2, avx512, tensor_cores or byte_tensor_cores");
  }
  return static_cast<KernelPath>(found - names.begin());
}

std::vector<KernelPath> available_kernel_paths() {
  std::vector<KernelPath> paths;
#if MILLRACE_BACKEND_CUDA
  paths = detail::tensor_core_paths();
#elif MILLRACE_BNN_X86
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vpopcntdq")) {
    paths.push_back(KernelPath::avx512);
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) paths.push_back(KernelPath::avx2);
#endif
  paths.push_back(KernelPath::portable);
  return paths;
}

KernelPath detail::resolve(KernelPath path) {
  const std::vector<KernelPath> paths = available_kernel_paths();
  if (path == KernelPath::automatic) return paths.front();
  if (std::find(paths.begin(), paths.end(), path) != paths.end()) return path;
  std::string names = "auto";
  for (const KernelPath available : paths) names += ", " + to_string(available);
  throw InputError("the kernel path " + to_string(path) +
                   " cannot run with this build on this machine; choose one of " + names);
}

detail::Kernels detail::kernels_of([[maybe_unused]] KernelPath available_path) {
#if MILLRACE_BACKEND_CUDA
  if (available_path == KernelPath::tensor_cores) return tensor_core_kernels();
  if (available_path == KernelPath::byte_tensor_cores) return byte_tensor_core_kernels();
#elif MILLRACE_BNN_X86
  if (available_path == KernelPath::avx512) return avx512_kernels();
  if (available_path == KernelPath::avx2) return avx2_kernels();
#endif
  return portable_kernels();
}

}  // namespace millrace::bnn
