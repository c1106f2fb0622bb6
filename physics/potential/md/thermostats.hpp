#pragma once

#include "physics/potential/md/method.hpp"
#include "physics/potential/md/noise.hpp"

namespace millrace::potential::detail::md {

/// Degrees of freedom that are to have the mean energy kT/2 each.
struct Heated {
  double twice_kinetic, freedoms, thermal_energy;
};

/// The factor on the velocities by which stochastic rescaling advances the kinetic energy by one step, exactly.
MILLRACE_ALSO_IN_KERNELS inline double rescaling_factor(const Heated& heated, double dt, double tau, Noise noise) {
  if (!(heated.twice_kinetic > 0)) return 1;
  const double decay = std::exp(-dt / tau);
  const double share = (1 - decay) * heated.thermal_energy / heated.twice_kinetic;
  const double along = std::sqrt(decay) + std::sqrt(share) * noise.normal();
  return std::sqrt(along * along + share * noise.chi_square(heated.freedoms - 1));
}

/// Advances a Nosé-Hoover chain with the masses f kT tau², kT tau², ..., and returns the factor on the velocities.
MILLRACE_ALSO_IN_KERNELS inline double chain_factor(const Heated& heated, double dt, double tau, double* speeds) {
  constexpr int parts = 2;
  const double part = dt / parts, hotness = heated.twice_kinetic / (heated.freedoms * heated.thermal_energy);
  double factor = 1;
  const auto half_kick = [&](int link) {
    const double below = link == 0 ? hotness * factor * factor / (tau * tau)
                                   : (link == 1 ? heated.freedoms : 1) * speeds[link - 1] * speeds[link - 1];
    const double drag = link + 1 < chain_length ? std::exp(-part / 4 * speeds[link + 1]) : 1;
    speeds[link] = (speeds[link] * drag + part / 2 * (below - 1 / (tau * tau))) * drag;
  };
  for (int i = 0; i < parts; ++i) {
    for (int link = chain_length - 1; link >= 0; --link) half_kick(link);
    factor *= std::exp(-part * speeds[0]);
    for (int link = 0; link < chain_length; ++link) half_kick(link);
  }
  return factor;
}

/// One step of the method's thermostat as a factor on the velocities. Langevin's also adds noise.
MILLRACE_ALSO_IN_KERNELS inline double thermostat_factor(const Method& method, const Heated& heated, std::int64_t step,
                                                         int bath, Reservoirs& reservoirs) {
  const double dt = method.dt, tau = method.thermostat_tau;
  switch (method.thermostat) {
    case Thermostat::rescaling:
      return rescaling_factor(heated, dt, tau, Noise(method.seed, NoiseOf::rescaling, step, bath));
    case Thermostat::langevin:
      return std::exp(-dt / tau);
    case Thermostat::berendsen:
      if (!(heated.twice_kinetic > 0)) return 1;
      return std::sqrt(1 + dt / tau * (heated.freedoms * heated.thermal_energy / heated.twice_kinetic - 1));
    case Thermostat::nose_hoover:
      return chain_factor(heated, dt, tau, reservoirs.chains[bath]);
    default:
      return 1;
  }
}

/// All but Langevin's thermostat leave a bath's momentum as it is.
MILLRACE_ALSO_IN_KERNELS inline void plan_bath(const Method& method, const Totals::Bath& sums, int index,
                                               Control& control) {
  Control::Bath& bath = control.baths[index];
  Heated heated{sums.twice_kinetic, 3 * method.bath_atoms[index] - 3, method.bath_energy(index)};
  for (const double momentum : sums.momentum) heated.twice_kinetic -= momentum * momentum / sums.mass;
  bath.keep = thermostat_factor(method, heated, control.next_step, index, control.reservoirs);
  if (method.thermostat == Thermostat::langevin) {
    bath.kick_energy = (1 - bath.keep * bath.keep) * heated.thermal_energy;
    control.reservoirs.bath_energies[index] -= sums.twice_kinetic / 2;
    return;
  }
  for (int k = 0; k < 3; ++k) bath.shift[k] = (1 - bath.keep) * sums.momentum[k] / sums.mass;
  control.reservoirs.bath_energies[index] += (1 - bath.keep * bath.keep) * heated.twice_kinetic / 2;
}

}  // namespace millrace::potential::detail::md
