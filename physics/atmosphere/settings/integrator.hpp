#pragma once

#include "physics/atmosphere/settings/settings.hpp"

// The time scheme and the step that suit what a run simulates. tests/benchmarks/stability.py shows the margins.

namespace millrace::atmosphere::detail {

/// Unless they are given, chooses the integrator and its weights. A program's `own_forcings` have time scales that no
/// key tells. Needs the grid, the planet and the reference state to be resolved.
void resolve_integrator(Config& config, bool own_forcings);

/// In seconds, for the integrator that has been resolved.
double usual_step(const Config& config, bool own_forcings);

}  // namespace millrace::atmosphere::detail
