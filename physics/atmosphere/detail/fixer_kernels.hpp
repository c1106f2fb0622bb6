#pragma once

#include <numbers>

#include "physics/atmosphere/detail/column_context.hpp"
#include "physics/atmosphere/detail/time_levels.hpp"

// All amounts are global means per column, with mass in units of column_mass_unit().

namespace millrace::atmosphere::detail {

/// The maps that the fixers average. A budget is the energy or a non-negative tracer, in that order.
struct FixerMaps {
  explicit FixerMaps(int non_negative) : tracers(non_negative) {}

  int tracers;
  int air = 0;
  int energy = 1;  ///< without the enthalpy of the reference temperature
  int inputs = 2;  ///< of each budget, over the step
  // For each tracer, with some threshold:
  int unclipped = inputs + 1 + tracers;
  int excess = unclipped + tracers;  ///< its mass above the threshold
  int support = excess + tracers;    ///< the air in which it is above
  int count = support + tracers;
};

/// Takes what the fixers need from the synthesised state, and hands over the step's inputs.
template <class Real>
struct MeasureColumns {
  ColumnContext<Real> context;
  FixerMaps order;
  Real* maps;
  Real* inputs;
  Real* tracers;  ///< Null leaves them as they are.
  bool with_energy;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    const GridInputs& in = context.in;
    const Pack<Real> air = context.air(at);
    context.grid(maps).store(at, order.air, air);
    if (with_energy) {
      const Real kinetic = 1 / (2 * at.cos_squared);
      Pack<Real> energy = at.input(in.surface_geopotential);
      for (int k = 0; k < in.layers; ++k) {
        const Pack<Real> u = at.input(in.u + k);
        const Pack<Real> v = at.input(in.v + k);
        energy +=
            context.layers[k].thickness * (context.heat_capacity * at.input(in.scalar + k) + kinetic * (u * u + v * v));
      }
      context.grid(maps).store(at, order.energy, air * energy);
    }
    for (int budget = 0; budget <= order.tracers; ++budget) {
      context.grid(maps).store(at, order.inputs + budget, context.grid(inputs).load(at, budget));
      context.grid(inputs).store(at, budget, Pack<Real>{});
    }
    if (tracers == nullptr) return;
    for (int place = 0; place < order.tracers * in.layers; ++place) {
      context.grid(tracers).store(at, place, at.input(in.tracers + place));
    }
  }
};

/// max(x, 0), but a NaN stays one.
template <class Real>
KOKKOS_FORCEINLINE_FUNCTION Pack<Real> positive_part(Pack<Real> x) {
  return x < Real(0) ? Pack<Real>{} : x;
}

template <class Real>
struct MeasureTracers {
  FixerMaps order;
  const ColumnLayer<Real>* layers;
  int layer_count;
  std::int64_t points;
  const Real* tracers;
  const double* thresholds;  ///< Null for zeros.
  Real* maps;

  KOKKOS_FUNCTION void operator()(int tracer, int pack) const {
    using millrace::detail::load_pack;
    using millrace::detail::store_pack;
    const std::int64_t point = std::int64_t{pack} * millrace::detail::pack_width<Real>;
    const Real threshold = thresholds == nullptr ? 0 : static_cast<Real>(thresholds[tracer]);
    Pack<Real> unclipped{};
    Pack<Real> excess{};
    Pack<Real> support{};
    for (int k = 0; k < layer_count; ++k) {
      const Pack<Real> value = load_pack(tracers + (tracer * layer_count + k) * points + point);
      unclipped += layers[k].thickness * value;
      excess += layers[k].thickness * positive_part<Real>(value - threshold);
      support += value > threshold ? layers[k].thickness : Pack<Real>{};
    }
    const Pack<Real> air = load_pack(maps + order.air * points + point);
    store_pack(maps + (order.unclipped + tracer) * points + point, air * unclipped);
    store_pack(maps + (order.excess + tracer) * points + point, air * excess);
    store_pack(maps + (order.support + tracer) * points + point, air * support);
  }
};

/// A Newton step towards the threshold above which a tracer has the mass that it had unclipped. The excess is convex in
/// the threshold, so the steps never overshoot.
struct RaiseThresholds {
  FixerMaps order;
  const double* means;
  double* thresholds;
  bool first;

  KOKKOS_FUNCTION void operator()(std::int64_t tracer) const {
    const double surplus = means[order.excess + tracer] - means[order.unclipped + tracer];
    const bool solvable = surplus > 0 && means[order.unclipped + tracer] > 0 && means[order.support + tracer] > 0;
    thresholds[tracer] = (first ? 0 : thresholds[tracer]) + (solvable ? surplus / means[order.support + tracer] : 0);
  }
};

enum class Settlement { adopt, single_step, leapfrog };

/// Advances what there should be of each budget, and corrects air and energy. One thread does it all.
template <class Real>
struct SettleBudgets {
  FixerMaps order;
  StateOrder state_order;
  Settlement kind;
  bool fix_mass;
  bool fix_energy;
  double heat_capacity;
  double reference_enthalpy;
  double robert_asselin;
  const double* means;
  double* targets;  ///< the air; each budget; each budget a step earlier
  double* tracer_scales;
  Real* global_means;  ///< the state's harmonic (0, 0), or null on a rank without it

  KOKKOS_FUNCTION double target(int budget, double measured) const {
    double& now = targets[1 + budget];
    double& earlier = targets[2 + order.tracers + budget];
    if (kind == Settlement::adopt) return earlier = now = measured;
    const bool leaps = kind == Settlement::leapfrog;
    double next = (leaps ? earlier : now) + means[order.inputs + budget];
    if (next < 0) next = 0;
    earlier = leaps ? smoothed_in_time(earlier, now, next, robert_asselin) : now;
    return now = next;
  }

  KOKKOS_FUNCTION void operator()(std::int64_t /*only*/) const {
    const double air = means[order.air];
    if (kind == Settlement::adopt) targets[0] = air;
    const double air_scale = fix_mass ? targets[0] / air : 1;
    const double energy = air_scale * (means[order.energy] + reference_enthalpy * air);
    const double warming = fix_energy ? (target(0, energy) - energy) / (heat_capacity * air_scale * air) : 0;
    for (int tracer = 0; tracer < order.tracers; ++tracer) {
      const double mass = air_scale * means[order.excess + tracer];
      const double wanted = target(1 + tracer, mass);
      // A remnant near the smallest Real cannot be scaled up to a mass.
      tracer_scales[tracer] = wanted < largest_scale * mass ? wanted / mass : 1;
    }
    if (global_means == nullptr || kind == Settlement::adopt) return;
    if (fix_mass) global_means[state_order.log_pressure] += static_cast<Real>(constant * ::log(air_scale));
    for (int k = 0; fix_energy && k < state_order.layers; ++k) {
      global_means[state_order.scalar + k] += static_cast<Real>(constant * warming);
    }
  }

  static constexpr double largest_scale = 1e6;
  static constexpr double constant = std::numbers::sqrt2;  ///< the harmonic (0, 0) of a field of ones
};

/// Clips and scales the tracers on the grid, and passes them on to be analysed.
template <class Real>
struct ClipTracers {
  GridFields<Real> grid;
  const double* thresholds;
  const double* scales;
  int tracers;
  int layers;

  KOKKOS_FUNCTION void operator()(const Columns<Real>& at) const {
    for (int tracer = 0; tracer < tracers; ++tracer) {
      const auto threshold = static_cast<Real>(thresholds[tracer]);
      const auto scale = static_cast<Real>(scales[tracer]);
      for (int place = tracer * layers; place < (tracer + 1) * layers; ++place) {
        const Pack<Real> value = scale * positive_part<Real>(grid.load(at, place) - threshold);
        grid.store(at, place, value);
        at.output(place, value);
      }
    }
  }
};

}  // namespace millrace::atmosphere::detail
