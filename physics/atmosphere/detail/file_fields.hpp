#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/sphere/detail/sphere_layout.hpp"
#include "physics/atmosphere/input/named_field.hpp"

// A variable of a netCDF file on this rank's part of a sphere. The reads are collective.

namespace millrace::atmosphere::detail {

inline ColumnRequest column_request(const Sphere& sphere) {
  return {.sin_latitudes = sphere.grid().sin_latitudes(),
          .longitudes = sphere.grid().longitudes(),
          .rows = sphere.rows(),
          .first_longitude = sphere.first_longitude(),
          .longitude_count = sphere.longitude_count(),
          .sigma = {}};
}

/// Without layers, one map.
inline std::vector<double> read_layers(const std::filesystem::path& file, const std::string& variable,
                                       const Sphere& sphere, const std::vector<double>& sigma,
                                       const std::vector<double>& surface_pressure) {
  ColumnRequest request = column_request(sphere);
  request.sigma = sigma;
  return read_named_field(file, variable, request, surface_pressure, sphere.layout().mesh.comm());
}

inline std::vector<double> read_map(const std::filesystem::path& file, const std::string& variable,
                                    const Sphere& sphere) {
  return read_layers(file, variable, sphere, {}, {});
}

}  // namespace millrace::atmosphere::detail
