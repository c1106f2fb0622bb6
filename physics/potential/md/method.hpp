#pragma once

#include <cmath>
#include <cstdint>

#include "core/random.hpp"

namespace millrace::potential::detail::md {

// Molecular dynamics works in Å, fs, amu and eV. The values are those of CODATA 2018.

/// eV/K
inline constexpr double boltzmann = 8.617333262e-5;
/// One amu Å²/fs², in eV.
inline constexpr double kinetic_unit = 103.64269652680505;
/// One eV/Å³, in GPa.
inline constexpr double gigapascals = 160.2176634;
/// One amu/Å³, in g/cm³.
inline constexpr double grams_per_cubic_centimetre = 1.6605390666;
/// One eV, in kJ/mol.
inline constexpr double kilojoules_per_mole = 96.48533212;

enum class Thermostat : std::uint8_t { none, rescaling, langevin, berendsen, nose_hoover };
enum class Barostat : std::uint8_t { rescaling, berendsen, mttk };

/// How the cell may change: not at all, by one factor, by one for each Cartesian axis, or by any strain.
/// `adaptive` is one factor, and one for each axis while the matter bears unequal stresses as only a solid can.
enum class Straining : std::uint8_t { fixed, isotropic, axes, full, adaptive };

/// What the steps of one stage do. Kernels take it by value. Tensors are xx, yy, zz, xy, yz, zx.
struct Method {
  bool minimizes = false;
  Thermostat thermostat = Thermostat::none;
  Barostat barostat = Barostat::rescaling;
  Straining straining = Straining::fixed;
  bool strained[6] = {true, true, true, true, true, true};  ///< The components that the pressure decides.
  bool has_baths = false;                                   ///< The thermostat acts on a source and a sink alone.

  double dt = 0;                                       ///< fs; 0 in a minimisation and in a static stage.
  double first_temperature = 0, last_temperature = 0;  ///< K
  double pressure[6] = {}, pressure_rise[6] = {};      ///< eV/Å³
  double thermostat_tau = 0, barostat_tau = 0;         ///< fs
  double moduli[6] = {};                               ///< eV/Å³
  double force_tolerance = 0;                          ///< eV/Å
  double pressure_tolerance = 0;                       ///< eV/Å³
  double lengthening[3] = {};                          ///< Of the cell along each axis, in Å a step.
  double towing[3] = {};                               ///< The velocity of the towed atoms, in Å/fs.
  double bath_difference = 0;                          ///< K that the source is warmer, and the sink colder.

  std::uint64_t seed = 0;
  double atoms = 0;
  double freedoms = 0;  ///< Degrees of freedom that hold kinetic energy.
  double bath_atoms[2] = {};
  std::int64_t first_step = 0, last_step = 0;  ///< The ends of the ramps.

  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool passes_time() const { return dt > 0; }
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool deforms() const {
    return lengthening[0] != 0 || lengthening[1] != 0 || lengthening[2] != 0;
  }
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS double strained_axes() const {
    return (strained[0] ? 1 : 0) + (strained[1] ? 1 : 0) + (strained[2] ? 1 : 0);
  }
  /// Whether a step of dynamics needs all of Control's tensors.
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS bool is_tensorial() const {
    return straining == Straining::full || (straining != Straining::fixed && barostat == Barostat::mttk);
  }
  /// How far the ramps have got at the end of that step.
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS double progress(std::int64_t step) const {
    return static_cast<double>(step + 1 - first_step) / static_cast<double>(last_step - first_step);
  }
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS double temperature(std::int64_t step) const {
    return first_temperature + progress(step) * (last_temperature - first_temperature);
  }
  /// Bath 0 is the source.
  [[nodiscard]] MILLRACE_ALSO_IN_KERNELS double bath_energy(int bath) const {
    return boltzmann * (first_temperature + (bath == 0 ? bath_difference : -bath_difference));
  }
};

/// The potential heat current along x and along y, each by motion in the plane and out of it, and along z.
inline constexpr int heat_parts = 5;

/// Adds those of an atom with this virial, row by row, and velocity.
MILLRACE_ALSO_IN_KERNELS inline void add_heat_parts(const double* w, const double* v, double* parts) {
  parts[0] += w[0] * v[0] + w[1] * v[1];
  parts[1] += w[2] * v[2];
  parts[2] += w[3] * v[0] + w[4] * v[1];
  parts[3] += w[5] * v[2];
  parts[4] += w[6] * v[0] + w[7] * v[1] + w[8] * v[2];
}

/// Sums over all atoms at the end of a step.
struct Totals {
  /// The first `count` numbers are always summed, and the further ones with baths or a driving force.
  static constexpr int of_motion = 6, count = 13, further = 10 + heat_parts;
  /// What a minimisation keeps in `motion`: F·v, F·F, v·v and the number of atoms whose force is above the tolerance.
  enum Descent : std::uint8_t { power, force_squared, speed_squared, unrelaxed };

  struct Bath {
    double mass, momentum[3];  ///< In eV fs²/Å² and eV fs/Å.
    double twice_kinetic;      ///< Under Langevin's thermostat, what its next step adds to that.
  };

  double motion[of_motion];  ///< The sum of m v v in eV, whose trace is twice the kinetic energy.
  double energy;
  double virial[6];
  Bath baths[2]{};
  double heat[heat_parts]{};
};

/// What one step hands to the next, besides atoms and cell. Checkpoints hold it, and Reservoirs.
struct Memory {
  double stretch[3] = {1, 1, 1};  ///< Of each axis since the run's start.
  double fire_dt = 0, fire_mixing = 0, steps_downhill = 0;
  /// Zeros at the start of a stage. FIRE and MTTK keep the cell's velocity here, and the adaptive barostat its
  /// shape::Word.
  double of_cell[6] = {};
};

inline constexpr int chain_length = 4;

/// Zeros at the start of a stage.
struct Reservoirs {
  double chains[2][chain_length] = {};  ///< In 1/fs: of all atoms or the source, and of the sink.
  double bath_energies[2] = {};         ///< eV that each bath has taken from the atoms.
  double heat[heat_parts] = {};         ///< Under a driving force, the sum over the steps.
};

/// A step starts with v = keep v + steer F, and later sets x += strain x.
struct Control {
  struct Bath {
    double keep = 1, kick_energy = 0;
    double shift[3] = {};  ///< Added to the velocities.
  };

  std::int64_t next_step = 0;
  Memory memory;
  Reservoirs reservoirs{};
  double keep[3] = {1, 1, 1};
  double steer = 0;
  double strain[6] = {};
  double kick_energy = 0;  ///< Langevin: (1 - keep²) kT.
  Bath baths[2]{};
  /// If the method is tensorial: strains of the velocities before all else, and of their way in the step.
  double braking[2][6] = {}, bending[6] = {};
};

MILLRACE_ALSO_IN_KERNELS inline double volume_of(const double* cell) {
  return std::fabs(cell[0] * (cell[4] * cell[8] - cell[5] * cell[7]) +
                   cell[1] * (cell[5] * cell[6] - cell[3] * cell[8]) +
                   cell[2] * (cell[3] * cell[7] - cell[4] * cell[6]));
}

MILLRACE_ALSO_IN_KERNELS inline void apply_strain(const double* strain, double* x) {
  const double a = x[0], b = x[1], c = x[2];
  x[0] += strain[0] * a + strain[3] * b + strain[5] * c;
  x[1] += strain[3] * a + strain[1] * b + strain[4] * c;
  x[2] += strain[5] * a + strain[4] * b + strain[2] * c;
}

/// Keeps of a symmetric tensor the part along which the cell may move.
MILLRACE_ALSO_IN_KERNELS inline void constrain(const Method& method, double* tensor) {
  double sum = 0;
  for (int k = 0; k < 3; ++k) {
    if (method.straining == Straining::fixed || !method.strained[k]) tensor[k] = 0;
    if (method.straining != Straining::full || !method.strained[3 + k]) tensor[3 + k] = 0;
    sum += tensor[k];
  }
  if (method.straining != Straining::isotropic && method.straining != Straining::adaptive) return;
  for (int k = 0; k < 3; ++k) tensor[k] = method.strained[k] ? sum / method.strained_axes() : 0;
}

}  // namespace millrace::potential::detail::md
