#pragma once

#include <cmath>

#include "physics/potential/nep/elementary.hpp"
#include "physics/potential/nep/model.hpp"

// The functions of one pair: of its distance, and of its direction.

namespace millrace::potential::detail {

/// A vector this long is beyond any cutoff, so that every term of its pair is exactly zero.
inline constexpr double absent_distance = 2 * NepArchitecture::longest_cutoff;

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

struct PairEnergy {
  double value;  ///< eV
  double slope;  ///< eV/Å
};

/// V(r) of a whole pair; each of its atoms gets half.
KOKKOS_INLINE_FUNCTION PairEnergy zbl_energy(const ZblPair& pair, double r) {
  if (r >= pair.outer) return {0, 0};
  PairEnergy bare{0, 0};
  for (int i = 0; i < 4; ++i) {
    const double term = pair.amplitude[i] * ::exp(-pair.decay[i] * r) / r;
    bare.value += term;
    bare.slope -= term * (pair.decay[i] + 1 / r);
  }
  if (r < pair.inner) return bare;
  const double rate = 3.14159265358979323846 / (pair.outer - pair.inner);
  const double from_middle = rate * (r - 0.5 * (pair.inner + pair.outer));
  const double fading = 0.5 * (1 - small_sin<double>(from_middle));
  return {bare.value * fading, bare.slope * fading - 0.5 * rate * small_cos<double>(from_middle) * bare.value};
}

// Real orthonormal spherical harmonics for l = 1 to L, without the Condon-Shortley sign. Those of degree l start at
// index l^2 - 1, in the order m = 0, cos 1, sin 1, cos 2, sin 2, ...

template <int L>
inline constexpr int harmonic_count = (L + 2) * L;

constexpr double compute_harmonic_norm(int l, int m) {
  double square = (m == 0 ? 1 : 2) * (2 * l + 1) / (4 * 3.14159265358979323846);
  for (int factor = l - m + 1; factor <= l + m; ++factor) square /= factor;
  double root = 1;
  for (int iteration = 0; iteration < 64; ++iteration) root = 0.5 * (root + square / root);
  return root;
}

template <int L, int M>
inline constexpr double harmonic_norm = compute_harmonic_norm(L, M);

/// The harmonics of one direction. T is a Real or a Pack of them.
template <class Real, int L, class T>
class Harmonics {
 public:
  /// Of a unit vector.
  KOKKOS_FORCEINLINE_FUNCTION Harmonics(T x, T y, T z) : x_(x), y_(y), z_(z) {
    cos_[0] = legendre_[0][0] = T{} + Real(1);
    sin_[0] = T{};
    prepare<1, 0>();
  }

  /// Fills harmonic_count<L> values.
  template <int Degree = 1, int M = 0>
  KOKKOS_FORCEINLINE_FUNCTION void values(T* y) const {
    constexpr auto norm = static_cast<Real>(harmonic_norm<Degree, M>);
    constexpr int index = Degree * Degree - 1 + 2 * M;
    const T polar = norm * legendre_[Degree][M];
    if constexpr (M == 0) {
      y[index] = polar;
    } else {
      y[index - 1] = polar * cos_[M];
      y[index] = polar * sin_[M];
    }
    if constexpr (M < Degree) {
      values<Degree, M + 1>(y);
    } else if constexpr (Degree < L) {
      values<Degree + 1, 0>(y);
    }
  }

  /// The gradient on the unit sphere of the sum of weights[i] Y_i. Divided by r, it is the gradient in space.
  KOKKOS_FORCEINLINE_FUNCTION void gradient(const T* weights, T* result) const {
    T free[3] = {};
    add_gradient<1, 0>(weights, free);
    const T along = free[0] * x_ + free[1] * y_ + free[2] * z_;
    result[0] = free[0] - along * x_;
    result[1] = free[1] - along * y_;
    result[2] = free[2] - along * z_;
  }

 private:
  template <int Degree, int M>
  KOKKOS_FORCEINLINE_FUNCTION void prepare() {
    if constexpr (M == Degree) {
      legendre_[M][M] = Real(2 * M - 1) * legendre_[M - 1][M - 1];
      cos_[M] = M == 1 ? x_ : x_ * cos_[M - 1] - y_ * sin_[M - 1];
      sin_[M] = M == 1 ? y_ : x_ * sin_[M - 1] + y_ * cos_[M - 1];
      if constexpr (Degree < L) prepare<Degree + 1, 0>();
    } else {
      legendre_[Degree][M] = Real(2 * Degree - 1) / Real(Degree - M) * legendre_[Degree - 1][M] * z_;
      if constexpr (Degree - M > 1) {
        legendre_[Degree][M] -= Real(Degree + M - 1) / Real(Degree - M) * legendre_[Degree - 2][M];
      }
      prepare<Degree, M + 1>();
    }
  }

  template <int Degree, int M>
  KOKKOS_FORCEINLINE_FUNCTION void add_gradient(const T* weights, T* sum) const {
    constexpr auto norm = static_cast<Real>(harmonic_norm<Degree, M>);
    constexpr int index = Degree * Degree - 1 + 2 * M;
    if constexpr (M == 0) {
      sum[2] += norm * legendre_[Degree][1] * weights[index];
    } else {
      const T of_cos = weights[index - 1], of_sin = weights[index];
      const T polar = Real(M) * norm * legendre_[Degree][M];
      sum[0] += polar * (M == 1 ? of_cos : of_cos * cos_[M - 1] + of_sin * sin_[M - 1]);
      sum[1] += polar * (M == 1 ? of_sin : of_sin * cos_[M - 1] - of_cos * sin_[M - 1]);
      if constexpr (M < Degree) sum[2] += norm * legendre_[Degree][M + 1] * (of_cos * cos_[M] + of_sin * sin_[M]);
    }
    if constexpr (M < Degree) {
      add_gradient<Degree, M + 1>(weights, sum);
    } else if constexpr (Degree < L) {
      add_gradient<Degree + 1, 0>(weights, sum);
    }
  }

  T x_, y_, z_;
  T cos_[L + 1], sin_[L + 1];  // The parts of (x + iy)^m.
  T legendre_[L + 1][L + 1];   // The m-th derivative of P_l at z.
};

}  // namespace millrace::potential::detail
