#include "physics/atmosphere/settings/step_division.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace millrace::atmosphere::detail {

double safe_wind(const Settings& settings, double step) {
  const double nu = settings.robert_asselin;
  const double largest_turn = settings.leapfrog ? std::sqrt((1 - nu) / (1 + nu)) : std::numbers::sqrt3;
  // Waves that the filter damps faster than a slight excess of wind amplifies them set no limit.
  int degree = settings.truncation;
  while (4 * degree > 3 * settings.truncation &&
         settings.filter.factor(degree, settings.truncation, step, settings.leapfrog) < 0.8)
    --degree;
  return 0.9 * largest_turn * settings.planet.radius / (step * std::sqrt(degree * (degree + 1.0)));
}

StepDivision::StepDivision(const Settings& settings, bool divisible) : step_(settings.dt), divisible_(divisible) {
  for (int parts = 1; parts <= most_parts; ++parts) safe_winds_.at(parts - 1) = safe_wind(settings, step_ / parts);
}

int StepDivision::parts_for(double speed) const {
  int parts = 1;
  while (parts < most_parts && speed > safe_winds_.at(parts - 1)) ++parts;
  return parts;
}

bool StepDivision::suit(double top_speed) {
  if (!divisible_) return false;
  // A rising wind may rise as much again before the next look.
  const double expected = top_speed + (last_speed_ < 0 ? 0 : std::max(top_speed - last_speed_, 0.0));
  last_speed_ = top_speed;
  // Parts are joined only well below their limit, so that they do not change at every look.
  parts_ = std::clamp(parts_, parts_for(expected), parts_for(1.05 * expected));
  return parts_ > std::exchange(most_so_far_, std::max(most_so_far_, parts_));
}

void StepDivision::resume(const Stored& stored) {
  if (!divisible_) return;
  parts_ = static_cast<int>(std::lround(std::clamp<double>(step_ / stored[0], 1, most_parts)));
  last_speed_ = stored[1];
}

}  // namespace millrace::atmosphere::detail
