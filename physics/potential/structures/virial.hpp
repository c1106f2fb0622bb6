#pragma once

#include <array>

#include "physics/potential/structures/frame.hpp"

namespace millrace::potential::detail {

/// xx yy zz xy yz zx of the symmetric part, per atom.
inline std::array<double, 6> six_per_atom(const Tensor3& w, int atoms) {
  std::array six{w[0], w[4], w[8], (w[1] + w[3]) / 2, (w[5] + w[7]) / 2, (w[6] + w[2]) / 2};
  for (double& component : six) component /= atoms;
  return six;
}

/// The errors that every verb reports, for a frame that has a virial.
inline std::array<double, 6> virial_errors(const Frame& frame, const Tensor3& predicted) {
  std::array<double, 6> errors = six_per_atom(predicted, frame.atoms());
  const std::array<double, 6> reference = six_per_atom(frame.virial.value_or(Tensor3{}), frame.atoms());
  for (std::size_t k = 0; k < errors.size(); ++k) errors[k] -= reference[k];
  return errors;
}

}  // namespace millrace::potential::detail
