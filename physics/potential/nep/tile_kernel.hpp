#pragma once

#include <cstdint>

#include "core/exec/detail/pack.hpp"
#include "physics/potential/nep/basis.hpp"
#include "physics/potential/nep/harmonics.hpp"
#include "physics/potential/nep/invariants.hpp"
#include "physics/potential/nep/kernels.hpp"
#include "physics/potential/nep/zbl_energy.hpp"

namespace millrace::potential::detail {

template <class Real>
inline constexpr int lanes_in_tile = on_gpu ? 32 : millrace::detail::pack_width<Real>;

/// Takes the atoms of one Pack from their neighbours' positions to their energies and the gradients of all their pairs.
/// It has room for harmonics up to degree L.
template <class Real, int L>
class AtomPack {
 public:
  KOKKOS_FUNCTION AtomPack(const ModelView<Real>& model, const BatchView<Real>& batch, int tile, int first_lane)
      : model_(model), batch_(batch), tile_(batch.tiles[tile]), tile_index_(tile), first_lane_(first_lane) {}

  KOKKOS_FUNCTION void evaluate() {
    for (int d = 0; d < model_.descriptors; ++d) q_[d] = q_gradient_[d] = Pack{};
    for (int n = 0; n < model_.angular.n_count; ++n) {
      for (Pack& moment : moments_[n]) moment = Pack{};
    }
    for (Pack& sum : sums_) sum = Pack{};

    for (int s = tile_.first_segment; s < tile_.end_segment; ++s) {
      const Segment segment = batch_.segments[s];
      store_vectors(segment);
      add_radial_terms(segment);
      for (int row = segment.first_row; row < segment.end_near_row; row += row_block) {
        add_moments(segment, row, segment.end_near_row - row < row_block ? segment.end_near_row - row : row_block);
      }
    }
    for (int n = 0; n < model_.angular.n_count; ++n) form_invariants(n);
    if (batch_.descriptors != nullptr) store_rows(batch_.descriptors, q_, model_.descriptors);

    for (int group = 0; group < model_.neuron_groups; ++group) apply_neurons(group);

    for (int n = 0; n < model_.angular.n_count; ++n) differentiate_invariants(n);
    for (int s = tile_.first_segment; s < tile_.end_segment; ++s) store_gradients(batch_.segments[s]);
    store_rows(batch_.lane_sums, sums_, atom_sum_count);
  }

 private:
  using Pack = millrace::detail::Pack<Real>;
  static constexpr int lanes = millrace::detail::pack_width<Real>;
  static constexpr std::int64_t width = lanes_in_tile<Real>;
  static constexpr int harmonics = harmonic_count<L>;
  static constexpr int most_n = NepArchitecture::highest_n_max + 1;
  static constexpr int most_k = NepArchitecture::highest_basis_size + 1;
  /// Rows whose moments are summed in registers before they are stored.
  static constexpr int row_block = on_gpu ? 2 : 8;
  /// Harmonics whose sums fit in registers together.
  static constexpr int chunk = 8;
  static_assert(harmonics % chunk == 0);

  struct Pair {
    Pack vector[3];
    Pack r;
  };

  KOKKOS_FORCEINLINE_FUNCTION Real* row_data(int row) const { return batch_.pairs + 3 * width * row + first_lane_; }
  KOKKOS_FORCEINLINE_FUNCTION int type_pair(const Segment& segment) const {
    return tile_.type * model_.types + segment.type;
  }
  KOKKOS_FORCEINLINE_FUNCTION const Real* coefficients(const FunctionsView<Real>& functions,
                                                       const Segment& segment) const {
    return functions.coefficients + type_pair(segment) * functions.n_count * functions.k_count;
  }
  KOKKOS_FORCEINLINE_FUNCTION int descriptor(int block, int n) const {
    return model_.radial.n_count + block * model_.angular.n_count + n;
  }

  KOKKOS_FORCEINLINE_FUNCTION void store_rows(Real* target, const Pack* values, int count) const {
    for (int i = 0; i < count; ++i) {
      millrace::detail::store_pack(target + (std::int64_t{tile_index_} * count + i) * width + first_lane_, values[i]);
    }
  }

  KOKKOS_FORCEINLINE_FUNCTION Pair load_pair(int row) const {
    const Pack x = millrace::detail::load_pack(row_data(row)), y = millrace::detail::load_pack(row_data(row) + width),
               z = millrace::detail::load_pack(row_data(row) + 2 * width);
    return {{x, y, z}, millrace::detail::sqrt_pack<Real>(x * x + y * y + z * z)};
  }

  /// An empty slot gets a vector beyond any cutoff, for which every term is exactly zero.
  KOKKOS_FUNCTION void store_vectors(const Segment& segment) const {
    for (int lane = 0; lane < lanes; ++lane) {
      const std::int64_t own = batch_.site_of_lane[tile_index_ * width + first_lane_ + lane];
      const double* const center = batch_.site_positions + 3 * own;
      const double x = center[0], y = center[1], z = center[2];
      for (int row = segment.first_row; row < segment.end_row; ++row) {
        const std::int64_t site = batch_.site_of_slot[row * width + first_lane_ + lane];
        const double* const neighbor = batch_.site_positions + 3 * site;
        Real* const target = row_data(row) + lane;
        target[0] = static_cast<Real>(neighbor[0] - x + (site == own) * (2 * NepArchitecture::longest_cutoff));
        target[width] = static_cast<Real>(neighbor[1] - y);
        target[2 * width] = static_cast<Real>(neighbor[2] - z);
      }
    }
  }

  KOKKOS_FUNCTION void add_radial_terms(const Segment& segment) {
    const int k_count = model_.radial.k_count;
    const Real inverse_cutoff = model_.radial.inverse_cutoffs[type_pair(segment)];
    Pack sums[most_k];
    for (int k = 0; k < k_count; ++k) sums[k] = Pack{};
    for (int row = segment.first_row; row < segment.end_row; ++row) {
      Basis<Real, Pack> basis(load_pair(row).r, inverse_cutoff);
      for (int k = 0; k < k_count; ++k, basis.advance()) sums[k] += basis.value();
    }
    const Real* c = coefficients(model_.radial, segment);
    for (int n = 0; n < model_.radial.n_count; ++n) {
      for (int k = 0; k < k_count; ++k) q_[n] += *c++ * sums[k];
    }
  }

  KOKKOS_FUNCTION void add_moments(const Segment& segment, int first_row, int rows) {
    const int k_count = model_.angular.k_count;
    const Real inverse_cutoff = model_.angular.inverse_cutoffs[type_pair(segment)];
    Pack f[most_k][row_block], y[row_block][harmonics];
    for (int i = 0; i < rows; ++i) {
      const Pair pair = load_pair(first_row + i);
      const Pack inverse = Real(1) / pair.r;
      Harmonics<Real, L, Pack>(pair.vector[0] * inverse, pair.vector[1] * inverse, pair.vector[2] * inverse)
          .values(y[i]);
      Basis<Real, Pack> basis(pair.r, inverse_cutoff);
      for (int k = 0; k < k_count; ++k, basis.advance()) f[k][i] = basis.value();
    }
    for (int k = 0; k < k_count; ++k) {
      for (int i = rows; i < row_block; ++i) f[k][i] = Pack{};
    }
    const Real* c = coefficients(model_.angular, segment);
    for (int n = 0; n < model_.angular.n_count; ++n) {
      Pack g[row_block] = {};
      for (int k = 0; k < k_count; ++k, ++c) {
        for (int i = 0; i < row_block; ++i) g[i] += *c * f[k][i];
      }
      for (int first = 0; first < harmonics; first += chunk) {
        Pack sums[chunk];
        for (int h = 0; h < chunk; ++h) sums[h] = moments_[n][first + h];
        for (int i = 0; i < rows; ++i) {
          for (int h = 0; h < chunk; ++h) sums[h] += g[i] * y[i][first + h];
        }
        for (int h = 0; h < chunk; ++h) moments_[n][first + h] = sums[h];
      }
    }
  }

  KOKKOS_FUNCTION void form_invariants(int n) {
    const Pack* const a = moments_[n];
    for (int l = 1; l <= model_.l_max; ++l) {
      Pack sum{};
      for (int h = l * l - 1; h < (l + 2) * l; ++h) sum += a[h] * a[h];
      q_[descriptor(l - 1, n)] = sum;
    }
    if (model_.q1111_block >= 0) {
      q_[descriptor(model_.q1111_block, n)] = Real(q1111_factor) * q_[descriptor(0, n)] * q_[descriptor(0, n)];
    }
    for (int m = 0; m < model_.monomial_count; ++m) {
      const BlockMonomial<Real> term = model_.monomials[m];
      q_[descriptor(term.block, n)] += term.coefficient * a[term.i] * a[term.j] * a[term.k];
    }
  }

  /// Forward and backward, since a neuron's share of dU/dq depends on no other neuron.
  KOKKOS_FUNCTION void apply_neurons(int group) {
    const int inputs = model_.descriptors;
    const Real* const w0 = model_.network + (tile_.type * model_.neuron_groups + group) * (inputs + 2) * neuron_group;
    const Real *const b0 = w0 + inputs * neuron_group, *const w1 = b0 + neuron_group;
    Pack sums[neuron_group] = {};
    for (int d = 0; d < inputs; ++d) {
      for (int h = 0; h < neuron_group; ++h) sums[h] += w0[d * neuron_group + h] * q_[d];
    }
    Pack slopes[neuron_group];
    for (int h = 0; h < neuron_group; ++h) {
      const Pack activation = tanh_of<Real>(sums[h] - b0[h]);
      sums_[energy_sum] += w1[h] * activation;
      slopes[h] = w1[h] * (Real(1) - activation * activation);
    }
    for (int d = 0; d < inputs; ++d) {
      Pack gradient = q_gradient_[d];
      for (int h = 0; h < neuron_group; ++h) gradient += w0[d * neuron_group + h] * slopes[h];
      q_gradient_[d] = gradient;
    }
  }

  /// Replaces the moments by the energy's derivatives with respect to them.
  KOKKOS_FUNCTION void differentiate_invariants(int n) {
    Pack a[harmonics];
    Pack* const gradient = moments_[n];
    for (int h = 0; h < harmonics; ++h) {
      a[h] = gradient[h];
      gradient[h] = Pack{};
    }
    if (model_.q1111_block >= 0) {
      q_gradient_[descriptor(0, n)] +=
          Real(2 * q1111_factor) * q_[descriptor(0, n)] * q_gradient_[descriptor(model_.q1111_block, n)];
    }
    for (int l = 1; l <= model_.l_max; ++l) {
      const Pack twice = Real(2) * q_gradient_[descriptor(l - 1, n)];
      for (int h = l * l - 1; h < (l + 2) * l; ++h) gradient[h] = twice * a[h];
    }
    for (int m = 0; m < model_.monomial_count; ++m) {
      const BlockMonomial<Real> term = model_.monomials[m];
      const Pack weight = term.coefficient * q_gradient_[descriptor(term.block, n)];
      gradient[term.i] += weight * a[term.j] * a[term.k];
      gradient[term.j] += weight * a[term.i] * a[term.k];
      gradient[term.k] += weight * a[term.i] * a[term.j];
    }
  }

  KOKKOS_FUNCTION void store_gradients(const Segment& segment) {
    const int k_count = model_.radial.k_count;
    const Real inverse_cutoff = model_.radial.inverse_cutoffs[type_pair(segment)];
    const ZblPair& zbl = model_.zbl[type_pair(segment)];
    Pack weights[most_k];
    for (int k = 0; k < k_count; ++k) weights[k] = Pack{};
    const Real* c = coefficients(model_.radial, segment);
    for (int n = 0; n < model_.radial.n_count; ++n) {
      for (int k = 0; k < k_count; ++k) weights[k] += *c++ * q_gradient_[n];
    }
    for (int row = segment.first_row; row < segment.end_row; ++row) {
      const Pair pair = load_pair(row);
      Pack slope{}, turn[3] = {};  // dU/dr, and the gradient on the unit sphere
      Basis<Real, Pack> basis(pair.r, inverse_cutoff);
      for (int k = 0; k < k_count; ++k, basis.advance()) slope += weights[k] * basis.slope();
      const Pack inverse = Real(1) / pair.r;
      if (row < segment.end_near_row) {
        slope += angular_gradient(segment, pair, inverse, turn);
        if (zbl.outer > 0) slope += repulsion(zbl, pair.r);
      }
      Pack gradient[3];
      for (int axis = 0; axis < 3; ++axis) {
        gradient[axis] = (slope * pair.vector[axis] + turn[axis]) * inverse;
        millrace::detail::store_pack(row_data(row) + axis * width, gradient[axis]);
      }
      for (int axis = 0; axis < 3; ++axis) {
        sums_[force_sum + axis] += gradient[axis];
        sums_[virial_sum + axis] -= pair.vector[axis] * gradient[axis];
        sums_[virial_sum + 3 + axis] -= pair.vector[axis] * gradient[(axis + 1) % 3];
      }
    }
  }

  /// Returns the angular terms' dU/dr, and sets their gradient on the unit sphere.
  KOKKOS_FUNCTION Pack angular_gradient(const Segment& segment, const Pair& pair, Pack inverse, Pack* turn) const {
    const int n_count = model_.angular.n_count, k_count = model_.angular.k_count;
    Pack f[most_k], f_slope[most_k], g[most_n], g_slope[most_n];
    Basis<Real, Pack> basis(pair.r, model_.angular.inverse_cutoffs[type_pair(segment)]);
    for (int k = 0; k < k_count; ++k, basis.advance()) {
      f[k] = basis.value();
      f_slope[k] = basis.slope();
    }
    const Real* c = coefficients(model_.angular, segment);
    for (int n = 0; n < n_count; ++n) {
      Pack value{}, slope{};
      for (int k = 0; k < k_count; ++k, ++c) {
        value += *c * f[k];
        slope += *c * f_slope[k];
      }
      g[n] = value;
      g_slope[n] = slope;
    }

    const Harmonics<Real, L, Pack> direction(pair.vector[0] * inverse, pair.vector[1] * inverse,
                                             pair.vector[2] * inverse);
    Pack y[harmonics], weights[harmonics], slope{};
    direction.values(y);
    for (int first = 0; first < harmonics; first += chunk) {
      Pack sums[chunk] = {}, slopes[chunk] = {};
      for (int n = 0; n < n_count; ++n) {
        for (int h = 0; h < chunk; ++h) {
          sums[h] += g[n] * moments_[n][first + h];
          slopes[h] += g_slope[n] * moments_[n][first + h];
        }
      }
      for (int h = 0; h < chunk; ++h) {
        weights[first + h] = sums[h];
        slope += slopes[h] * y[first + h];
      }
    }
    direction.gradient(weights, turn);
    return slope;
  }

  /// Adds half of each pair's ZBL energy and returns its slope. Few pairs are that close, so it goes lane by lane.
  KOKKOS_FUNCTION Pack repulsion(const ZblPair& zbl, Pack r) {
    const auto outer = static_cast<Real>(zbl.outer);
    bool any = false;
    for (int lane = 0; lane < lanes; ++lane) any |= millrace::detail::lane_of<Real>(r, lane) < outer;
    if (!any) return Pack{};
    Real values[lanes], slopes[lanes];
    for (int lane = 0; lane < lanes; ++lane) {
      const Real distance = millrace::detail::lane_of<Real>(r, lane);
      const PairEnergy energy = distance < outer ? zbl_energy(zbl, distance) : PairEnergy{0, 0};
      values[lane] = static_cast<Real>(0.5 * energy.value);
      slopes[lane] = static_cast<Real>(0.5 * energy.slope);
    }
    sums_[energy_sum] += millrace::detail::load_pack(values);
    return millrace::detail::load_pack(slopes);
  }

  Pack moments_[most_n][harmonics];
  Pack q_[most_n * (1 + L + higher_term_count)], q_gradient_[most_n * (1 + L + higher_term_count)];
  Pack sums_[atom_sum_count];
  const ModelView<Real>& model_;
  const BatchView<Real>& batch_;
  Tile tile_;
  int tile_index_, first_lane_;
};

}  // namespace millrace::potential::detail
