#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "core/sphere/legendre.hpp"
#include "core/sphere/sphere.hpp"
#include "core/sphere/sphere_layout.hpp"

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
  int in_order_of_degree = 0;  ///< the harmonic that has this one's place when all are sorted by degree
};

/// For this rank's harmonics.
template <class Real>
std::vector<HarmonicFactors<Real>> harmonic_factors(const Sphere& sphere, double radius) {
  const std::vector<int>& rows = sphere.layout().harmonic_rows;
  const auto laplacian = [&](int n) { return n * (n + 1.0) / (radius * radius); };
  const auto inverse_laplacian = [&](int n) { return n > 0 ? -1 / laplacian(n) : 0.0; };
  const auto weights = [](double below, double above) {
    return NeighbourWeights<Real>{static_cast<Real>(below), static_cast<Real>(above)};
  };

  std::vector<HarmonicFactors<Real>> table;
  for (const auto [m, n] : sphere.harmonics()) {
    const auto index = static_cast<int>(table.size());
    const bool last = n > sphere.grid().truncation();
    const int below = n == m ? index : index - 1;
    const int above = last ? index : index + 1;
    const double lower = internal::legendre_epsilon(m, n) / radius;
    const double upper = last ? 0 : internal::legendre_epsilon(m, n + 1) / radius;
    table.push_back({.degree = n,
                     .beyond_truncation = last,
                     .below = below,
                     .above = above,
                     .row = rows[index],
                     .row_below = rows[below],
                     .row_above = rows[above],
                     .laplacian = static_cast<Real>(laplacian(n)),
                     .zonal = static_cast<Real>(m / radius),
                     .gradient = weights(-(n - 1) * lower, (n + 2) * upper),
                     .divergence = weights(-(n + 1) * lower, n * upper),
                     .zonal_wind = static_cast<Real>(m / radius * inverse_laplacian(n)),
                     .meridional_wind = weights(-(n - 1) * lower * inverse_laplacian(n - 1),
                                                (n + 2) * upper * inverse_laplacian(n + 1))});
  }
  std::vector<int> sorted(table.size());
  std::iota(sorted.begin(), sorted.end(), 0);
  std::ranges::stable_sort(sorted, {}, [&](int index) { return table[index].degree; });
  for (std::size_t place = 0; place < table.size(); ++place) table[place].in_order_of_degree = sorted[place];
  return table;
}

}  // namespace millrace::atmosphere::detail
