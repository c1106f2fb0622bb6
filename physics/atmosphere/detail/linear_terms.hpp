#pragma once

#include <vector>

#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// The gravity-wave terms, which are implicit. With k = n (n + 1) / radius^2 and row-major matrices over layers:
///   d divergence / dt = k (geopotential x scalar + pressure_force x log_pressure)
///   d scalar / dt = -compression x divergence,      d log_pressure / dt = -thickness . divergence
/// The scalar is the departure of temperature, or of shallow water's geopotential, from the reference.
struct LinearTerms {
  explicit LinearTerms(const Settings& settings);

  /// The inverse that gives the divergence of an implicit step of length `eta`, for the Laplacian's factor `k`.
  std::vector<double> helmholtz_inverse(double eta, double k) const;

  int layers;
  std::vector<double> geopotential;  ///< upper triangular
  std::vector<double> compression;
  std::vector<double> pressure_force;
  std::vector<double> thickness;
  std::vector<double> wave_speeds_squared;  ///< geopotential x compression + pressure_force x thickness'
};

}  // namespace millrace::atmosphere::detail
