#include <algorithm>

#include "physics/potential/md/stage.hpp"

// Where a run stands among its stages.

namespace millrace::potential::detail::md {
namespace {

constexpr auto never = static_cast<std::int64_t>(internal::max_steps);

/// Of a length that began at the given step and time.
std::int64_t end_of(const Length& length, std::int64_t first_step, double first_time, const Place& place) {
  if (length.steps) return first_step + *length.steps;
  if (!length.duration) return never;
  const double end = first_time + *length.duration;
  if (place.timeline.dt > 0) return place.timeline.step_reaching(end);
  return place.step > 0 && place.time() >= end ? place.step : never;  // No time passes in a minimisation.
}

}  // namespace

Place Course::entering(std::int64_t stage, Place place) const {
  place.stage = stage;
  place.stage_first_step = place.step;
  place.stage_first_time = place.time();
  place.timeline = place.timeline.with_dt_from(place.step, stage_at(place).method.dt);
  place.converged = false;
  return place;
}

Place Course::start() const {
  const Place first = entering(0, {});
  return end_of_stage(first) == 0 && end_of_run(first) > 0 ? next_stage(first) : first;
}

Place Course::next_stage(Place place) const {
  do {
    place = entering(place.stage + 1, place);
  } while (end_of_stage(place) == place.step);
  return place;
}

std::int64_t Course::end_of_ramp(const Place& place) const {
  const Length& length = stage_at(place).length;
  return length.is_set() ? end_of(length, place.stage_first_step, place.stage_first_time, place)
                         : end_of(whole_, 0, 0, place);
}

std::int64_t Course::end_of_stage(const Place& place) const {
  return place.converged ? place.step : std::max(std::min(end_of_ramp(place), end_of(whole_, 0, 0, place)), place.step);
}

std::int64_t Course::end_of_run(Place place) const {
  while (true) {
    const std::int64_t limit = end_of(whole_, 0, 0, place);
    const bool last = place.stage + 1 == std::ssize(stages_);
    if (last && !place.converged) return std::min(limit, end_of_ramp(place));
    place.step = end_of_stage(place);
    if (last || place.step >= limit) return std::min(limit, place.step);
    place = entering(place.stage + 1, place);
  }
}

}  // namespace millrace::potential::detail::md
