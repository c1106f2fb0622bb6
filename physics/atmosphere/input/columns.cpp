#include "physics/atmosphere/input/columns.hpp"

#include <cmath>
#include <utility>

namespace millrace::atmosphere::detail {

ColumnInterpolator::ColumnInterpolator(std::span<const double> sigma, std::span<const double> surface)
    : sigma_(sigma), surface_(surface), result_(sigma.size() * surface.size()), layers_done_(surface.size()) {}

void ColumnInterpolator::add_level(double level, std::vector<double> values) {
  const bool top = previous_values_.empty();
  const double thickness = top ? 0 : std::log(level / previous_level_);
  for (std::size_t column = 0; column < surface_.size(); ++column) {
    std::size_t& layer = layers_done_[column];
    for (; layer < sigma_.size() && sigma_[layer] * surface_[column] <= level; ++layer) {
      double& value = result_[layer * surface_.size() + column];
      value = values[column];
      if (top) continue;
      // Measured from this level, so that a layer lying on it gets its value exactly.
      const double share_above = std::log(level / (sigma_[layer] * surface_[column])) / thickness;
      value += share_above * (previous_values_[column] - value);
    }
  }
  previous_level_ = level;
  previous_values_ = std::move(values);
}

std::vector<double> ColumnInterpolator::finish() && {
  for (std::size_t column = 0; column < surface_.size(); ++column) {
    for (std::size_t layer = layers_done_[column]; layer < sigma_.size(); ++layer) {
      result_[layer * surface_.size() + column] = previous_values_[column];
    }
  }
  return std::move(result_);
}

}  // namespace millrace::atmosphere::detail
