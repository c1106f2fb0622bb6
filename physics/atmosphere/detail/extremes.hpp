#pragma once

namespace millrace::atmosphere::detail {

/// Each is infinite if its field has a value that is not finite.
struct Extremes {
  double top_speed;
  double lowest_scalar;         ///< temperature or depth
  double largest_log_pressure;  ///< in magnitude
};

}  // namespace millrace::atmosphere::detail
