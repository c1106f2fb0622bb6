#include "physics/atmosphere/detail/settings.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>

namespace millrace::atmosphere::detail {
namespace {

Filter read_filter(const Config& config) {
  const std::map<std::string, FilterKind> kinds{{"exponential", FilterKind::exponential},
                                                {"hyperdiffusion", FilterKind::hyperdiffusion},
                                                {"none", FilterKind::none}};
  return {kinds.at(config.text("filter.kind")), config.duration("filter.tau"), config.real("filter.order"),
          config.real("filter.cutoff")};
}

InitialState read_initial_state(const Config& config) {
  const std::map<std::string, InitialState> states{{"rest", InitialState::rest},
                                                   {"baroclinic_wave", InitialState::baroclinic_wave},
                                                   {"galewsky", InitialState::galewsky},
                                                   {"williamson2", InitialState::williamson2},
                                                   {"williamson5", InitialState::williamson5},
                                                   {"file", InitialState::file}};
  return states.at(config.text("initial.state"));
}

}  // namespace

double Filter::factor(int degree, int truncation, double dt) const {
  const double top = truncation + 1.0;
  double strength = 0;
  if (kind == FilterKind::hyperdiffusion) {
    strength = std::pow(degree * (degree + 1.0) / (top * (top + 1)), order);
  } else if (kind == FilterKind::exponential && degree / top > cutoff) {
    strength = std::pow((degree / top - cutoff) / (1 - cutoff), 2 * order);
  }
  return std::exp(-dt / tau * strength);
}

int Settings::non_negative_tracers() const {
  return static_cast<int>(std::ranges::count_if(tracers, &TracerSettings::non_negative));
}

double column_mass_unit(const Settings& settings) {
  constexpr double water_density = 1000;
  return (settings.shallow_water ? water_density : standard_pressure) / settings.planet.gravity;
}

Planet read_planet(const Config& config) {
  return {.radius = config.real("planet.radius"),
          .rotation_rate = config.real("planet.rotation_rate"),
          .gravity = config.real("planet.gravity"),
          .gas_constant = config.real("planet.gas_constant"),
          .kappa = config.real("planet.kappa"),
          .surface_pressure = config.real("planet.surface_pressure")};
}

ForcingKind read_forcing_kind(const Config& config) {
  const std::string kind = config.text("forcing.kind");
  if (kind == "none") return ForcingKind::none;
  return kind == "drag" ? ForcingKind::drag : ForcingKind::held_suarez;
}

std::vector<std::string> keys_of_forcing(ForcingKind kind) {
  if (kind == ForcingKind::none) return {};
  if (kind == ForcingKind::drag) return {"forcing.sigma_b", "forcing.k_f"};
  return {"forcing.p0",    "forcing.sigma_b", "forcing.k_f",       "forcing.k_a",          "forcing.k_s",
          "forcing.t_min", "forcing.t_max",   "forcing.delta_t_y", "forcing.delta_theta_z"};
}

std::vector<double> read_sigma_interfaces(const Config& config) {
  if (config.text("equations") == "shallow_water") return {0, 1};
  if (config.has("grid.sigma_interfaces")) return config.reals("grid.sigma_interfaces");
  const auto layers = static_cast<int>(config.integer("grid.levels"));
  std::vector<double> interfaces;
  for (int k = 0; k <= layers; ++k) interfaces.push_back(static_cast<double>(k) / layers);
  return interfaces;
}

Settings read_settings(const Config& config) {
  Settings settings{};
  settings.shallow_water = config.text("equations") == "shallow_water";
  settings.truncation = static_cast<int>(config.integer("grid.truncation"));
  settings.longitudes = static_cast<int>(config.integer("grid.longitudes"));
  settings.sigma_interfaces = read_sigma_interfaces(config);
  settings.planet = read_planet(config);
  settings.reference =
      config.reals(settings.shallow_water ? "dynamics.reference_geopotential" : "dynamics.reference_temperature");
  settings.reference.resize(settings.layers(), double{settings.reference.front()});
  settings.dt = config.duration("time.dt");
  if (config.text("dynamics.integrator") == "leapfrog") {
    settings.leapfrog =
        LeapfrogSettings{config.real("dynamics.implicit_weight"), config.real("dynamics.robert_asselin")};
  }
  settings.filter = read_filter(config);
  settings.forcing = read_forcing_kind(config);
  settings.tracers = read_tracers(config);
  settings.fix_mass = config.boolean("fixer.mass") && !settings.shallow_water;  // Its flux form loses none.
  settings.fix_energy = config.boolean("fixer.energy");
  settings.initial_state = read_initial_state(config);
  if (settings.initial_state == InitialState::file) settings.initial_file = config.path("initial.file");
  settings.initial_record = config.integer("initial.record");
  settings.orography = read_orography_settings(config);
  settings.noise = config.real("initial.noise");
  settings.seed = static_cast<std::uint64_t>(config.integer("seed"));
  return settings;
}

}  // namespace millrace::atmosphere::detail
