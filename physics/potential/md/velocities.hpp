#pragma once

#include <cstdint>
#include <vector>

#include "core/particles/detail/particles.hpp"
#include "physics/potential/md/method.hpp"

namespace millrace::potential::detail::md {

/// Of three numbers for each atom, with the masses as weights.
millrace::detail::Vector3 weighted_mean(const millrace::detail::Particles& particles,
                                        const std::vector<double>& values);

/// Removes the momentum, and where no direction is periodic the angular momentum. A single atom keeps its own.
void stop_drift(millrace::detail::Particles& particles);

/// Draws Maxwell's distribution, stops the drift, and scales to exactly that temperature.
void draw_velocities(millrace::detail::Particles& particles, double temperature, const Method& method,
                     std::int64_t step);

}  // namespace millrace::potential::detail::md
