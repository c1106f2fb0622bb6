#include "core/linalg/detail/cholesky.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "core/exec/buffer.hpp"

// The last argument is the length of the flag.
// NOLINTBEGIN(readability-identifier-naming,readability-named-parameter)
extern "C" {
void dpotrf_(const char*, const int*, double*, const int*, int*, std::size_t);
void dpotrs_(const char*, const int*, const int*, const double*, const int*, double*, const int*, int*, std::size_t);
}
// NOLINTEND(readability-identifier-naming,readability-named-parameter)

namespace millrace::detail {

// LAPACK is column-major, so a row-major lower triangle is its upper one.
struct Cholesky::Impl {
  double* row(std::int64_t index) const { return factor.as<double>() + index * size; }

  Stream& stream;
  int size;
  Buffer factor = Buffer::device("millrace::linalg::cholesky_factor", sizeof(double) * size * size);
};

Cholesky::Cholesky(Stream& stream, int size) : impl_(std::make_unique<Impl>(Impl{stream, size})) {}

Cholesky::~Cholesky() = default;

bool Cholesky::factor(const double* lower, std::int64_t stride, double shift) {
  const Impl& self = *impl_;
  self.stream.fence();
  for (int row = 0; row < self.size; ++row) {
    std::copy_n(lower + row * stride, row + 1, self.row(row));
    self.row(row)[row] += shift;
  }
  int failed_row = 0;
  dpotrf_("U", &self.size, self.row(0), &self.size, &failed_row, 1);
  // OpenBLAS lets a NaN through. It always reaches the diagonal.
  bool sound = failed_row == 0;
  for (int row = 0; row < self.size; ++row) sound = sound && std::isfinite(self.row(row)[row]);
  return sound;
}

void Cholesky::solve(double* vector) {
  const Impl& self = *impl_;
  self.stream.fence();
  const int one = 1;
  int bad_argument = 0;
  dpotrs_("U", &self.size, &one, self.row(0), &self.size, vector, &self.size, &bad_argument, 1);
}

}  // namespace millrace::detail
