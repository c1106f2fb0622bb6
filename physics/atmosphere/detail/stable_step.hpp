#pragma once

#include <vector>

#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// A step in seconds that is stable for Earth-like winds.
double stable_step(int truncation, const std::vector<double>& sigma_interfaces, const Planet& planet, bool leapfrog);

/// The longest step up to `seconds` that divides six hours, so that output falls on round times.
double round_step_down(double seconds);

/// Radians of the smallest wave that a wind covers in one step.
double courant_number(double speed, const Settings& settings);

}  // namespace millrace::atmosphere::detail
