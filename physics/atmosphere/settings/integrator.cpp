#include "physics/atmosphere/settings/integrator.hpp"

#include <algorithm>
#include <functional>
#include <string>

#include "physics/atmosphere/settings/step_and_mesh.hpp"

namespace millrace::atmosphere::detail {
namespace {

bool leapfrog(const Config& config) { return config.text("dynamics.integrator") == "leapfrog"; }

bool shallow_water(const Config& config) { return config.text("equations") == "shallow_water"; }

/// Over mountains such levels leave gravity waves to the explicit terms, and leapfrog amplifies them.
bool has_flat_levels(const Config& config) {
  return config.has("grid.hybrid_a") && !LevelPressures{config.reals("grid.hybrid_a"), {}}.follow_ground();
}

/// Over the members of an ensemble.
double largest(const Config& config, const std::string& key) {
  return config.has("ensemble." + key) ? std::ranges::max(config.reals("ensemble." + key)) : config.real(key);
}

/// In 1/s, of the tracers.
double fastest_decay(const Config& config) {
  double rate = 0;
  for (const std::string& name : config.tables("tracers")) {
    const std::string key = "tracers." + name + ".decay_time";
    if (config.has(key)) rate = std::max(rate, 1 / config.duration(key));
  }
  return rate;
}

/// In 1/s, of all explicit terms.
double fastest_damping(const Config& config) {
  double rate = fastest_decay(config);
  for (const std::string& key : keys_of_forcing(config.read<ForcingSettings>().kind)) {
    if (key.starts_with("forcing.k_")) rate = std::max(rate, largest(config, key));
  }
  return rate;
}

bool may_have_monotone_tracers(const Config& config) {
  const auto monotone = [&](const std::string& key) { return config.has(key) && config.text(key) == "monotone"; };
  return config.text("moisture.kind") != "none" || monotone("moisture.transport") ||
         std::ranges::any_of(config.tables("tracers"),
                             [&](const std::string& name) { return monotone("tracers." + name + ".transport"); });
}

/// Leapfrog's long steps are stable only about an isothermal reference that is not much colder than the air.
bool bears_long_leaps(const Config& config) {
  if (config.text("forcing.kind") != "held_suarez" || has_flat_levels(config)) return false;
  const std::vector<double> reference = config.reals("dynamics.reference_temperature");
  double warmest = std::max(largest(config, "forcing.t_max"), largest(config, "forcing.t_min"));
  if (config.has("initial.temperature")) warmest = std::max(warmest, config.real("initial.temperature"));
  return std::ranges::adjacent_find(reference, std::not_equal_to<>()) == reference.end() &&
         warmest <= 1.25 * reference.front();
}

double step_by(double (*rule)(int, const std::vector<double>&, const Planet&, bool), const Config& config, bool leaps) {
  return rule(static_cast<int>(config.integer("grid.truncation")), read_sigma_interfaces(config), config.read<Planet>(),
              leaps);
}

/// Leapfrog costs a third of a SIL3 step and gives the same climate, but is only of first order, as a forecast or a
/// decaying tracer would show. A step that the user gives is taken to be meant for SIL3, which bears a longer one.
bool prefers_leapfrog(const Config& config, bool own_forcings) {
  if (config.text("forcing.kind") == "frierson") return !has_flat_levels(config);
  return !own_forcings && !config.given("time.dt") && bears_long_leaps(config) && fastest_decay(config) == 0 &&
         fastest_damping(config) * step_by(long_step, config, true) <= config.real("dynamics.robert_asselin");
}

}  // namespace

void resolve_integrator(Config& config, bool own_forcings) {
  if (config.inherits()) return;
  if (prefers_leapfrog(config, own_forcings)) config.set_default("dynamics.integrator", std::string("leapfrog"));
  if (!leapfrog(config)) return;
  if (config.text("forcing.kind") == "frierson") config.set_default("dynamics.robert_asselin", 0.03);
  if (has_flat_levels(config) && (config.has("orography.file") || config.has("initial.file")))
    config.set_default("dynamics.implicit_weight", 0.6);
}

double usual_step(const Config& config, bool own_forcings) {
  const bool leaps = leapfrog(config);
  const double cautious = step_by(stable_step, config, leaps);
  // The moist climate depends on the step, and the test case has Isca's.
  if (config.text("forcing.kind") == "frierson")
    return leaps ? round_step_down(std::min(1.2 * cautious, 1800.0)) : cautious;
  // Shallow water's gravity waves are part of its result, and long steps slow them.
  if (own_forcings || shallow_water(config)) return cautious;
  // A monotone tracer moves at most one layer in a step, which is less than SIL3 bears.
  if (leaps ? !bears_long_leaps(config) : may_have_monotone_tracers(config)) return cautious;
  const double step = step_by(long_step, config, leaps);
  const double most_damping = leaps ? config.real("dynamics.robert_asselin") : 1;
  const double rate = fastest_damping(config);
  return rate * step <= most_damping ? step : std::max(cautious, round_step_down(most_damping / rate));
}

}  // namespace millrace::atmosphere::detail
