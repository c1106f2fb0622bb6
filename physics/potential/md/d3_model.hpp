#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace millrace::potential::detail {

/// Grimme's D3 dispersion with Becke and Johnson's damping and no three-body term, for some elements, in eV and Å.
struct D3Model {
  /// An atom shares four other numbers with its ghosts through the room of its weights.
  static constexpr int fewest_references = 4, most_references = 7;

  double cutoff = 0, bond_cutoff = 0;  ///< Of the energy, and of the coordination numbers.
  double s6 = 0, s8 = 0, a1 = 0, a2 = 0;
  int references = fewest_references;  ///< The most that any of the elements has.
  std::vector<double> radii;           ///< [type]: covalent, times 4/3.
  std::vector<double> moments;         ///< [type]: C8 is 3 C6 times the product of two.
  std::vector<double> coordination;    ///< [type][reference]; negative where there is none.
  std::vector<double> c6;              ///< [type][type][reference][reference]
};

/// Where ./bootstrap puts the tables, beside the running program.
std::filesystem::path default_d3_tables();

/// Without the cutoffs. Throws InputError if the tables cannot be read, or lack the functional or an element.
D3Model read_d3_model(const std::filesystem::path& tables, const std::string& functional,
                      const std::vector<int>& elements);

}  // namespace millrace::potential::detail
