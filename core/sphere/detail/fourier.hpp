#pragma once

#include <cstdint>

#include "core/exec/detail/pack.hpp"

// Two real rows, the south and north of a pair, go through one complex FFT as its real and imaginary parts.

namespace millrace::detail {

/// A Fourier coefficient of a pair, as the parts that are even and odd about the equator.
template <class T>
struct EvenOdd {
  Complex<T> even;
  Complex<T> odd;
};

/// Elements m and (length - m) of the complex spectrum.
template <class T>
struct MirroredModes {
  Complex<T> plus;
  Complex<T> minus;
};

template <class T>
KOKKOS_FORCEINLINE_FUNCTION MirroredModes<T> merge_hemispheres(const EvenOdd<T>& parts) {
  const Complex<T> south = parts.even - parts.odd;
  const Complex<T> north = parts.even + parts.odd;
  return {{south.re - north.im, north.re + south.im}, {south.re + north.im, north.re - south.im}};
}

/// Element 0, where imaginary parts have no meaning.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION Complex<T> merge_zonal_means(const EvenOdd<T>& parts) {
  return {parts.even.re - parts.odd.re, parts.even.re + parts.odd.re};
}

template <class T, class Real>
KOKKOS_FORCEINLINE_FUNCTION EvenOdd<T> split_hemispheres(const MirroredModes<T>& modes, Real weight) {
  const Complex<T> south{modes.plus.re + modes.minus.re, modes.plus.im - modes.minus.im};
  const Complex<T> north{modes.plus.im + modes.minus.im, modes.minus.re - modes.plus.re};
  return {(north + south) * weight, (north - south) * weight};
}

/// Where one wavenumber's coefficients lie for this rank's pairs: in the Legendre buffer or in a peer's message.
template <class Real>
struct FourierPlace {
  Real* first_pair;
  std::int64_t pair_stride;
};

/// The Fourier coefficients of one direction. Those of a pair and wavenumber form a slot,
/// [parity, `parity_stride` apart][real, imaginary][lane].
template <class Real>
struct FourierBuffers {
  Real* legendre_side = nullptr;  ///< slots as [all pairs][this rank's wavenumbers]
  std::int64_t legendre_pair_stride = 0;
  const FourierPlace<Real>* row_side = nullptr;  ///< for each m, in device memory
  int lanes = 0;
  int parity_stride = 0;

  KOKKOS_FORCEINLINE_FUNCTION Real* slot(int m, int pair) const {
    return row_side[m].first_pair + pair * row_side[m].pair_stride;
  }
};

}  // namespace millrace::detail
