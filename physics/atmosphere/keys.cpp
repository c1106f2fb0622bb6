#include "physics/atmosphere/keys.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <initializer_list>

#include "core/text.hpp"
#include "physics/atmosphere/settings/integrator.hpp"
#include "physics/atmosphere/settings/member_plan.hpp"
#include "physics/atmosphere/settings/output_keys.hpp"
#include "physics/atmosphere/settings/step_and_mesh.hpp"
#include "physics/atmosphere/settings/step_division.hpp"
#include "physics/atmosphere/start/initial_file.hpp"
#include "physics/atmosphere/start/initial_state.hpp"
#include "physics/atmosphere/statistics/sampling.hpp"

namespace millrace::atmosphere::detail {
namespace {

bool shallow_water(const Config& config) { return config.text("equations") == "shallow_water"; }

bool held_suarez(const Config& config) { return config.text("forcing.kind") == "held_suarez"; }

bool frierson(const Config& config) { return config.text("forcing.kind") == "frierson"; }

/// Isca's settings for the test case, but for what an initial file has lent.
void adopt_test_case(Config& config, const FileSettings& file) {
  if (!frierson(config) || config.inherits() || shallow_water(config)) return;
  if (!file.lends_planet) adopt_frierson_planet(config);
  if (!config.has("planet.vapour_gas_constant")) config.set_default("planet.vapour_gas_constant", 461.5);
  if (!config.has("grid.levels") && !config.has("grid.sigma_interfaces") && !config.has("grid.hybrid_b"))
    adopt_frierson_levels(config);
  if (config.text("moisture.kind") == "none") config.set_default("moisture.kind", std::string("passive"));
  config.set_default("filter.kind", std::string("implicit"));
  config.set_default("fixer.energy", true);
  config.set_default("initial.humidity", 2e-6);
  if (config.has("initial.file")) return;
  config.set_default("time.calendar", std::string("360_day"));
  if (!config.has("initial.state") || config.text("initial.state") == "rest")
    config.set_default("initial.temperature", 264.0);
}

void resolve_moisture(Config& config) {
  const std::string kind = config.text("moisture.kind");
  if (kind == "none") {
    if (frierson(config)) config.reject("moisture.kind", "forcing.kind=frierson needs humidity");
    config.reject_if_changed("initial.humidity", "has no effect with moisture.kind=none");
    return;
  }
  if (shallow_water(config)) config.reject("moisture.kind", "needs equations=primitive");
  const auto planet = config.read<Planet>();
  config.set_default("planet.vapour_gas_constant", planet.vapour_gas_constant);
  config.set_default("planet.vapour_heat_capacity", planet.vapour_heat_capacity);
}

void resolve_schemes(Config& config) {
  const double interval = config.duration("time.dt") * (config.text("dynamics.integrator") == "leapfrog" ? 2 : 1);
  if (frierson(config)) {
    resolve_physics(config, interval);
    reject_idle_physics_keys(config);
  }
  for (const internal::KeySpec& key : config.schema().keys()) {
    if (!key.offered || frierson(config)) continue;
    for (const std::string& name : {key.name, "ensemble." + key.name}) {
      if (config.schema().find(name) != nullptr)
        config.reject_if_changed(name, "has no effect without forcing.kind=frierson");
    }
  }
  if (!config.has("nudging.file")) return config.reject_if_changed("nudging.", "has no effect without nudging.file");
  if (shallow_water(config)) config.reject("nudging.file", "needs equations=primitive");
  std::vector<std::string> fields{"u", "v", "temperature"};
  if (config.text("moisture.kind") != "none") fields.emplace_back(humidity_name);
  internal::chosen_variables(config, "nudging.variables", fields);
}

void resolve_initial_state(Config& config) {
  if (!config.has("initial.state"))
    config.set_default("initial.state", std::string(shallow_water(config) ? "galewsky" : "rest"));
  const std::string state = config.text("initial.state");
  if (shallow_water(config) && state == "baroclinic_wave") config.reject("initial.state", "needs equations=primitive");
  if (!shallow_water(config) && (state == "galewsky" || state.starts_with("williamson"))) {
    config.reject("initial.state", "needs equations=shallow_water");
  }
  if (shallow_water(config) && config.read<ForcingSettings>().kind != ForcingKind::none)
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
    for (const char* key : {"grid.hybrid_a", "grid.hybrid_b", "dynamics.reference_surface_pressure"})
      config.reject_if_changed(key, "shallow water has no hybrid levels");
    return;
  }
  if (resolve_hybrid_levels(config)) return;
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
  if (frierson(config)) {
    profile = {300};
  } else if (!held_suarez(config) && config.text("initial.state") == "baroclinic_wave") {
    profile.clear();
    for (const double sigma : layers.centres())
      profile.push_back(baroclinic_wave_mean_temperature(sigma, config.read<Planet>()));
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
  } else if (config.text("filter.kind") == "implicit") {
    filter = {FilterKind::implicit, 0.1 * seconds_per_day, 4, 0};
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
  const Calendar calendar = internal::calendar_named(name).value_or(Calendar::proleptic_gregorian);
  const std::optional<double> instant = instant_of(config.text("time.start"), calendar);
  if (!instant || !date_of(*instant, calendar))
    config.reject("time.start", "is no date of the " + name + " calendar; write it as 2021-07-15 or 2021-07-15T12:00");
}

void resolve_ensemble_keys(Config& config, const Communicator& comm) {
  resolve_member_count(config);
  const std::int64_t members = config.integer("ensemble.members");
  if (config.has("ensemble.only") && config.integer("ensemble.only") >= members)
    config.reject("ensemble.only", concat("the members are 0 to ", members - 1));
  config.set_default("ensemble.vary_seed", varied_keys(config).empty());
  const bool noisy_start = config.text("initial.state") == "rest" && config.real("initial.noise") > 0;
  // A restart has the perturbation from its checkpoint, and the initial file may be gone by then.
  if (members > 1 && config.boolean("ensemble.vary_seed") && !noisy_start && !config.given("ensemble.perturbation") &&
      !StartFile(config, 0, false, comm).pairs_members())
    config.set_default("ensemble.perturbation", 0.1);
  plan_members(config);  // Rejects listed values that their keys do not take.
}

// Keys that differ from their defaults although their method is switched off.

void reject(const Config& config, std::initializer_list<std::string> keys, const std::string& condition) {
  for (const std::string& key : keys) config.reject_if_changed(key, "has no effect " + condition);
}

std::string with(const Config& config, const std::string& key) { return "with " + key + "=" + config.text(key); }

void reject_in_start(const Config& config) {
  if (!config.has("initial.file"))
    reject(config, {"initial.record", "initial.member", "initial.fresh_fields"}, "without initial.file");
  if (config.text("initial.state") != "rest")
    reject(config, {"initial.noise", "initial.temperature"}, with(config, "initial.state"));
  if (shallow_water(config)) reject(config, {"initial.temperature"}, with(config, "equations"));
  if (!config.has("orography.file")) reject(config, {"orography."}, "without orography.file");
}

void reject_in_dynamics(const Config& config) {
  if (config.text("dynamics.integrator") != "leapfrog")
    reject(config, {"dynamics.implicit_weight", "dynamics.robert_asselin"}, with(config, "dynamics.integrator"));
  const std::vector<std::string> in_use = keys_of_forcing(config.read<ForcingSettings>().kind);
  for (const std::string& key : keys_of_forcing(ForcingKind::held_suarez)) {
    const bool follows_planet = key == "forcing.p0" && config.real(key) == config.real("planet.surface_pressure");
    if (std::ranges::count(in_use, key) != 0) continue;
    if (!follows_planet) reject(config, {key}, with(config, "forcing.kind"));
    reject(config, {"ensemble." + key}, with(config, "forcing.kind"));
  }
}

/// A file that is given as "" is switched off on purpose, as when a restart drops it.
void reject_in_files(const Config& config) {
  if (!config.given("statistics.file")) {
    reject(config, {"statistics.start", "statistics.window", "statistics.variables", "statistics.maps"},
           "without statistics.file");
    if (!config.given("statistics.series"))
      reject(config, {"statistics."}, "without statistics.file or statistics.series");
  }
  if (!config.given("output.file"))
    reject(config, {"output.pressure_levels", "output.ensemble"}, "without output.file");
}

void reject_in_ensemble(const Config& config) {
  if (config.integer("ensemble.members") > 1) return;
  const std::string alone = "without ensemble.members";
  reject(config, {"ensemble.vary_seed", "ensemble.perturbation", "statistics.ensemble"}, alone);
  for (const auto& file : internal::chosen_outputs(config)) reject(config, {file.table + ".ensemble"}, alone);
}

constexpr const char* new_run_advice =
    "start a new run from the checkpoint instead, with initial.state=file initial.file=CHECKPOINT and no --restart";

/// A file of the same name in another folder is taken to have moved.
bool changes_the_ground(const Config::Change& change) {
  const auto name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  if (change.key == "orography.file") return name(change.stored) != name(change.requested);
  return change.key.starts_with("orography.");
}

void resolve_keys(Config& config, const Communicator& comm, bool own_forcings) {
  const FileSettings file = adopt_initial_file(config, comm);
  adopt_test_case(config, file);
  resolve_initial_state(config);
  resolve_moisture(config);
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
  resolve_integrator(config, own_forcings);
  resolve_step(config, usual_step(config, own_forcings));
  config.set_default("time.duration", 10 * seconds_per_day);
  resolve_tracers(config);
  resolve_schemes(config);
  resolve_mesh(config, comm.size());
  resolve_ensemble_keys(config, comm);

  check_output_keys(config);
  reject_in_start(config);
  reject_in_dynamics(config);
  reject_in_files(config);
  reject_in_ensemble(config);
  check_statistics_keys(config);
}

}  // namespace

void AtmosphereKeys::describe(Schema& schema) {
  Settings().describe(schema);
  describe_physics_keys(schema);
  TracerSettings().describe(schema);
  describe_ensemble_keys(schema);
  StatisticsSettings().describe(schema);
  describe_output_keys(schema);
}

void AtmosphereKeys::resolve(Config& config, const Communicator& comm) { resolve_keys(config, comm, false); }

void AtmosphereKeys::resolve_with_forcings(Config& config, const Communicator& comm) {
  resolve_keys(config, comm, true);
}

std::vector<internal::OutputFile> AtmosphereKeys::further_outputs(const Config& config) {
  return statistics_files(config);
}

/// Those of the first release that have a default. The list must never change.
bool AtmosphereKeys::hashes_default(std::string_view key) {
  static constexpr std::array<std::string_view, 24> keys{
      "precision",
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
      "forcing.delta_theta_z",
  };
  return std::ranges::count(keys, key) != 0;
}

std::string AtmosphereKeys::restart_obstacle(const Config::Change& change) {
  const std::string new_run = new_run_advice;
  if (changes_the_ground(change)) return "the ground is part of the state, so " + new_run;
  if (change.key == "grid.truncation" || (change.key == "grid.levels" && change.stored != "unset"))
    return new_run + ", which takes any resolution";
  if (change.key.starts_with("grid.hybrid_")) return "the levels are part of the state, so " + new_run;
  if (change.key.ends_with(".transport") || (change.key == "moisture.kind" && change.stored == R"("none")"))
    return "it lacks the fields for that, so " + new_run;
  if (change.key == "dynamics.integrator" && change.requested == R"("leapfrog")")
    return "leapfrog needs the state of the step before, so " + new_run;
  if (change.key == chosen_step_key && change.stored == "unset") return "its steps cannot be divided, so " + new_run;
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

std::string AtmosphereKeys::restart_advice() {
  return std::string("for another grid, or further tracers or surface fields, ") + new_run_advice;
}

}  // namespace millrace::atmosphere::detail
