#pragma once

#include <cublas_v2.h>

#include <memory>

#include "core/exec/buffer.hpp"
#include "core/exec/cuda/check.hpp"

namespace millrace::detail {

inline void check_cublas(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw RunError(concat("cuBLAS failed while ", doing, ": ", cublasGetStatusString(status)));
  }
}

/// cuBLAS bound to a stream.
class CublasHandle {
 public:
  explicit CublasHandle(const Stream& stream) {
    use_runtime_device();
    cublasHandle_t created = nullptr;
    check_cublas(cublasCreate(&created), "starting");
    handle_.reset(created);
    check_cublas(cublasSetStream(created, cuda_stream(stream)), "taking a stream");
    check_cublas(cublasSetWorkspace(created, workspace_.data(), workspace_.size()), "taking a workspace");
  }

  /// Also makes the GPU current in the calling thread.
  cublasHandle_t get() const {
    use_runtime_device();
    return handle_.get();
  }

 private:
  // With a workspace of its own, cuBLAS puts no allocations into a graph.
  Buffer workspace_ = Buffer::device("millrace::linalg::cublas_workspace", std::size_t{32} << 20);
  std::unique_ptr<cublasContext, cublasStatus_t (*)(cublasHandle_t)> handle_{nullptr, cublasDestroy};
};

}  // namespace millrace::detail
