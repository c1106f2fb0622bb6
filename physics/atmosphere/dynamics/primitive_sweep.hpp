#pragma once

#include <algorithm>

#include "core/exec/unroll.hpp"
#include "physics/atmosphere/dynamics/primitive_columns.hpp"

#if MILLRACE_BACKEND_CUDA
#include "core/exec/cuda/blocks.hpp"
#endif

namespace millrace::atmosphere::detail {

struct LayerRange {
  int first;
  int end;
};

/// Stands for no forcing within the sweep. One that acts has `in_column(at, context)`, whose result gives a
/// layer's heating from its temperature, and its `friction_rate`.
struct Unforced {
  static constexpr bool acts = false;
  static constexpr double operations_in_a_layer = 0;

  template <class Real>
  KOKKOS_FORCEINLINE_FUNCTION Unforced in_column(const Columns<Real>& /*at*/,
                                                 const ColumnContext<Real>& /*context*/) const {
    return {};
  }
};

/// The explicit terms of the primitive equations in a column, in one sweep from the top of a range of layers down.
template <class Real, class Forcing>
struct PrimitiveSweep {
  using P = Pack<Real>;
  using Layer = typename PrimitiveColumns<Real>::Layer;

  /// U, V and the divergence of some layers, weighted by thickness.
  struct Sums {
    P u;
    P v;
    P divergence;

    KOKKOS_FORCEINLINE_FUNCTION Sums operator+(const Sums& other) const {
      return {u + other.u, v + other.v, divergence + other.divergence};
    }
  };

  /// Loss of mass, summed from the top: by advection of surface pressure, and by that and divergence together.
  struct Outflow {
    P advective;
    P total;
  };

  /// U, V and the temperature's departure; or their vertical advection.
  struct Advected {
    P u;
    P v;
    P t;
  };

  PrimitiveColumns<Real> constants;
  Forcing forcing;

  /// In it, the first place of a layered field stands for the layer that many further down.
  KOKKOS_FORCEINLINE_FUNCTION static Columns<Real> lowered(Columns<Real> at, int layers) {
    at.inputs += layers * at.field_stride;
    at.outputs += layers * at.field_stride;
#ifdef __CUDA_ARCH__
    // Or nvcc works out each address from the grid's start, in every layer.
    asm("" : "+l"(at.inputs), "+l"(at.outputs));
    __builtin_assume(__isGlobal(at.outputs));
#endif
    return at;
  }

  KOKKOS_FORCEINLINE_FUNCTION static Advected advected(const Columns<Real>& level, const GridInputs& in) {
    return {level.input(in.u), level.input(in.v), level.input(in.scalar)};
  }

  KOKKOS_FORCEINLINE_FUNCTION Sums sums_of(const Columns<Real>& at, const GridInputs& in, LayerRange range) const {
    Sums sums{};
    Columns<Real> level = lowered(at, range.first);
    MILLRACE_UNROLL_ON_GPU(4)
    for (int k = range.first; k < range.end; ++k, level = lowered(level, 1)) {
      level.prefetch(in.scalar);
      level.prefetch(in.vorticity);
      const Real thickness = constants.layers[k].thickness;
      sums = sums +
             Sums{thickness * level.input(in.u), thickness * level.input(in.v), thickness * level.input(in.divergence)};
    }
    return sums;
  }

  KOKKOS_FORCEINLINE_FUNCTION static Outflow outflow_of(const Sums& sums, P east, P north) {
    const P advective = sums.u * east + sums.v * north;
    return {advective, advective + sums.divergence};
  }

  /// The vertical advection at a layer's lower edge. The reference profile feels only the advective part here; the part
  /// from divergence is implicit.
  KOKKOS_FORCEINLINE_FUNCTION static Advected across_lower_edge(const Layer& layer, const Outflow& whole,
                                                                const Outflow& through, const Advected& here,
                                                                const Advected& next) {
    const P sinking = layer.advection_factor * (layer.lower_edge * whole.total - through.total);
    const P reference_sinking = layer.advection_factor * (layer.lower_edge * whole.advective - through.advective);
    return {sinking * (next.u - here.u), sinking * (next.v - here.v),
            sinking * (next.t - here.t) + reference_sinking * layer.reference_jump};
  }

  /// Takes the sums above the range and over the whole column. Returns the forcing's power in W/kg of the column, if
  /// `Counts`. Arguments are by value, since the compiler cannot tell that the stores leave a reference's target alone.
  template <bool Counts>
  KOKKOS_FORCEINLINE_FUNCTION P sweep(const Columns<Real> at, const ColumnContext<Real>& context, LayerRange range,
                                      const Sums sums_above, const Sums all_sums) const {
    const GridInputs in = context.in;
    const GridTerms out = context.out;
    const PrimitiveColumns<Real> air = constants;
    const Real secant_squared = 1 / at.cos_squared;
    const P coriolis = air.twice_rotation_rate * at.sin_latitude();
    const P east = at.input(in.pressure_gradient) * secant_squared;
    const P north = at.input(in.pressure_gradient + 1) * secant_squared;
    const Outflow whole = outflow_of(all_sums, east, north);
    Outflow above = outflow_of(sums_above, east, north);
    [[maybe_unused]] const auto forced = forcing.in_column(at, context);

    Columns<Real> level = lowered(at, range.first);
    Advected upper_edge{};
    Advected here = advected(level, in);
    if (range.first == 0) {
      at.output(out.pressure_tendency, -whole.advective);
    } else {
      upper_edge = across_lower_edge(air.layers[range.first - 1], whole, above, advected(lowered(level, -1), in), here);
    }
    P power{};
    MILLRACE_UNROLL_ON_GPU(1)
    for (int k = range.first; k < range.end; ++k, level = lowered(level, 1)) {
      const Layer layer = air.layers[k];
      // Below the ground lies the next field's top, which has no weight here.
      const Advected next = advected(lowered(level, 1), in);
      const P divergence = level.input(in.divergence);
      const P pressure_advection = here.u * east + here.v * north;
      const Outflow through{above.advective + layer.thickness * pressure_advection,
                            above.total + layer.thickness * (pressure_advection + divergence)};
      const P omega = pressure_advection - layer.alpha_upper * above.total - layer.alpha_lower * through.total;
      const P reference_omega =
          pressure_advection - layer.alpha_upper * above.advective - layer.alpha_lower * through.advective;

      const P kinetic_energy = (here.u * here.u + here.v * here.v) * (secant_squared / 2);
      const P absolute_vorticity = level.input(in.vorticity) + coriolis;
      P force_west = absolute_vorticity * here.v + upper_edge.u;
      P force_north = absolute_vorticity * here.u - upper_edge.v;
      if constexpr (Forcing::acts) {
        const P heating = forced(k, layer.reference + here.t);
        const Real friction_rate = forced.friction_rate(k);
        force_west -= friction_rate * here.u;
        force_north += friction_rate * here.v;
        level.output(out.heating, heating);
        if constexpr (Counts)
          power += layer.thickness * (context.heat_capacity * heating - 2 * friction_rate * kinetic_energy);
      } else if (out.heating != absent) {
        level.output(out.heating, P{});
      }
      level.output(out.kinetic_energy, kinetic_energy);
      level.output(out.flux_east, here.t * secant_squared * here.u);
      level.output(out.flux_north, here.t * secant_squared * here.v);

      const Advected lower_edge = across_lower_edge(layer, whole, through, here, next);
      level.output(out.scalar_source, here.t * divergence + upper_edge.t +
                                          air.kappa * (layer.reference * reference_omega + here.t * omega) +
                                          lower_edge.t);
      const P warmth = air.gas_constant * here.t;
      level.output(out.force_east, warmth * east - (force_west + lower_edge.u) * secant_squared);
      level.output(out.force_north, warmth * north + (force_north - lower_edge.v) * secant_squared);

      above = through;
      upper_edge = lower_edge;
      here = next;
    }
    return power;
  }

  KOKKOS_FORCEINLINE_FUNCTION void operator()(const Columns<Real>& at, const ColumnContext<Real>& context) const {
    const LayerRange all{0, context.in.layers};
    const Sums sums = sums_of(at, context.in, all);
    if (Forcing::acts && context.now.energy_input != nullptr) {
      context.count_input(at, context.now.energy_input, 0, sweep<true>(at, context, all, Sums{}, sums));
    } else {
      sweep<false>(at, context, all, Sums{}, sums);
    }
  }
};

#if MILLRACE_BACKEND_CUDA

/// A GPU's team takes neighbouring columns, and each of its warps one range of their layers: a small grid has too few
/// columns to fill the GPU.
template <class Real, class Forcing, bool Counts>
struct SweepOfTeam {
  using Sums = typename PrimitiveSweep<Real, Forcing>::Sums;
  struct alignas(16) Shared {
    Sums sums;
    Real power;
  };
  static constexpr int warp = 32;
  /// As many blocks of 256 threads as its registers allow without spills.
  static constexpr int resident = sizeof(Real) == 4 ? 4 : Counts ? 2 : 3;

  PrimitiveSweep<Real, Forcing> body;
  ColumnContext<Real> context;
  ColumnBlock<Real> block;
  int ranges;

  __device__ void operator()(const internal::BlockTeam& team) const {
    const auto own = static_cast<int>(team.thread / warp);
    const auto lane = static_cast<int>(team.thread % warp);
    const int column = team.index * warp + lane;
    const bool exists = column < block.pairs.count * block.packs();
    const Columns<Real> at = block.at(exists ? column / block.packs() : 0, column % block.packs());
    const LayerRange range{context.in.layers * own / ranges, context.in.layers * (own + 1) / ranges};
    Shared* const shared = static_cast<Shared*>(team.scratch) + lane;

    shared[own * warp].sums = body.sums_of(at, context.in, range);
    team.barrier();
    Sums above{};
    Sums all{};
    MILLRACE_UNROLL_ON_GPU(4)
    for (int other = 0; other < ranges; ++other) {
      if (other == own) above = all;
      all = all + shared[other * warp].sums;
    }
    Real power = 0;
    if (exists) power = body.template sweep<Counts>(at, context, range, above, all);
    if constexpr (Counts) {
      shared[own * warp].power = power;
      team.barrier();
      if (own != 0 || !exists) return;
      for (int other = 1; other < ranges; ++other) power += shared[other * warp].power;
      context.count_input(at, context.now.energy_input, 0, power);
    }
  }
};

#endif

template <class Real, class Forcing>
class PrimitivePart final : public ColumnPart<Real> {
 public:
  PrimitivePart(const PrimitiveColumns<Real>& constants, const Forcing& forcing, int layers)
      : ColumnPart<Real>((operations_in_a_layer + Forcing::operations_in_a_layer) * layers),
        body_{constants, forcing} {}

  void compute(const Columns<Real>& columns, const ColumnContext<Real>& context) const override {
    body_(columns, context);
  }

  void launch(Stream& stream, const ColumnBlock<Real>& block, const ColumnContext<Real>& context) const override {
#if MILLRACE_BACKEND_CUDA
    const auto launch_teams = [&](auto kernel) {
      const int threads = kernel.ranges * kernel.warp;
      internal::parallel_for_blocks<256, decltype(kernel)::resident>(
          label, stream, (block.pairs.count * block.packs() + kernel.warp - 1) / kernel.warp, threads,
          threads * sizeof(typename decltype(kernel)::Shared), kernel);
    };
    const int ranges = std::min(block.pairs.count * block.packs() <= 16384 ? 8 : 4, context.in.layers);
    if (context.now.energy_input != nullptr) {
      launch_teams(SweepOfTeam<Real, Forcing, Forcing::acts>{body_, context, block, ranges});
    } else {
      launch_teams(SweepOfTeam<Real, Forcing, false>{body_, context, block, ranges});
    }
#else
    parallel_for(label, stream, block.pairs.count, block.packs(),
                 [&](int pair, int pack) { compute(block.at(pair, pack), context); });
#endif
  }

 private:
  static constexpr const char* label = "millrace::atmosphere::primitive_columns";
  static constexpr double operations_in_a_layer = 65;

  PrimitiveSweep<Real, Forcing> body_;
};

}  // namespace millrace::atmosphere::detail
