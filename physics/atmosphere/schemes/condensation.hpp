#pragma once

#include "physics/atmosphere/schemes/vapour.hpp"

namespace millrace::atmosphere::detail {

/// Vapour beyond saturation rains out, and the rain evaporates into the drier layers that it falls through.
template <class Real>
struct Condensation {
  using P = Pack<Real>;
  static constexpr double operations_in_a_layer = 30;  ///< where nothing condenses

  KOKKOS_FUNCTION void operator()(PhysicsColumn<Real>& column) const {
    using enum LayerValue;
    const Vapour<Real> vapour(column.constants());
    P rain{};
    for (int k = 0; k < column.layers(); ++k) {
      const P warmth = column.provisional(temperature, k);
      const P saturated = vapour.specific_humidity(vapour.saturation_pressure(warmth), column(pressure, k));
      const P deficit = saturated - column.provisional(humidity, k);
      if (!any_lane(deficit < Real(0) || rain > Real(0))) continue;
      const P squared = warmth * warmth;
      const P steepness = vapour.latent_temperature * saturated * (1 + (1 / vapour.epsilon - 1) * saturated);
      const P change = at_most(deficit * squared / (squared + vapour.warming * steepness), rain / column(mass, k));
      const auto acts = deficit < Real(0) || rain > Real(0);
      column(dhumidity, k) += acts ? change : Real(0);
      column(dtemperature, k) -= acts ? vapour.warming * change : Real(0);
      rain = acts ? at_least(rain - column(mass, k) * change, Real(0)) : rain;
    }
    column(ColumnValue::large_scale_rain) += rain;
  }
};

}  // namespace millrace::atmosphere::detail
