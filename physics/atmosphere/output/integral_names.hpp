#pragma once

#include <array>
#include <string_view>

namespace millrace::atmosphere::detail {

/// Numbers that describe the whole globe at one time.
enum Integral {
  total_mass,
  total_energy,
  kinetic_energy,
  angular_momentum,
  max_wind_speed,
  courant,
  mean_surface_pressure,  ///< Last, since shallow water has none.
  integral_count
};

inline constexpr std::array<std::string_view, integral_count> integral_names{
    "total_mass",     "total_energy",   "kinetic_energy",       "angular_momentum",
    "max_wind_speed", "courant_number", "mean_surface_pressure"};

}  // namespace millrace::atmosphere::detail
