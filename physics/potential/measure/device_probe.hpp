#pragma once

#include "physics/potential/md/dynamics.hpp"

namespace millrace::potential::detail::md {

// The arguments must outlive what these return.

std::unique_ptr<Probe> make_probe(const Context& context, const System& system, Dynamics& dynamics);
std::unique_ptr<Correlator> make_correlator(const Context& context, const System& system, Dynamics& dynamics,
                                            const Signal& signal);

/// Where the particle would be if it had never been moved back into the cell.
MILLRACE_ALSO_IN_KERNELS inline double unwrapped(const internal::ParticleView& atoms, std::int64_t atom, int axis) {
  double position = atoms.position[3 * atom + axis];
  for (int k = 0; k < 3; ++k) position += atoms.image[3 * atom + k] * atoms.cell[3 * k + axis];
  return position;
}

}  // namespace millrace::potential::detail::md
