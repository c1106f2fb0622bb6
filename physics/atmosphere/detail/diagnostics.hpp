#pragma once

#include "physics/atmosphere/detail/extremes.hpp"
#include "physics/atmosphere/detail/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// Looks at a spectral state on the grid.
template <class Real>
class Diagnostics {
 public:
  Diagnostics(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings);

  /// The places among the fields of u, v, temperature or depth (scalar), surface pressure (log_pressure) and surface
  /// geopotential.
  const GridInputs& order() const { return inputs_; }

  /// Collective; enqueues. The target is [field][row][longitude], in SI units.
  void fill_fields(const SpectralFields<Real>& state, Real* target);
  /// Collective; enqueues.
  void start_extremes(const SpectralFields<Real>& state);
  /// Collective; waits. Those of the state at start_extremes(), over the whole globe.
  Extremes extremes();

 private:
  Stream& stream_;
  SpectralSpace<Real> space_;
  GridInputs inputs_;
  PseudoSpectral<Real> transform_;
  DeviceView<Real*> reference_;
  Real scalar_unit_;
  DeviceView<Real***> column_extremes_;  // [quantity][pair][point]
  DeviceView<Real**> point_extremes_;
  PinnedView<Real**> host_extremes_;
};

}  // namespace millrace::atmosphere::detail
