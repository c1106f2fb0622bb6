#pragma once

#include <cstdint>

namespace millrace::potential::detail::md {

enum class Thermostat : std::uint8_t { none, rescaling, langevin };

/// How the cell may change: not at all, by one factor, by one for each Cartesian axis, or by any strain.
/// `adaptive` is one factor, and one for each axis while the matter bears unequal stresses as only a solid can.
enum class Straining : std::uint8_t { fixed, isotropic, axes, full, adaptive };

/// What the steps of one stage do. Kernels take it by value.
struct Method {
  bool minimizes = false;
  Thermostat thermostat = Thermostat::none;
  Straining straining = Straining::fixed;
  bool strained_axes[3] = {};  ///< Those that are periodic.

  double dt = 0;                                       ///< fs; 0 in a minimisation.
  double first_temperature = 0, last_temperature = 0;  ///< K
  double pressure[3] = {};                             ///< eV/Å³
  double thermostat_tau = 0, barostat_tau = 0;         ///< fs
  double bulk_modulus = 0;                             ///< eV/Å³
  double force_tolerance = 0;                          ///< eV/Å
  double pressure_tolerance = 0;                       ///< eV/Å³

  std::uint64_t seed = 0;
  double atoms = 0;
  double freedoms = 0;                         ///< Degrees of freedom that hold kinetic energy.
  std::int64_t first_step = 0, last_step = 0;  ///< The ends of the temperature ramp.
};

}  // namespace millrace::potential::detail::md
