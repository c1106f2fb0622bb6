#pragma once

#include <vector>

#include "core/exec/graph.hpp"
#include "physics/atmosphere/detail/explicit_terms.hpp"
#include "physics/atmosphere/detail/stage_kernel.hpp"

namespace millrace::atmosphere::detail {

/// Holds the spectral state and advances it by SIL3 (Whitaker and Kar 2013) or semi-implicit leapfrog.
template <class Real>
class TimeStepper {
 public:
  TimeStepper(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings);

  const SpectralFields<Real>& state() const { return state_; }
  /// Leapfrog's state a step earlier; empty for SIL3.
  const SpectralFields<Real>& earlier_state() const { return earlier_; }

  /// Collective; enqueues. Leapfrog takes the first step of a run with SIL3.
  void step(bool first);

 private:
  struct Stage {
    StageWeights<Real> weights;
    DeviceView<Real*> helmholtz_inverses;
  };

  void sil3_step();
  void leapfrog_step();
  void take_stage(const Stage& stage, const SpectralFields<Real>& evaluated, const SpectralFields<Real>& base,
                  const SpectralFields<Real>& target);

  Stream& stream_;
  SpectralSpace<Real> space_;
  ExplicitTerms<Real> terms_;
  bool leapfrog_;
  Real robert_asselin_;
  SpectralFields<Real> state_;
  SpectralFields<Real> earlier_;
  SpectralFields<Real> staged_;
  SpectralFields<Real> memory_;
  DeviceView<Real*> geopotential_;
  DeviceView<Real*> compression_;
  DeviceView<Real*> pressure_force_;
  DeviceView<Real*> thickness_;
  DeviceView<Real*> filter_;
  std::vector<Stage> stages_;  // SIL3's three, then leapfrog's
  Graph graph_;
};

}  // namespace millrace::atmosphere::detail
