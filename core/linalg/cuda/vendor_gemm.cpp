#include "core/linalg/detail/vendor_gemm.hpp"

#include <cublas_v2.h>

#include <memory>

#include "core/exec/buffer.hpp"
#include "core/exec/cuda/check.hpp"

namespace millrace::detail {
namespace {

constexpr std::size_t workspace_bytes = std::size_t{32} << 20;
// cuBLAS refuses less, and Kokkos starts an allocation with a header of 128 bytes.
constexpr std::size_t workspace_alignment = 256;

void check_cublas(cublasStatus_t status, const char* doing) {
  if (status != CUBLAS_STATUS_SUCCESS) {
    throw RunError(concat("cuBLAS failed while ", doing, ": ", cublasGetStatusString(status)));
  }
}

}  // namespace

struct VendorGemm::Impl {
  Impl() {
    use_runtime_device();
    check_cublas(cublasCreate(&handle), "starting");
  }
  ~Impl() { cublasDestroy(handle); }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;

  // cuBLAS is column-major, so it is asked for the transposed product, B' A'.
  template <class Real, class Cublas>
  void multiply(const Product<Real>& p, Cublas cublas) const {
    use_runtime_device();
    check_cublas(cublas(handle, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N, p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N,
                        p.columns, p.rows, p.inner, &p.alpha, p.b.data, static_cast<int>(p.b.row_stride),
                        p.b.batch_stride, p.a.data, static_cast<int>(p.a.row_stride), p.a.batch_stride, &p.beta,
                        p.c.data, static_cast<int>(p.c.row_stride), p.c.batch_stride, p.batch),
                 "multiplying matrices");
  }

  // With a workspace of its own, cuBLAS puts no allocations into a graph.
  Buffer workspace = Buffer::device("millrace::linalg::cublas_workspace", workspace_bytes + workspace_alignment);
  cublasHandle_t handle = nullptr;
};

VendorGemm::VendorGemm(Stream& stream) : impl_(std::make_unique<Impl>()) {
  check_cublas(cublasSetStream(impl_->handle, cuda_stream(stream)), "taking a stream");
  void* workspace = impl_->workspace.data();
  std::size_t room = impl_->workspace.size();
  std::align(workspace_alignment, workspace_bytes, workspace, room);
  check_cublas(cublasSetWorkspace(impl_->handle, workspace, workspace_bytes), "taking a workspace");
}

VendorGemm::~VendorGemm() = default;

void VendorGemm::multiply(const Product<float>& product) { impl_->multiply(product, cublasSgemmStridedBatched); }

void VendorGemm::multiply(const Product<double>& product) { impl_->multiply(product, cublasDgemmStridedBatched); }

}  // namespace millrace::detail
