#pragma once

#include <vector>

#include "core/exec/buffer.hpp"
#include "core/exec/region.hpp"
#include "core/exec/stream.hpp"
#include "physics/potential/nep/model.hpp"

namespace millrace::potential::detail {

/// What an atom's own pairs sum to: its energy, the force on it, and xx, yy, zz, xy, yz, zx of the virial.
enum AtomSum : int { energy_sum = 0, force_sum = 1, virial_sum = 4, atom_sum_count = 10 };

/// The network's products go in groups of this many outputs, which hides the latency of each one's sum.
inline constexpr int neuron_group = 8;

/// The angular functions go in groups of 3, 4 or 5, whichever pads least.
inline constexpr int largest_group = 5;
/// Room for one k of a group, in whole 16-byte words.
inline constexpr int group_stride = 12;
/// Room for all k of a radial function, likewise.
inline constexpr int radial_stride = (NepArchitecture::highest_basis_size + 4) / 4 * 4;

/// g_n(r) = f_c/2 sum over k of c_k T_k(x), and the derivative of that sum by x is the sum of d_k T_k(x).
template <class Real>
struct FunctionsView {
  int n_count, k_count;
  int group_size, groups;
  const Real* inverse_cutoffs;  ///< [a][b]
  /// Angular ones are [a][b][group][k]: c for each n of the group, then d. Radial ones are [a][b][n]: c for each k.
  const Real* coefficients;
};

/// coefficient A_i A_j A_k in the angular block `block`.
template <class Real>
struct BlockMonomial {
  int i, j, k, block;
  Real coefficient;
};

/// Which angular descriptors there are. They follow the radial ones, in blocks of one for each n.
template <class Real>
struct InvariantsView {
  int radial_n, angular_n, l_max, blocks;
  int q1111_block;  ///< Negative without that term.
  int monomial_count;
  const BlockMonomial<Real>* monomials;
  /// Their derivatives, coefficient A_j A_k by A_i, in the order of i. A last one has i = -1.
  const BlockMonomial<Real>* partials;
};

/// Owns tables in device memory. Each function waits for its copy.
template <class Real>
class DeviceTables {
 public:
  template <class T>
  const T* keep(Stream& stream, const std::vector<T>& values) {
    if (values.empty()) return nullptr;
    const Buffer& buffer =
        buffers_.emplace_back(Buffer::device("millrace::potential::model", values.size() * sizeof(T)));
    stream.copy_bytes(buffer.data(), values.data(), buffer.size());
    stream.fence();
    return buffer.as<T>();
  }

  /// [a][b]
  const Real* inverse_cutoffs(Stream& stream, const RadialFunctions& functions);
  InvariantsView<Real> invariants(Stream& stream, const NepArchitecture& shape);

 private:
  std::vector<Buffer> buffers_;
};

/// A model in the order in which kernels read it. The pointers are to device memory.
template <class Real>
struct ModelView {
  int types, l_max, descriptors, descriptor_groups, neuron_groups;
  FunctionsView<Real> radial, angular;
  InvariantsView<Real> invariants;
  /// [type][group][row][neuron]; the rows are w0 times the scaler for each descriptor, then b0, then w1.
  const Real* network;
  /// [type][group][neuron][descriptor]: w0 times the scaler again, for the way back.
  const Real* transposed;
  const ZblPair* zbl;  ///< [a][b]
};

/// Owns what a ModelView points to.
template <class Real>
class DeviceModel {
 public:
  /// Waits for the copies.
  DeviceModel(Stream& stream, const NepModel& model);

  [[nodiscard]] const ModelView<Real>& view() const { return view_; }
  /// Of the energies, forces and virial of that many atoms; `near_pairs` of the directed pairs have angular terms.
  [[nodiscard]] Work work(double atoms, double pairs, double near_pairs) const;

 private:
  DeviceTables<Real> tables_;
  ModelView<Real> view_{};
  int neurons_;
};

}  // namespace millrace::potential::detail
