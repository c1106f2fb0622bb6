#pragma once

#include "physics/atmosphere/schemes/physics_column.hpp"

namespace millrace::atmosphere::detail {

/// Pressures, masses and heights after Simmons and Burridge, whatever the dynamics use. It also clears what the other
/// schemes add to.
template <class Real>
struct ColumnGeometry {
  using P = Pack<Real>;
  static constexpr double operations_in_a_layer = 11;

  /// What holds in every column if the levels follow the ground.
  struct Layer {
    Real fixed_edge;  ///< the upper one, in Pa
    Real share_edge;
    Real fixed_thickness;
    Real share_thickness;
    Real log_ratio;
    Real alpha;
    Real level;  ///< its pressure over that of its lower edge
  };

  const Layer* layers;
  bool follow_ground;

  KOKKOS_FUNCTION void operator()(PhysicsColumn<Real>& column) const {
    using enum LayerValue;
    const int count = column.layers();
    const Real per_gravity = 1 / column.constants().gravity;
    const Real height_per_kelvin = column.constants().gas_constant * per_gravity;
    const P surface = column(ColumnValue::surface_pressure);
    P lower = surface;
    P below{};
    for (int k = count - 1; k >= 0; --k) {
      const Layer layer = layers[k];
      const P upper = layer.fixed_edge + layer.share_edge * surface;
      const P thickness = layer.fixed_thickness + layer.share_thickness * surface;
      P ratio = P{} + layer.log_ratio;
      P alpha = P{} + layer.alpha;
      P level = P{} + layer.level;
      if (!follow_ground && layer.log_ratio > 0) {
        ratio = internal::log1p_lanes(thickness / upper);
        alpha = 1 - ratio * upper / thickness;
        level = exp_lanes(-alpha);
      }
      const P scale_height = height_per_kelvin * column(temperature, k);
      column(edge_pressure, k + 1) = lower;
      column(edge_height, k + 1) = below;
      column(pressure, k) = level * lower;
      column(height, k) = below + alpha * scale_height;
      column(mass, k) = thickness * per_gravity;
      column(log_ratio, k) = ratio;
      below += ratio * scale_height;
      lower = upper;
    }
    column(edge_pressure, 0) = lower;
    column(edge_height, 0) = below;
    for (int k = 0; k <= count; ++k) {
      column(du, k) = column(dv, k) = column(dtemperature, k) = column(dhumidity, k) = P{};
      column(momentum_diffusivity, k) = column(heat_diffusivity, k) = P{};
    }
    for (int place = static_cast<int>(ColumnValue::convective_rain); place < column_value_count; ++place)
      column.at(place) = P{};
  }
};

}  // namespace millrace::atmosphere::detail
