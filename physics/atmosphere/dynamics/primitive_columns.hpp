#pragma once

#include <vector>

#include "physics/atmosphere/dynamics/column_parts.hpp"

namespace millrace::atmosphere::detail {

/// The constants of the primitive equations for dry air on sigma layers. PrimitiveSweep is their kernel.
template <class Real>
struct PrimitiveColumns {
  /// Aligned, so that a GPU loads it in few pieces.
  struct alignas(16) Layer {
    Real thickness;
    Real lower_edge;        ///< sigma there
    Real advection_factor;  ///< of the lower edge
    Real reference_jump;    ///< across the lower edge
    Real reference;
    Real alpha_lower;  ///< over thickness: weights of the outflow above each edge in omega / p
    Real alpha_upper;
    Real unused = 0;
  };

  static std::vector<Layer> layer_table(const SigmaLayers& sigma, const std::vector<double>& reference) {
    std::vector<Layer> table;
    for (int k = 0; k < sigma.count(); ++k) {
      const double jump = k + 1 < sigma.count() ? reference[k + 1] - reference[k] : 0;
      table.push_back({static_cast<Real>(sigma.thickness(k)), static_cast<Real>(sigma.interfaces()[k + 1]),
                       static_cast<Real>(sigma.advection_factor(k)), static_cast<Real>(jump),
                       static_cast<Real>(reference[k]), static_cast<Real>(sigma.alpha(k) / sigma.thickness(k)),
                       static_cast<Real>(sigma.alpha(k - 1) / sigma.thickness(k))});
    }
    return table;
  }

  const Layer* layers;
  Real twice_rotation_rate;
  Real gas_constant;
  Real kappa;
};

}  // namespace millrace::atmosphere::detail
