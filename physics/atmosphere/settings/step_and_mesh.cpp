#include "physics/atmosphere/settings/step_and_mesh.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>

#include "core/results/output_file.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/settings/step_division.hpp"

namespace millrace::atmosphere::detail {
namespace {

constexpr int six_hours = 21600;

/// Thin layers limit the step through vertical advection, which is strongest in mid-column, and a high top reaches
/// the fast winds of the stratosphere.
double layer_factor(const std::vector<double>& interfaces) {
  constexpr double layers_at_full_step = 36;
  constexpr double high_top = 0.01;
  double factor = interfaces[1] < high_top ? 0.6 : 1;
  for (std::size_t k = 1; k + 1 < interfaces.size(); ++k) {
    const double spacing = (interfaces[k + 1] - interfaces[k - 1]) / 2;
    factor = std::min(factor, layers_at_full_step * spacing / (4 * interfaces[k] * (1 - interfaces[k])));
  }
  return factor;
}

bool divides(double step, double interval) {
  const double steps = interval / step;
  return steps > 0.5 && std::abs(steps - std::round(steps)) <= 1e-13 * steps;
}

/// Whole seconds are preferred, unless they cost twice as many steps.
std::optional<double> common_step(double longest, const std::vector<double>& intervals) {
  const auto fits = [&](double step) {
    return std::ranges::all_of(intervals, [&](double interval) { return divides(step, interval); });
  };
  if (fits(longest)) return longest;
  constexpr int most_tries = 1000000;
  const double shortest = std::ranges::min(intervals);
  const double fewest = std::ceil(shortest / longest);
  std::optional<double> found;
  for (int tried = 0; tried < most_tries && fewest + tried <= 10 * fewest; ++tried) {
    const double step = shortest / (fewest + tried);
    if (found && step <= *found / 2) break;
    if (!fits(step)) continue;
    if (step == std::floor(step)) return step;
    if (!found) found = step;
  }
  return found;
}

/// The longest step up to `stable` that divides all `intervals`, and the `wishes`, in their order, while they cost at
/// most four times the steps. Nothing if it would be under a tenth of both `stable` and the shortest interval.
std::optional<double> step_dividing(double stable, std::vector<double> intervals, const std::vector<double>& wishes) {
  std::optional<double> step = common_step(stable, intervals);
  if (!step) return step;
  const auto try_also = [&](double interval, double shortest) {
    intervals.push_back(interval);
    const std::optional<double> shorter = common_step(stable, intervals);
    if (shorter && *shorter >= shortest) {
      step = shorter;
    } else {
      intervals.pop_back();
    }
  };
  const double needed = *step;
  for (const double wish : wishes) {
    if (wish > 0) try_also(wish, needed / 4);
  }
  try_also(six_hours, 0.75 * step.value_or(0));  // For output that a restart may add.
  return step;
}

/// For months, the longest time that divides them all: a day, or less from a start within one. A start at an
/// odd time is not worth short steps, so its records come a little late.
double whole_interval(const Config& config, const std::string& key) {
  if (config.months(key) == 0) return config.duration(key);
  const double within_day = internal::read_dates(config).value_or(RunDates{}).fraction_of_day(0) * seconds_per_day;
  const auto common = static_cast<double>(std::gcd(std::lround(within_day), std::lround(seconds_per_day)));
  return common >= 1800 ? common : seconds_per_day;
}

std::vector<std::string> interval_keys(const Config& config) {
  std::vector<std::string> keys;
  for (const auto& file : internal::chosen_outputs(config)) {
    if (config.has(file.table + ".every")) keys.push_back(file.table + ".every");
  }
  if (config.has("statistics.file") || config.has("statistics.series")) keys.emplace_back("statistics.every");
  return keys;
}

/// The other times at which something happens.
std::vector<double> wished_times(const Config& config) {
  std::vector<std::string> keys{"statistics.window", "statistics.start"};
  for (const std::string& name : config.tables("tracers")) {
    for (const char* key : {".source.start", ".source.stop"}) keys.push_back(concat("tracers.", name, key));
  }
  keys.insert(keys.end(), {"time.duration", "checkpoint.every"});
  std::vector<double> times;
  for (const std::string& key : keys) {
    if (config.given(key)) times.push_back(whole_interval(config, key));
  }
  return times;
}

/// A restart keeps its step, so it cannot choose one for a new interval.
void check_new_intervals(const Config& config) {
  const double step = config.duration("time.dt");
  for (const std::string& key : interval_keys(config)) {
    if (divides(step, whole_interval(config, key))) continue;
    config.reject_if_changed(key, concat("is not a whole number of the run's steps of ", step,
                                         " s; give one that is, or another time.dt with restart.allow_changes=true"));
  }
}

/// The longest step with a Courant number of 1 at that speed, in which the Coriolis force turns a wind by that angle.
double step_within(double speed, double inertial_turn, int truncation, const Planet& planet) {
  const double seconds = std::min(3600.0, planet.radius / (speed * truncation));
  return planet.rotation_rate != 0 ? std::min(seconds, inertial_turn / std::abs(2 * planet.rotation_rate)) : seconds;
}

}  // namespace

double stable_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog) {
  // A Courant number of 1 at 120 m/s gives the customary 1200 s at T42.
  const double seconds = step_within(120, 0.4, truncation, planet);
  return round_step_down(seconds * layer_factor(sigma_interfaces) * (leapfrog ? 0.5 : 1));
}

double long_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog) {
  // With the default filters, safe_wind() is then 100 to 110 m/s, which the Earth's troposphere seldom exceeds.
  const double seconds =
      leapfrog ? step_within(104, 0.4, truncation, planet) : step_within(60, 0.55, truncation, planet);
  return round_step_down(seconds * layer_factor(sigma_interfaces));
}

double round_step_down(double seconds) {
  if (seconds < 1) return std::exp2(std::floor(std::log2(seconds)));
  int step = static_cast<int>(std::min<double>(seconds, six_hours));
  while (six_hours % step != 0) --step;
  return step;
}

double courant_number(double speed, const Settings& settings) {
  return speed * settings.dt * std::sqrt(settings.truncation * (settings.truncation + 1.0)) / settings.planet.radius;
}

void resolve_step(Config& config, double stable) {
  if (config.inherits()) check_new_intervals(config);
  if (config.given("time.dt")) return;
  std::vector<double> intervals;
  std::string others;
  for (const std::string& key : interval_keys(config)) {
    intervals.push_back(whole_interval(config, key));
    if (!step_dividing(stable, intervals, {}))
      config.reject(key, concat("no useful step divides both this and ", others, "; change one, or give time.dt"));
    others += (others.empty() ? "" : ", ") + key;
  }
  config.set_default("time.dt", step_dividing(stable, intervals, wished_times(config)).value_or(stable));
  if (!config.inherits()) config.set_default(chosen_step_key, config.duration("time.dt"));
}

std::vector<MeshShape> possible_meshes(int ranks, int latitude_pairs, int layers) {
  std::vector<MeshShape> meshes;
  for (int vertical = 1; vertical <= std::min(ranks, layers); ++vertical) {
    if (ranks % vertical == 0) meshes.push_back({ranks / vertical, vertical});
  }
  const auto has_idle_ranks = [&](const MeshShape& mesh) { return mesh.horizontal > latitude_pairs; };
  if (!std::all_of(meshes.begin(), meshes.end(), has_idle_ranks)) std::erase_if(meshes, has_idle_ranks);

  // The busiest rank sets the pace. Splitting layers more than doubles the data that travels, and does not shrink the
  // Legendre tables.
  const auto cost = [&](const MeshShape& mesh) {
    const int most_pairs = (latitude_pairs + mesh.horizontal - 1) / mesh.horizontal;
    return most_pairs * (mesh.vertical > 1 ? 2.0 : 1.0) / mesh.vertical;
  };
  std::stable_sort(meshes.begin(), meshes.end(),
                   [&](const MeshShape& a, const MeshShape& b) { return cost(a) < cost(b); });
  return meshes;
}

void resolve_mesh(Config& config, int ranks) {
  const auto pairs = static_cast<int>(config.integer("grid.longitudes") / 4);
  const int layers = static_cast<int>(read_sigma_interfaces(config).size()) - 1;
  const std::vector<MeshShape> meshes = possible_meshes(ranks, pairs, layers);
  const auto as_list = [](const MeshShape& mesh) { return std::vector<std::int64_t>{mesh.horizontal, mesh.vertical}; };
  config.set_default("parallel.mesh", as_list(meshes.front()));

  std::string listed;
  for (const MeshShape& mesh : meshes) {
    if (as_list(mesh) == config.integers("parallel.mesh")) return;
    listed += concat(listed.empty() ? "" : ", ", '[', mesh.horizontal, ',', mesh.vertical, ']');
  }
  config.reject("parallel.mesh", concat("[horizontal, vertical] must multiply to the number of ranks (", ranks,
                                        "), with at most one horizontal rank per pair of latitudes (", pairs,
                                        ") and one vertical rank per layer (", layers, "); possible meshes: ", listed));
}

MeshShape read_mesh(const Config& config) {
  const std::vector<std::int64_t> extents = config.integers("parallel.mesh");
  return {static_cast<int>(extents.at(0)), static_cast<int>(extents.at(1))};
}

}  // namespace millrace::atmosphere::detail
