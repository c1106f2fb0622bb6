#pragma once

#include <array>

#include "physics/atmosphere/output/field_source.hpp"
#include "physics/atmosphere/output/integral_names.hpp"

namespace millrace::atmosphere::detail {

/// Name, units and description.
FieldInfo describe_integral(Integral integral, bool shallow_water);

/// Mass, energy, angular momentum and the strongest wind of one model run, summed in double precision.
template <class Real>
class GlobalIntegrals {
 public:
  /// Collective.
  GlobalIntegrals(Stream& stream, const ModelRun<Real>& run, FieldSource<Real>& fields);

  /// Collective; enqueues.
  void start();
  /// Collective; waits. Of the state at start().
  std::array<double, integral_count> finish();

 private:
  Stream& stream_;
  const Settings& settings_;
  Sphere sphere_;
  FieldSource<Real>& fields_;
  int u_;
  int v_;
  int scalar_;
  int weight_;  // surface pressure or depth
  int ground_;
  DeviceView<double***> row_sums_;  // [layer][row][sum]
  PinnedView<double***> host_sums_;
};

}  // namespace millrace::atmosphere::detail
