#include <algorithm>
#include <array>
#include <map>

#include "physics/potential/md/keys.hpp"

namespace millrace::potential::detail::md {
namespace {

/// What a stage does.
struct Activity {
  bool moves, has_temperature, has_thermostat, has_barostat, minimizes, minimizes_cell;
};

struct MethodKey {
  const char* name;
  bool Activity::*used_if;
  const char* why;
};

constexpr const char* no_thermostat = "there is no thermostat; set ensemble to nvt or npt";
constexpr const char* no_barostat = "there is no barostat; set ensemble=npt";
constexpr const char* no_minimization = "there is no minimisation; set ensemble=minimize";
constexpr const char* no_time = "no time passes in a minimisation";
constexpr std::array method_keys{
    MethodKey{
        "temperature", &Activity::has_temperature,
        "it has no effect, since there is no thermostat and no velocities are drawn at it; set ensemble to nvt or "
        "npt, or draw the first velocities of nve with initial_temperature"},
    MethodKey{"time.dt", &Activity::moves, no_time},
    MethodKey{"thermostat.kind", &Activity::has_thermostat, no_thermostat},
    MethodKey{"thermostat.tau", &Activity::has_thermostat, no_thermostat},
    MethodKey{"barostat.kind", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.tau", &Activity::has_barostat, no_barostat},
    MethodKey{"barostat.bulk_modulus", &Activity::has_barostat, no_barostat},
    MethodKey{"minimize.cell", &Activity::minimizes, no_minimization},
    MethodKey{"minimize.force_tolerance", &Activity::minimizes, no_minimization},
    MethodKey{"minimize.pressure_tolerance", &Activity::minimizes_cell,
              "no minimisation changes the cell; see minimize.cell"}};

std::vector<Activity> activities_of(const Config& config, const std::vector<Stage>& stages, bool has_velocities) {
  std::vector<Activity> activities;
  bool at_start = true;
  for (const Stage& stage : stages) {
    const Method& method = stage.method;
    const bool thermostat = method.thermostat != Thermostat::none, strains = method.straining != Straining::fixed;
    const bool draws = !method.minimizes && !has_velocities && !(at_start && config.has("initial_temperature"));
    activities.push_back({!method.minimizes, thermostat || draws, thermostat, strains && !method.minimizes,
                          method.minimizes, method.minimizes && strains});
    has_velocities = !method.minimizes;
    at_start = at_start && method.minimizes;
  }
  return activities;
}

void reject_idle_outputs(const Config& config) {
  const auto reject = [&](std::initializer_list<const char*> keys, const char* why) {
    for (const char* key : keys) config.reject_if_changed(key, why);
  };
  if (config.paths("model").size() < 2) reject({"committee."}, "this needs several models, as in model=[a.txt,b.txt]");
  if (!config.has("output.rdf")) reject({"analysis.rdf_radius", "analysis.rdf_bins"}, "there is no output.rdf");
  if (!config.has("output.rdf") && !config.has("output.msd"))
    reject({"analysis."}, "there is no output.rdf or output.msd");
  if (!config.has("output.trajectory")) {
    reject({"output.velocities", "output.forces", "output.unwrapped"}, "there is no output.trajectory");
  }
}

}  // namespace

void reject_idle_keys(const Config& config, bool has_velocities) {
  const std::vector<Stage> stages = read_stages(config);
  const std::vector<Activity> activities = activities_of(config, stages, has_velocities);
  const auto any = [&](bool Activity::*does) { return std::ranges::any_of(activities, does); };
  std::map<std::string, std::string> values;
  for (const Config::Setting& setting : config.settings()) values[setting.key] = setting.value;
  const auto is_automatic = [&](const std::string& key) {
    return key == "barostat.kind" && config.has(key) && config.text(key) == "auto";
  };
  for (const MethodKey& key : method_keys) {
    if (!any(key.used_if) && !is_automatic(key.name)) config.reject_if_changed(key.name, key.why);
    for (std::size_t i = 0; i < stages.size(); ++i) {
      if (stages[i].name.empty() || activities[i].*key.used_if) continue;
      // A stage's default is the key outside the stages.
      const std::string own = "stages." + stages[i].name + "." + key.name;
      if (values[own] != values[key.name]) config.reject_if_changed(own, key.why);
    }
  }
  if (!any(&Activity::moves)) {
    for (const char* key :
         {"initial_temperature", "limits.longest_move", "output.every", "checkpoint.every", "analysis.start"}) {
      config.reject_if_changed(key, no_time);
    }
  }
  if (!any(&Activity::has_barostat) && !any(&Activity::minimizes_cell))
    config.reject_if_changed("fixed.", "the cell is fixed");
  reject_idle_outputs(config);
}

}  // namespace millrace::potential::detail::md
