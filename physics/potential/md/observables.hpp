#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "physics/potential/md/system.hpp"

// What is measured of a run, and the tables that say it: thermo, radial distribution and mean squared displacement.

namespace millrace::potential::detail::md {

/// The state of a run in a few numbers. Tensors are xx, yy, zz, xy, yz, zx, and in eV.
struct Thermo {
  std::int64_t step = 0, stage = 0;
  double time = 0, temperature = 0, kinetic_energy = 0, potential_energy = 0;
  std::array<double, 6> motion{}, virial{};
  Cell cell;
  double force_spread = 0;

  [[nodiscard]] double total_energy() const { return kinetic_energy + potential_energy; }
  /// In GPa.
  [[nodiscard]] double pressure(int component) const;
  [[nodiscard]] double pressure() const { return (pressure(0) + pressure(1) + pressure(2)) / 3; }
};

/// Sums over a group of atoms. Without ForceSettings::per_atom, those that need energies or virials lack them.
struct FlowSums {
  double twice_kinetic, potential, force[3], virial[9];  ///< eV and eV/Å
  double heat[heat_parts], convection[3];                ///< eV Å/fs
  double momentum[3];                                    ///< amu Å/fs

  [[nodiscard]] Vector3 heat_current() const { return {heat[0] + heat[1], heat[2] + heat[3], heat[4]}; }
};

/// The first two lines of the table, and one more.
std::string thermo_heading(const System& system);
std::string thermo_row(const System& system, const Thermo& thermo);

/// The table of g(r). `weighted_pairs` is the sum over `samples` of the volume times the number of ordered pairs, as
/// [type][neighbour's type][bin].
std::string distribution_table(const System& system, std::span<const double> weighted_pairs, double samples,
                               double radius, bool as_gpumd = false);

/// Unwrapped positions relative to the centre of mass, in the cell as it was before it was stretched. Along the axes of
/// fixed atoms they are relative to those. Collective, like displacement_row.
std::vector<double> material_positions(const Communicator& comm, FixedAtoms fixed, const HostParticles& particles,
                                       std::span<const double, 3> stretch);

std::string displacement_heading(const System& system);
/// Of the atoms' moves from the material positions `origin` to `now`, in today's cell.
std::string displacement_row(const Communicator& comm, const System& system, const Thermo& thermo,
                             const HostParticles& particles, std::span<const double, 3> stretch,
                             std::span<const double> now, std::span<const double> origin, double origin_time);

std::string heat_heading();
/// From the sums over all atoms.
std::string heat_row(const Thermo& thermo, const FlowSums& sums);

}  // namespace millrace::potential::detail::md
