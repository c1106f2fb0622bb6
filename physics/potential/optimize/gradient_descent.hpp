#pragma once

#include <cstdint>

#include "core/exec/memory.hpp"

namespace millrace::potential::detail {

enum class DescentRule { sgd, adam };

struct DescentSettings {
  DescentRule rule = DescentRule::adam;
  /// The learning rate rises linearly for `warm_up_steps`, then follows half a cosine down to `final_rate` at step
  /// `decay_steps`, and stays there. With decay_steps = 0 it stays at `rate`.
  double rate = 1e-3;
  double final_rate = 0;
  std::int64_t warm_up_steps = 0;
  std::int64_t decay_steps = 0;
  /// Adam's beta 1, or SGD's momentum.
  double momentum = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  /// The gradient gains this times the parameters.
  double weight_decay = 0;
};

/// Adam, or SGD with momentum, on device vectors. The count of steps lives on the device, so an update can be replayed
/// in a Graph.
template <class Real>
class GradientDescent {
 public:
  GradientDescent(std::int64_t parameters, const DescentSettings& settings);

  /// Enqueues one update.
  void update(Stream& stream, Real* parameters, const Real* gradient) const;

  // All that a checkpoint needs.
  /// Two rows: the running means of the gradient and of its square.
  const DeviceView<Real**>& moments() const { return moments_; }
  /// One element: the updates so far.
  const DeviceView<std::int64_t*>& steps() const { return steps_; }

 private:
  DescentSettings settings_;
  DeviceView<Real**> moments_;
  DeviceView<std::int64_t*> steps_;
  DeviceView<Real*> factors_;
};

}  // namespace millrace::potential::detail
