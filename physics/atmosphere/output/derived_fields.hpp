#pragma once

#include "physics/atmosphere/detail/spectral_space.hpp"

// Fields for output that the state implies. They use the model's own vertical sums (docs/atmosphere.md).

namespace millrace::atmosphere::detail {

template <class Real>
struct VerticalWeights {
  Real thickness;
  Real alpha;
  Real alpha_above;
  Real sigma;
};

/// Vorticity, divergence and, for the primitive equations, omega = dp/dt.
template <class Real>
class FlowFields {
 public:
  FlowFields(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings);

  /// The layers of all of them.
  int count() const { return (inputs_.log_pressure == absent ? 2 : 3) * inputs_.layers; }
  /// Collective; enqueues. The target is [field][layer][row][longitude].
  void fill(const SpectralFields<Real>& state, Real* target);

 private:
  Stream& stream_;
  SpectralSpace<Real> space_;
  GridInputs inputs_;
  PseudoSpectral<Real> transform_;
  DeviceView<VerticalWeights<Real>*> weights_;
};

template <class Real>
class GeopotentialHeight {
 public:
  GeopotentialHeight(Stream& stream, const Settings& settings);

  /// Enqueues. Fields are [layer][point].
  void fill(const Real* temperature, const Real* surface_geopotential, std::int64_t points, Real* target) const;

 private:
  Stream& stream_;
  Planet planet_;
  DeviceView<VerticalWeights<Real>*> weights_;
};

}  // namespace millrace::atmosphere::detail
