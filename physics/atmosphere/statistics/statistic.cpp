#include "physics/atmosphere/statistics/statistic.hpp"

#include <utility>

namespace millrace::atmosphere::detail {

Statistic zonal_mean_of(FieldInfo info, bool layered, int field) {
  info.attributes.push_back({"cell_methods", "longitude: mean time: mean"});
  return {std::move(info), Statistic::Kind::zonal, layered, field};
}

Statistic map_of(FieldInfo info, bool layered, int field) {
  info.name = "time_mean_" + info.name;
  info.attributes.push_back({"cell_methods", "time: mean"});
  return {std::move(info), Statistic::Kind::map, layered, field};
}

std::vector<Statistic> statistics_of_dynamics(bool shallow_water) {
  std::vector<Statistic> statistics;
  const auto zonal = [&](FieldInfo info) { statistics.push_back(zonal_mean_of(std::move(info), !shallow_water, -1)); };
  zonal({"u", "m s-1", "eastward wind", "eastward_wind"});
  zonal({"v", "m s-1", "northward wind", "northward_wind"});
  if (shallow_water) {
    zonal({"depth", "m", "depth of the fluid"});
    zonal({"eddy_depth_variance", "m2", "eddy variance of depth"});
  } else {
    zonal({"temperature", "K", "temperature", "air_temperature"});
    zonal({"eddy_temperature_variance", "K2", "eddy variance of temperature"});
  }
  zonal({"eddy_momentum_flux", "m2 s-2", "northward eddy flux of eastward momentum"});
  if (shallow_water) {
    zonal({"eddy_depth_flux", "m2 s-1", "northward eddy flux of depth"});
  } else {
    zonal({"eddy_heat_flux", "K m s-1", "northward eddy flux of temperature"});
  }
  zonal({"eddy_kinetic_energy", "m2 s-2", "eddy kinetic energy"});
  if (!shallow_water) {
    zonal({"mass_streamfunction", "kg s-1", "northward flow of mass above the level"});
    statistics.back().info.attributes = {{"cell_methods", "longitude: sum time: mean"}};
  }
  for (FieldInfo info : {FieldInfo{"kinetic_energy_spectrum", "m2 s-2", "kinetic energy in each degree"},
                         FieldInfo{"divergent_energy_spectrum", "m2 s-2", "divergent kinetic energy in each degree"}}) {
    info.attributes.push_back({"cell_methods", "area: mean time: mean"});
    statistics.push_back({std::move(info), Statistic::Kind::spectrum, !shallow_water, -1});
  }
  return statistics;
}

}  // namespace millrace::atmosphere::detail
