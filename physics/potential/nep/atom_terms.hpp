#pragma once

#include "physics/potential/nep/basis.hpp"
#include "physics/potential/nep/columns.hpp"
#include "physics/potential/nep/device_model.hpp"
#include "physics/potential/nep/elementary.hpp"
#include "physics/potential/nep/invariants.hpp"

namespace millrace::potential::detail {

/// The angular descriptors of a Pack of atoms as functions of the moments `a` of one n, in prediction and in training.
/// `a` is a column, and `same` holds the same numbers: up to degree 4, a GPU may have that in registers.
template <class Real, int Stride>
struct Invariants {
  using Pack = internal::Pack<Real>;

  const InvariantsView<Real>& view;
  PackColumn<Real, Stride> q, q_gradient;

  /// Block l - 1 holds q_nl.
  KOKKOS_FORCEINLINE_FUNCTION int descriptor(int block, int n) const {
    return view.radial_n + block * view.angular_n + n;
  }

  template <int L = NepArchitecture::highest_l_max, class Column, class Same>
  KOKKOS_FORCEINLINE_FUNCTION void form(int n, const Column& a, const Same& same) const {
    MILLRACE_UNROLL_ON_GPU(L <= 4 ? L : 1)
    for (int l = 1; l <= L; ++l) {
      if (l > view.l_max) continue;
      Pack sum{};
      MILLRACE_UNROLL_ON_GPU(L <= 4 ? 2 * L + 1 : 1)
      for (int h = l * l - 1; h < (l + 2) * l; ++h) sum += same[h] * same[h];
      q[descriptor(l - 1, n)] = sum;
    }
    for (int block = view.l_max, m = 0; block < view.blocks; ++block) {
      Pack sum{};
      if (block == view.q1111_block) sum = Real(q1111_factor) * q[descriptor(0, n)] * q[descriptor(0, n)];
      for (; m < view.monomial_count && view.monomials[m].block == block; ++m) {
        const BlockMonomial<Real> term = view.monomials[m];
        sum += term.coefficient * a[term.i] * a[term.j] * a[term.k];
      }
      q[descriptor(block, n)] = sum;
    }
  }

  /// The derivative of the energy by the sum of the squares in q_nl, which q_1111 also contains.
  KOKKOS_FORCEINLINE_FUNCTION Pack square_slope(int n, int l) const {
    const Pack slope = q_gradient[descriptor(l - 1, n)];
    if (l > 1 || view.q1111_block < 0) return slope;
    return slope + Real(2 * q1111_factor) * q[descriptor(0, n)] * q_gradient[descriptor(view.q1111_block, n)];
  }

  /// Sets the energy's derivatives by the moments up to degree l_max. `gradient` may be `same`, but not `a`.
  template <int L = NepArchitecture::highest_l_max, class Column, class Same, class Gradient>
  KOKKOS_FORCEINLINE_FUNCTION void differentiate(int n, const Column& a, const Same& same, Gradient&& gradient) const {
    const BlockMonomial<Real>* next = view.partials;
    int target = next->i;
    MILLRACE_UNROLL_ON_GPU(L <= 4 ? L : 1)
    for (int l = 1; l <= L; ++l) {
      if (l > view.l_max) continue;
      const Pack slope = Real(2) * square_slope(n, l);
      MILLRACE_UNROLL_ON_GPU(L <= 4 ? 2 * L + 1 : 1)
      for (int h = l * l - 1; h < (l + 2) * l; ++h) {
        Pack sum = slope * same[h];
        for (; target == h; target = (++next)->i) {
          sum += next->coefficient * q_gradient[descriptor(next->block, n)] * a[next->j] * a[next->k];
        }
        gradient[h] = sum;
      }
    }
  }
};

/// The way from the moments of a Pack of atoms of one type to their energies, and back. The calls of one function are
/// independent, so a GPU may give each to another thread.
template <class Real, int L, int Stride>
struct AtomTerms {
  using Pack = internal::Pack<Real>;
  static constexpr int harmonics = harmonic_count<L>;

  const ModelView<Real>& model;
  int type;
  WordColumn<Real, Stride> moments;     ///< [n][harmonic], for whole groups of n.
  PackColumn<Real, Stride> q;           ///< Not scaled.
  PackColumn<Real, Stride> slopes;      ///< dU/d(a neuron's input), for whole groups.
  PackColumn<Real, Stride> q_gradient;  ///< For whole groups.

  /// `same` points to a copy of that n's moments, or to them.
  KOKKOS_FORCEINLINE_FUNCTION void form_invariants(int n, const Pack* same) const {
    invariants().template form<L>(n, moments + n * harmonics, same);
  }

  /// Returns these neurons' share of the energy.
  KOKKOS_FUNCTION Pack apply_neurons(int group) const {
    const int inputs = model.descriptors;
    const Real* const w0 = model.network + (type * model.neuron_groups + group) * (inputs + 2) * neuron_group;
    Pack sums[neuron_group] = {}, energy{};
    add_product(w0, q, inputs, sums);
    const Constants<Real, neuron_group> b0(w0 + inputs * neuron_group), w1(w0 + (inputs + 1) * neuron_group);
    MILLRACE_UNROLL_ON_GPU(neuron_group)
    for (int h = 0; h < neuron_group; ++h) {
      const Pack activation = tanh_of<Real>(sums[h] - b0[h]);
      energy += w1[h] * activation;
      slopes[group * neuron_group + h] = w1[h] * (Real(1) - activation * activation);
    }
    return energy;
  }

  KOKKOS_FUNCTION void differentiate_descriptors(int group) const {
    const int neurons = model.neuron_groups * neuron_group;
    Pack sums[neuron_group] = {};
    add_product(model.transposed + (type * model.descriptor_groups + group) * neurons * neuron_group, slopes, neurons,
                sums);
    for (int d = 0; d < neuron_group; ++d) q_gradient[group * neuron_group + d] = sums[d];
  }

  /// Replaces the moments by the energy's derivatives with respect to them.
  KOKKOS_FUNCTION void differentiate_invariants(int n) const {
    const WordColumn<Real, Stride> a = moments + n * harmonics;
    Pack values[harmonics];
    a.template load<harmonics>(values);
    invariants().template differentiate<L>(n, a, values, values);
    if (model.l_max < L) {
      MILLRACE_UNROLL_ON_GPU(harmonics)
      for (int h = 0; h < harmonics; ++h) {
        if (h >= (model.l_max + 2) * model.l_max) values[h] = Pack{};
      }
    }
    a.template store<harmonics>(values);
  }

  /// All of the above in one thread. Returns the energy without bias and offset.
  KOKKOS_FUNCTION Pack evaluate() const {
    static_assert(Stride == 1);
    Pack energy{};
    for (int n = 0; n < model.angular.n_count; ++n) form_invariants(n, moments.data + n * harmonics);
    for (int group = 0; group < model.neuron_groups; ++group) energy += apply_neurons(group);
    for (int group = 0; group < model.descriptor_groups; ++group) differentiate_descriptors(group);
    for (int n = 0; n < model.angular.n_count; ++n) differentiate_invariants(n);
    return energy;
  }

  KOKKOS_FORCEINLINE_FUNCTION Invariants<Real, Stride> invariants() const { return {model.invariants, q, q_gradient}; }

  KOKKOS_FORCEINLINE_FUNCTION static void add_product(const Real* weights, PackColumn<Real, Stride> inputs, int count,
                                                      Pack* sums) {
    const Pack* next = inputs.data;
    for (int i = 0; i < count; ++i, weights += neuron_group, next += Stride) {
      const Constants<Real, neuron_group> row(weights);
      const Pack input = *next;
      for (int output = 0; output < neuron_group; ++output) sums[output] += row[output] * input;
    }
  }
};

}  // namespace millrace::potential::detail
