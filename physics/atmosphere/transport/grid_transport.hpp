#pragma once

#include <optional>
#include <vector>

#include "core/comm/exchange.hpp"
#include "physics/atmosphere/dynamics/area_means.hpp"
#include "physics/atmosphere/dynamics/column_parts.hpp"
#include "physics/atmosphere/dynamics/offered_fields.hpp"
#include "physics/atmosphere/dynamics/spectral_space.hpp"
#include "physics/atmosphere/transport/sweeps.hpp"

namespace millrace::atmosphere::detail {

/// Carries the monotone tracers with the mean flow of each step. The spectral dynamics move the air a little
/// differently than the sweeps do, so a fixer then restores each tracer's mass. All calls are collective, and enqueue.
template <class Real>
class GridTransport {
 public:
  /// `context` is that of the tendencies. The settings outlive this.
  GridTransport(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings,
                const ColumnContext<Real>& context, DeviceView<Real***> tracers);

  /// Lets an evaluation read the tracers, and count what it adds to them.
  void offer(Evaluation<Real>& evaluation) const;

  /// Take the state before and after a step.
  void begin(const SpectralFields<Real>& state);
  void finish(const SpectralFields<Real>& state);
  /// Takes the tracers' masses in this state as those to keep.
  void adopt(const SpectralFields<Real>& state);
  /// Waits. Follows a change of the settings' step.
  void follow_step();

  void declare(CheckpointFields& checkpoint) const;
  std::vector<GlobalNumber> numbers() const;

 private:
  std::vector<TransportRow<Real>> row_table() const;
  void plan_rows();
  void find_flow(const SpectralFields<Real>& mean, const SpectralFields<Real>& state);
  template <class Sweep>
  void along_rows(const char* label, const Sweep& sweep);
  void exchange(std::optional<internal::BlockExchange>& blocks);
  void settle(const Real* moved, bool adopts);

  Stream& stream_;
  SpectralSpace<Real> space_;
  const Settings& settings_;
  ColumnContext<Real> context_;
  int count_;
  std::int64_t points_;
  DeviceView<Real***> tracers_;
  DeviceView<Real***> moved_;
  DeviceView<Real***> sinking_;  // and last the air of the mean state
  DeviceView<Real***> circles_;
  DeviceView<Real***> bands_;
  SpectralFields<Real> mean_state_;
  DeviceView<TransportRow<Real>*> rows_;
  DeviceView<typename VerticalSweep<Real>::Weights*> weights_;
  DeviceView<Real*> floors_;      // of each tracer
  DeviceView<double**> ledgers_;  // [tracer][entry]
  SweepArrays<Real> arrays_{};
  int polar_halo_ = 0;
  AreaMeans<Real> means_;
  PseudoSpectral<Real> synthesis_;
  std::optional<internal::BlockExchange> circle_parts_;
  std::optional<internal::BlockExchange> halos_;
};

}  // namespace millrace::atmosphere::detail
