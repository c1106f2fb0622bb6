#pragma once

#include <cmath>
#include <cstdint>

#include "physics/potential/table/table.hpp"

namespace millrace::potential::detail {

/// energy = depth (1 - exp(-stiffness (r - equilibrium)))^2, for r from `first` to `last`.
struct MorseCurve {
  double depth = 1;
  double stiffness = 1;
  double equilibrium = 1;
  double first = 0.5;
  double last = 2;

  double at(double r) const { return depth * std::pow(std::expm1(-stiffness * (r - equilibrium)), 2); }

  /// The columns r and energy, at two or more evenly spaced points.
  Table table(std::int64_t points) const {
    Table result{"the Morse curve", {{"r", {}}, {"energy", {}}}};
    for (Column& column : result.columns) column.values.reserve(points);
    for (std::int64_t i = 0; i < points; ++i) {
      const double r = first + (last - first) * static_cast<double>(i) / static_cast<double>(points - 1);
      result.columns[0].values.push_back(r);
      result.columns[1].values.push_back(at(r));
    }
    return result;
  }
};

}  // namespace millrace::potential::detail
