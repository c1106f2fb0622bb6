#pragma once

#include <cmath>
#include <cstdint>

#include "physics/atmosphere/detail/spectral_space.hpp"

// A sample is an array of doubles for the whole globe. Each rank writes its share of every sum, and zero where it has
// none, so that one all-reduce completes it.

namespace millrace::atmosphere::detail {

/// The first sections of a sample, each [layer][latitude]: zonal means of these, and then of their eddy parts.
enum Moment {
  of_east,
  of_north,
  of_scalar_value,
  of_scalar_squared,
  of_east_north,
  of_north_scalar,
  of_kinetic,
  of_mass_flux
};

/// This rank's share of the grid.
struct GridShare {
  const int* row_of_latitude;  ///< `absent` for other ranks'
  int latitudes;
  int rows;
  int longitudes;
  double weight;  ///< of one point in a zonal mean
};

template <class Real>
struct ZonalMoments {
  GridShare grid;
  int layers;
  const Real* u;
  const Real* v;
  const Real* scalar;
  const Real* surface_pressure;
  bool shallow_water;  ///< It has neither that nor a mass flux.
  double* sample;

  KOKKOS_FUNCTION void operator()(int layer, int latitude) const {
    const int row = grid.row_of_latitude[latitude];
    const int longitudes = row == absent ? 0 : grid.longitudes;
    const std::int64_t first = (std::int64_t{layer} * grid.rows + row) * grid.longitudes;
    const Real* weights = shallow_water ? scalar : surface_pressure;
    Kokkos::Array<double, of_mass_flux + 1> sum{};
    for (int i = 0; i < longitudes; ++i) {
      const double east = u[first + i];
      const double north = v[first + i];
      const double value = scalar[first + i];
      sum[of_east] += east;
      sum[of_north] += north;
      sum[of_scalar_value] += value;
      sum[of_scalar_squared] += value * value;
      sum[of_east_north] += east * north;
      sum[of_north_scalar] += north * value;
      sum[of_kinetic] += (east * east + north * north) / 2;
      sum[of_mass_flux] += north * weights[std::int64_t{row} * grid.longitudes + i];
    }
    for (int moment = 0; moment < of_mass_flux + (shallow_water ? 0 : 1); ++moment)
      sample[(std::int64_t{moment} * layers + layer) * grid.latitudes + latitude] = sum[moment] * grid.weight;
  }
};

template <class Real>
struct ZonalMean {
  GridShare grid;
  const Real* values;
  double* mean;

  KOKKOS_FUNCTION void operator()(int layer, int latitude) const {
    const int row = grid.row_of_latitude[latitude];
    double sum = 0;
    for (int i = 0; i < (row == absent ? 0 : grid.longitudes); ++i)
      sum += values[(std::int64_t{layer} * grid.rows + row) * grid.longitudes + i];
    mean[std::int64_t{layer} * grid.latitudes + latitude] = sum * grid.weight;
  }
};

/// Turns complete moments into those of the departures from the zonal means, and the mass flux into its streamfunction.
struct EddyParts {
  int layers;
  int latitudes;
  const double* thickness;
  const double* circle_over_gravity;  ///< for each latitude; null without a mass flux
  double* sample;

  KOKKOS_FUNCTION void operator()(std::int64_t latitude) const {
    const std::int64_t section = std::int64_t{layers} * latitudes;
    double flux_above = 0;
    for (int k = 0; k < layers; ++k) {
      double* at = sample + std::int64_t{k} * latitudes + latitude;
      const double east = at[of_east * section];
      const double north = at[of_north * section];
      const double value = at[of_scalar_value * section];
      // Round-off must not make a variance negative.
      at[of_scalar_squared * section] = ::fmax(at[of_scalar_squared * section] - value * value, 0.0);
      at[of_kinetic * section] = ::fmax(at[of_kinetic * section] - (east * east + north * north) / 2, 0.0);
      at[of_east_north * section] -= east * north;
      at[of_north_scalar * section] -= north * value;
      if (circle_over_gravity == nullptr) continue;
      const double flux = thickness[k] * at[of_mass_flux * section];
      at[of_mass_flux * section] = circle_over_gravity[latitude] * (flux_above + flux / 2);
      flux_above += flux;
    }
  }
};

/// Where a zonal wavenumber begins among this rank's harmonics.
struct WavenumberStart {
  int m;
  int first;
};

/// The global mean of kinetic energy in each degree n = 1..T, as [all, divergent part][layer][n - 1].
template <class Real>
struct EnergySpectra {
  const WavenumberStart* wavenumbers;
  int wavenumber_count;
  int truncation;
  double radius;
  StateOrder order;
  SpectralStack<Real> state;
  double* spectra;

  KOKKOS_FUNCTION double power(int harmonic, int field) const {
    const double real = state.re(harmonic)[field];
    const double imaginary = state.im(harmonic)[field];
    return real * real + imaginary * imaginary;
  }

  KOKKOS_FUNCTION void operator()(int degree_index, int layer) const {
    const int n = degree_index + 1;
    double rotational = 0;
    double divergent = 0;
    for (int i = 0; i < wavenumber_count && wavenumbers[i].m <= n; ++i) {
      const int harmonic = wavenumbers[i].first + n - wavenumbers[i].m;
      const double copies = wavenumbers[i].m == 0 ? 1 : 2;
      rotational += copies * power(harmonic, order.vorticity + layer);
      divergent += copies * power(harmonic, order.divergence + layer);
    }
    // A field's mean square is half the sum of its power.
    const double factor = radius * radius / (4.0 * n * (n + 1));
    spectra[std::int64_t{layer} * truncation + degree_index] = factor * (rotational + divergent);
    spectra[std::int64_t{order.layers + layer} * truncation + degree_index] = factor * divergent;
  }
};

template <class T>
struct AddSample {
  const T* sample;
  double* sums;
  bool first;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { sums[i] = (first ? 0 : sums[i]) + sample[i]; }
};

struct DivideSums {
  const double* sums;
  double samples;
  double* means;

  KOKKOS_FUNCTION void operator()(std::int64_t i) const { means[i] = sums[i] / samples; }
};

}  // namespace millrace::atmosphere::detail
