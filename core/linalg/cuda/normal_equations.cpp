#include "core/linalg/detail/normal_equations.hpp"

#include <algorithm>

#include "core/exec/parallel.hpp"
#include "core/linalg/cuda/cublas_handle.hpp"
#include "core/linalg/detail/linalg_work.hpp"
#include "core/profile/profile.hpp"

namespace millrace::detail {
namespace {

constexpr int run_rows = 4096;

/// Rows start on 128 bytes, which cuBLAS's fastest kernels want.
int padded(int parameters) { return (parameters + 16) / 16 * 16; }

}  // namespace

/// Copies rows of [J r] in double.
template <class Real>
struct WidenRows {
  MatrixRef<const Real> jacobian;
  const Real* residuals;
  double* target;
  std::int64_t stride;
  int first;
  int parameters;

  KOKKOS_FUNCTION void operator()(int row, int column) const {
    const int source = first + row;
    const std::int64_t index =
        jacobian.transposed ? column * jacobian.row_stride + source : source * jacobian.row_stride + column;
    target[row * stride + column] = column < parameters ? jacobian.data[index] : residuals[source];
  }
};

template <class Real>
struct NormalEquations<Real>::Impl {
  Impl(Stream& on, int count) : stream(on), parameters(count) {}

  void add_run() {
    if (gathered == 0) return;
    const Region region("millrace::linalg::normal_product", stream, square_work<double>(gathered, parameters + 1));
    // cuBLAS is column-major: it sees the run transposed, and our lower triangle as its upper one.
    const double one = 1;
    check_cublas(cublasDsyrk(cublas.get(), CUBLAS_FILL_MODE_UPPER, CUBLAS_OP_N, parameters + 1, gathered, &one,
                             run.template as<double>(), stride, &one, sums.template as<double>(), stride),
                 "accumulating normal equations");
    gathered = 0;
  }

  Stream& stream;
  int parameters;
  int stride = padded(parameters);
  Buffer sums = Buffer::device("millrace::linalg::normal_sums", sizeof(double) * stride * (parameters + 1));
  Buffer run = Buffer::device("millrace::linalg::normal_run", sizeof(double) * stride * run_rows);
  CublasHandle cublas{stream};
  int gathered = 0;
};

template <class Real>
NormalEquations<Real>::NormalEquations(Stream& stream, int parameters)
    : impl_(std::make_unique<Impl>(stream, parameters)) {
  clear();
}

template <class Real>
NormalEquations<Real>::~NormalEquations() = default;

template <class Real>
double NormalEquations<Real>::bytes_needed(int parameters) {
  return sizeof(double) * (parameters + 16.0) * (parameters + 1.0 + run_rows);
}

template <class Real>
void NormalEquations<Real>::clear() {
  impl_->gathered = 0;
  use_runtime_device();
  check_cuda(cudaMemsetAsync(impl_->sums.data(), 0, impl_->sums.size(), cuda_stream(impl_->stream)),
             "clearing normal equations");
}

template <class Real>
void NormalEquations<Real>::add(const MatrixRef<const Real>& jacobian, const Real* residuals, int rows) {
  Impl& self = *impl_;
  for (int first = 0; first < rows;) {
    const int count = std::min(rows - first, run_rows - self.gathered);
    double* target = self.run.template as<double>() + std::int64_t{self.gathered} * self.stride;
    parallel_for("millrace::linalg::normal_gather", self.stream, count, self.parameters + 1,
                 WidenRows<Real>{jacobian, residuals, target, self.stride, first, self.parameters});
    first += count;
    self.gathered += count;
    if (self.gathered == run_rows) self.add_run();
  }
}

template <class Real>
NormalSums NormalEquations<Real>::finish() {
  impl_->add_run();
  return {impl_->sums.template as<double>(), impl_->parameters, impl_->stride};
}

template class NormalEquations<float>;
template class NormalEquations<double>;

}  // namespace millrace::detail
