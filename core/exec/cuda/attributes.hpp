#pragma once

#include "core/exec/cuda/check.hpp"

namespace millrace::detail {

/// Of the calling thread's GPU.
inline int device_attribute(cudaDeviceAttr attribute) {
  use_runtime_device();
  int device = 0;
  int value = 0;
  check_cuda(cudaGetDevice(&device), "asking for the device");
  check_cuda(cudaDeviceGetAttribute(&value, attribute, device), "reading a device's properties");
  return value;
}

}  // namespace millrace::detail
