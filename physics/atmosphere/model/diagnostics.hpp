#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/driver/module.hpp"
#include "physics/atmosphere/dynamics/spectral_space.hpp"

namespace millrace::atmosphere::detail {

/// Each is infinite if its field has a value that is not finite.
struct Extremes {
  double top_speed;
  double lowest_scalar;  ///< temperature or depth
  double lowest_log_pressure;
};

/// Looks at a spectral state on the grid.
template <class Real>
class Diagnostics {
 public:
  Diagnostics(Stream& stream, const SpectralSpace<Real>& space, const Settings& settings);

  /// The places among the fields of u, v, temperature or depth (scalar), surface pressure (log_pressure) and surface
  /// geopotential.
  const GridInputs& order() const { return inputs_; }

  /// Collective; enqueues. The target is [field][row][longitude], in SI units.
  void fill_fields(const SpectralFields<Real>& state, Real* target);
  /// Collective; enqueues.
  void start_extremes(const SpectralFields<Real>& state);
  /// Collective; waits. Those of the state at start_extremes(), over the whole globe.
  Extremes extremes();

 private:
  Stream& stream_;
  SpectralSpace<Real> space_;
  GridInputs inputs_;
  PseudoSpectral<Real> transform_;
  DeviceView<Real*> reference_;
  Real scalar_unit_;
  DeviceView<Real***> column_extremes_;  // [quantity][pair][point]
  DeviceView<Real**> point_extremes_;
  PinnedView<Real**> host_extremes_;
};

/// Watches fields that the check of the dynamics does not see.
template <class Real>
class FiniteCheck {
 public:
  /// In `values`, the named fields take turns, with `run_length` values each.
  FiniteCheck(Stream& stream, Communicator comm, DeviceView<Real***> values, std::int64_t run_length,
              std::vector<std::string> names);

  /// Collective; waits. The name of the first field that is not finite, or null.
  const std::string* first_fault();

 private:
  Stream& stream_;
  Communicator comm_;
  DeviceView<Real***> values_;
  std::int64_t run_length_;
  std::vector<std::string> names_;
  DeviceView<int*> faults_;
  PinnedView<int*> host_faults_;
};

/// Tells a sound state from one that has blown up, early enough that the latter is never stored.
class BlowUpWatch {
 public:
  /// The settings outlive this. Their dt is a whole step now, and may later be a part of one.
  explicit BlowUpWatch(const Settings& settings) : settings_(settings), step_(settings.dt) {}

  /// Throws a RunError with the step, the field, the Courant number and a shorter step to try.
  void judge(const Extremes& extremes, const Clock& clock);

  /// At most a simulated day.
  std::int64_t steps_between_checks() const;
  bool has_judged() const { return last_sound_.has_value(); }
  /// Of the last sound state.
  double top_speed() const { return last_sound_ ? last_sound_->top_speed : 0; }
  std::string status() const;

 private:
  struct Reading {
    std::int64_t step;
    double top_speed;
  };

  /// Empty if there is none.
  std::string fault(const Extremes& extremes, std::int64_t step) const;

  const Settings& settings_;
  double step_;
  std::optional<Reading> last_sound_;
};

}  // namespace millrace::atmosphere::detail
