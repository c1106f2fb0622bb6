#pragma once

#include <vector>

#include "core/exec/memory.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// Interpolates from the layers' centres to pressures, linearly in their logarithm. A level that lies below the ground
/// or above the top layer's centre gets the missing value.
template <class Real>
class PressureLevels {
 public:
  /// Device memory, as [layer or level][point].
  struct Fields {
    const Real* values;
    const Real* surface_pressure;
    /// If given, the values are heights, and end at the ground. Others are constant below the lowest centre.
    const Real* surface_geopotential;
    Real* target;
    std::int64_t points;
  };

  PressureLevels(Stream& stream, const Settings& settings, const std::vector<double>& pressures);

  /// Enqueues.
  void interpolate(Stream& stream, const Fields& fields) const;

 private:
  DeviceView<double*> log_sigma_;  // of the centres, and then of the ground
  DeviceView<double*> pressures_;
  double gravity_;
};

}  // namespace millrace::atmosphere::detail
