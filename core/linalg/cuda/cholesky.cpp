#include "core/linalg/detail/cholesky.hpp"

#include <cusolverDn.h>

#include <cmath>

#include "core/exec/buffer.hpp"
#include "core/exec/cuda/check.hpp"
#include "core/exec/parallel.hpp"
#include "core/linalg/detail/linalg_work.hpp"
#include "core/profile/profile.hpp"

namespace millrace::detail {
namespace {

void check_cusolver(cusolverStatus_t status, const char* doing) {
  if (status != CUSOLVER_STATUS_SUCCESS) {
    throw RunError(concat("cuSOLVER failed while ", doing, " with status ", static_cast<int>(status)));
  }
}

constexpr cublasFillMode_t triangle = CUBLAS_FILL_MODE_LOWER;

}  // namespace

/// Copies a row-major lower triangle into a column-major one.
struct ShiftedTriangle {
  const double* lower;
  std::int64_t stride;
  double shift;
  double* target;
  std::int64_t size;

  KOKKOS_FUNCTION void operator()(int column, int row) const {
    if (row >= column) target[column * size + row] = lower[row * stride + column] + (row == column ? shift : 0);
  }
};

/// Fails a factor that is not finite, which shows on its diagonal.
struct CheckDiagonal {
  const double* factor;
  std::int64_t size;
  int* status;

  KOKKOS_FUNCTION void operator()(std::int64_t row) const {
    if (!::isfinite(factor[row * size + row])) *status = 1;
  }
};

struct Cholesky::Impl {
  Impl(Stream& on, int rows) : stream(on), size(rows) {
    use_runtime_device();
    cusolverDnHandle_t created = nullptr;
    check_cusolver(cusolverDnCreate(&created), "starting");
    handle.reset(created);
    check_cusolver(cusolverDnSetStream(created, cuda_stream(stream)), "taking a stream");
    check_cusolver(cusolverDnDpotrf_bufferSize(created, triangle, size, factor.as<double>(), size, &workspace_count),
                   "sizing a workspace");
    workspace = Buffer::device("millrace::linalg::cholesky_workspace", sizeof(double) * workspace_count);
  }

  Stream& stream;
  int size;
  Buffer factor = Buffer::device("millrace::linalg::cholesky_factor", sizeof(double) * size * size);
  Buffer status = Buffer::device("millrace::linalg::cholesky_status", sizeof(int));
  Buffer host_status = Buffer::pinned("millrace::linalg::cholesky_host_status", sizeof(int));
  Buffer workspace;
  int workspace_count = 0;
  std::unique_ptr<cusolverDnContext, cusolverStatus_t (*)(cusolverDnHandle_t)> handle{nullptr, cusolverDnDestroy};
};

Cholesky::Cholesky(Stream& stream, int size) : impl_(std::make_unique<Impl>(stream, size)) {}

Cholesky::~Cholesky() = default;

bool Cholesky::factor(const double* lower, std::int64_t stride, double shift) {
  const Impl& self = *impl_;
  const Region region("millrace::linalg::cholesky", self.stream, cholesky_work(self.size));
  auto* const matrix = self.factor.as<double>();
  parallel_for("millrace::linalg::cholesky_copy", self.stream, self.size, self.size,
               ShiftedTriangle{lower, stride, shift, matrix, self.size});
  use_runtime_device();
  check_cusolver(cusolverDnDpotrf(self.handle.get(), triangle, self.size, matrix, self.size,
                                  self.workspace.as<double>(), self.workspace_count, self.status.as<int>()),
                 "factoring a matrix");
  parallel_for("millrace::linalg::cholesky_check", self.stream, self.size,
               CheckDiagonal{matrix, self.size, self.status.as<int>()});
  self.stream.copy_bytes(self.host_status.data(), self.status.data(), sizeof(int));
  self.stream.fence();
  return *self.host_status.as<int>() == 0;
}

void Cholesky::solve(double* vector) {
  const Impl& self = *impl_;
  const Region region("millrace::linalg::substitution", self.stream, substitution_work(self.size));
  use_runtime_device();
  check_cusolver(cusolverDnDpotrs(self.handle.get(), triangle, self.size, 1, self.factor.as<double>(), self.size,
                                  vector, self.size, self.status.as<int>()),
                 "solving a system");
}

}  // namespace millrace::detail
