#pragma once

#include <Kokkos_Core.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

#include "physics/potential/md/force_pass.hpp"
#include "physics/potential/md/pair_records.hpp"
#include "physics/potential/nep/basis.hpp"
#include "physics/potential/nep/columns.hpp"

namespace millrace::potential::detail {

/// Who else adds to the sums of forces.
struct Company {
  bool alone;
  int first_tile, end_tile;  ///< The sites of these tiles have private sums.
};

/// Moves the pairs of one Pack of a tile from the sites into the rows of its workspace, and their forces back.
template <class Real>
class TilePairs {
 public:
  KOKKOS_FORCEINLINE_FUNCTION TilePairs(const PassView<Real>& pass, int tile, std::int64_t workspace, int first_lane)
      : pass_(pass),
        tile_(pass.tiles[tile]),
        first_lane_(first_lane),
        reals_(pass.reals + workspace * pass.workspace.real_items * width + first_lane),
        integers_(pass.integers + workspace * pass.workspace.integer_items * width + first_lane) {}

  /// Keeps the pairs that are within the cutoff now, so that the skin costs no arithmetic later. Each type begins a new
  /// row in all lanes.
  KOKKOS_FUNCTION void gather() const {
    int cursors[lanes] = {}, near_end = 0, far_begin = pass_.workspace.rows;
    for (int type = next_type(cursors); type < pass_.model.types; type = next_type(cursors)) {
      int near_ends[lanes], far_begins[lanes];
      const int first_near = near_end, end_far = far_begin;
      for (int lane = 0; lane < lanes; ++lane) {
        near_ends[lane] = first_near;
        far_begins[lane] = end_far;
        if (!is_used(lane)) continue;
        if constexpr (by_records) {
          gather_records(lane, type, cursors[lane], near_ends[lane], far_begins[lane]);
        } else {
          gather_singly(lane, type, cursors[lane], near_ends[lane], far_begins[lane]);
        }
        if (near_ends[lane] > near_end) near_end = near_ends[lane];
        if (far_begins[lane] < far_begin) far_begin = far_begins[lane];
      }
      for (int lane = 0; lane < lanes; ++lane) {
        for (int row = near_ends[lane]; row < near_end; ++row) store_absent(row, lane);
        for (int row = far_begin; row < far_begins[lane]; ++row) store_absent(row, lane);
      }
      for (int row = first_near; row < near_end; ++row) close_row(row, type);
      for (int row = far_begin; row < end_far; ++row) close_row(row, type);
    }
    integer(pass_.workspace.row_ends) = near_end;
    integer(pass_.workspace.row_ends + 1) = far_begin;
  }

  /// Adds the forces of these rows to both atoms of each pair.
  KOKKOS_FUNCTION void scatter(int first, int end, const Company company) const {
    constexpr int parts = ExactForce<Real>::part_count;
    if constexpr (by_records && ExactForce<Real>::width == 4) {
      if (company.alone || company.first_tile < company.end_tile) return scatter_records(first, end, company);
    }
    double own[parts][lanes] = {};
    for (int row = first; row < end; ++row) {
      double terms[parts][lanes];
      for (int axis = 0; axis < 3; ++axis) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) {
          const double value = reals_[(3 * row + axis) * width + lane];
          terms[axis][lane] = ExactForce<Real>::coarse(value);
          if constexpr (parts > 3) terms[3 + axis][lane] = ExactForce<Real>::fine(value);
        }
      }
      for (int i = 0; i < parts; ++i) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) own[i][lane] -= terms[i][lane];
      }
      subtract_from_sites(&integer(row), 0, terms, company);
    }
    int atoms[lanes];
    for (int lane = 0; lane < lanes; ++lane) atoms[lane] = own_site(lane);
    subtract_from_sites(atoms, 0, own, company);
  }

  /// Gives each neighbour of these rows its part of the virial.
  KOKKOS_FUNCTION void scatter_virials(int first, int end, const Company company) const {
    double centers[3][lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      for (int axis = 0; axis < 3; ++axis) centers[axis][lane] = pass_.sites[own_site(lane)].position[axis];
    }
    for (int row = first; row < end; ++row) {
      const int* const sites = &integer(row);
      double bonds[3][lanes], terms[virial_width][lanes];
      for (int lane = 0; lane < lanes; ++lane) {
        for (int axis = 0; axis < 3; ++axis) bonds[axis][lane] = pass_.sites[sites[lane]].position[axis];
      }
      for (int i = 0; i < virial_width; ++i) {
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) {
          const double bond = bonds[i / 3][lane] - centers[i / 3][lane];
          terms[i][lane] = exact_term(bond * reals_[(3 * row + i % 3) * width + lane]);
        }
      }
      subtract_from_sites(sites, ExactForce<Real>::width, terms, company);
    }
  }

 protected:
  using Pack = internal::Pack<Real>;
  static constexpr int lanes = internal::pack_width<Real>;
  static constexpr int width = lanes_in_tile<Real>;

  KOKKOS_FORCEINLINE_FUNCTION int& integer(int item) const { return integers_[item * width]; }
  KOKKOS_FORCEINLINE_FUNCTION bool is_used(int lane) const { return first_lane_ + lane < tile_.count; }
  KOKKOS_FORCEINLINE_FUNCTION int atom(int lane) const { return tile_.first + first_lane_ + lane; }

  const PassView<Real>& pass_;
  AtomTile tile_;
  int first_lane_;
  Real* reals_;
  int* integers_;

 private:
  using Site = internal::Site;
  static constexpr int list_stride = internal::ListView::stride;
  static constexpr bool by_records = gathers_records<Real>;

  /// Absent pairs and lanes add zeros to it.
  KOKKOS_FORCEINLINE_FUNCTION int own_site(int lane) const { return is_used(lane) ? atom(lane) : tile_.first; }

  KOKKOS_FORCEINLINE_FUNCTION int next_type(const int* cursors) const {
    int type = pass_.model.types;
    for (int lane = 0; lane < lanes && is_used(lane); ++lane) {
      if (cursors[lane] == pass_.lists.counts[atom(lane)]) continue;
      const int next = pass_.sites[pass_.lists.of(atom(lane))[cursors[lane] * list_stride]].type;
      if (next < type) type = next;
    }
    return type;
  }

  KOKKOS_FORCEINLINE_FUNCTION void store_pair(int row, int lane, Real x, Real y, Real z, int site) const {
    const Real vector[3] = {x, y, z};
    for (int axis = 0; axis < 3; ++axis) reals_[(3 * row + axis) * width + lane] = vector[axis];
    integers_[row * width + lane] = site;
  }

  KOKKOS_FORCEINLINE_FUNCTION void store_absent(int row, int lane) const {
    constexpr auto far = static_cast<Real>(absent_distance);
    if constexpr (by_records) {
      Records<Real>::write(records(row) + Records<Real>::place(lane), far, own_site(lane));
    } else {
      store_pair(row, lane, far, 0, 0, own_site(lane));
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void close_row(int row, int type) const {
    integer(pass_.workspace.row_types + row) = type;
    if constexpr (by_records) {
      Pack parts[4];
      Records<Real>::transpose(records(row), parts);
      for (int axis = 0; axis < 3; ++axis) internal::store_pack(reals_ + (3 * row + axis) * width, parts[axis]);
      Records<Real>::store_sites(parts[3], &integer(row));
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION void gather_singly(int lane, int type, int& cursor, int& near_end, int& far_begin) const {
    const Site center = pass_.sites[atom(lane)];
    const Reach reach = pass_.reaches[tile_.type * pass_.model.types + type];
    const int* const entries = pass_.lists.of(atom(lane));
    double closest = pass_.closest_square;
    for (const int count = pass_.lists.counts[atom(lane)]; cursor < count; ++cursor) {
      const int index = entries[cursor * list_stride];
      const Site site = pass_.sites[index];
      if (site.type != type) break;
      const double x = site.position[0] - center.position[0], y = site.position[1] - center.position[1],
                   z = site.position[2] - center.position[2], square = x * x + y * y + z * z;
      if (square < reach.far) {
        store_pair(square < reach.near ? near_end++ : --far_begin, lane, static_cast<Real>(x), static_cast<Real>(y),
                   static_cast<Real>(z), index);
      }
      closest = square < closest ? square : closest;
    }
    if (closest < pass_.closest_square) pass_.alarms->failed = 1;
  }

  [[nodiscard]] Real* records(int row) const { return reals_ + (pass_.workspace.records + 4 * row) * width; }

  /// On a processor, neither a branch nor the address of a store should wait for a distance. Terms fade out at a
  /// cutoff, so it does no harm that these distances are rounded.
  void gather_records(int lane, int type, int& cursor, int& near_end, int& far_begin) const {
    using Record = Records<Real>;
    constexpr int bits = 64;
    const Site* const sites = pass_.sites;
    const Site center = sites[atom(lane)];
    const Reach reach = pass_.reaches[tile_.type * pass_.model.types + type];
    const int* const entries = pass_.lists.of(atom(lane));
    int end = pass_.lists.counts[atom(lane)];
    if (end > cursor && sites[entries[end - 1]].type != type) {
      const auto is_of_type = [&](int site) { return sites[site].type == type; };
      end = static_cast<int>(std::partition_point(entries + cursor, entries + end, is_of_type) - entries);
    }
    Real *near_row = records(near_end) + Record::place(lane), *far_row = records(far_begin) + Record::place(lane);
    Pack closest = Pack{} + static_cast<Real>(pass_.closest_square);
    for (int first = cursor; first < end; first += bits) {
      const int count = std::min(bits, end - first);
      alignas(Pack) Real found[4 * bits];
      // The last candidate fills up the last Pack.
      for (int pack = 0; pack < count; pack += lanes) {
        int indices[lanes];
        if (pack + lanes <= count) {
          std::memcpy(indices, entries + first + pack, sizeof(indices));
        } else {
          for (int i = 0; i < lanes; ++i) indices[i] = entries[std::min(first + pack + i, end - 1)];
        }
        for (int i = 0; i < lanes; ++i) {
          Record::write(found + 4 * pack + Record::place(i), center, sites[indices[i]], indices[i]);
        }
      }
      std::uint64_t near = 0, within = 0;
      for (int pack = 0; pack < count; pack += lanes) {
        Pack parts[4];
        Record::transpose(found + 4 * pack, parts);
        const Pack squares = parts[0] * parts[0] + parts[1] * parts[1] + parts[2] * parts[2];
        near |= lanes_below<Real>(squares, static_cast<Real>(reach.near)) << pack;
        within |= lanes_below<Real>(squares, static_cast<Real>(reach.far)) << pack;
        closest = squares < closest ? squares : closest;
      }
      const std::uint64_t present = ~std::uint64_t{0} >> (bits - count);
      near &= present;
      within &= present & ~near;
      near_end += std::popcount(near);
      far_begin -= std::popcount(within);
      for (; within != 0; within &= within - 1) {
        Record::copy(far_row -= 4 * width, found + Record::places[std::countr_zero(within)]);
      }
      for (; near != 0; near &= near - 1, near_row += 4 * width) {
        Record::copy(near_row, found + Record::places[std::countr_zero(near)]);
      }
    }
    // A little less, so that whoever explains the failure in double precision finds the pair too.
    if (lanes_below<Real>(closest, static_cast<Real>(pass_.closest_square * (1 - 1e-6))) != 0) {
      pass_.alarms->failed = 1;
    }
    cursor = end;
  }

  /// Adds the three parts of a force as one vector, whose fourth is zero.
  void scatter_records(int first, int end, const Company company) const {
    using Record = Records<Real>;
    const std::int64_t sum_width = pass_.sum_width;
    double* const sums = company.alone ? pass_.shared_sums : pass_.private_sums;
    double own[3][lanes] = {};
    for (int row = first; row < end; ++row) {
      // All addresses come first: a processor may not load past a store until it knows where that goes.
      std::int64_t sites[lanes];
      for (int lane = 0; lane < lanes; ++lane) sites[lane] = integers_[row * width + lane];
      const unsigned foreign = company.alone ? 0 : foreign_lanes(&integer(row), company);
      alignas(Pack) Real forces[4 * lanes];
      internal::store_pack(forces + 3 * lanes, Pack{});
      for (int axis = 0; axis < 3; ++axis) {
        const Pack force = Record::coarse(internal::load_pack(reals_ + (3 * row + axis) * width));
        internal::store_pack(forces + axis * lanes, force);
#pragma omp simd
        for (int lane = 0; lane < lanes; ++lane) own[axis][lane] -= forces[axis * lanes + lane];
      }
      Pack records[4];
      Record::transpose(forces, records);
      for (int i = 0; i < 4; ++i) internal::store_pack(forces + i * lanes, records[i]);
      for (int lane = 0; lane < lanes; ++lane) {
        const Real* const force = forces + Record::place(lane);
        if ((foreign >> lane & 1) == 0) [[likely]] {
          Record::subtract(sums + sites[lane] * sum_width, force);
        } else {
          for (int i = 0; i < 3; ++i)
            Kokkos::atomic_add(pass_.shared_sums + sites[lane] * sum_width + i, -1.0 * force[i]);
        }
      }
    }
    int atoms[lanes];
    for (int lane = 0; lane < lanes; ++lane) atoms[lane] = own_site(lane);
    subtract_from_sites(atoms, 0, own, company);
  }

  /// A bit for each site that another thread may add to.
  KOKKOS_FORCEINLINE_FUNCTION unsigned foreign_lanes(const int* sites, const Company& company) const {
    unsigned foreign = 0;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto from_first = static_cast<unsigned>(pass_.tile_of_site[sites[lane]] - company.first_tile);
      foreign |= static_cast<unsigned>(from_first >= static_cast<unsigned>(company.end_tile - company.first_tile))
                 << lane;
    }
    return foreign;
  }

  /// Takes each lane's terms from the sums of its site, from the `first` on.
  template <int Count>
  KOKKOS_FORCEINLINE_FUNCTION void subtract_from_sites(const int* sites, int first, const double (&terms)[Count][lanes],
                                                       const Company& company) const {
    // All addresses come first: a processor may not load past a store until it knows where that goes.
    std::int64_t offsets[lanes];
    for (int lane = 0; lane < lanes; ++lane) offsets[lane] = std::int64_t{sites[lane]} * pass_.sum_width + first;
    const auto subtract = [&](double* sums, int lane) {
      for (int i = 0; i < Count; ++i) sums[offsets[lane] + i] -= terms[i][lane];
    };
    const auto subtract_atomically = [&](int lane) {
      for (int i = 0; i < Count; ++i) Kokkos::atomic_add(pass_.shared_sums + offsets[lane] + i, -terms[i][lane]);
    };
    if (!on_gpu && company.alone) {
      for (int lane = 0; lane < lanes; ++lane) subtract(pass_.shared_sums, lane);
    } else if (on_gpu || company.first_tile == company.end_tile) {
      for (int lane = 0; lane < lanes && is_used(lane); ++lane) subtract_atomically(lane);
    } else {
      const unsigned foreign = foreign_lanes(sites, company);
      for (int lane = 0; lane < lanes; ++lane) {
        if ((foreign >> lane & 1) == 0) {
          subtract(pass_.private_sums, lane);
        } else {
          subtract_atomically(lane);
        }
      }
    }
  }
};

}  // namespace millrace::potential::detail
