#include <Kokkos_Core.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <stdexcept>

#include "core/exec/parallel.hpp"
#include "physics/potential/md/force_pass.hpp"
#include "physics/potential/nep/pair_terms.hpp"

namespace millrace::potential::detail {

/// Who else adds to the sums of forces.
struct Company {
  bool alone;
  int first_tile, end_tile;  ///< The sites of these tiles have private sums.
};

/// The stages that take one Pack of a tile from its neighbour lists to forces, in their order.
template <class Real, int L>
class TileStages {
 public:
  KOKKOS_FORCEINLINE_FUNCTION TileStages(const PassView<Real>& pass, int tile, std::int64_t workspace, int first_lane)
      : pass_(pass),
        tile_(pass.tiles[tile]),
        first_lane_(first_lane),
        reals_(pass.reals + workspace * pass.workspace.real_items * width + first_lane),
        integers_(pass.integers + workspace * pass.workspace.integer_items * width + first_lane) {}

  /// Keeps the pairs that are within the cutoff now, so that the skin costs no arithmetic later. Each type begins a new
  /// row in all lanes.
  template <bool Staged>
  KOKKOS_FUNCTION void gather() const {
    int cursors[lanes] = {}, near_end = 0, far_begin = pass_.workspace.rows;
    for (int type = next_type(cursors); type < pass_.model.types; type = next_type(cursors)) {
      int near_ends[lanes], far_begins[lanes];
      const int first_near = near_end, end_far = far_begin;
      for (int lane = 0; lane < lanes; ++lane) {
        near_ends[lane] = first_near;
        far_begins[lane] = end_far;
        if (!is_used(lane)) continue;
        if constexpr (Staged) {
          gather_singly(lane, type, cursors[lane], near_ends[lane], far_begins[lane]);
        } else {
          gather_by_masks(lane, type, cursors[lane], near_ends[lane], far_begins[lane]);
        }
        if (near_ends[lane] > near_end) near_end = near_ends[lane];
        if (far_begins[lane] < far_begin) far_begin = far_begins[lane];
      }
      for (int lane = 0; lane < lanes; ++lane) {
        for (int row = near_ends[lane]; row < near_end; ++row) store_absent(row, lane);
        for (int row = far_begin; row < far_begins[lane]; ++row) store_absent(row, lane);
      }
      for (int row = first_near; row < near_end; ++row) integer(pass_.workspace.row_types + row) = type;
      for (int row = far_begin; row < end_far; ++row) integer(pass_.workspace.row_types + row) = type;
    }
    integer(pass_.workspace.row_ends) = near_end;
    integer(pass_.workspace.row_ends + 1) = far_begin;
  }

  KOKKOS_FUNCTION void describe_radial() const {
    const Values q = column(pass_.workspace.q);
    for (int n = 0; n < pass_.model.radial.n_count; ++n) q[n] = Pack{};
    for (int part = 0; part < 2; ++part) pair_terms().add_radial_terms(first_row(part), end_row(part), q);
  }

  KOKKOS_FUNCTION void describe_angular(int group) const {
    const FunctionsView<Real>& functions = pass_.model.angular;
    pair_terms().set_moments(0, end_row(0), group, column(pass_.workspace.moments));
    for (int n = group * functions.group_size; n < (group + 1) * functions.group_size && n < functions.n_count; ++n) {
      atom_terms().form_invariants(n);
    }
  }

  KOKKOS_FUNCTION void apply_neurons(int group) const {
    column(pass_.workspace.energies)[group] = atom_terms().apply_neurons(group);
  }
  KOKKOS_FUNCTION void differentiate_descriptors(int group) const { atom_terms().differentiate_descriptors(group); }
  KOKKOS_FUNCTION void differentiate_invariants(int n) const { atom_terms().differentiate_invariants(n); }

  /// Adds the forces of a share of the pairs to both their atoms.
  KOKKOS_FUNCTION void push(int slice, int slices, const Company& company) const {
    Pack sums[atom_sum_count] = {};
    for (int group = slice; group < pass_.model.neuron_groups; group += slices) {
      sums[energy_sum] += column(pass_.workspace.energies)[group];
    }
    for (int part = 0; part < 2; ++part) {
      const int rows = end_row(part) - first_row(part);
      const int first = first_row(part) + rows * slice / slices, end = first_row(part) + rows * (slice + 1) / slices;
      if (first == end) continue;
      pair_terms().store_gradients(first, end, part == 0, column(pass_.workspace.q_gradient),
                                   column(pass_.workspace.moments), sums);
      for (int lane = 0; lane < lanes && is_used(lane); ++lane) scatter(first, end, lane, company);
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
      for (int lane = 0; lane < lanes && is_used(lane); ++lane) scatter_virials(first, end, lane, company);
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

  /// Everything between gather and push in one thread.
  KOKKOS_FUNCTION void describe_and_differentiate() const {
    const FunctionsView<Real>& functions = pass_.model.angular;
    const Values moments = column(pass_.workspace.moments), energies = column(pass_.workspace.energies);
    describe_radial();
    for (int i = 0; i < functions.groups * functions.group_size * harmonic_count<L>; ++i) moments[i] = Pack{};
    pair_terms().add_moments(0, end_row(0), moments);
    energies[0] = atom_terms().evaluate();
    for (int group = 1; group < pass_.model.neuron_groups; ++group) energies[group] = Pack{};
  }

 private:
  using Pack = internal::Pack<Real>;
  using Site = internal::Site;
  static constexpr int lanes = internal::pack_width<Real>;
  static constexpr int width = lanes_in_tile<Real>;
  static constexpr int stride = width / lanes;
  static constexpr int list_stride = internal::ListView::stride;
  using Values = PackColumn<Real, stride>;

  KOKKOS_FORCEINLINE_FUNCTION Values column(int item) const { return {reinterpret_cast<Pack*>(reals_ + item * width)}; }
  KOKKOS_FORCEINLINE_FUNCTION int& integer(int item) const { return integers_[item * width]; }
  KOKKOS_FORCEINLINE_FUNCTION bool is_used(int lane) const { return first_lane_ + lane < tile_.count; }
  KOKKOS_FORCEINLINE_FUNCTION int atom(int lane) const { return tile_.first + first_lane_ + lane; }

  /// Part 0 is the near rows, and part 1 the others.
  KOKKOS_FORCEINLINE_FUNCTION int first_row(int part) const {
    return part == 0 ? 0 : integer(pass_.workspace.row_ends + 1);
  }
  KOKKOS_FORCEINLINE_FUNCTION int end_row(int part) const {
    return part == 0 ? integer(pass_.workspace.row_ends) : pass_.workspace.rows;
  }

  KOKKOS_FORCEINLINE_FUNCTION PairTerms<Real, L, stride> pair_terms() const {
    return {pass_.model, tile_.type, reals_, &integer(pass_.workspace.row_types), width};
  }
  KOKKOS_FORCEINLINE_FUNCTION AtomTerms<Real, harmonic_count<L>, stride> atom_terms() const {
    const Workspace& at = pass_.workspace;
    return {pass_.model, tile_.type, column(at.moments), column(at.q), column(at.slopes), column(at.q_gradient)};
  }

  KOKKOS_FORCEINLINE_FUNCTION int next_type(const int* cursors) const {
    int type = pass_.model.types;
    for (int lane = 0; lane < lanes && is_used(lane); ++lane) {
      if (cursors[lane] == pass_.lists.counts[atom(lane)]) continue;
      const int next = pass_.sites[pass_.lists.of(atom(lane))[cursors[lane] * list_stride]].type;
      if (next < type) type = next;
    }
    return type;
  }

  struct Candidate {
    Real vector[3];
    int site;
  };

  KOKKOS_FORCEINLINE_FUNCTION void store_pair(int row, int lane, const Candidate& pair) const {
    for (int axis = 0; axis < 3; ++axis) reals_[(3 * row + axis) * width + lane] = pair.vector[axis];
    integers_[row * width + lane] = pair.site;
  }
  KOKKOS_FORCEINLINE_FUNCTION void store_absent(int row, int lane) const {
    store_pair(row, lane, {{static_cast<Real>(absent_distance), 0, 0}, atom(lane)});
  }

  /// Calls `body(candidate, is near, is within the cutoff)` for up to `most` neighbours of that type, and moves on.
  template <class Body>
  KOKKOS_FORCEINLINE_FUNCTION void for_each_candidate(int lane, int type, int& cursor, int most,
                                                      const Body& body) const {
    const Site* const sites = pass_.sites;
    const Site center = sites[atom(lane)];
    const Reach reach = pass_.reaches[tile_.type * pass_.model.types + type];
    const int* const entries = pass_.lists.of(atom(lane));
    const int count = pass_.lists.counts[atom(lane)], end = count - cursor < most ? count : cursor + most;
    double closest = pass_.closest_square;
    int i = cursor;
    for (; i < end; ++i) {
      const int index = entries[i * list_stride];
      const Site site = sites[index];
      if (site.type != type) break;
      const double x = site.position[0] - center.position[0], y = site.position[1] - center.position[1],
                   z = site.position[2] - center.position[2], square = x * x + y * y + z * z;
      body(Candidate{{static_cast<Real>(x), static_cast<Real>(y), static_cast<Real>(z)}, index}, square < reach.near,
           square < reach.far);
      closest = square < closest ? square : closest;
    }
    if (closest < pass_.closest_square) pass_.alarms->failed = 1;
    cursor = i;
  }

  KOKKOS_FORCEINLINE_FUNCTION void gather_singly(int lane, int type, int& cursor, int& near_end, int& far_begin) const {
    for_each_candidate(lane, type, cursor, pass_.lists.rows, [&](const Candidate& pair, bool near, bool within) {
      if (within) store_pair(near ? near_end++ : --far_begin, lane, pair);
    });
  }

  /// On a processor, neither a branch nor the address of a store should wait for a distance.
  void gather_by_masks(int lane, int type, int& cursor, int& near_end, int& far_begin) const {
    constexpr int bits = 64;
    for (int found = bits; found == bits;) {
      Candidate pairs[bits];
      std::uint64_t near = 0, within = 0;
      found = 0;
      for_each_candidate(lane, type, cursor, bits, [&](const Candidate& pair, bool is_near, bool is_within) {
        near |= std::uint64_t{is_near} << found;
        within |= std::uint64_t{is_within} << found;
        pairs[found++] = pair;
      });
      int near_row = near_end, far_row = far_begin;
      for (within &= ~near; within != 0; within &= within - 1)
        store_pair(--far_row, lane, pairs[std::countr_zero(within)]);
      for (; near != 0; near &= near - 1) store_pair(near_row++, lane, pairs[std::countr_zero(near)]);
      near_end = near_row;
      far_begin = far_row;
    }
  }

  /// Adds `sign`, which is 1 or -1, times the terms to a site's sums, from the `first` on.
  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void add_to_site(std::int64_t site, int first, const double (&terms)[Count], double sign,
                                               const Company& company) const {
    const std::int64_t offset = site * pass_.sum_width + first;
    if constexpr (!on_gpu) {
      const bool has_own = company.first_tile < company.end_tile && pass_.tile_of_site[site] >= company.first_tile &&
                           pass_.tile_of_site[site] < company.end_tile;
      if (company.alone || has_own) {
        double* const sums = (company.alone ? pass_.shared_sums : pass_.private_sums) + offset;
        for (int i = 0; i < Count; ++i) sums[i] += sign * terms[i];
        return;
      }
    }
    for (int i = 0; i < Count; ++i) Kokkos::atomic_add(pass_.shared_sums + offset + i, sign * terms[i]);
  }

  KOKKOS_FORCEINLINE_FUNCTION void scatter_virials(int first, int end, int lane, const Company company) const {
    const Site center = pass_.sites[atom(lane)];
    for (int row = first; row < end; ++row) {
      const int site = integers_[row * width + lane];
      if (site == atom(lane)) continue;
      double terms[virial_width];
      for (int i = 0; i < virial_width; ++i) {
        const double bond = pass_.sites[site].position[i / 3] - center.position[i / 3];
        terms[i] = exact_term(bond * reals_[(3 * row + i % 3) * width + lane]);
      }
      add_to_site(site, ExactForce<Real>::width, terms, -1, company);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void scatter(int first, int end, int lane, const Company company) const {
    ExactForce<Real> own;
    for (int row = first; row < end; ++row) {
      ExactForce<Real> force;
      for (int axis = 0; axis < 3; ++axis) force.set(axis, reals_[(3 * row + axis) * width + lane]);
      for (int i = 0; i < ExactForce<Real>::width; ++i) own.parts[i] += force.parts[i];
      add_to_site(integers_[row * width + lane], 0, force.parts, -1, company);
    }
    add_to_site(atom(lane), 0, own.parts, 1, company);
  }

  const PassView<Real>& pass_;
  AtomTile tile_;
  int first_lane_;
  Real* reals_;
  int* integers_;
};

namespace {

constexpr int usual_l = 4, highest_l = NepArchitecture::highest_l_max;

enum class Stage : std::uint8_t { gather, describe, neurons, descriptors, invariants, push, per_atom };

/// The threads of one slice of one tile are a warp, and a tile's warps are neighbours that share its data in cache.
template <class Real, int L, Stage Which>
struct StageOfTiles {
  static constexpr unsigned lanes = internal::pack_width<Real>, packs = lanes_in_tile<Real> / lanes;

  PassView<Real> pass;
  int first_tile;
  unsigned slices;

  KOKKOS_FUNCTION void operator()(std::int64_t thread) const {
    if (pass.alarms->paused != 0) return;
    const auto index = static_cast<unsigned>(thread);
    const int tile = index / packs / slices, slice = index / packs % slices;
    const TileStages<Real, L> stages(pass, first_tile + tile, tile, index % packs * lanes);
    if constexpr (Which == Stage::gather) {
      stages.template gather<true>();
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
      stages.template gather<false>();
      stages.describe_and_differentiate();
      stages.push(0, 1, company);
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

template <int L, Stage Which, class Real>
void launch(const char* label, Stream& stream, const PassView<Real>& pass, int first_tile, int tiles, int slices) {
  using Kernel = StageOfTiles<Real, L, Which>;
  parallel_for(label, stream, std::int64_t{tiles} * slices * Kernel::packs,
               Kernel{pass, first_tile, static_cast<unsigned>(slices)});
}

template <int L, class Real>
void launch_stages(Stream& stream, const PassView<Real>& pass, int first, int tiles) {
  const ModelView<Real>& model = pass.model;
  // Four stages do not depend on L.
  launch<usual_l, Stage::gather>("millrace::potential::gather", stream, pass, first, tiles, 1);
  launch<L, Stage::describe>("millrace::potential::describe", stream, pass, first, tiles, model.angular.groups + 1);
  launch<usual_l, Stage::neurons>("millrace::potential::neurons", stream, pass, first, tiles, model.neuron_groups);
  launch<usual_l, Stage::descriptors>("millrace::potential::descriptor_slopes", stream, pass, first, tiles,
                                      model.descriptor_groups);
  launch<L, Stage::invariants>("millrace::potential::moment_slopes", stream, pass, first, tiles, model.angular.n_count);
  launch<L, Stage::push>("millrace::potential::push", stream, pass, first, tiles, pair_slices);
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
  at.real_items = at.slice_sums + pair_slices * force_sum_count;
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
  if (pass.model.l_max <= usual_l) {
    launch_stages<usual_l>(stream, pass, first_tile, end_tile - first_tile);
  } else {
    launch_stages<highest_l>(stream, pass, first_tile, end_tile - first_tile);
  }
}

template Workspace workspace_of(const ModelView<float>&, const internal::ListView&);
template Workspace workspace_of(const ModelView<double>&, const internal::ListView&);
template void evaluate_in_runs(Stream&, const PassView<float>&, int, int, int);
template void evaluate_in_runs(Stream&, const PassView<double>&, int, int, int);
template void evaluate_in_stages(Stream&, const PassView<float>&, int, int);
template void evaluate_in_stages(Stream&, const PassView<double>&, int, int);

}  // namespace millrace::potential::detail
