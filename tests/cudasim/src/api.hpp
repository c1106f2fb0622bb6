// What the entry points of the libraries have in common.
#pragma once

#include <cuda_runtime_api.h>

#include <mutex>
#include <vector>

#include "support.hpp"

namespace cudasim {

/// Thrown where CUDA returns an error. `why` is printed, unless the error is one that correct programs meet.
struct ApiError {
  cudaError_t code;
  std::string why{};
};

template <class... Parts>
void require(bool condition, cudaError_t code, const Parts&... why) {
  if (!condition) throw ApiError{code, text(why...)};
}

/// Held during every call, and so while any kernel runs.
std::recursive_mutex& api_mutex();
int& current_device();
/// The devices that CUDA_VISIBLE_DEVICES leaves, by their numbers on the machine.
const std::vector<int>& visible_devices();
cudaError_t report(const char* function, const ApiError& error);

template <class Body>
cudaError_t api(Body body, const char* function = __builtin_FUNCTION()) {
  const std::lock_guard lock(api_mutex());
  try {
    body();
    return cudaSuccess;
  } catch (const ApiError& error) {
    return report(function, error);
  }
}

/// For the other libraries: `bad_value` for an argument that they refuse, and `failed` for any other error.
template <class Status, class Body>
Status library_api(Status bad_value, Status failed, Body body, const char* function = __builtin_FUNCTION()) {
  const cudaError_t code = api(body, function);
  if (code == cudaErrorInvalidValue) cudaGetLastError();
  return code == cudaSuccess ? Status{} : code == cudaErrorInvalidValue ? bad_value : failed;
}

}  // namespace cudasim
