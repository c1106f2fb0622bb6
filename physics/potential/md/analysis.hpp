#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "physics/potential/md/sample.hpp"

// The arithmetic of the radial distribution, the mean squared displacement and the committee's spread, on rank 0.

namespace millrace::potential::detail::md {

/// The table of g(r). `weighted_pairs` is the sum over `samples` of the volume times the number of ordered pairs, as
/// [type][neighbour's type][bin].
std::string distribution_table(const System& system, std::span<const double> weighted_pairs, double samples,
                               double radius);

/// Unwrapped positions relative to the centre of mass, in the cell as it was before it was stretched. Along the axes of
/// fixed atoms they are relative to those.
std::vector<double> material_positions(const System& system, const Particles& particles,
                                       std::span<const double, 3> stretch);

std::string displacement_heading(const System& system);
/// Of the atoms' moves since they were at the material positions `origin`, in today's cell.
std::string displacement_row(const System& system, const Sample& sample, std::span<const double, 3> stretch,
                             std::span<const double> origin, double origin_time);

/// The largest, over the atoms, of the root mean square distance of the models' forces from their mean.
class ForceSpread {
 public:
  explicit ForceSpread(std::vector<double> first_forces);
  void add(const std::vector<double>& forces);
  [[nodiscard]] double largest() const;

 private:
  std::vector<double> mean_, squares_;
  double models_ = 1;
};

}  // namespace millrace::potential::detail::md
