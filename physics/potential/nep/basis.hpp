#pragma once

#include "physics/potential/nep/elementary.hpp"

namespace millrace::potential::detail {

/// The argument x of the Chebyshev polynomials and half the cutoff function f_c at one distance, with their slopes. f_c
/// and its slope are exactly zero from the cutoff on. T is a Real or a Pack of them.
template <class Real, class T>
struct RadialPoint {
  T x, x_slope, half_cutoff, half_cutoff_slope;

  KOKKOS_FORCEINLINE_FUNCTION static RadialPoint at(T r, Real inverse_cutoff) {
    constexpr auto half_pi = static_cast<Real>(1.57079632679489661923);
    const T unbounded = Real(1) - r * inverse_cutoff;
    const T remaining = unbounded < Real(0) ? T{} : unbounded;
    const T sine = small_sin<Real>(half_pi * remaining);  // f_c is its square
    return {Real(2) * remaining * remaining - Real(1), Real(-4) * inverse_cutoff * remaining, Real(0.5) * sine * sine,
            -half_pi * inverse_cutoff * sine * small_cos<Real>(half_pi * remaining)};
  }
};

/// Steps through f_k(r) = (T_k(x) + 1)/2 f_c(r) and df_k/dr, from k = 0.
template <class Real, class T>
class Basis {
 public:
  KOKKOS_FORCEINLINE_FUNCTION Basis(T r, Real inverse_cutoff) {
    const auto point = RadialPoint<Real, T>::at(r, inverse_cutoff);
    half_cutoff_ = point.half_cutoff;
    half_cutoff_slope_ = point.half_cutoff_slope;
    two_x_ = point.x + point.x;
    two_x_slope_ = point.x_slope + point.x_slope;
    // T_(-1) = T_1 starts the recurrence.
    previous_ = point.x;
    previous_slope_ = point.x_slope;
  }

  KOKKOS_FORCEINLINE_FUNCTION T value() const { return current_ * half_cutoff_ + half_cutoff_; }
  KOKKOS_FORCEINLINE_FUNCTION T slope() const {
    return current_slope_ * half_cutoff_ + (current_ * half_cutoff_slope_ + half_cutoff_slope_);
  }

  KOKKOS_FORCEINLINE_FUNCTION void advance() {
    const T next = two_x_ * current_ - previous_;
    const T next_slope = two_x_ * current_slope_ + (two_x_slope_ * current_ - previous_slope_);
    previous_ = current_;
    previous_slope_ = current_slope_;
    current_ = next;
    current_slope_ = next_slope;
  }

 private:
  T half_cutoff_, half_cutoff_slope_, two_x_, two_x_slope_, previous_, previous_slope_;
  T current_ = T{} + Real(1);
  T current_slope_{};
};

}  // namespace millrace::potential::detail
