#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "physics/atmosphere/dynamics/explicit_terms.hpp"
#include "physics/atmosphere/dynamics/primitive_sweep.hpp"
#include "physics/atmosphere/forcing/forcing_setup.hpp"

namespace millrace::atmosphere::detail {

/// Held and Suarez (1994): relaxation to a zonal equilibrium temperature, and friction near the surface.
template <class Real>
class HeldSuarez {
 public:
  static constexpr bool acts = true;
  static constexpr double operations_in_a_layer = 12;

  HeldSuarez(ForcingSetup& setup, const ForcingSettings& forcing, double kappa)
      : layers_(setup.table(layer_table(setup.sigma(), forcing, kappa))),
        kappa_(static_cast<Real>(kappa)),
        free_rate_(static_cast<Real>(forcing.kind == ForcingKind::drag ? 0 : forcing.k_a)),
        t_min_(static_cast<Real>(forcing.t_min)),
        t_max_(static_cast<Real>(forcing.t_max)),
        delta_t_y_(static_cast<Real>(forcing.delta_t_y)),
        delta_theta_z_(static_cast<Real>(forcing.delta_theta_z)) {}

  struct alignas(16) Layer {
    Real log_pressure;  ///< ln(p / p0) where the surface is at standard_pressure
    Real exner;         ///< (p / p0)^kappa, likewise
    Real friction_rate;
    Real tropical_rate;  ///< of relaxation, on top of that of the free atmosphere
  };

  /// The forcing on sigma layers, for PrimitiveSweep.
  struct InColumn {
    const Layer* layers;
    Pack<Real> warmth;  ///< of the equilibrium over the layer's `exner`, where its `log_pressure` is zero
    Pack<Real> lapse;   ///< of the same, with that `log_pressure`
    Pack<Real> cos_fourth;
    Pack<Real> free_rate;
    Real t_min;

    KOKKOS_FORCEINLINE_FUNCTION Real friction_rate(int k) const { return layers[k].friction_rate; }
    KOKKOS_FORCEINLINE_FUNCTION Pack<Real> operator()(int k, Pack<Real> temperature) const {
      const Layer layer = layers[k];
      const Pack<Real> radiative = layer.exner * (warmth - lapse * layer.log_pressure);
      const Pack<Real> rate = free_rate + layer.tropical_rate * cos_fourth;
      return rate * (internal::at_least(radiative, t_min) - temperature);
    }
  };

  KOKKOS_FORCEINLINE_FUNCTION InColumn in_column(const Columns<Real>& at, const ColumnContext<Real>& context) const {
    // Pressure is sigma times that at the surface, so one exp serves all layers.
    const Pack<Real> log_pressure = at.input(context.in.log_pressure);
    const Pack<Real> exner = internal::exp_lanes(kappa_ * log_pressure);
    const Real lapse = delta_theta_z_ * at.cos_squared;
    return {layers_,
            exner * (t_max_ - delta_t_y_ * (1 - at.cos_squared) - lapse * log_pressure),
            exner * lapse,
            Pack<Real>{} + at.cos_squared * at.cos_squared,
            Pack<Real>{} + free_rate_,
            t_min_};
  }

  /// At p, where `log_pressure` is ln(p / p0) and `exner` is (p / p0)^kappa.
  KOKKOS_FORCEINLINE_FUNCTION void relax(ColumnPack<Real>& column, int k, Pack<Real> log_pressure, Pack<Real> exner,
                                         Pack<Real> tropical_rate) const {
    const Real cos_squared = column.cos_latitude() * column.cos_latitude();
    const Pack<Real> radiative =
        exner * (t_max_ - delta_t_y_ * (1 - cos_squared) - delta_theta_z_ * cos_squared * log_pressure);
    const Pack<Real> rate = free_rate_ + tropical_rate * cos_squared * cos_squared;
    column.add_temperature(k, rate * (internal::at_least(radiative, t_min_) - column.temperature(k)));
  }
  static KOKKOS_FORCEINLINE_FUNCTION void slow(ColumnPack<Real>& column, int k, Pack<Real> rate) {
    column.add_u(k, -rate * column.u(k));
    column.add_v(k, -rate * column.v(k));
  }

 private:
  static std::vector<Layer> layer_table(const std::vector<double>& centres, const ForcingSettings& forcing,
                                        double kappa) {
    const double tropical_rate = forcing.kind == ForcingKind::drag ? 0 : forcing.k_s - forcing.k_a;
    std::vector<Layer> table;
    for (const double sigma : centres) {
      const double pressure = sigma * standard_pressure / forcing.p0;
      const double depth = std::max(0.0, (sigma - forcing.sigma_b) / (1 - forcing.sigma_b));
      table.push_back({static_cast<Real>(std::log(pressure)), static_cast<Real>(std::pow(pressure, kappa)),
                       static_cast<Real>(forcing.k_f * depth), static_cast<Real>(tropical_rate * depth)});
    }
    return table;
  }

  const Layer* layers_;
  Real kappa_;
  Real free_rate_;
  Real t_min_;
  Real t_max_;
  Real delta_t_y_;
  Real delta_theta_z_;
};

/// On levels whose sigma may differ from column to column.
template <class Real>
struct LocalHeldSuarez {
  HeldSuarez<Real> forcing;
  Real kappa;
  Real log_reference;  ///< ln(standard_pressure / p0)
  Real sigma_b;
  Real friction_rate;
  Real tropical_rate;

  KOKKOS_FORCEINLINE_FUNCTION void operator()(ColumnPack<Real>& column) const {
    for (int k = 0; k < column.layers(); ++k) {
      const Pack<Real> sigma = column.local_sigma(k);
      const Pack<Real> log_pressure = internal::log_lanes(sigma) + column.log_surface_pressure() + log_reference;
      const Pack<Real> depth = internal::at_least((sigma - sigma_b) / (1 - sigma_b), Real(0));
      forcing.relax(column, k, log_pressure, internal::exp_lanes(kappa * log_pressure), tropical_rate * depth);
      forcing.slow(column, k, friction_rate * depth);
    }
  }
};

template <class Real>
void add_held_suarez(ForcingSetup& setup, const Settings& settings, ExplicitTerms<Real>& terms) {
  const ForcingSettings& keys = settings.forcing;
  const HeldSuarez<Real> forcing(setup, keys, settings.planet.kappa);
  if (terms.primitive_columns().layers == nullptr) {
    const LocalHeldSuarez<Real> local{forcing,
                                      static_cast<Real>(settings.planet.kappa),
                                      static_cast<Real>(std::log(standard_pressure / keys.p0)),
                                      static_cast<Real>(keys.sigma_b),
                                      static_cast<Real>(keys.k_f),
                                      static_cast<Real>(keys.kind == ForcingKind::drag ? 0 : keys.k_s - keys.k_a)};
    using Body = ForcedColumns<Real, LocalHeldSuarez<Real>>;
    return terms.add(std::make_unique<ColumnPartOf<Real, Body>>("millrace::atmosphere::held_suarez", Body{local}, 0));
  }
  terms.replace_dynamics(
      std::make_unique<PrimitivePart<Real, HeldSuarez<Real>>>(terms.primitive_columns(), forcing, settings.layers()));
}

}  // namespace millrace::atmosphere::detail
