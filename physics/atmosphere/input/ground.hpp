#pragma once

#include <vector>

namespace millrace::atmosphere::detail {

inline constexpr double standard_lapse_rate = 0.0065;  // K/m

/// Finds the ground's geopotential from its pressure, or its pressure from its geopotential, in hydrostatic columns.
/// It takes pressure levels one at a time, top first, and skips their gaps.
class GroundSearch {
 public:
  enum class Known { pressure, geopotential };

  GroundSearch(Known known, std::vector<double> values, double gas_constant, double gravity);

  void add_level(double pressure, const std::vector<double>& geopotential, const std::vector<double>& temperature);
  /// Below the lowest level with data, it follows the standard lapse rate. NaN where no level is above the ground.
  [[nodiscard]] std::vector<double> finish() &&;

 private:
  struct Air {
    double pressure = 0;
    double geopotential = 0;
    double temperature = 0;
  };

  [[nodiscard]] double between(const Air& upper, const Air& lower, double known) const;
  [[nodiscard]] double beneath(const Air& lowest, double known) const;

  Known known_;
  std::vector<double> values_;
  double gas_constant_;
  double gravity_;
  std::vector<Air> above_;  // The last level above the ground; its pressure is 0 until there is one.
  std::vector<double> found_;
};

}  // namespace millrace::atmosphere::detail
