#pragma once

#include <functional>

#include "physics/atmosphere/detail/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// Evaluates the nonlinear terms and the forcing on the grid.
template <class Real>
class ExplicitTerms {
 public:
  ExplicitTerms(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings);

  /// Collective. Enqueues the spectra of the GridTerms of this state.
  void evaluate(const SpectralFields<Real>& state);

  const GridTerms& order() const { return terms_; }
  SpectralStack<Real> spectra() const { return transform_.outputs(); }

 private:
  Stream& stream_;
  SpectralSpace<Real> space_;
  GridInputs inputs_;
  GridTerms terms_;
  PseudoSpectral<Real> transform_;
  std::function<void(PseudoSpectral<Real>&)> apply_columns_;
};

}  // namespace millrace::atmosphere::detail
