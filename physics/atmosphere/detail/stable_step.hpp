#pragma once

#include <optional>
#include <vector>

#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// A step in seconds that is stable for Earth-like winds.
double stable_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog);

/// The longest step up to `seconds` that divides six hours, so that output falls on round times.
double round_step_down(double seconds);

/// The longest step up to `stable` that divides all `intervals`, and the `wishes`, in their order, while they cost at
/// most four times the steps. Nothing if it would be under a tenth of both `stable` and the shortest interval.
std::optional<double> step_dividing(double stable, std::vector<double> intervals, const std::vector<double>& wishes);
bool divides(double step, double interval);

/// Radians of the smallest wave that a wind covers in one step.
double courant_number(double speed, const Settings& settings);

}  // namespace millrace::atmosphere::detail
