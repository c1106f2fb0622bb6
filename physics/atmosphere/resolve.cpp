#include <algorithm>
#include <cmath>
#include <functional>
#include <string>

#include "core/sphere/gaussian_grid.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/detail/mesh_choice.hpp"
#include "physics/atmosphere/detail/named_states.hpp"
#include "physics/atmosphere/detail/settings.hpp"
#include "physics/atmosphere/detail/sigma_layers.hpp"
#include "physics/atmosphere/detail/start_defaults.hpp"
#include "physics/atmosphere/detail/step_choice.hpp"
#include "physics/atmosphere/input/calendar.hpp"

namespace millrace::atmosphere::detail {
namespace {

bool shallow_water(const Config& config) { return config.text("equations") == "shallow_water"; }

bool held_suarez(const Config& config) { return config.text("forcing.kind") == "held_suarez"; }

void resolve_initial_state(Config& config) {
  if (!config.has("initial.state"))
    config.set_default("initial.state", std::string(shallow_water(config) ? "galewsky" : "rest"));
  const std::string state = config.text("initial.state");
  if (shallow_water(config) && state == "baroclinic_wave") config.reject("initial.state", "needs equations=primitive");
  if (!shallow_water(config) && (state == "galewsky" || state.starts_with("williamson"))) {
    config.reject("initial.state", "needs equations=shallow_water");
  }
  if (shallow_water(config) && read_forcing_kind(config) != ForcingKind::none)
    config.reject("forcing.kind", "needs equations=primitive");
  if (shallow_water(config) && config.boolean("fixer.energy"))
    config.reject("fixer.energy", "needs equations=primitive");
}

void resolve_longitudes(Config& config, const FileSettings& file) {
  const auto truncation = static_cast<int>(config.integer("grid.truncation"));
  const auto fitted = [&](int count) { return GaussianGrid::fit_longitudes(std::max(count, 2 * truncation + 2)); };
  const bool files_grid =
      file.truncation == truncation && file.longitudes && *file.longitudes == fitted(*file.longitudes);
  config.set_default("grid.longitudes",
                     std::int64_t{files_grid ? *file.longitudes : GaussianGrid::quadratic_longitudes(truncation)});
  const auto longitudes = static_cast<int>(config.integer("grid.longitudes"));
  if (longitudes != fitted(longitudes)) {
    config.reject(
        "grid.longitudes",
        concat("must be at least 2 x truncation + 2, and a multiple of 8 with no prime factor above 5; the next is ",
               fitted(longitudes)));
  }
}

void resolve_layers(Config& config) {
  if (shallow_water(config)) {
    if (config.has("grid.levels") && config.integer("grid.levels") != 1)
      config.reject("grid.levels", "shallow water has one layer");
    if (config.has("grid.sigma_interfaces"))
      config.reject("grid.sigma_interfaces", "shallow water has no sigma layers");
    return;
  }
  if (!config.has("grid.sigma_interfaces")) return config.set_default("grid.levels", std::int64_t{20});
  const std::vector<double> edges = config.reals("grid.sigma_interfaces");
  if (edges.size() > SigmaLayers::max_layers + 1) {
    config.reject("grid.sigma_interfaces", concat("there can be at most ", SigmaLayers::max_layers, " layers"));
  }
  if (edges.front() != 0 || edges.back() != 1 ||
      std::adjacent_find(edges.begin(), edges.end(), std::greater_equal<>()) != edges.end()) {
    config.reject("grid.sigma_interfaces", "must start at 0 (the top), rise strictly and end at 1 (the surface)");
  }
}

void resolve_reference_geopotential(Config& config, const FileSettings& file) {
  const char* key = "dynamics.reference_geopotential";
  const std::string state = config.text("initial.state");
  const double depth = state == "williamson5" ? williamson5_height : galewsky_depth;
  const double own = state == "williamson2" ? williamson2_geopotential : config.real("planet.gravity") * depth;
  config.set_default(key, std::vector<double>{file.reference_geopotential.value_or(own)});
  if (config.reals(key).size() != 1) config.reject(key, "must be one number: shallow water has one layer");
  if (config.given("dynamics.reference_temperature")) {
    config.reject("dynamics.reference_temperature",
                  "shallow water has no temperature; see dynamics.reference_geopotential");
  }
}

void resolve_reference_temperature(Config& config, const FileSettings& file) {
  const char* key = "dynamics.reference_temperature";
  const SigmaLayers layers(read_sigma_interfaces(config));
  const auto count = static_cast<std::size_t>(layers.count());
  const auto close = [](double a, double b) { return std::abs(a - b) < 1e-6; };
  const bool files_layers = std::equal(layers.interfaces().begin(), layers.interfaces().end(),
                                       file.sigma_interfaces.begin(), file.sigma_interfaces.end(), close);
  std::vector<double> profile{288};
  if (!held_suarez(config) && config.text("initial.state") == "baroclinic_wave") {
    profile.clear();
    for (const double sigma : layers.centres())
      profile.push_back(baroclinic_wave_mean_temperature(sigma, read_planet(config)));
  } else if (!(held_suarez(config) && config.given("forcing.kind")) && files_layers &&
             file.reference_temperature.size() == count) {
    profile = file.reference_temperature;
  }
  config.set_default(key, profile);
  const std::size_t given = config.reals(key).size();
  if (given != 1 && given != count)
    config.reject(key, concat("has ", given, " values for ", count, " layers; give one, or one per layer"));
  if (config.given("dynamics.reference_geopotential"))
    config.reject("dynamics.reference_geopotential", "needs equations=shallow_water");
}

void resolve_filter(Config& config) {
  Filter filter{FilterKind::exponential, 75, 18, 0};
  if (config.text("filter.kind") == "hyperdiffusion") {
    filter = {FilterKind::hyperdiffusion, 4 * 3600 * 42 / static_cast<double>(config.integer("grid.truncation")), 2, 0};
  } else if (held_suarez(config)) {
    filter = {FilterKind::exponential, 60, 1.5, 0.8};
  }
  config.set_default("filter.tau", filter.tau);
  config.set_default("filter.order", filter.order);
  config.set_default("filter.cutoff", filter.cutoff);

  // These defaults are not the schema's, so reject_if_changed does not know them.
  const std::string kind = config.text("filter.kind");
  const auto reject_unless = [&](const char* key, bool is_default) {
    if (!is_default) config.reject_if_changed(key, "has no effect with filter.kind=" + kind);
  };
  if (kind != "exponential") reject_unless("filter.cutoff", config.real("filter.cutoff") == filter.cutoff);
  if (kind != "none") return;
  reject_unless("filter.tau", config.duration("filter.tau") == filter.tau);
  reject_unless("filter.order", config.real("filter.order") == filter.order);
}

/// The equilibrium temperature goes as (p / p0)^kappa, so it is t_max only where the surface has about p0.
void check_reference_pressure(const Config& config) {
  if (!held_suarez(config)) return;
  const double surface = config.real("planet.surface_pressure");
  const bool varied = config.has("ensemble.forcing.p0");
  const char* key = varied ? "ensemble.forcing.p0" : "forcing.p0";
  for (const double reference : varied ? config.reals(key) : std::vector{config.real(key)}) {
    if (!are_other_scales(reference, surface)) continue;
    const std::string why = concat("is far from the planet's surface pressure of ", surface,
                                   " Pa; for another planet, set planet.surface_pressure to match");
    if (!config.inherits()) config.reject(key, why);
    config.reject_if_changed(key, why);
  }
}

void check_date(const Config& config) {
  const std::string name = config.text("time.calendar");
  const Calendar calendar = calendar_named(name).value_or(Calendar::proleptic_gregorian);
  const std::optional<double> instant = instant_of(config.text("time.start"), calendar);
  if (!instant || !date_of(*instant, calendar))
    config.reject("time.start", "is no date of the " + name + " calendar; write it as 2021-07-15 or 2021-07-15T12:00");
}

}  // namespace

void resolve_keys(Config& config, const Communicator& comm) {
  const FileSettings file = adopt_initial_file(config, comm);
  resolve_initial_state(config);
  resolve_longitudes(config, file);
  resolve_layers(config);
  if (shallow_water(config)) {
    resolve_reference_geopotential(config, file);
  } else {
    resolve_reference_temperature(config, file);
  }
  resolve_filter(config);
  check_reference_pressure(config);
  check_date(config);
  if (!config.inherits()) config.set_default("fixer.mass", true);
  resolve_step(config);
  config.set_default("time.duration", 10 * seconds_per_day);
  resolve_tracers(config);
  resolve_mesh(config, comm.size());
}

}  // namespace millrace::atmosphere::detail
