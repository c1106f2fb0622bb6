#include "core/linalg/detail/vendor_gemm.hpp"

#include <cublas_v2.h>

#include "core/exec/buffer.hpp"
#include "core/exec/cuda/check.hpp"

namespace millrace::detail {
namespace {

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
  Buffer workspace = Buffer::device("millrace::linalg::cublas_workspace", std::size_t{32} << 20);
  cublasHandle_t handle = nullptr;
};

VendorGemm::VendorGemm(Stream& stream) : impl_(std::make_unique<Impl>()) {
  check_cublas(cublasSetStream(impl_->handle, cuda_stream(stream)), "taking a stream");
  check_cublas(cublasSetWorkspace(impl_->handle, impl_->workspace.data(), impl_->workspace.size()),
               "taking a workspace");
}

VendorGemm::~VendorGemm() = default;

void VendorGemm::multiply(const Product<float>& product) { impl_->multiply(product, cublasSgemmStridedBatched); }

void VendorGemm::multiply(const Product<double>& product) { impl_->multiply(product, cublasDgemmStridedBatched); }

}  // namespace millrace::detail
