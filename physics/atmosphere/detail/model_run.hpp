#pragma once

#include <vector>

#include "core/driver/module.hpp"
#include "physics/atmosphere/detail/initial_state.hpp"
#include "physics/atmosphere/detail/offered_fields.hpp"
#include "physics/atmosphere/detail/time_stepper.hpp"

namespace millrace::atmosphere::detail {

/// One integration of the model: what an ensemble has several of. All its work goes to its own stream.
template <class Real>
class ModelRun {
 public:
  /// Collective. The configuration has this run's own seed and forcing values. It and the stream outlive the run.
  ModelRun(Stream& stream, const Config& config, const Sphere& sphere);

  /// Bytes of device memory on this rank.
  static double memory_needed(const Config& config, const millrace::detail::SphereSize& size);

  const Settings& settings() const { return settings_; }
  const SpectralSpace<Real>& space() const { return space_; }
  const SpectralFields<Real>& state() const { return stepper_.state(); }

  /// Everything that a step depends on.
  void declare(CheckpointFields& checkpoint) const;
  /// What it offers for output beyond the fields of the dynamics.
  std::vector<GridVariable<Real>> variables();
  /// Global attributes of output files, beyond those of the dynamics.
  Attributes attributes() const;

  /// Collective; may wait. A restart fills the declared fields instead.
  void initialize(const PackedStart& start);
  /// Collective; enqueues, as one graph if possible, and does not wait.
  void step(const Clock& clock);

 private:
  Stream& stream_;
  const Config& config_;
  Settings settings_;
  SpectralSpace<Real> space_;
  TimeStepper<Real> stepper_;
};

inline TransformMethod transform_method(const Config& config) {
  return config.text("transform.method") == "staged" ? TransformMethod::staged : millrace::detail::fastest_transform;
}

}  // namespace millrace::atmosphere::detail
