#pragma once

#include <vector>

#include "core/sphere/host/cells.hpp"

namespace millrace::internal {

/// FFTs with an independent field in each lane of a Pack: several times faster than FFTW on rows as short as a
/// latitude. A row is [longitude][even, odd][lane]: the two parts about the equator go through one complex FFT.
///
/// The passes next to the spectrum read and write the cells where they lie. A list of cells has an entry for each
/// wavenumber up to half the length, and the Pack's cell lies `offset` after it. Those beyond the truncation lead to
/// zeros for reading, or to a spare cell for writing.
template <class Real>
class PackedFft {
 public:
  /// The length is a multiple of 8 and has no prime factor above 5.
  PackedFft(int length, int truncation);

  /// The passes that only compute fetch this meanwhile.
  struct Ahead {
    const Real* first;
    const Real* end;
  };

  /// With exp(+i m x).
  void backward(Real* const* cells, std::ptrdiff_t offset, Real* row, Ahead ahead) const;
  /// With exp(-i m x), and twice the plain sums. It overwrites the row.
  void forward(Real* row, Real* const* cells, std::ptrdiff_t offset, Ahead ahead) const;

 private:
  /// Joins `radix` transforms of length `span` into one.
  struct Pass {
    int radix;
    int span;
    std::vector<Complex<Real>> twiddles;  // [element of the span][1..radix-1]
  };

  template <bool Forward>
  void run(const Pass& pass, Real* row, Ahead& ahead) const;
  template <bool Sparse>
  void from_cells(Real* const* cells, std::ptrdiff_t offset, Real* row) const;
  template <bool Sparse>
  void to_cells(const Real* row, Real* const* cells, std::ptrdiff_t offset) const;

  int length_;
  bool sparse_;               // whether wavenumbers from 3/8 of the length on are beyond the truncation
  std::vector<Pass> passes_;  // after the one of radix 8 that is next to the spectrum
  std::vector<int> places_;   // in the row, of each butterfly of that one
};

}  // namespace millrace::internal
