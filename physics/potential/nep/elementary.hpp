#pragma once

#include <Kokkos_Macros.hpp>

// Functions made of arithmetic alone, so that T may be a Real or a Pack of them. They are accurate to a few roundings.

namespace millrace::potential::detail {

template <int N>
inline constexpr double inverse_factorial = inverse_factorial<N - 1> / N;
template <>
inline constexpr double inverse_factorial<0> = 1;

/// 1/First! + x/(First + Step)! + x^2/(First + 2 Step)! + ..., as far as Last!.
template <class Real, int First, int Step, int Last, class T>
KOKKOS_FORCEINLINE_FUNCTION T factorial_series(T x) {
  constexpr auto coefficient = static_cast<Real>(inverse_factorial<First>);
  if constexpr (First + Step > Last) {
    return T{} + coefficient;
  } else {
    return coefficient + x * factorial_series<Real, First + Step, Step, Last>(x);
  }
}

/// For |x| <= pi/2.
template <class Real, class T>
KOKKOS_FORCEINLINE_FUNCTION T small_sin(T x) {
  return x * factorial_series<Real, 1, 2, (sizeof(Real) == 4 ? 13 : 21)>(-x * x);
}

/// For |x| <= pi/2.
template <class Real, class T>
KOKKOS_FORCEINLINE_FUNCTION T small_cos(T x) {
  return factorial_series<Real, 0, 2, (sizeof(Real) == 4 ? 12 : 22)>(-x * x);
}

template <class Real, class T>
KOKKOS_FORCEINLINE_FUNCTION T tanh_of(T x) {
#ifdef __CUDA_ARCH__
  return tanh(x);  // A GPU has an instruction for the exponential in it.
#else
  if constexpr (sizeof(Real) == 4) {
    // Lambert's continued fraction gives p/q = tanh(x/4), and the argument is doubled twice.
    const T limit = T{} + Real(10), low = x > limit ? limit : x;
    const T quarter = (low < -limit ? -limit : low) * Real(0.25), square = quarter * quarter;
    const T p = quarter * (Real(135135) + square * (Real(17325) + square * (Real(378) + square)));
    const T q = Real(135135) + square * (Real(62370) + square * (Real(3150) + square * Real(28)));
    const T p2 = (p + p) * q, q2 = p * p + q * q;
    return (p2 + p2) * q2 / (p2 * p2 + q2 * q2);
  }
  const T saturated = T{} + Real(20);
  const T magnitude = x < Real(0) ? -x : x;
  // m = expm1(-2|x|), from that of a 64th of the argument; for negative arguments doubling does not amplify errors.
  const T reduced = (magnitude > saturated ? saturated : magnitude) * Real(-1.0 / 32);
  T m = reduced * factorial_series<Real, 1, 1, 13>(reduced);
  for (int doubling = 0; doubling < 6; ++doubling) m *= m + Real(2);
  const T negative = m / (m + Real(2));
  return x < Real(0) ? negative : -negative;
#endif
}

}  // namespace millrace::potential::detail
