#pragma once

#include "physics/potential/md/thermostats.hpp"

namespace millrace::potential::detail::md {

namespace shape {
/// The time integral of each axis's excess stress, the time that it covers, and how long the shape still gives way.
enum Word : std::uint8_t { impulse = 0, time_watched = 3, time_to_yield = 4 };
/// 10 mPa s in eV fs/Å³, above the viscosities of water, molten salts and liquid metals.
inline constexpr double viscosity = 1e4 / gigapascals;
/// The shape's rate is that for at least this modulus, since a soft liquid would lose its shape in one false alarm.
inline constexpr double least_modulus = 100 / gigapascals;
inline constexpr double rate = 2, duration = 4;  ///< In units of the barostat's relaxation time.
}  // namespace shape

/// The target at the end of that step.
MILLRACE_ALSO_IN_KERNELS inline double pressure_of(const Method& method, int component, std::int64_t step) {
  const double rise = method.pressure_rise[component];
  return method.pressure[component] + (rise != 0 ? method.progress(step) * rise : 0);
}

/// One step of stochastic cell rescaling, as the change of the logarithmic strain. With no thermal energy it is
/// Berendsen's barostat.
MILLRACE_ALSO_IN_KERNELS inline void rescale_cell(const Method& method, const Totals& totals, double volume,
                                                  double thermal_energy, std::int64_t step, double* change) {
  Noise noise(method.seed, NoiseOf::barostat, step);
  for (int k = 0; k < (method.straining == Straining::full ? 6 : 3); ++k) {
    const double mobility = method.dt / (3 * method.moduli[k] * method.barostat_tau);
    const double excess = (totals.motion[k] + totals.virial[k]) / volume - pressure_of(method, k, step);
    // A shear stands twice in the tensor, and so costs twice the work.
    change[k] = mobility * excess + std::sqrt((k < 3 ? 2 : 1) * thermal_energy * mobility / volume) * noise.normal();
  }
  constrain(method, change);
}

/// Adds a change of shape at constant volume, if the axes' stresses have differed for longer than a liquid's can. By
/// Green and Kubo, the square of a liquid's impulse has the mean 8 kT viscosity time / volume; a solid's grows as
/// time².
MILLRACE_ALSO_IN_KERNELS inline void relax_shape(const Method& method, const Totals& totals, double volume,
                                                 double thermal_energy, double* words, double* change) {
  double excess[6] = {}, mean[6] = {};
  for (int k = 0; k < 3; ++k) mean[k] = excess[k] = (totals.motion[k] + totals.virial[k]) / volume;
  constrain(method, mean);
  for (int k = 0; k < 3; ++k) excess[k] = method.strained[k] ? excess[k] - mean[k] : 0;
  if (words[shape::time_to_yield] > 0) {
    words[shape::time_to_yield] -= method.dt;
    const double modulus = std::fmax(method.moduli[0], shape::least_modulus);
    for (int k = 0; k < 3; ++k) change[k] += shape::rate * method.dt / (modulus * method.barostat_tau) * excess[k];
    return;
  }
  double square = 0;
  for (int k = 0; k < 3; ++k) {
    words[shape::impulse + k] += method.dt * excess[k];
    square += words[shape::impulse + k] * words[shape::impulse + k];
  }
  words[shape::time_watched] += method.dt;
  const double present = (totals.motion[0] + totals.motion[1] + totals.motion[2]) / (3 * method.atoms);
  const double hottest = std::fmax(present, thermal_energy);
  if (square * volume <= 8 * hottest * shape::viscosity * words[shape::time_watched]) return;
  for (int k = 0; k <= shape::time_watched; ++k) words[k] = 0;
  words[shape::time_to_yield] = shape::duration * method.barostat_tau;
}

/// exp(factor times a symmetric tensor) - 1, for the strain of one step.
MILLRACE_ALSO_IN_KERNELS inline void strain_of(const double* tensor, double factor, double* strain) {
  for (int k = 0; k < 3; ++k) {
    double column[3] = {};
    for (int order = 5; order >= 1; --order) {  // By Horner's rule.
      column[k] += 1;
      double next[3] = {column[0], column[1], column[2]};
      apply_strain(tensor, next);
      for (int i = 0; i < 3; ++i) column[i] = factor / order * (next[i] - column[i]);
    }
    strain[k] = column[k];
    strain[3 + k] = column[(k + 1) % 3];
  }
}

/// The sum of m v v after a strain of the velocities.
MILLRACE_ALSO_IN_KERNELS inline void strain_motion(const double* strain, double* motion) {
  double rows[3][3] = {
      {motion[0], motion[3], motion[5]}, {motion[3], motion[1], motion[4]}, {motion[5], motion[4], motion[2]}};
  for (auto& row : rows) apply_strain(strain, row);
  for (int k = 0; k < 3; ++k) {
    double column[3] = {rows[0][k], rows[1][k], rows[2][k]};
    apply_strain(strain, column);
    motion[k] = column[k];
    motion[3 + k] = column[(k + 1) % 3];
  }
}

/// What the equations of Martyna, Tuckerman, Tobias and Klein do between the forces of one step and the first kick of
/// the next. The cell's velocity is a symmetric tensor, so the cell does not rotate.
class Piston {
 public:
  MILLRACE_ALSO_IN_KERNELS Piston(const Method& method, const Totals& totals, double volume, Control& control)
      : method_(method), totals_(totals), volume_(volume), control_(control), rate_(control.memory.of_cell) {
    for (int k = 0; k < 6; ++k) motion_[k] = totals.motion[k];
  }

  /// Sets the control's tensors, and returns the thermostat's factor.
  MILLRACE_ALSO_IN_KERNELS double advance(double thermal_energy) {
    constexpr double least_energy = 1000;  // eV; with less, the cell of a hard crystal would ring within 20 steps.
    const double tau = method_.barostat_tau, dt = method_.dt;
    const double mass = (method_.atoms + 1) * std::fmax(thermal_energy * tau * tau, least_energy * dt * dt);
    brake(control_.braking[0]);
    kick(mass);
    const Heated atoms{motion_[0] + motion_[1] + motion_[2], method_.freedoms, thermal_energy};
    const double keep = thermostat_factor(method_, atoms, control_.next_step, 0, control_.reservoirs);
    for (double& component : motion_) component *= keep * keep;
    if (method_.thermostat != Thermostat::none) cool(mass, thermal_energy);
    kick(mass);
    brake(control_.braking[1]);
    strain_of(rate_, method_.dt, control_.strain);
    strain_of(rate_, method_.dt / 2, control_.bending);
    return keep;
  }

 private:
  MILLRACE_ALSO_IN_KERNELS void brake(double* strain) {
    double friction[6];
    for (int k = 0; k < 6; ++k)
      friction[k] = rate_[k] + (k < 3 ? (rate_[0] + rate_[1] + rate_[2]) / method_.freedoms : 0);
    strain_of(friction, -method_.dt / 2, strain);
    strain_motion(strain, motion_);
  }

  MILLRACE_ALSO_IN_KERNELS void kick(double mass) {
    double force[6];
    for (int k = 0; k < 6; ++k) {
      force[k] = motion_[k] + totals_.virial[k] - volume_ * pressure_of(method_, k, control_.next_step);
      if (k < 3) force[k] += (motion_[0] + motion_[1] + motion_[2]) / method_.freedoms;
    }
    constrain(method_, force);
    for (int k = 0; k < 6; ++k) rate_[k] += method_.dt / 2 * force[k] / mass;
  }

  /// By Langevin's friction and noise. A chain leaves the cell of a cold crystal far from its equilibrium fluctuations.
  MILLRACE_ALSO_IN_KERNELS void cool(double mass, double thermal_energy) {
    Noise noise(method_.seed, NoiseOf::barostat, control_.next_step);
    const double keep = std::exp(-method_.dt / method_.barostat_tau);
    double kicks[6];
    for (int k = 0; k < 6; ++k)
      kicks[k] = std::sqrt((1 - keep * keep) * thermal_energy / (k < 3 ? mass : 2 * mass)) * noise.normal();
    constrain(method_, kicks);
    for (int k = 0; k < 6; ++k) rate_[k] = keep * rate_[k] + kicks[k];
  }

  const Method& method_;
  const Totals& totals_;
  double volume_;
  Control& control_;
  double* rate_;
  double motion_[6] = {};
};

}  // namespace millrace::potential::detail::md
