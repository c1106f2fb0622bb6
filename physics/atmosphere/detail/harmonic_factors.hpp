#pragma once

#include <vector>

#include "core/sphere/sphere.hpp"

namespace millrace::atmosphere::detail {

/// Weights of a harmonic's neighbours in degree, n - 1 and n + 1. Zero where there is none.
template <class Real>
struct NeighbourWeights {
  Real below;
  Real above;
};

/// The horizontal operators at one harmonic, with the planet's radius in them. mu is sin(latitude), c its cosine.
template <class Real>
struct HarmonicFactors {
  int degree;
  bool beyond_truncation;  ///< n = T + 1, which winds need and most tendencies drop
  int below;               ///< the neighbours among the harmonics; itself where there is none
  int above;
  int row;  ///< the same three among a stack's rows
  int row_below;
  int row_above;
  Real laplacian;                     ///< n (n + 1) / radius^2, the Laplacian without its sign
  Real zonal;                         ///< d/dlongitude is i times this
  NeighbourWeights<Real> gradient;    ///< c^2 d/dmu
  NeighbourWeights<Real> divergence;  ///< d/dmu of c^2 times the field
  Real zonal_wind;                    ///< `zonal` and `gradient` of the inverse Laplacian
  NeighbourWeights<Real> meridional_wind;
};

/// For this rank's harmonics.
template <class Real>
std::vector<HarmonicFactors<Real>> harmonic_factors(const Sphere& sphere, double radius);

}  // namespace millrace::atmosphere::detail
