#pragma once

#include <cmath>

#include "core/profile/work.hpp"
#include "core/sphere/detail/sphere_layout.hpp"

namespace millrace::detail {

/// The least work of each phase of a transform on this rank, for a number of real fields.
template <class Real>
class TransformWork {
 public:
  explicit TransformWork(const SphereLayout& layout)
      : all_pairs_(layout.all_pairs()),
        longitudes_(layout.grid.longitudes()),
        own_longitudes_(static_cast<double>(layout.longitude_parts.size(layout.vertical().rank()))),
        row_coefficients_(2.0 * layout.grid.truncation() + 1) {
    for (const WavenumberRows& wavenumber : layout.wavenumbers) {
      const int parts = wavenumber.m == 0 ? 1 : 2;
      const int degrees = layout.grid.truncation() + 2 - wavenumber.m;
      harmonics_ += degrees;
      spectral_reals_ += parts * degrees;
      own_coefficients_ += parts;
    }
  }

  /// On the triangle, with one product for both hemispheres.
  Work legendre(int fields) const {
    const double numbers = harmonics_ * all_pairs_ + fields * (spectral_reals_ + 2 * all_pairs_ * own_coefficients_);
    return Work::flops<Real>(2 * spectral_reals_ * all_pairs_ * fields, numbers * sizeof(Real));
  }

  /// One complex FFT for each pair of latitudes, by the count of split radix. The customary 5 n log2(n) is more than
  /// a good FFT executes.
  Work fourier(int pairs, int fields) const {
    const double ffts = static_cast<double>(pairs) * fields;
    return Work::flops<Real>(ffts * (longitudes_ * (4 * std::log2(longitudes_) - 6) + 8),
                             ffts * 2 * (row_coefficients_ + longitudes_) * sizeof(Real));
  }

  Work columns(int pairs, int fields, double operations_of_one) const {
    const double count = 2 * pairs * own_longitudes_;
    return Work::flops<Real>(count * operations_of_one, count * fields * sizeof(Real));
  }

  /// FFTs and columns in one, where only Fourier coefficients are read and written.
  Work fused(int pairs, int fields, const Work& of_columns) const {
    return Work::flops<Real>(fourier(pairs, fields).operations + of_columns.operations,
                             2 * row_coefficients_ * pairs * fields * sizeof(Real));
  }

 private:
  double all_pairs_;
  double longitudes_;
  double own_longitudes_;
  double row_coefficients_;
  double harmonics_ = 0;
  double spectral_reals_ = 0;
  double own_coefficients_ = 0;
};

}  // namespace millrace::detail
