#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/exec/stream.hpp"
#include "physics/potential/nep/model.hpp"
#include "physics/potential/structures/frame.hpp"

namespace millrace::potential::detail {

/// What a model says of one frame, in Å and eV. The vectors go atom by atom.
struct Prediction {
  double energy = 0;
  Tensor3 virial{};
  std::vector<double> energies;
  std::vector<double> forces;
  std::vector<double> virials;      ///< Nine each, row by row and not symmetric; if asked for.
  std::vector<double> descriptors;  ///< Scaled; if asked for.
};

struct Extras {
  bool virials = false;
  bool descriptors = false;
};

/// Evaluates a model in float or double. Positions, energy offsets and sums over atoms are always double.
/// Results do not depend on the number of threads, nor on which other frames are evaluated in the same call.
template <class Real>
class NepEvaluator {
 public:
  /// The stream must outlive it.
  NepEvaluator(Stream& stream, const NepModel& model);
  ~NepEvaluator();

  /// Takes any number of frames, in batches of bounded size, and waits. Throws InputError for a frame with an element
  /// that the model lacks.
  std::vector<Prediction> evaluate(std::span<const Frame> frames, Extras extras = {});

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace millrace::potential::detail
