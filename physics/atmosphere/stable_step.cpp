#include "physics/atmosphere/detail/stable_step.hpp"

#include <algorithm>
#include <cmath>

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

}  // namespace

bool divides(double step, double interval) {
  const double steps = interval / step;
  return steps > 0.5 && std::abs(steps - std::round(steps)) <= 1e-13 * steps;
}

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

double stable_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog) {
  // A Courant number of 1 at this speed gives the customary 1200 s at T42; SIL3 is stable up to 1.7, less rotation.
  constexpr double design_speed = 120;
  constexpr double largest_inertial_turn = 0.4;
  double seconds = std::min(3600.0, planet.radius / (design_speed * truncation));
  if (planet.rotation_rate != 0)
    seconds = std::min(seconds, largest_inertial_turn / std::abs(2 * planet.rotation_rate));
  return round_step_down(seconds * layer_factor(sigma_interfaces) * (leapfrog ? 0.5 : 1));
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

}  // namespace millrace::atmosphere::detail
