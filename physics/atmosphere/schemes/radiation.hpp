#pragma once

#include "physics/atmosphere/schemes/sunlight.hpp"

namespace millrace::atmosphere::detail {

/// Grey radiation in two streams, with the optical depths of Frierson et al. (2006) or of Byrne and O'Gorman (2013).
/// What the ground reflects goes straight to space.
template <class Real>
struct GreyRadiation {
  using P = Pack<Real>;
  static constexpr double operations_in_a_layer = 64;
  static constexpr Real per_reference_pressure = 1 / 101325.0;

  explicit GreyRadiation(const PhysicsSettings& physics)
      : sunlight(physics),
        solar_depth(physics.solar_depth),
        solar_exponent(physics.solar_exponent),
        depth_equator(physics.depth_equator),
        depth_pole(physics.depth_pole),
        linear_fraction(physics.linear_fraction),
        longwave_exponent(physics.longwave_exponent),
        byrne_a(physics.byrne_a),
        byrne_b(physics.byrne_b),
        byrne(physics.longwave == Longwave::byrne) {}

  static KOKKOS_FORCEINLINE_FUNCTION P power(P x, Real exponent) {
    if (exponent == 4) return (x * x) * (x * x);
    return x > Real(0) ? exp_lanes(exponent * log_lanes(x)) : Real(0);
  }

  KOKKOS_FUNCTION void operator()(PhysicsColumn<Real>& column) const {
    using enum LayerValue;
    constexpr LayerValue transmission = scratch_a;
    constexpr LayerValue emission = scratch_b;
    const PhysicsConstants<Real>& c = column.constants();
    const int count = column.layers();
    const P mu = column(ColumnValue::sin_latitude);
    const P whole_depth = depth_equator + (depth_pole - depth_equator) * mu * mu;
    const P dry_depth = byrne_a + Real(0.17) * log_lanes(column(ColumnValue::co2) / 360);
    const P incoming = sunlight(column);

    P down{};
    P above{};
    for (int k = 0; k <= count; ++k) {
      const P x = column(edge_pressure, k) * per_reference_pressure;
      column(sunlight_down, k) = incoming * exp_lanes(-solar_depth * power(x, solar_exponent));
      const P reached =
          byrne ? x : whole_depth * (linear_fraction * x + (1 - linear_fraction) * power(x, longwave_exponent));
      if (k > 0) {
        P depth = reached - above;
        if (byrne) depth *= at_least(dry_depth + byrne_b * column(humidity, k - 1), Real(0));
        const P passed = exp_lanes(-depth);
        column(transmission, k - 1) = passed;
        column(emission, k - 1) = c.stefan_boltzmann * power(column(temperature, k - 1), 4) * (1 - passed);
        down = down * passed + column(emission, k - 1);
      }
      column(longwave_down, k) = down;
      above = reached;
    }

    const P surface = column(ColumnValue::surface_temperature);
    P up = c.stefan_boltzmann * power(surface, 4);
    column(longwave_up, count) = up;
    column(ColumnValue::surface_heating) +=
        (1 - column(ColumnValue::albedo)) * column(sunlight_down, count) + down - up;
    column(ColumnValue::surface_feedback) += 4 * up / surface;
    const Real per_heat = c.interval / c.heat_capacity;
    for (int k = count - 1; k >= 0; --k) {
      const P leaving = up * column(transmission, k) + column(emission, k);
      const P absorbed = (up - leaving) + (column(longwave_down, k) - column(longwave_down, k + 1)) +
                         (column(sunlight_down, k) - column(sunlight_down, k + 1));
      column(dtemperature, k) += per_heat * absorbed / column(mass, k);
      column(longwave_up, k) = up = leaving;
    }
  }

  Sunlight<Real> sunlight;
  Real solar_depth;
  Real solar_exponent;
  Real depth_equator;
  Real depth_pole;
  Real linear_fraction;
  Real longwave_exponent;
  Real byrne_a;
  Real byrne_b;
  bool byrne;
};

}  // namespace millrace::atmosphere::detail
