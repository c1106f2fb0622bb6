#pragma once

#include "core/exec/unroll.hpp"
#include "physics/atmosphere/dynamics/time_scheme.hpp"

namespace millrace::atmosphere::detail {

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
  bool filters_pressure;
};

/// Turns the spectra of the grid terms into tendencies and takes a stage, one harmonic at a time. Base and target may
/// be the same.
template <class Real>
struct StageKernel {
  static constexpr int width = internal::pack_width<Real>;
  using Layers = Complex<Pack<Real>>;
  using Factors = HarmonicFactors<Real>;

  StageWeights<Real> weights;
  StageTables<Real> tables;
  const Factors* factors;
  int harmonics;
  StateOrder order;
  GridTerms terms;
  SpectralStack<Real> spectra;
  SpectralStack<Real> surface_geopotential;
  SpectralStack<Real> base;
  SpectralStack<Real> previous;  ///< the stage before, if weights.adds_previous
  SpectralStack<Real> memory;
  SpectralStack<Real> target;

  /// Rows of a harmonic's scratch. The solution takes the scalar's place once that is used up. The last row is short:
  /// it has the pressure's side and then its explicit part.
  enum ScratchRow {
    scalar_side,
    solution = scalar_side,
    divergence_side,
    flow_offset,
    explicit_scalar,
    pressures = on_gpu ? flow_offset : explicit_scalar + 1
  };
  KOKKOS_FORCEINLINE_FUNCTION int scratch_stride() const { return (tables.stride + 3) & ~3; }
  KOKKOS_FORCEINLINE_FUNCTION int scratch_size() const { return 2 * pressures * scratch_stride() + 4; }

  /// What the steps of one harmonic share.
  struct Task {
    int harmonic;
    const Factors& f;
    SpectralStack<Real> sides;
    Real filter;

    KOKKOS_FORCEINLINE_FUNCTION SpectralStack<Real> pressure() const { return {sides.re(pressures), 1}; }
  };

  KOKKOS_FORCEINLINE_FUNCTION Task task_of(int harmonic, Real* scratch) const {
    const Factors& f = factors[harmonic];
    return {harmonic, f, {scratch, scratch_stride()}, weights.filtered ? tables.filter[f.degree] : Real(1)};
  }

  KOKKOS_FORCEINLINE_FUNCTION Layers zonal(const Factors& f, int field, Lanes<Real> k) const {
    return load(spectra, f.row, field, k).times_i() * f.zonal;
  }

  KOKKOS_FORCEINLINE_FUNCTION Layers meridional(const Factors& f, int field, Lanes<Real> k) const {
    return load(spectra, f.row_below, field, k) * f.divergence.below +
           load(spectra, f.row_above, field, k) * f.divergence.above;
  }

  /// The explicit part of a field's stage, and beta w.
  template <class Value>
  struct Advanced {
    Value value;
    Value offset;
  };

  /// What earlier stages left of a field. All is loaded before anything is stored, or a GPU would wait for each in
  /// turn.
  template <class Value>
  struct Earlier {
    Value base;
    Value previous;
    Value memory;
  };

  /// `k` is a Lanes for a layered field, and nothing for a surface field.
  template <class Value, class... Some>
  KOKKOS_FORCEINLINE_FUNCTION Earlier<Value> recall(int harmonic, int field, Some... k) const {
    const bool remembers = weights.memory != Memory::none && weights.memory != Memory::start;
    return {load(base, harmonic, field, k...), weights.adds_previous ? load(previous, harmonic, field, k...) : Value{},
            remembers ? load(memory, harmonic, field, k...) : Value{}};
  }

  template <class Value, class... Some>
  KOKKOS_FORCEINLINE_FUNCTION Advanced<Value> advance(int harmonic, int field, const Earlier<Value>& earlier,
                                                      const Value& tendency, Some... k) const {
    if (weights.memory == Memory::start) store(memory, harmonic, field, k..., tendency);
    if (weights.memory == Memory::subtract) store(memory, harmonic, field, k..., earlier.memory - tendency);
    return {earlier.base + tendency * weights.new_weight + earlier.memory * weights.memory_weight,
            (earlier.base + earlier.previous) * weights.beta};
  }

  /// The scratch is padded, so it takes whole Packs, which a processor can forward to later loads.
  static KOKKOS_FORCEINLINE_FUNCTION Lanes<Real> whole(Lanes<Real> k) { return {k.first, width}; }

  /// What waits for the implicit part does so in the target on a GPU, whose scratch is too small for deep columns.
  KOKKOS_FORCEINLINE_FUNCTION void put_by(const Task& task, ScratchRow row, int field, Lanes<Real> k,
                                          const Layers& value) const {
    on_gpu ? store(target, task.harmonic, field, k, value) : store(task.sides, row, 0, whole(k), value);
  }
  KOKKOS_FORCEINLINE_FUNCTION Layers take_back(const Task& task, ScratchRow row, int field, Lanes<Real> k) const {
    return on_gpu ? load(target, task.harmonic, field, k) : load(task.sides, row, 0, whole(k));
  }

  KOKKOS_FORCEINLINE_FUNCTION void explicit_part(const Task& task, Lanes<Real> k) const {
    const int harmonic = task.harmonic;
    const Factors f = task.f;
    const SpectralStack<Real> sides = task.sides;
    const auto old_vorticity = recall<Layers>(harmonic, order.vorticity, k);
    const auto old_divergence = recall<Layers>(harmonic, order.divergence, k);
    const auto old_scalar = recall<Layers>(harmonic, order.scalar, k);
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

    // The explicit scalar and pressure are kept, so that they never have beta w added and taken off.
    store(target, harmonic, order.vorticity, k,
          advance(harmonic, order.vorticity, old_vorticity, vorticity, k).value * task.filter);
    const auto flow = advance(harmonic, order.divergence, old_divergence, divergence, k);
    store(sides, divergence_side, 0, whole(k), flow.value + flow.offset);
    put_by(task, flow_offset, order.divergence, k, flow.offset);
    const auto mass = advance(harmonic, order.scalar, old_scalar, scalar, k);
    store(sides, scalar_side, 0, whole(k), mass.value + mass.offset);
    put_by(task, explicit_scalar, order.scalar, k, mass.value);
  }

  KOKKOS_FORCEINLINE_FUNCTION void explicit_pressure(const Task& task) const {
    const bool has_tendency = terms.pressure_tendency != absent && !task.f.beyond_truncation;
    const auto pressure =
        advance(task.harmonic, order.log_pressure, recall<Complex<Real>>(task.harmonic, order.log_pressure),
                has_tendency ? load(spectra, task.f.row, terms.pressure_tendency) : Complex<Real>{});
    store(task.pressure(), 0, 0, pressure.value + pressure.offset);
    store(task.pressure(), 1, 0, pressure.value);
  }

  // The implicit part has three steps. Each multiplies a row of the scratch by a matrix, and hands on the product.
  enum Step { add_pressure_forces, solve_divergence, compress };

  template <Step Which>
  KOKKOS_FORCEINLINE_FUNCTION const Real* matrix_of(const Task& task) const {
    if constexpr (Which == solve_divergence)
      return tables.helmholtz_inverses + std::int64_t{task.f.degree} * order.layers * tables.stride;
    else
      return Which == compress ? tables.compression : tables.geopotential;
  }

  template <Step Which>
  static constexpr ScratchRow operand_of = Which == solve_divergence ? divergence_side : scalar_side;

  static KOKKOS_FORCEINLINE_FUNCTION Layers times(const Real* column, Real re, Real im) {
    Pack<Real> entries = internal::load_pack(column);
    MILLRACE_KEEP_IN_REGISTER(entries);
    return {entries * re, entries * im};
  }

  template <Step Which>
  KOKKOS_FORCEINLINE_FUNCTION void hand_on(const Task& task, Lanes<Real> k, const Layers& product) const {
    const SpectralStack<Real> sides = task.sides;
    if constexpr (Which == add_pressure_forces) {
      const Complex<Real> pressure = load(task.pressure(), 0, 0);
      const Layers potential = product + times(tables.pressure_force + k.first, pressure.re, pressure.im);
      store(sides, divergence_side, 0, whole(k),
            load(sides, divergence_side, 0, whole(k)) + potential * (weights.eta * task.f.laplacian));
    } else if constexpr (Which == solve_divergence) {
      store(sides, solution, 0, whole(k), product);
      store(target, task.harmonic, order.divergence, k,
            (product - take_back(task, flow_offset, order.divergence, k)) * task.filter);
    } else {
      store(target, task.harmonic, order.scalar, k,
            (take_back(task, explicit_scalar, order.scalar, k) - product * weights.eta) * task.filter);
    }
  }

  /// `outflow` is the solution, weighted by thickness.
  KOKKOS_FORCEINLINE_FUNCTION void finish_pressure(const Task& task, const Complex<Real>& outflow) const {
    store(target, task.harmonic, order.log_pressure,
          (load(task.pressure(), 1, 0) - outflow * weights.eta) * (tables.filters_pressure ? task.filter : Real(1)));
  }
};

}  // namespace millrace::atmosphere::detail
