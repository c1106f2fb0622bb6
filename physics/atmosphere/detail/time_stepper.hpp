#pragma once

#include <optional>
#include <vector>

#include "core/driver/module.hpp"
#include "core/exec/graph.hpp"
#include "physics/atmosphere/detail/fixers.hpp"
#include "physics/atmosphere/detail/forcing_set.hpp"
#include "physics/atmosphere/detail/stage_kernel.hpp"
#include "physics/atmosphere/tracers/tracers.hpp"

namespace millrace::atmosphere::detail {

/// Holds the prognostic fields and advances them by SIL3 (Whitaker and Kar 2013) or semi-implicit leapfrog.
template <class Real>
class TimeStepper {
 public:
  /// Collective. The settings outlive this.
  TimeStepper(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings, const Config& config,
              const ForcingKinds<Real>& forcings);

  const TimeLevels<Real>& dynamics() const { return dynamics_; }
  Tracers<Real>& tracers() { return tracers_; }
  ForcingSet<Real>& forcings() { return forcings_; }
  const std::optional<Fixers<Real>>& fixers() const { return fixers_; }

  /// Collective; waits. For a new or restarted run, once its fields are filled.
  void start(double time);
  /// Collective; enqueues. Leapfrog takes the first step of a run with SIL3.
  void step(const Clock& clock);
  /// Collective; enqueues. Has the forcings set their diagnostics from the present state.
  void diagnose();

 private:
  struct Stage {
    StageWeights<Real> weights;
    DeviceView<Real*> helmholtz_inverses;
  };

  void tell_time(double time);
  void sil3_step();
  void leapfrog_step();
  void take_stage(const Stage& stage);
  void evaluate(Level level, Evaluation<Real> evaluation);
  void solve(const Stage& stage);
  template <class Action>
  void for_all_fields(const Action& action) const;

  Stream& stream_;
  SpectralSpace<Real> space_;
  const Settings& settings_;
  ExplicitTerms<Real> terms_;
  TimeLevels<Real> dynamics_;
  Tracers<Real> tracers_;
  ForcingSet<Real> forcings_;
  std::optional<Fixers<Real>> fixers_;
  DeviceView<double*> time_;
  double host_time_ = 0;  // of the present state
  bool diagnosed_ = false;
  DeviceView<Real*> geopotential_;
  DeviceView<Real*> compression_;
  DeviceView<Real*> pressure_force_;
  DeviceView<Real*> thickness_;
  DeviceView<Real*> filter_;
  std::vector<Stage> stages_;  // SIL3's three, then leapfrog's
  Graph graph_;
};

}  // namespace millrace::atmosphere::detail
