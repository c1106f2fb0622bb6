#include "physics/atmosphere/detail/blow_up_watch.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "core/error.hpp"
#include "core/text.hpp"
#include "physics/atmosphere/detail/stable_step.hpp"

namespace millrace::atmosphere::detail {
namespace {

// More than twice what either scheme can bear.
constexpr double hopeless_courant_number = 4;

std::string brief(double value) { return concat(std::setprecision(3), value); }

}  // namespace

std::string BlowUpWatch::fault(const Extremes& extremes, std::int64_t step) const {
  if (!std::isfinite(extremes.top_speed)) return "the wind (u, v) is no longer finite";
  if (!std::isfinite(extremes.lowest_scalar))
    return concat(settings_.shallow_water ? "depth" : "temperature", " is no longer finite");
  if (!std::isfinite(extremes.largest_log_pressure)) return "surface_pressure is no longer finite";
  // A start is judged by what becomes of it.
  if (last_sound_ && step > last_sound_->step &&
      courant_number(extremes.top_speed, settings_) > hopeless_courant_number) {
    return concat("the wind (u, v) has reached ", brief(extremes.top_speed), " m/s, a Courant number of ",
                  brief(courant_number(extremes.top_speed, settings_)));
  }
  if (!settings_.shallow_water && extremes.lowest_scalar <= 0)
    return concat("temperature has fallen to ", brief(extremes.lowest_scalar), " K");
  return {};
}

void BlowUpWatch::judge(const Extremes& extremes, const Clock& clock) {
  const std::string found = fault(extremes, clock.step);
  if (found.empty()) {
    last_sound_ = Reading{clock.step, extremes.top_speed};
    return;
  }
  if (!last_sound_)
    throw InputError(
        concat("the state at step ", clock.step, " cannot be run: ", found, "; check the initial and planet keys"));

  const double courant = courant_number(last_sound_->top_speed, settings_);
  const double usual =
      stable_step(settings_.truncation, settings_.sigma_interfaces, settings_.planet, settings_.leapfrog.has_value());
  const double suggested = round_step_down(std::min(usual, settings_.dt / 2 / std::clamp(courant / 2, 1.0, 2.0)));
  throw RunError(concat("the run blew up by step ", clock.step, " (day ", std::setprecision(6),
                        clock.time / seconds_per_day, "): ", found, ". At the last check, step ", last_sound_->step,
                        ", the top wind was ", brief(last_sound_->top_speed), " m/s and the Courant number ",
                        brief(courant), ". Try a shorter time step: time.dt=", suggested, " in place of ",
                        settings_.dt));
}

std::int64_t BlowUpWatch::steps_between_checks() const {
  constexpr double most = 24;  // A check costs a tenth of a step.
  return static_cast<std::int64_t>(std::clamp(seconds_per_day / settings_.dt, 1.0, most));
}

std::string BlowUpWatch::status() const {
  if (!last_sound_) return {};
  return concat(std::fixed, std::setprecision(0), "wind ", last_sound_->top_speed, " m/s, Courant ",
                std::setprecision(2), courant_number(last_sound_->top_speed, settings_));
}

}  // namespace millrace::atmosphere::detail
