#pragma once

#include <vector>

#include "core/exec/buffer.hpp"
#include "core/exec/stream.hpp"
#include "physics/potential/nep/model.hpp"
#include "physics/potential/nep/zbl.hpp"

namespace millrace::potential::detail {

/// Neurons are evaluated in groups of this many, which hides the latency of each one's sum.
inline constexpr int neuron_group = 8;

template <class Real>
struct FunctionsView {
  int n_count, k_count;
  const Real* inverse_cutoffs;  ///< [a][b]
  const Real* coefficients;     ///< [a][b][n][k]
};

/// coefficient A_i A_j A_k in the angular block `block`.
template <class Real>
struct BlockMonomial {
  int i, j, k, block;
  Real coefficient;
};

/// A model in the order in which kernels read it. The pointers are to device memory.
template <class Real>
struct ModelView {
  int types, l_max, descriptors, neuron_groups;
  int q1111_block;  ///< Negative without that term.
  int monomial_count;
  FunctionsView<Real> radial, angular;
  const BlockMonomial<Real>* monomials;
  /// [type][group][row][neuron]; the rows are w0 times the scaler for each descriptor, then b0, then w1.
  const Real* network;
  const ZblPair* zbl;  ///< [a][b]
};

/// Owns what a ModelView points to.
template <class Real>
class DeviceModel {
 public:
  /// Waits for the copies.
  DeviceModel(Stream& stream, const NepModel& model);

  [[nodiscard]] const ModelView<Real>& view() const { return view_; }

 private:
  template <class T>
  const T* keep(Stream& stream, const std::vector<T>& values);

  std::vector<Buffer> buffers_;
  ModelView<Real> view_{};
};

}  // namespace millrace::potential::detail
