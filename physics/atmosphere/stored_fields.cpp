#include "physics/atmosphere/detail/stored_fields.hpp"

#include <cmath>
#include <numbers>

#include "physics/atmosphere/detail/field_order.hpp"
#include "physics/atmosphere/detail/sigma_layers.hpp"

namespace millrace::atmosphere::detail {
namespace {

Dimension coordinate(const char* name, std::vector<double> values, const char* units, const char* standard_name,
                     const char* long_name, const char* axis) {
  const auto size = static_cast<std::int64_t>(values.size());
  return {name,
          size,
          std::move(values),
          {{"units", units}, {"standard_name", standard_name}, {"long_name", long_name}, {"axis", axis}}};
}

}  // namespace

void StoredFields::add_dimensions(State& state) const {
  const GaussianGrid& grid = sphere_.grid();
  if (!settings_.shallow_water) {
    const SigmaLayers sigma(settings_.sigma_interfaces);
    state.add_dimension(
        {"sigma",
         sigma.count(),
         sigma.centres(),
         {{"units", "1"}, {"long_name", "pressure over surface pressure"}, {"positive", "down"}, {"axis", "Z"}}});
  }
  std::vector<double> latitudes = grid.sin_latitudes();
  for (double& latitude : latitudes) latitude = std::asin(latitude) * 180 / std::numbers::pi;
  state.add_dimension(coordinate("lat", latitudes, "degrees_north", "latitude", "Gaussian latitude", "Y"));
  std::vector<double> longitudes(grid.longitudes());
  for (int i = 0; i < grid.longitudes(); ++i) longitudes[i] = 360.0 * i / grid.longitudes();
  state.add_dimension(coordinate("lon", longitudes, "degrees_east", "longitude", "longitude", "X"));
  state.add_dimension({"harmonic", sphere_.global_harmonics()});
  state.add_dimension({"real_imaginary", 2});
}

void StoredFields::describe_file(State& state, const Config& config) const {
  add_dimensions(state);
  state.set_attribute("equations", config.text("equations"));
  state.set_attribute("truncation", config.integer("grid.truncation"));
  if (!settings_.shallow_water) state.set_attribute("sigma_interfaces", settings_.sigma_interfaces);
  state.set_attribute(settings_.shallow_water ? "reference_geopotential" : "reference_temperature",
                      settings_.reference);
  for (const std::string name : {"radius", "rotation_rate", "gravity", "gas_constant", "kappa"}) {
    state.set_attribute(name, config.real("planet." + name));
  }
  state.set_attribute("integrator", config.text("dynamics.integrator"));
  state.set_attribute("dt", settings_.dt);
  if (settings_.leapfrog) {
    state.set_attribute("implicit_weight", settings_.leapfrog->implicit_weight);
    state.set_attribute("robert_asselin", settings_.leapfrog->robert_asselin);
  }
  state.set_attribute("filter_kind", config.text("filter.kind"));
  state.set_attribute("filter_tau", settings_.filter.tau);
  state.set_attribute("filter_order", settings_.filter.order);
  state.set_attribute("filter_cutoff", settings_.filter.cutoff);
}

StoredPart StoredFields::gridded(FieldInfo info, int first, bool layered) const {
  if (layered) info.axes.push_back(Axis::whole("sigma"));
  info.axes.push_back(Axis::indexed("lat", sphere_.rows()));
  info.axes.push_back(Axis::block("lon", sphere_.first_longitude(), sphere_.longitude_count()));
  info.output = Output::every_record;
  info.checkpoint = false;
  info.diagnostic = true;
  return {std::move(info), first, layered ? settings_.layers() : 1};
}

std::vector<StoredPart> StoredFields::output() const {
  const GridInputs order = GridInputs::for_diagnostics(settings_);
  const bool layered = !settings_.shallow_water;
  std::vector<StoredPart> parts{gridded({"u", "m s-1", "eastward wind", "eastward_wind"}, order.u, layered),
                                gridded({"v", "m s-1", "northward wind", "northward_wind"}, order.v, layered)};
  if (settings_.shallow_water) {
    parts.push_back(gridded({"depth", "m", "depth of the fluid"}, order.scalar, false));
  } else {
    parts.push_back(gridded({"temperature", "K", "temperature", "air_temperature"}, order.scalar, true));
    parts.push_back(
        gridded({"surface_pressure", "Pa", "surface pressure", "surface_air_pressure"}, order.log_pressure, false));
  }
  parts.push_back(gridded({"surface_geopotential", "m2 s-2", "surface geopotential", "surface_geopotential"},
                          order.surface_geopotential, false));
  parts.back().info.output = Output::once;
  return parts;
}

}  // namespace millrace::atmosphere::detail
