#include "physics/bnn/engine/kernel_path.hpp"

#include <algorithm>

#include "core/error.hpp"

namespace millrace::bnn {

const std::vector<std::string>& kernel_path_names() {
  static const std::vector<std::string> names{"auto", "portable", "avx2", "avx512", "tensor_cores"};
  return names;
}

const std::string& to_string(KernelPath path) { return kernel_path_names().at(static_cast<std::size_t>(path)); }

KernelPath parse_kernel_path(const std::string& name) {
  const std::vector<std::string>& names = kernel_path_names();
  const auto found = std::find(names.begin(), names.end(), name);
  if (found == names.end()) {
    throw InputError("unknown kernel path \"" + name + "\"; choose auto, portable, avx2, avx512 or tensor_cores");
  }
  return static_cast<KernelPath>(found - names.begin());
}

}  // namespace millrace::bnn
