#pragma once

#include <optional>

#include "physics/atmosphere/model/model_run.hpp"
#include "physics/atmosphere/settings/step_division.hpp"

namespace millrace::atmosphere::detail {

/// Keeps a model run to the division of its steps, from one job to the next.
template <class Real>
class Pace {
 public:
  /// The run outlives this.
  Pace(const Config& config, ModelRun<Real>& run);

  int parts() const { return division_.parts(); }
  /// Takes the top wind, if it has just been checked. Waits only if the parts change, and returns whether they are
  /// more than ever before in this job.
  bool begin_step(std::optional<double> top_speed);

  void declare(CheckpointFields& checkpoint) const;
  /// Enqueues the filling of what it has declared.
  void store(Stream& stream);
  /// Returns the length of the last step or part, or 0 if the run began with a step of the user's. Waits.
  double resume(Stream& stream);

 private:
  ModelRun<Real>& run_;
  StepDivision division_;
  DeviceView<double*> stored_;  // Empty if the run began with a step of the user's.
};

}  // namespace millrace::atmosphere::detail
