#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "physics/potential/structures/xyz_reader.hpp"

namespace millrace::potential::detail {

/// What dynamics needs besides a Frame.
struct Kinematics {
  std::vector<double> masses;       ///< amu; the standard ones unless the file has its own.
  std::vector<double> velocities;   ///< Å/fs, like the positions; or empty.
  std::vector<std::uint8_t> fixed;  ///< Like the positions, 1 where an atom must not move; or empty.
  bool masses_given = false;
  bool wants_velocities = true;  ///< Set before parsing. Otherwise the file's are skipped.
};

/// In amu: the standard atomic weight, or the mass of a long-lived isotope.
double standard_mass(int atomic_number);

/// Like parse_frame, but it reads masses, velocities and fixed atoms in place of the labels.
Frame parse_moving_frame(const FrameText& text, const std::string& file, bool cross_checks, Kinematics& motion);

}  // namespace millrace::potential::detail
