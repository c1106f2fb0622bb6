#pragma once

#include "physics/atmosphere/detail/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// What a stage does with the sum of earlier stages' tendencies.
enum class Memory { none, start, subtract, read };

/// One stage of a semi-implicit scheme for dx/dt = F(x) + L x. It solves
///
///   target = base + new_weight F + memory_weight memory + eta L (target + beta w)
///
/// where w is base, plus the previous stage if `adds_previous`. L is never applied on its own: target + beta w
/// satisfies the plain implicit equation.
template <class Real>
struct StageWeights {
  Real new_weight;
  Real memory_weight;
  Memory memory;
  Real eta;
  Real beta;
  bool adds_previous;
  bool filtered;
};

/// Matrices over layers are stored by columns, each padded to `stride`.
template <class Real>
struct StageTables {
  const Real* geopotential;
  const Real* compression;
  const Real* helmholtz_inverses;  ///< one for each degree
  const Real* pressure_force;
  const Real* thickness;
  const Real* filter;  ///< for each degree
  int stride;
};

/// Turns the spectra of the grid terms into tendencies and takes a stage, one harmonic at a time. Base and target may
/// be the same.
template <class Real>
struct StageKernel {
  static constexpr int phases = 4;
  using Layers = Complex<Pack<Real>>;
  using Factors = HarmonicFactors<Real>;

  StageWeights<Real> weights;
  StageTables<Real> tables;
  const Factors* factors;
  StateOrder order;
  GridTerms terms;
  SpectralStack<Real> spectra;
  SpectralStack<Real> surface_geopotential;
  SpectralStack<Real> base;
  SpectralStack<Real> previous;  ///< the stage before, if weights.adds_previous
  SpectralStack<Real> memory;
  SpectralStack<Real> target;
  SpectralStack<Real> scratch;  ///< by stack row: right-hand sides in state order; the solution in vorticity's place

  template <int Phase>
  KOKKOS_FORCEINLINE_FUNCTION void run(int harmonic, Lanes<Real> k) const {
    const Factors& f = factors[harmonic];
    const Real filter = weights.filtered ? tables.filter[f.degree] : Real(1);
    if constexpr (Phase == 0) {
      explicit_part(harmonic, f, k, filter);
    } else if constexpr (Phase == 1) {
      add_pressure_forces(f, k);
    } else if constexpr (Phase == 2) {
      solve_divergence(harmonic, f, k, filter);
    } else {
      compress(harmonic, f, k, filter);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION Layers zonal(const Factors& f, int field, Lanes<Real> k) const {
    return load(spectra, f.row, field, k).times_i() * f.zonal;
  }

  KOKKOS_FORCEINLINE_FUNCTION Layers meridional(const Factors& f, int field, Lanes<Real> k) const {
    return load(spectra, f.row_below, field, k) * f.divergence.below +
           load(spectra, f.row_above, field, k) * f.divergence.above;
  }

  // `Some` is a Lanes for a layered field, and nothing for a surface field.

  template <class Value, class... Some>
  KOKKOS_FORCEINLINE_FUNCTION Value advanced(int harmonic, int field, const Value& tendency, Some... k) const {
    Value result = load(base, harmonic, field, k...) + tendency * weights.new_weight;
    if (weights.memory == Memory::start) {
      store(memory, harmonic, field, k..., tendency);
    } else if (weights.memory != Memory::none) {
      const Value earlier = load(memory, harmonic, field, k...);
      result = result + earlier * weights.memory_weight;
      if (weights.memory == Memory::subtract) store(memory, harmonic, field, k..., earlier - tendency);
    }
    return result;
  }

  /// beta w
  template <class Value, class... Some>
  KOKKOS_FORCEINLINE_FUNCTION Value offset(int harmonic, int field, Some... k) const {
    Value sum = load(base, harmonic, field, k...);
    if (weights.adds_previous) sum = sum + load(previous, harmonic, field, k...);
    return sum * weights.beta;
  }

  /// Leaves the explicit result in the target, so that the scalar and pressure never have beta w added and taken off.
  template <class Value, class... Some>
  KOKKOS_FORCEINLINE_FUNCTION void advance_mass_field(int harmonic, int row, int field, const Value& tendency,
                                                      Some... k) const {
    const Value result = advanced(harmonic, field, tendency, k...);
    store(scratch, row, field, k..., result + offset<Value>(harmonic, field, k...));
    store(target, harmonic, field, k..., result);
  }

  KOKKOS_FORCEINLINE_FUNCTION void explicit_part(int harmonic, const Factors& f, Lanes<Real> k, Real filter) const {
    Layers vorticity{};
    Layers divergence{};
    Layers scalar{};
    if (!f.beyond_truncation) {
      const Complex<Real> ground = load(surface_geopotential, harmonic, 0);
      const Layers kinetic = load(spectra, f.row, terms.kinetic_energy, k);
      vorticity = meridional(f, terms.force_east, k) - zonal(f, terms.force_north, k);
      divergence = Layers{kinetic.re + ground.re, kinetic.im + ground.im} * f.laplacian -
                   zonal(f, terms.force_east, k) - meridional(f, terms.force_north, k);
      if (terms.scalar_source != absent) scalar = load(spectra, f.row, terms.scalar_source, k);
      scalar = scalar - zonal(f, terms.flux_east, k) - meridional(f, terms.flux_north, k);
    }
    if (terms.heating != absent) scalar = scalar + load(spectra, f.row, terms.heating, k);

    store(target, harmonic, order.vorticity, k, advanced(harmonic, order.vorticity, vorticity, k) * filter);
    const auto divergence_offset = offset<Layers>(harmonic, order.divergence, k);
    store(scratch, f.row, order.divergence, k, advanced(harmonic, order.divergence, divergence, k) + divergence_offset);
    store(target, harmonic, order.divergence, k, divergence_offset);
    advance_mass_field(harmonic, f.row, order.scalar, scalar, k);
    if (k.first == 0) {
      Complex<Real> pressure{};
      if (terms.pressure_tendency != absent && !f.beyond_truncation)
        pressure = load(spectra, f.row, terms.pressure_tendency);
      advance_mass_field(harmonic, f.row, order.log_pressure, pressure);
    }
  }

  /// Some rows of a matrix times a field of the scratch, from column `first` on.
  KOKKOS_FORCEINLINE_FUNCTION Layers product(const Real* matrix, int first, int row, int field, Lanes<Real> k) const {
    const Real* re = scratch.re(row) + field;
    const Real* im = scratch.im(row) + field;
    const Real* column = matrix + first * tables.stride + k.first;
    // Two sums, since one would wait for each addition in turn.
    Layers sum{};
    Layers other{};
    int j = first;
    for (; j + 1 < order.layers; j += 2, column += 2 * tables.stride) {
      sum = sum + times(column, re[j], im[j]);
      other = other + times(column + tables.stride, re[j + 1], im[j + 1]);
    }
    if (j < order.layers) sum = sum + times(column, re[j], im[j]);
    return sum + other;
  }

  static KOKKOS_FORCEINLINE_FUNCTION Layers times(const Real* column, Real re, Real im) {
    const Pack<Real> entries = millrace::detail::load_pack(column);
    return {entries * re, entries * im};
  }

  KOKKOS_FORCEINLINE_FUNCTION void add_pressure_forces(const Factors& f, Lanes<Real> k) const {
    const Complex<Real> pressure = load(scratch, f.row, order.log_pressure);
    const Layers potential = product(tables.geopotential, k.first, f.row, order.scalar, k) +
                             times(tables.pressure_force + k.first, pressure.re, pressure.im);
    store(scratch, f.row, order.divergence, k,
          load(scratch, f.row, order.divergence, k) + potential * (weights.eta * f.laplacian));
  }

  KOKKOS_FORCEINLINE_FUNCTION void solve_divergence(int harmonic, const Factors& f, Lanes<Real> k, Real filter) const {
    const Real* inverse = tables.helmholtz_inverses + std::int64_t{f.degree} * order.layers * tables.stride;
    const Layers solution = product(inverse, 0, f.row, order.divergence, k);
    store(scratch, f.row, order.vorticity, k, solution);
    store(target, harmonic, order.divergence, k, (solution - load(target, harmonic, order.divergence, k)) * filter);
  }

  KOKKOS_FORCEINLINE_FUNCTION void compress(int harmonic, const Factors& f, Lanes<Real> k, Real filter) const {
    const Layers cooling = product(tables.compression, 0, f.row, order.vorticity, k);
    store(target, harmonic, order.scalar, k,
          (load(target, harmonic, order.scalar, k) - cooling * weights.eta) * filter);
    if (k.first != 0) return;
    Complex<Real> outflow{};
    for (int j = 0; j < order.layers; ++j)
      outflow = outflow + load(scratch, f.row, order.vorticity + j) * tables.thickness[j];
    store(target, harmonic, order.log_pressure,
          (load(target, harmonic, order.log_pressure) - outflow * weights.eta) * filter);
  }
};

}  // namespace millrace::atmosphere::detail
