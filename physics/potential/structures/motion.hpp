#pragma once

#include <string>
#include <vector>

#include "physics/potential/structures/xyz_reader.hpp"

namespace millrace::potential::detail {

/// What dynamics needs besides a Frame.
struct Motion {
  std::vector<double> masses;      ///< amu; the standard ones unless the file has its own.
  std::vector<double> velocities;  ///< Å/fs, like the positions; or empty.
  bool masses_given = false;
};

/// In amu: the standard atomic weight, or the mass of a long-lived isotope.
double standard_mass(int atomic_number);

/// Like parse_frame, but it ignores the labels and reads the columns mass or masses, and vel, velo, velocities or ASE's
/// momenta.
Frame parse_moving_frame(const FrameText& text, const std::string& file, Motion& motion);

}  // namespace millrace::potential::detail
