#pragma once

#include <cstdint>
#include <vector>

#include "physics/potential/fit/learner.hpp"

namespace millrace::potential::detail {

struct FitOutcome {
  /// With the least validation error, or without a validation set the last.
  std::vector<double> parameters;
  std::int64_t best_step = 0;
  std::int64_t steps = 0;
  /// Without the first steps and the checks in between.
  double seconds_per_step = 0;
};

/// Steps until the plan's end, or until more steps do not help. Collective. Throws RunError if the errors overflow.
FitOutcome run_fit(const Context& context, const FitPlan& plan, Learner& learner);

}  // namespace millrace::potential::detail
