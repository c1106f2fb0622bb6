#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/exec/graph.hpp"
#include "physics/atmosphere/dynamics/fixers.hpp"
#include "physics/atmosphere/forcing/forcing_set.hpp"
#include "physics/atmosphere/model/diagnostics.hpp"
#include "physics/atmosphere/schemes/step_physics.hpp"
#include "physics/atmosphere/tracers/tracers.hpp"
#include "physics/atmosphere/transport/grid_transport.hpp"

namespace millrace::atmosphere::detail {

/// Passes the number as an argument, since a copy from the host would read it only later.
struct SetNumber {
  double* target;
  double value;

  KOKKOS_FUNCTION void operator()(std::int64_t /*only*/) const { *target = value; }
};

/// One integration of the model: what an ensemble has several of. All its work goes to its own stream.
template <class Real>
class ModelRun {
 public:
  /// Collective. The configuration has this run's own seed and forcing values. It and the stream outlive the run.
  ModelRun(Stream& stream, const Config& config, const Sphere& sphere, const ForcingKinds<Real>& forcings = {},
           const internal::JobStart* job = nullptr);

  /// Bytes of device memory on this rank.
  static double memory_needed(const Config& config, const internal::SphereSize& size);

  const Settings& settings() const { return settings_; }
  const SpectralSpace<Real>& space() const { return space_; }
  const SpectralFields<Real>& state() const { return dynamics_.now; }
  const TimeLevels<Real>& dynamics() const { return dynamics_; }
  const Tracers<Real>& tracers() const { return tracers_; }
  /// On the device.
  const ColumnLayer<Real>* layer_table() const { return terms_.context().layers; }

  /// Everything that a step depends on.
  void declare(CheckpointFields& checkpoint) const;
  /// What it offers for output beyond the fields of the dynamics.
  std::vector<GridVariable<Real>> variables();
  /// The budgets that it keeps.
  std::vector<GlobalNumber> numbers() const;
  /// Global attributes of output files, beyond those of the dynamics.
  Attributes attributes() const;

  /// Collective; may wait. A restart fills the declared fields instead.
  void initialize(const InitialSpectra& start, const StartFile& file = {});
  /// Collective; may wait. Follows a restart, once the fields are filled.
  void resume(const Clock& clock);
  /// Collective; enqueues. Follows a change of the fields from outside, which the fixers must not undo.
  void adopt_changes();
  /// Collective; enqueues, as one graph if possible, and does not wait. Leapfrog's first step is SIL3's.
  /// A divided step takes one call for each of its parts, all with the same clock and the same inputs from files.
  void step(const Clock& clock, int part = 0, int parts = 1);
  /// Gives the parts from now on that length, which settings().dt then is. If it is new, this waits and allocates, and
  /// leapfrog starts afresh unless its earlier level is `already_spaced` so.
  void set_part_length(double seconds, bool already_spaced = false);
  /// Whether adopt_changes() has been called since the last step.
  bool has_been_changed() const { return changed_; }
  /// Collective; may wait. Throws RunError if a tracer or a forcing's surface field is no longer finite.
  void check(const Clock& clock);

 private:
  std::unique_ptr<StepPhysics<Real>> make_physics(const ForcingKinds<Real>& forcings);
  /// Brings the inputs to the time of the present state.
  void arrive_at(double time);
  void tell_time(double time);
  /// What comes before the stages and after them. The schemes act on that level, over that interval.
  void begin_step(Level level, double interval);
  void end_step();
  void sil3_step();
  void leapfrog_step();
  void take_stage(const typename TimeScheme<Real>::Stage& stage);
  void evaluate(Level level, Evaluation<Real> evaluation);
  /// Has the forcings set their diagnostics from the present state.
  void diagnose();
  std::array<const TimeLevels<Real>*, 3> prognostic_fields() const {
    return {&dynamics_, &tracers_.spectra(), &forcings_.surface()};
  }

  Stream& stream_;
  const Config& config_;
  Settings settings_;
  SpectralSpace<Real> space_;
  ExplicitTerms<Real> terms_;
  TimeLevels<Real> dynamics_;
  InputFields<Real> inputs_;
  Tracers<Real> tracers_;
  ForcingDeclarations declared_;
  std::unique_ptr<StepPhysics<Real>> physics_;  // Null if no scheme acts.
  ForcingSet<Real> forcings_;
  std::optional<Fixers<Real>> fixers_;
  std::optional<GridTransport<Real>> transport_;
  std::optional<TimeScheme<Real>> scheme_;  // Never empty.
  FiniteCheck<Real> tracer_check_;
  FiniteCheck<Real> monotone_check_;
  FiniteCheck<Real> surface_check_;
  DeviceView<double*> time_;
  double host_time_ = 0;  // of the present state
  bool diagnosed_ = false;
  bool changed_ = false;
  bool starts_afresh_ = false;
  Graph graph_;
};

inline TransformMethod transform_method(const Config& config) {
  const std::string method = config.text("transform.method");
  if (method == "auto") return internal::fastest_transform;
  return method == "staged" ? TransformMethod::staged : TransformMethod::tiled;
}

}  // namespace millrace::atmosphere::detail
