#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "physics/potential/md/system.hpp"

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

/// The first two lines of the table, and one more.
std::string thermo_heading(const System& system);
std::string thermo_row(const System& system, const Thermo& thermo);

/// The whole state of a run, on rank 0.
struct Sample {
  Thermo thermo;
  Particles particles;
  std::vector<double> forces;
};

/// Positions as if no atom had ever been moved back into the cell.
std::vector<double> unwrapped_positions(const Particles& particles);
std::vector<double> wrapped_positions(const Particles& particles);

/// What a frame holds besides the positions.
struct FrameStyle {
  bool velocities = true, forces = true, masses = false;
  bool unwrapped = false;
  bool exact = true;  ///< Otherwise single precision, or eight decimals.
};

using TextSink = std::function<void(std::string_view)>;
/// Hands a text to the sink in pieces, so that it is never held whole.
using TextPieces = std::function<void(const TextSink&)>;

/// A frame of extended XYZ. `further_keys` end in a blank.
void write_xyz_frame(const TextSink& sink, const System& system, const Sample& sample, const FrameStyle& style,
                     const std::string& further_keys = {});

}  // namespace millrace::potential::detail::md
