#pragma once

#include "physics/atmosphere/detail/extremes.hpp"
#include "physics/atmosphere/detail/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// Looks at a spectral state on the grid.
template <class Real>
class Diagnostics {
 public:
  /// Without `with_fields`, only extremes() may be used.
  Diagnostics(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings, bool with_fields);

  /// The places in fields() of u, v, temperature or depth (scalar), surface pressure (log_pressure) and surface
  /// geopotential.
  const GridInputs& order() const { return inputs_; }
  /// [field][row][longitude] in SI units.
  const DeviceView<Real***>& fields() const { return fields_; }

  /// Collective; enqueues.
  void fill_fields(const SpectralFields<Real>& state);
  /// Collective, over the whole globe; waits.
  Extremes extremes(const SpectralFields<Real>& state);

 private:
  Stream& stream_;
  SpectralSpace<Real> space_;
  GridInputs inputs_;
  PseudoSpectral<Real> transform_;
  DeviceView<Real*> reference_;
  Real scalar_unit_;
  DeviceView<Real***> fields_;
  DeviceView<Real***> column_extremes_;  // [quantity][pair][point]
  DeviceView<Real**> point_extremes_;
  PinnedView<Real**> host_extremes_;
};

}  // namespace millrace::atmosphere::detail
