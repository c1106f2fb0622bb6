#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include "core/exec/parallel.hpp"
#include "physics/potential/md/tile_pairs.hpp"
#include "physics/potential/nep/pair_terms.hpp"

namespace millrace::potential::detail {

/// The stages that take one Pack of a tile from its neighbour lists to forces, in their order.
template <class Real, int L, int Group = 0>
class TileStages : public TilePairs<Real> {
 public:
  using TilePairs<Real>::TilePairs;

  template <bool IsKept = false>
  KOKKOS_FUNCTION void describe_radial() const {
    const Values q = column(pass_.workspace.q);
    for (int n = 0; n < pass_.model.radial.n_count; ++n) q[n] = Pack{};
    for (int part = 0; part < 2; ++part) {
      if constexpr (IsKept) {
        pair_terms().add_radial_terms(first_row(part), end_row(part), q, kept(part));
      } else {
        pair_terms().add_radial_terms(first_row(part), end_row(part), q);
      }
    }
  }

  KOKKOS_FUNCTION void describe_angular(int group) const {
    pair_terms().set_moments(0, end_row(0), group, moments(), [&](int n, const Pack* of_n) {
      if (n < pass_.model.angular.n_count) atom_terms().form_invariants(n, of_n);
    });
  }

  KOKKOS_FUNCTION void apply_neurons(int group) const {
    column(pass_.workspace.energies)[group] = atom_terms().apply_neurons(group);
  }
  KOKKOS_FUNCTION void differentiate_descriptors(int group) const { atom_terms().differentiate_descriptors(group); }
  KOKKOS_FUNCTION void differentiate_invariants(int n) const { atom_terms().differentiate_invariants(n); }

  /// Adds the forces of a share of the pairs to both their atoms.
  template <bool IsKept = false>
  KOKKOS_FUNCTION void push(int slice, int slices, const Company& company) const {
    Pack sums[atom_sum_count] = {};
    for (int group = slice; group < pass_.model.neuron_groups; group += slices) {
      sums[energy_sum] += column(pass_.workspace.energies)[group];
    }
    for (int part = 0; part < 2; ++part) {
      const int rows = end_row(part) - first_row(part);
      const int first = first_row(part) + rows * slice / slices, end = first_row(part) + rows * (slice + 1) / slices;
      if (first == end) continue;
      const Values q_gradient = column(pass_.workspace.q_gradient);
      if constexpr (IsKept) {
        pair_terms().store_gradients(first, end, part == 0, q_gradient, moments(), sums, kept(part));
      } else {
        pair_terms().store_gradients(first, end, part == 0, q_gradient, moments(), sums);
      }
      this->scatter(first, end, company);
    }
    const Values stored = column(pass_.workspace.slice_sums + slice * force_sum_count);
    stored[potential_energy] = sums[energy_sum];
    for (int i = 0; i < 6; ++i) stored[first_virial + i] = sums[virial_sum + i];
  }

  /// Follows push. Gives each neighbour its part of the virials of a share of the pairs.
  KOKKOS_FUNCTION void spread_virials(int slice, int slices, const Company& company) const {
    for (int part = 0; part < 2; ++part) {
      const int rows = end_row(part) - first_row(part);
      const int first = first_row(part) + rows * slice / slices, end = first_row(part) + rows * (slice + 1) / slices;
      this->scatter_virials(first, end, company);
    }
  }

  /// Follows the push of all those slices.
  KOKKOS_FUNCTION void store_energies(int slices) const {
    for (int lane = 0; lane < lanes && is_used(lane); ++lane) {
      double energy = pass_.offsets[tile_.type];
      for (int slice = 0; slice < slices; ++slice) {
        energy += reals_[(pass_.workspace.slice_sums + slice * force_sum_count + potential_energy) * width + lane];
      }
      pass_.energies[atom(lane)] = energy;
    }
  }

  /// One ForceSum of the whole tile, for stages made at its first lane.
  KOKKOS_FUNCTION double total(int sum, int slices) const {
    double result = sum == potential_energy ? tile_.count * pass_.offsets[tile_.type] : 0;
    for (int slice = 0; slice < slices; ++slice) {
      const Real* const values = reals_ + (pass_.workspace.slice_sums + slice * force_sum_count + sum) * width;
      for (int lane = 0; lane < tile_.count; ++lane) result += values[lane];
    }
    return result;
  }

  /// Everything between gather and push in one thread, which keeps the rows' distances for its push.
  KOKKOS_FUNCTION void describe_and_differentiate() const {
    const FunctionsView<Real>& functions = pass_.model.angular;
    const Values energies = column(pass_.workspace.energies);
    for (int part = 0; part < 2; ++part) pair_terms().keep(first_row(part), end_row(part), part == 0, kept(part));
    describe_radial<true>();
    for (int i = 0; i < functions.groups * functions.group_size * harmonic_count<L>; ++i) moments()[i] = Pack{};
    pair_terms().add_moments(0, end_row(0), moments(), kept(0));
    energies[0] = atom_terms().evaluate();
    for (int group = 1; group < pass_.model.neuron_groups; ++group) energies[group] = Pack{};
  }

 private:
  using Base = TilePairs<Real>;
  using Base::atom, Base::first_lane_, Base::integer, Base::is_used, Base::lanes, Base::pass_, Base::reals_,
      Base::tile_, Base::width;
  using Pack = internal::Pack<Real>;
  static constexpr int stride = lanes_in_tile<Real> / internal::pack_width<Real>;
  using Values = PackColumn<Real, stride>;
  using Moments = WordColumn<Real, stride>;

  KOKKOS_FORCEINLINE_FUNCTION Values column(int item) const { return {reinterpret_cast<Pack*>(reals_ + item * width)}; }
  KOKKOS_FORCEINLINE_FUNCTION Moments moments() const {
    return {column(pass_.workspace.moments).data + first_lane_ * (Moments::word - 1)};
  }

  KOKKOS_FORCEINLINE_FUNCTION auto* kept(int part) const {
    using Kept = typename PairTerms<Real, L, stride, Group>::Kept;
    return reinterpret_cast<Kept*>(column(pass_.workspace.records).data) + (part == 0 ? 0 : end_row(0));
  }

  /// Part 0 is the near rows, and part 1 the others.
  KOKKOS_FORCEINLINE_FUNCTION int first_row(int part) const {
    return part == 0 ? 0 : integer(pass_.workspace.row_ends + 1);
  }
  KOKKOS_FORCEINLINE_FUNCTION int end_row(int part) const {
    return part == 0 ? integer(pass_.workspace.row_ends) : pass_.workspace.rows;
  }

  KOKKOS_FORCEINLINE_FUNCTION PairTerms<Real, L, stride, Group> pair_terms() const {
    return {pass_.model, tile_.type, reals_, &integer(pass_.workspace.row_types), width};
  }
  KOKKOS_FORCEINLINE_FUNCTION AtomTerms<Real, L, stride> atom_terms() const {
    const Workspace& at = pass_.workspace;
    return {pass_.model, tile_.type, moments(), column(at.q), column(at.slopes), column(at.q_gradient)};
  }
};

namespace {

constexpr int usual_l = 4, highest_l = NepArchitecture::highest_l_max;

enum class Stage : std::uint8_t { gather, describe, neurons, descriptors, invariants, push, per_atom };

/// The threads of one slice of one tile are a warp, and a tile's warps are neighbours that share its data in cache.
template <class Real, int L, Stage Which, int Group>
struct StageOfTiles {
  static constexpr unsigned lanes = internal::pack_width<Real>, packs = lanes_in_tile<Real> / lanes;

  PassView<Real> pass;
  int first_tile;
  unsigned slices;

  KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    if (pass.alarms->paused != 0) return;
    const auto index = static_cast<unsigned>(thread);
    const int tile = index / packs / slices, slice = index / packs % slices;
    const TileStages<Real, L, Group> stages(pass, first_tile + tile, tile, index % packs * lanes);
    if constexpr (Which == Stage::gather) {
      stages.gather();
    } else if constexpr (Which == Stage::describe) {
      if (slice < pass.model.angular.groups) {
        stages.describe_angular(slice);
      } else {
        stages.describe_radial();
      }
    } else if constexpr (Which == Stage::neurons) {
      stages.apply_neurons(slice);
    } else if constexpr (Which == Stage::descriptors) {
      stages.differentiate_descriptors(slice);
    } else if constexpr (Which == Stage::invariants) {
      stages.differentiate_invariants(slice);
    } else if constexpr (Which == Stage::push) {
      stages.push(slice, pair_slices, Company{false, 0, 0});
    } else {
      stages.spread_virials(slice, pair_slices, Company{false, 0, 0});
      if (slice == 0) stages.store_energies(pair_slices);
    }
  }
};

template <class Real>
struct TotalsOfTiles {
  PassView<Real> pass;
  int first_tile;

  KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    if (pass.alarms->paused != 0) return;
    const int tile = static_cast<int>(thread) / force_sum_count, sum = static_cast<int>(thread) % force_sum_count;
    pass.tile_sums[std::int64_t{first_tile} * force_sum_count + thread] =
        TileStages<Real, usual_l>(pass, first_tile + tile, tile, 0).total(sum, pair_slices);
  }
};

template <class Real, int L>
struct RunOfTiles {
  PassView<Real> pass;
  int first_tile, tiles, runs;

  KOKKOS_FUNCTION void operator()(std::int64_t run) const {
    if (pass.alarms->paused != 0) return;
    const auto first = static_cast<int>(first_tile + tiles * run / runs);
    const auto end = static_cast<int>(first_tile + tiles * (run + 1) / runs);
    const Company company = runs == 1 ? Company{true, 0, 0} : Company{false, first, end};
    for (int tile = first; tile < end; ++tile) {
      const TileStages<Real, L> stages(pass, tile, run, 0);
      stages.gather();
      stages.describe_and_differentiate();
      stages.template push<true>(0, 1, company);
      if (pass.energies != nullptr) {
        stages.spread_virials(0, 1, company);
        stages.store_energies(1);
      }
      for (int sum = 0; sum < force_sum_count; ++sum) {
        pass.tile_sums[std::int64_t{tile} * force_sum_count + sum] = stages.total(sum, 1);
      }
    }
  }
};

template <int L, Stage Which, int Group = 0, class Real>
void launch(const char* label, Stream& stream, const PassView<Real>& pass, int first_tile, int tiles, int slices) {
  using Kernel = StageOfTiles<Real, L, Which, Group>;
  const Kernel kernel{pass, first_tile, static_cast<unsigned>(slices)};
  const std::int64_t threads = std::int64_t{tiles} * slices * Kernel::packs;
  if constexpr (Which == Stage::push && sizeof(Real) == 4 && Group > 0) {
    // As many blocks as fit a multiprocessor without spills. Left to itself, ptxas spends registers on early loads.
    using Bounds = Kokkos::LaunchBounds<128, (Group < largest_group ? 4 : 3)>;
    using Range = Kokkos::RangePolicy<Exec, Kokkos::IndexType<std::int64_t>, Bounds>;
    internal::launch_kernel(label, Range(stream.exec(), 0, threads), kernel);
  } else {
    parallel_for(label, stream, threads, kernel);
  }
}

template <int L, int Group, class Real>
void launch_stages(Stream& stream, const PassView<Real>& pass, int first, int tiles) {
  const ModelView<Real>& model = pass.model;
  // Four stages do not depend on L.
  launch<usual_l, Stage::gather>("millrace::potential::gather", stream, pass, first, tiles, 1);
  launch<L, Stage::describe, Group>("millrace::potential::describe", stream, pass, first, tiles,
                                    model.angular.groups + 1);
  launch<usual_l, Stage::neurons>("millrace::potential::neurons", stream, pass, first, tiles, model.neuron_groups);
  launch<usual_l, Stage::descriptors>("millrace::potential::descriptor_slopes", stream, pass, first, tiles,
                                      model.descriptor_groups);
  launch<L, Stage::invariants>("millrace::potential::moment_slopes", stream, pass, first, tiles, model.angular.n_count);
  launch<L, Stage::push, Group>("millrace::potential::push", stream, pass, first, tiles, pair_slices);
  if (pass.energies != nullptr) {
    launch<usual_l, Stage::per_atom>("millrace::potential::per_atom", stream, pass, first, tiles, pair_slices);
  }
  parallel_for("millrace::potential::tile_totals", stream, std::int64_t{tiles} * force_sum_count,
               TotalsOfTiles<Real>{pass, first});
}

}  // namespace

template <class Real>
Workspace workspace_of(const ModelView<Real>& model, const internal::ListView& lists) {
  Workspace at{};
  // At worst, each lane or each type's near and far rows need as many as the longest list.
  at.rows = std::min(internal::pack_width<Real>, 2 * model.types) * lists.rows;
  const int harmonics = model.l_max <= usual_l ? harmonic_count<usual_l> : harmonic_count<highest_l>;
  at.moments = 3 * at.rows;
  at.q = at.moments + model.angular.groups * model.angular.group_size * harmonics;
  at.slopes = at.q + model.descriptors;
  at.q_gradient = at.slopes + model.neuron_groups * neuron_group;
  at.energies = at.q_gradient + model.descriptor_groups * neuron_group;
  at.slice_sums = at.energies + model.neuron_groups;
  at.records = at.slice_sums + pair_slices * force_sum_count;
  using Kept = typename PairTerms<Real, usual_l, 1>::Kept;
  constexpr int kept_items = sizeof(Kept) / sizeof(internal::Pack<Real>);
  at.real_items = at.records + (on_gpu ? 0 : kept_items * at.rows);
  at.row_types = at.rows;
  at.row_ends = 2 * at.rows;
  at.integer_items = at.row_ends + 2;
  return at;
}

template <class Real>
void evaluate_in_runs([[maybe_unused]] Stream& stream, [[maybe_unused]] const PassView<Real>& pass,
                      [[maybe_unused]] int first_tile, [[maybe_unused]] int end_tile, [[maybe_unused]] int runs) {
  if constexpr (on_gpu) {
    throw std::logic_error("a GPU evaluates tiles in stages");
  } else if (pass.model.l_max <= usual_l) {
    parallel_for("millrace::potential::tiles", stream, runs,
                 RunOfTiles<Real, usual_l>{pass, first_tile, end_tile - first_tile, runs});
  } else {
    parallel_for("millrace::potential::tiles", stream, runs,
                 RunOfTiles<Real, highest_l>{pass, first_tile, end_tile - first_tile, runs});
  }
}

template <class Real>
void evaluate_in_stages(Stream& stream, const PassView<Real>& pass, int first_tile, int end_tile) {
  const int tiles = end_tile - first_tile;
  if (pass.model.l_max > usual_l) return launch_stages<highest_l, 0>(stream, pass, first_tile, tiles);
  // A kernel for all sizes of groups would take the registers of the largest.
  if constexpr (on_gpu) {
    if (pass.model.angular.group_size == 3) return launch_stages<usual_l, 3>(stream, pass, first_tile, tiles);
    if (pass.model.angular.group_size == 4) return launch_stages<usual_l, 4>(stream, pass, first_tile, tiles);
  }
  launch_stages<usual_l, on_gpu ? largest_group : 0>(stream, pass, first_tile, tiles);
}

template Workspace workspace_of(const ModelView<float>&, const internal::ListView&);
template Workspace workspace_of(const ModelView<double>&, const internal::ListView&);
template void evaluate_in_runs(Stream&, const PassView<float>&, int, int, int);
template void evaluate_in_runs(Stream&, const PassView<double>&, int, int, int);
template void evaluate_in_stages(Stream&, const PassView<float>&, int, int);
template void evaluate_in_stages(Stream&, const PassView<double>&, int, int);

}  // namespace millrace::potential::detail
