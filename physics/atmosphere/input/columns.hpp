#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace millrace::atmosphere::detail {

/// Interpolates columns linearly in ln p to sigma layers, holding the end values outside the source's range.
/// It takes the source one level at a time, top first, and keeps only the level before.
class ColumnInterpolator {
 public:
  /// Source levels are in the unit of `surface`: pressures and the surface pressure, or sigmas and ones.
  ColumnInterpolator(std::span<const double> sigma, std::span<const double> surface);

  void add_level(double level, std::vector<double> values);
  /// [layer][column], after at least one level.
  [[nodiscard]] std::vector<double> finish() &&;

 private:
  std::span<const double> sigma_;
  std::span<const double> surface_;
  std::vector<double> result_;
  std::vector<std::size_t> layers_done_;
  double previous_level_ = 0;
  std::vector<double> previous_values_;
};

}  // namespace millrace::atmosphere::detail
