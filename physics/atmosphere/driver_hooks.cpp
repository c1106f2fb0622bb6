#include "physics/atmosphere/detail/driver_hooks.hpp"

#include <algorithm>
#include <array>

#include "physics/atmosphere/statistics/sampling.hpp"

namespace millrace::atmosphere::detail {
namespace {

/// Those of the first release that have a default. The list must never change.
bool hashes_default(std::string_view key) {
  static constexpr std::array<std::string_view, 24> keys{"precision",
                                                         "seed",
                                                         "equations",
                                                         "grid.truncation",
                                                         "planet.radius",
                                                         "planet.rotation_rate",
                                                         "planet.gravity",
                                                         "planet.gas_constant",
                                                         "planet.kappa",
                                                         "initial.noise",
                                                         "dynamics.integrator",
                                                         "dynamics.implicit_weight",
                                                         "dynamics.robert_asselin",
                                                         "filter.kind",
                                                         "forcing.kind",
                                                         "forcing.p0",
                                                         "forcing.sigma_b",
                                                         "forcing.k_f",
                                                         "forcing.k_a",
                                                         "forcing.k_s",
                                                         "forcing.t_min",
                                                         "forcing.t_max",
                                                         "forcing.delta_t_y",
                                                         "forcing.delta_theta_z"};
  return std::ranges::count(keys, key) != 0;
}

/// A file of the same name in another folder is taken to have moved.
bool changes_the_ground(const Config::Change& change) {
  const auto name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  if (change.key == "orography.file") return name(change.stored) != name(change.requested);
  return change.key.starts_with("orography.");
}

std::string restart_obstacle(const Config::Change& change) {
  const std::string new_run = new_run_advice;
  if (changes_the_ground(change)) return "the ground is part of the state, so " + new_run;
  if (change.key == "grid.truncation" || (change.key == "grid.levels" && change.stored != "unset"))
    return new_run + ", which takes any resolution";
  if (change.key == "dynamics.integrator" && change.requested == R"("leapfrog")")
    return "leapfrog needs the state of the step before, so " + new_run;
  if (change.key == "ensemble.members" && std::stoi(change.requested) > std::stoi(change.stored))
    return "it has no state for the new members, so " + new_run;
  if (change.key.starts_with("tracers.") && change.key.ends_with(".non_negative") && change.requested == "true")
    return "it has no grid values for that tracer, so " + new_run;
  if (change.key == "time.start" || change.key == "time.calendar")
    return "its records are dated already, so " + new_run;
  if (change.key == "planet.surface_pressure") return "the air's mass is part of the state";
  if (change.key == "equations") return "their states have nothing in common";
  return {};
}

}  // namespace

millrace::detail::ModuleHooks driver_hooks() { return {statistics_files, hashes_default, restart_obstacle}; }

}  // namespace millrace::atmosphere::detail
