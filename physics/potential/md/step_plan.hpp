#pragma once

#include "physics/potential/md/barostats.hpp"

// What one device thread decides at the start of a step: thermostats, the barostat and FIRE.

namespace millrace::potential::detail::md {

namespace fire {
inline constexpr double mass = 100;  ///< amu, of every atom; the times below suit it.
inline constexpr double first_dt = 10, shortest_dt = 1, longest_dt = 100;
inline constexpr double first_mixing = 0.1, steps_before_speeding_up = 5;
inline constexpr double longest_move = 0.1, largest_strain = 0.005;
/// In Å. Times the root of the atom count it turns a strain into a coordinate about as stiff as an atom's.
inline constexpr double cell_length = 2;
}  // namespace fire

/// The barostats that strain the cell in proportion to the excess pressure. Returns through the control.
MILLRACE_ALSO_IN_KERNELS inline void plan_rescaling(const Method& method, const Totals& totals, double volume,
                                                    double thermal_energy, Control& control) {
  const bool is_stochastic = method.barostat == Barostat::rescaling;
  double change[6] = {};
  rescale_cell(method, totals, volume, is_stochastic ? thermal_energy : 0, control.next_step, change);
  if (method.straining == Straining::adaptive) {
    relax_shape(method, totals, volume, thermal_energy, control.memory.of_cell, change);
  }
  if (method.is_tensorial()) {
    strain_of(change, 1, control.strain);
    strain_of(change, is_stochastic ? -1 : 0, control.braking[0]);
    return;
  }
  for (int k = 0; k < 3; ++k) {
    control.strain[k] = std::expm1(change[k]);
    if (is_stochastic) control.keep[k] /= 1 + control.strain[k];
  }
}

MILLRACE_ALSO_IN_KERNELS inline void plan_dynamics(const Method& method, const Totals& totals, const double* cell,
                                                   Control& control) {
  const std::int64_t step = control.next_step;
  const double thermal_energy = boltzmann * method.temperature(step);
  const bool has_barostat = method.straining != Straining::fixed;
  double keep = 1;
  if (method.has_baths) {
    for (int bath = 0; bath < 2; ++bath) plan_bath(method, totals.baths[bath], bath, control);
  } else if (has_barostat && method.barostat == Barostat::mttk) {
    keep = Piston(method, totals, volume_of(cell), control).advance(thermal_energy);
  } else {
    const Heated atoms{totals.motion[0] + totals.motion[1] + totals.motion[2], method.freedoms, thermal_energy};
    keep = thermostat_factor(method, atoms, step, 0, control.reservoirs);
  }
  if (method.thermostat == Thermostat::langevin) control.kick_energy = (1 - keep * keep) * thermal_energy;
  for (double& along : control.keep) along = keep;
  if (has_barostat && method.barostat != Barostat::mttk) {
    plan_rescaling(method, totals, volume_of(cell), thermal_energy, control);
  }
  for (int k = 0; k < 3; ++k) {
    if (method.lengthening[k] != 0) control.strain[k] = method.lengthening[k] / std::fabs(cell[4 * k]);
  }
}

/// By how much the pressure tensor, without motion, exceeds its target where the cell can give way.
MILLRACE_ALSO_IN_KERNELS inline void excess_pressure(const Method& method, const Totals& totals, double volume,
                                                     double* excess) {
  for (int k = 0; k < 6; ++k) {
    excess[k] = method.straining == Straining::fixed ? 0 : totals.virial[k] / volume - method.pressure[k];
  }
  constrain(method, excess);
}

/// FIRE turns the velocity towards the force and speeds up while it goes downhill, and stops when it goes uphill.
MILLRACE_ALSO_IN_KERNELS inline void plan_descent(const Method& method, const Totals& totals, double volume,
                                                  Control& control) {
  Memory& memory = control.memory;
  const double length = fire::cell_length * std::sqrt(method.atoms);
  double cell_force[6];
  excess_pressure(method, totals, volume, cell_force);
  double power = totals.motion[Totals::power];
  double force_squared = totals.motion[Totals::force_squared], speed_squared = totals.motion[Totals::speed_squared];
  for (int k = 0; k < 6; ++k) {
    cell_force[k] *= volume / length;
    const double copies = k < 3 ? 1 : 2;
    power += copies * cell_force[k] * memory.of_cell[k];
    force_squared += copies * cell_force[k] * cell_force[k];
    speed_squared += copies * memory.of_cell[k] * memory.of_cell[k];
  }
  double keep = 0, steer = 0;
  if (power > 0) {
    keep = 1 - memory.fire_mixing;
    steer = memory.fire_mixing * std::sqrt(speed_squared / force_squared);
    if (++memory.steps_downhill > fire::steps_before_speeding_up) {
      memory.fire_dt = std::fmin(1.1 * memory.fire_dt, fire::longest_dt);
      memory.fire_mixing *= 0.99;
    }
  } else {
    memory.fire_dt = speed_squared > 0 ? std::fmax(memory.fire_dt / 2, fire::shortest_dt) : fire::first_dt;
    memory.fire_mixing = fire::first_mixing;
    memory.steps_downhill = 0;
  }
  control.steer = steer + memory.fire_dt / (fire::mass * kinetic_unit);
  const double fastest = fire::largest_strain * length / memory.fire_dt;
  for (int k = 0; k < 6; ++k) {
    const double velocity = keep * memory.of_cell[k] + control.steer * cell_force[k];
    memory.of_cell[k] = std::fmin(std::fmax(velocity, -fastest), fastest);
    control.strain[k] = memory.fire_dt * memory.of_cell[k] / length;
    control.keep[k % 3] = keep;
  }
}

/// Fills in the control for the next step, and strains the cell.
MILLRACE_ALSO_IN_KERNELS inline void plan_step(const Method& method, const Totals& totals, double* cell,
                                               Control& control) {
  if (method.minimizes) {
    plan_descent(method, totals, volume_of(cell), control);
  } else {
    plan_dynamics(method, totals, cell, control);
  }
  ++control.next_step;
  for (int k = 0; k < 3; ++k) {
    apply_strain(control.strain, cell + 3 * k);
    control.memory.stretch[k] *= 1 + control.strain[k];
  }
}

}  // namespace millrace::potential::detail::md
