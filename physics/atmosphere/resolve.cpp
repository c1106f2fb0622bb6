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
#include "physics/atmosphere/detail/stable_step.hpp"
#include "physics/atmosphere/input/initial_file.hpp"

namespace millrace::atmosphere::detail {
namespace {

bool shallow_water(const Config& config) { return config.text("equations") == "shallow_water"; }

bool held_suarez(const Config& config) { return config.text("forcing.kind") == "held_suarez"; }

bool names_a_file(const Config& config) { return config.has("initial.file") && !config.path("initial.file").empty(); }

/// A model file lends its equations and grid to the keys that are not given.
FileSettings adopt_initial_file(Config& config, const Communicator& comm) {
  if (names_a_file(config)) config.set_default("initial.state", std::string("file"));
  const bool from_file = config.has("initial.state") && config.text("initial.state") == "file";
  if (from_file && !names_a_file(config)) config.reject("initial.state", "needs initial.file");
  if (!from_file && names_a_file(config)) config.reject("initial.file", "is read only with initial.state=file");
  for (const char* key : {"initial.member", "initial.fresh_fields"}) {
    if (!from_file && config.has(key)) config.reject(key, "has no effect without initial.file");
  }
  // A restart has all of these from its checkpoint, and the file may be gone by then.
  const bool settled = config.given("equations") && config.given("grid.truncation") &&
                       config.given("grid.longitudes") &&
                       (config.given("dynamics.reference_geopotential") ||
                        (config.given("dynamics.reference_temperature") &&
                         (config.given("grid.levels") || config.given("grid.sigma_interfaces"))));
  if (!from_file || settled) return {};

  FileSettings file = inspect_initial_file(config.path("initial.file"), comm);
  if (file.equations) config.set_default("equations", *file.equations);
  if (file.truncation) config.set_default("grid.truncation", std::int64_t{*file.truncation});
  if (!file.sigma_interfaces.empty() && !shallow_water(config))
    config.set_default("grid.sigma_interfaces", file.sigma_interfaces);
  return file;
}

void resolve_initial_state(Config& config) {
  if (!config.has("initial.state"))
    config.set_default("initial.state", std::string(shallow_water(config) ? "galewsky" : "rest"));
  const std::string state = config.text("initial.state");
  if (shallow_water(config) && state == "baroclinic_wave") config.reject("initial.state", "needs equations=primitive");
  if (!shallow_water(config) && (state == "galewsky" || state.starts_with("williamson"))) {
    config.reject("initial.state", "needs equations=shallow_water");
  }
  if (shallow_water(config) && held_suarez(config)) config.reject("forcing.kind", "needs equations=primitive");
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
  } else if (!held_suarez(config) && files_layers && file.reference_temperature.size() == count) {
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
  config.set_default("time.dt",
                     stable_step(static_cast<int>(config.integer("grid.truncation")), read_sigma_interfaces(config),
                                 read_planet(config), config.text("dynamics.integrator") == "leapfrog"));
  config.set_default("time.duration", 10 * seconds_per_day);
  resolve_tracers(config);
  resolve_mesh(config, comm.size());
}

}  // namespace millrace::atmosphere::detail
