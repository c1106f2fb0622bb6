#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "core/driver/module.hpp"
#include "physics/potential/fit/settings.hpp"

namespace millrace::potential::detail {

/// Standardised rows, with the inputs row-major, in the order of a Split.
struct NetworkData {
  std::vector<double> inputs;
  std::vector<double> targets;
};

/// A network, its data and its optimiser, on the device. Every rank holds all rows and works on a share of each batch.
/// All calls are collective, and give the same on all ranks.
class Learner {
 public:
  virtual ~Learner() = default;

  /// Enqueues a step. False if no step lowers the loss any more, which only Levenberg-Marquardt finds out.
  virtual bool step() = 0;
  /// In standard deviations of the target. Waits.
  virtual double rms_error(int first_row, int rows) = 0;
  /// Waits.
  virtual std::vector<double> parameters() = 0;
};

/// In the precision that the settings name. Starts from initial_parameters().
std::unique_ptr<Learner> make_learner(const Context& context, const FitPlan& plan, const NetworkData& data);

/// On this rank, roughly.
double learner_bytes(const FitPlan& plan, int bytes_of_real);
/// The same for evaluate().
double evaluation_bytes(const MlpShape& shape, int rows, int bytes_of_real);

/// The model's predictions for standardised, row-major inputs, in the target's units. On this rank alone.
std::vector<double> evaluate(const Context& context, const MlpModel& model, const std::vector<double>& inputs);

}  // namespace millrace::potential::detail
