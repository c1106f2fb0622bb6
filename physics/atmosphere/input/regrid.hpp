#pragma once

#include <cstddef>
#include <vector>

#include "core/sphere/gaussian_grid.hpp"

namespace millrace::atmosphere::detail {

/// Coordinates that agree this closely, in degrees, are the same: files hold them as floats or in thousandths.
inline constexpr double same_angle = 2e-3;

/// A global grid in degrees. Both axes ascend, and longitudes span less than a turn.
struct LatLonGrid {
  std::vector<double> latitudes;
  std::vector<double> longitudes;
};

/// Eastward and northward components change sign when a meridian is followed across a pole.
enum class FieldKind { scalar, wind };

/// Maps [latitude][longitude] arrays between global grids, one axis after the other. Along each axis, equal points are
/// copied, a finer source is averaged over the target's cells (keeping the global mean), and a coarser one is
/// interpolated by cubics.
class Regridder {
 public:
  Regridder(const LatLonGrid& source, const LatLonGrid& target);

  [[nodiscard]] std::vector<double> operator()(const std::vector<double>& field, FieldKind kind) const;

  struct Term {
    std::size_t index = 0;
    double weight = 0;
    bool across_pole = false;  ///< The source row is taken on the opposite meridian.
  };
  /// The terms of each target point.
  using Weights = std::vector<std::vector<Term>>;

 private:
  std::size_t source_columns_;
  Weights zonal_;
  Weights opposite_zonal_;  ///< To the target's longitudes plus 180 degrees.
  Weights meridional_;
};

/// The shares that cells around these points have of each of the model's cells, whatever their sizes. A row's area is
/// its Gauss weight, so the model's global mean is the source's. Points that are the model's own are copied.
Regridder::Weights latitude_shares(const std::vector<double>& latitudes, const GaussianGrid& grid);
Regridder::Weights longitude_shares(const std::vector<double>& longitudes, const GaussianGrid& grid);

}  // namespace millrace::atmosphere::detail
