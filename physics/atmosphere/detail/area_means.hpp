#pragma once

#include "core/comm/device_collectives.hpp"
#include "core/exec/memory.hpp"
#include "core/sphere/sphere.hpp"

namespace millrace::atmosphere::detail {

/// Global means of some maps, summed in double precision on the device, in an order that neither threads nor horizontal
/// ranks change.
template <class Real>
class AreaMeans {
 public:
  /// Collective.
  AreaMeans(Stream& stream, const Sphere& sphere, int count);

  /// [map][row][longitude], for the caller to fill.
  const DeviceView<Real***>& maps() const { return maps_; }
  /// On the device, and equal on all ranks.
  const double* means() const { return means_.data(); }

  /// Collective. Enqueues the means of the maps from `first` on. On one rank the host does not wait.
  void update(int first);

 private:
  Stream& stream_;
  DeviceView<Real***> maps_;
  DeviceView<int*> own_rows_;
  DeviceView<double*> weights_;
  DeviceView<double**> zonal_;
  DeviceView<double*> means_;
  DeviceCollectives collectives_;
};

}  // namespace millrace::atmosphere::detail
