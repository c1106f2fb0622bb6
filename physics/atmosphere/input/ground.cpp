#include "physics/atmosphere/input/ground.hpp"

#include <cmath>
#include <limits>
#include <utility>

namespace millrace::atmosphere::detail {

GroundSearch::GroundSearch(Known known, std::vector<double> values, double gas_constant, double gravity)
    : known_(known),
      values_(std::move(values)),
      gas_constant_(gas_constant),
      gravity_(gravity),
      above_(values_.size()),
      found_(values_.size(), std::numeric_limits<double>::quiet_NaN()) {}

void GroundSearch::add_level(double pressure, const std::vector<double>& geopotential,
                             const std::vector<double>& temperature) {
  for (std::size_t point = 0; point < values_.size(); ++point) {
    const Air air{pressure, geopotential[point], temperature[point]};
    if (!std::isnan(found_[point]) || std::isnan(air.geopotential) || std::isnan(air.temperature)) continue;
    if (known_ == Known::pressure ? pressure < values_[point] : air.geopotential > values_[point]) {
      above_[point] = air;
    } else if (above_[point].pressure > 0) {
      found_[point] = between(above_[point], air, values_[point]);
    }
  }
}

std::vector<double> GroundSearch::finish() && {
  for (std::size_t point = 0; point < values_.size(); ++point) {
    if (std::isnan(found_[point]) && above_[point].pressure > 0) found_[point] = beneath(above_[point], values_[point]);
  }
  return std::move(found_);
}

/// With a temperature that is linear in ln p, the geopotential is a parabola through both levels.
double GroundSearch::between(const Air& upper, const Air& lower, double known) const {
  const double thickness = std::log(lower.pressure / upper.pressure);
  const double drop = upper.geopotential - lower.geopotential;
  const double bulge = gas_constant_ * (lower.temperature - upper.temperature) * thickness / 2;
  if (known_ == Known::pressure) {
    const double share = std::log(known / upper.pressure) / thickness;
    return upper.geopotential - share * drop + bulge * share * (1 - share);
  }
  const double depth = upper.geopotential - known;
  const double slope = drop - bulge;
  const double share = 2 * depth / (slope + std::sqrt(slope * slope + 4 * bulge * depth));
  return upper.pressure * std::exp(share * thickness);
}

double GroundSearch::beneath(const Air& lowest, double known) const {
  const double exponent = gas_constant_ * standard_lapse_rate / gravity_;
  const double scale = gas_constant_ * lowest.temperature / exponent;
  if (known_ == Known::pressure)
    return lowest.geopotential - scale * std::expm1(exponent * std::log(known / lowest.pressure));
  return lowest.pressure * std::exp(std::log1p((lowest.geopotential - known) / scale) / exponent);
}

}  // namespace millrace::atmosphere::detail
