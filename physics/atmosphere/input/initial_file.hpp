#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/comm/communicator.hpp"
#include "physics/atmosphere/input/regrid.hpp"

namespace millrace::atmosphere::detail {

/// What a model file says of itself. Reanalysis has only members.
struct FileSettings {
  std::optional<std::string> equations;  ///< "primitive" or "shallow_water"
  std::optional<int> truncation;
  std::optional<int> longitudes;
  std::vector<double> sigma_interfaces;
  std::vector<double> reference_temperature;
  std::optional<double> reference_geopotential;
  bool checkpoint = false;
  std::vector<int> members;  ///< Their numbers, ascending. A plain run is member 0.
  std::string fields;        ///< The names of its fields or variables, each between line feeds.

  [[nodiscard]] bool has_field(const std::string& name) const {
    return fields.find('\n' + name + '\n') != std::string::npos;
  }
};

/// The model's grid and this rank's part of it. Longitude i lies at 360 i / longitudes degrees east.
struct ColumnRequest {
  std::vector<double> sin_latitudes;  ///< All Gauss nodes, south to north.
  int longitudes = 0;
  std::vector<int> rows;  ///< This rank's latitude indices; may be empty.
  int first_longitude = 0;
  int longitude_count = 0;
  std::vector<double> sigma;  ///< Layer centres, top first. Ignored for shallow water, which has one layer.
  bool shallow_water = false;
  double gas_constant = 0;
  double gravity = 0;
  std::int64_t record = 0;  ///< From 0; a negative one counts from the end.
  int member = 0;
};

LatLonGrid model_grid(const ColumnRequest& request);
/// Collective. This rank's part of the map on the model's grid that `make` gives on rank 0.
std::vector<double> share_out(const std::function<std::vector<double>()>& make, const ColumnRequest& request,
                              const Communicator& comm);

/// Grid-point values in SI units, indexed [layer][row][longitude] or [row][longitude], rows in the request's order.
struct InitialColumns {
  std::vector<double> u;
  std::vector<double> v;
  std::vector<double> scalar;                ///< Temperature, or the depth of shallow water.
  std::vector<double> surface_pressure;      ///< Empty for shallow water.
  std::vector<double> surface_geopotential;  ///< Zeros if the file has no orography.
};

// Both calls are collective. Only rank 0 opens the file, and a fault in it is the same InputError on every rank.

FileSettings inspect_initial_file(const std::filesystem::path& path, const Communicator& comm);

/// One time of a netCDF file on the model's grid and layers. No rank holds more of the globe than a few levels.
InitialColumns read_initial_columns(const std::filesystem::path& path, const ColumnRequest& request,
                                    const Communicator& comm);

}  // namespace millrace::atmosphere::detail
