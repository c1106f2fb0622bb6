#pragma once

#include <cstdint>
#include <memory>

#include "core/exec/stream.hpp"

namespace millrace::detail {

/// Solves symmetric positive definite systems in device memory. The result does not depend on the number of threads.
class Cholesky {
 public:
  /// Holds size^2 doubles. The stream must outlive this and stay in place.
  Cholesky(Stream& stream, int size);
  ~Cholesky();
  Cholesky(const Cholesky&) = delete;
  Cholesky& operator=(const Cholesky&) = delete;

  /// Factors A + shift I, given the row-major lower triangle of A, which is kept. Waits, and returns false if that
  /// matrix is not positive definite or not finite.
  [[nodiscard]] bool factor(const double* lower, std::int64_t stride, double shift = 0);
  /// Enqueues the replacing of a right-hand side by the solution. The latest factor() must have succeeded.
  void solve(double* vector);

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::detail
