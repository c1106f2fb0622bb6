#include "core/linalg/conjugate_gradient.hpp"

#include <cmath>
#include <stdexcept>
#include <utility>

#include "core/error.hpp"
#include "core/exec/region.hpp"
#include "core/text.hpp"

namespace millrace {
namespace {

/// Enqueues target = a first + b second. A factor of 0 does not pass on what is not finite.
template <class Real>
void combine(Stream& stream, const DeviceView<Real*>& target, double a, const DeviceView<Real*>& first, double b,
             const DeviceView<Real*>& second) {
  Real* const z = target.data();
  const Real *const x = first.data(), *const y = second.data();
  parallel_for(
      "millrace::sparse::combine", stream, target.size(), KOKKOS_LAMBDA(std::int64_t i) {
        const double left = x[i], right = y[i];
        z[i] = static_cast<Real>((a == 0 ? 0 : a * left) + (b == 0 ? 0 : b * right));
      });
}

/// Enqueues the step of an iteration in one pass: x += a direction, and residual -= b product.
template <class Real>
void advance(Stream& stream, const DeviceView<Real*>& x, double a, const DeviceView<Real*>& direction,
             const DeviceView<Real*>& residual, double b, const DeviceView<Real*>& product) {
  Real *const solution = x.data(), *const rest = residual.data();
  const Real *const p = direction.data(), *const q = product.data();
  parallel_for(
      "millrace::sparse::advance", stream, x.size(), KOKKOS_LAMBDA(std::int64_t i) {
        solution[i] = static_cast<Real>(solution[i] + a * p[i]);
        rest[i] = static_cast<Real>(rest[i] - b * q[i]);
      });
}

/// Enqueues correction = a correction + b change, and adds that to the sum or, if it `starts`, sets the sum to it.
template <class Real>
void correct(Stream& stream, const DeviceView<Real*>& sum, bool starts, const DeviceView<Real*>& correction, double a,
             double b, const DeviceView<Real*>& change) {
  Real *const z = sum.data(), *const d = correction.data();
  const Real* const r = change.data();
  parallel_for(
      "millrace::sparse::correct", stream, sum.size(), KOKKOS_LAMBDA(std::int64_t i) {
        d[i] = static_cast<Real>((starts ? 0 : a * d[i]) + b * r[i]);
        z[i] = starts ? d[i] : z[i] + d[i];
      });
}

/// Of a with b and with itself. Kokkos Kernels' dot would wait for each, and sum in the vectors' precision.
template <class Real>
std::pair<double, double> dot_products(Stream& stream, Reduction& dots, const DeviceView<Real*>& a,
                                       const DeviceView<Real*>& b) {
  const Real *const x = a.data(), *const y = b.data();
  dots.start(
      "millrace::sparse::dot", stream, a.size(), KOKKOS_LAMBDA(std::int64_t i) {
        const double value = x[i];
        return Kokkos::Array<double, 2>{value * y[i], value * value};
      });
  const std::span<const double> results = dots.results(stream);
  return {results[0], results[1]};
}

template <class Real>
std::pair<double, double> squares(Stream& stream, Reduction& dots, const DeviceView<Real*>& a,
                                  const DeviceView<Real*>& b) {
  const Real *const x = a.data(), *const y = b.data();
  dots.start(
      "millrace::sparse::squares", stream, a.size(), KOKKOS_LAMBDA(std::int64_t i) {
        const double first = x[i], second = y[i];
        return Kokkos::Array<double, 2>{first * first, second * second};
      });
  const std::span<const double> results = dots.results(stream);
  return {results[0], results[1]};
}

template <class Real>
double largest_magnitude(Stream& stream, Reduction& largest, const DeviceView<Real*>& vector) {
  const Real* const x = vector.data();
  largest.start(
      "millrace::sparse::largest", stream, vector.size(),
      KOKKOS_LAMBDA(std::int64_t i) { return x[i] < 0 ? -x[i] : x[i]; });
  return largest.result(stream);
}

}  // namespace

template <class Real>
ConjugateGradient<Real>::ConjugateGradient(SparseMatrix<Real>& matrix, SolverOptions<Real> options)
    : matrix_(matrix),
      options_(std::move(options)),
      dots_(matrix.comm(), ReduceOp::sum, 2),
      largest_(matrix.comm(), ReduceOp::max) {
  if (!std::isfinite(matrix.scaled_radius()))
    throw RunError("conjugate gradients need a matrix whose diagonal is positive");
  for (Vector* vector : {&residual_, &preconditioned_, &direction_, &product_}) {
    *vector = zeros<Real*>("millrace::sparse::work", matrix.own_rows());
  }
  for (Vector* vector : {&correction_, &scaled_}) {
    *vector = zeros<Real*>("millrace::sparse::work", options_.degree > 0 ? matrix.own_rows() : 0);
  }
}

/// Chebyshev's iteration from zero, for the upper part of the spectrum. It damps the rest too, so it is positive
/// definite.
template <class Real>
void ConjugateGradient<Real>::precondition(Stream& stream) {
  if (options_.preconditioner) return options_.preconditioner(stream, preconditioned_, residual_);
  matrix_.divide_by_diagonal(stream, preconditioned_, residual_);
  if (options_.degree <= 0) return;
  const double largest = 1.01 * matrix_.scaled_radius(), least = largest / (4 * std::pow(options_.degree + 1, 2));
  const double centre = (largest + least) / 2, half_width = (largest - least) / 2;
  correct(stream, preconditioned_, true, correction_, 0, 1 / centre, preconditioned_);
  double ratio = half_width / centre;
  for (int degree = 0; degree < options_.degree; ++degree) {
    matrix_.multiply(stream, product_, preconditioned_);
    combine(stream, product_, 1, residual_, -1, product_);
    matrix_.divide_by_diagonal(stream, scaled_, product_);
    const double next = 1 / (2 * centre / half_width - ratio);
    correct(stream, preconditioned_, false, correction_, std::exchange(ratio, next) * next, 2 * next / half_width,
            scaled_);
  }
}

template <class Real>
Solution ConjugateGradient<Real>::solve(Stream& stream, const Vector& x, const Vector& b) {
  const Region region("millrace::sparse::solve", stream);
  if (b.size() != x.size()) throw std::invalid_argument("the solution and the right-hand side differ in size");
  const double largest = largest_magnitude(stream, largest_, b);
  if (!(largest > 0) && !std::isnan(largest)) {
    combine(stream, x, 0, b, 0, b);
    return {};
  }
  // The iteration works on numbers near 1, or those of a field that has died away would underflow.
  const double unit = std::isfinite(largest) ? std::ldexp(1.0, std::max(std::ilogb(largest), -1000)) : 1;
  combine(stream, direction_, 1 / unit, b, 0, b);
  combine(stream, preconditioned_, 1 / unit, x, 0, x);
  matrix_.multiply(stream, product_, preconditioned_);
  combine(stream, residual_, 1, direction_, -1, product_);
  const auto [scale, of_guess] = squares(stream, dots_, direction_, residual_);
  if (!(of_guess <= 1e6 * scale)) {  // The guess would only cost digits.
    combine(stream, x, 0, b, 0, b);
    combine(stream, residual_, 1, direction_, 0, direction_);
  }
  double before = 0;
  for (Solution solution;; ++solution.iterations) {
    precondition(stream);
    const auto [weighted, square] = dot_products(stream, dots_, residual_, preconditioned_);
    solution.residual = std::sqrt(square / scale);
    if (solution.residual <= options_.tolerance) return solution;
    const auto fail = [&](const char* why) {
      throw CollectiveError(concat("conjugate gradients stop at a residual of ", solution.residual, " after ",
                                   solution.iterations, " iterations: ", why));
    };
    if (!std::isfinite(solution.residual)) fail("a vector is not finite");
    if (solution.iterations >= options_.most_iterations) fail("that is the limit");
    combine(stream, direction_, 1, preconditioned_, solution.iterations == 0 ? 0 : weighted / before, direction_);
    matrix_.multiply(stream, product_, direction_);
    const double curvature = dot_products(stream, dots_, direction_, product_).first;
    if (!(curvature > 0 && weighted > 0)) fail("the matrix or its preconditioner is not positive definite");
    advance(stream, x, unit * weighted / curvature, direction_, residual_, weighted / curvature, product_);
    before = weighted;
  }
}

template class ConjugateGradient<float>;
template class ConjugateGradient<double>;

}  // namespace millrace
