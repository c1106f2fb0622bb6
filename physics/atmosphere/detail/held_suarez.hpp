#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "physics/atmosphere/detail/sigma_layers.hpp"
#include "physics/atmosphere/detail/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// Held and Suarez (1994): relaxation to a zonal equilibrium temperature, and friction near the surface.
template <class Real>
struct HeldSuarez {
  struct Layer {
    Real log_pressure;  ///< ln(p / p0) where the surface is at standard_pressure
    Real exner;         ///< (p / p0)^kappa, likewise
    Real friction_rate;
    Real tropical_rate;  ///< of relaxation, on top of that of the free atmosphere
  };

  /// What all layers of a column share. Pressure is sigma times that at the surface, so one exp serves them all.
  struct Column {
    Pack<Real> log_pressure;
    Pack<Real> exner;
    Pack<Real> surface_temperature;
    Real stability;
    Real cos_fourth;
  };

  static std::vector<Layer> layer_table(const SigmaLayers& sigma, const HeldSuarezSettings& settings, double kappa) {
    std::vector<Layer> table;
    for (const double centre : sigma.centres()) {
      const double pressure = centre * standard_pressure / settings.p0;
      const double depth = std::max(0.0, (centre - settings.sigma_b) / (1 - settings.sigma_b));
      table.push_back({static_cast<Real>(std::log(pressure)), static_cast<Real>(std::pow(pressure, kappa)),
                       static_cast<Real>(settings.k_f * depth),
                       static_cast<Real>((settings.k_s - settings.k_a) * depth)});
    }
    return table;
  }

  KOKKOS_FORCEINLINE_FUNCTION Column column(const Columns<Real>& at, Pack<Real> log_pressure) const {
    const Pack<Real> mu = at.sin_latitude();
    return {log_pressure, millrace::detail::exp_pack<Real>(kappa * log_pressure), t_max - delta_t_y * mu * mu,
            delta_theta_z * at.cos_squared, at.cos_squared * at.cos_squared};
  }

  /// In K/s.
  KOKKOS_FORCEINLINE_FUNCTION Pack<Real> heating(const Column& column, int k, Pack<Real> temperature) const {
    const Layer& layer = layers[k];
    const Pack<Real> radiative =
        layer.exner * column.exner *
        (column.surface_temperature - column.stability * (layer.log_pressure + column.log_pressure));
    const Pack<Real> equilibrium = radiative > t_min ? radiative : t_min;
    return (free_rate + layer.tropical_rate * column.cos_fourth) * (equilibrium - temperature);
  }

  const Layer* layers;
  Real kappa;
  Real free_rate;
  Real t_min;
  Real t_max;
  Real delta_t_y;
  Real delta_theta_z;
};

}  // namespace millrace::atmosphere::detail
