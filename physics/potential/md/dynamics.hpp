#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "physics/potential/md/integrator.hpp"
#include "physics/potential/md/probe.hpp"

namespace millrace::potential::detail::md {

/// The atoms on the device, on their way through the stages. What is not a plain accessor is collective.
///
/// A fault is reported as its description, equal on all ranks. After one the atoms are of no further use.
class Dynamics {
 public:
  using Failure = std::optional<std::string>;

  /// With what each stage needs of the forces.
  Dynamics(const Context& context, const Settings& settings, const System& system, std::vector<ForceNeeds> needs)
      : context_(context), settings_(settings), system_(system), course_(settings.course), needs_(std::move(needs)) {}

  /// Starts a run with each rank's share of the particles.
  [[nodiscard]] Failure start(HostParticles particles);
  [[nodiscard]] Failure resume(HostParticles particles, const Place& place, const Memory& memory,
                               const Reservoirs& reservoirs);
  [[nodiscard]] Failure enter_next_stage();

  /// Counts a step, which catch_up() takes. A GPU is fed best with many at a time.
  void owe_step();
  [[nodiscard]] std::int64_t steps_owed() const { return steps_owed_; }
  [[nodiscard]] Failure catch_up();

  /// Includes the steps that are owed.
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] const Stage& stage() const { return course_.stage_at(place_); }
  [[nodiscard]] bool in_last_stage() const { return place_.stage + 1 == std::ssize(course_.stages()); }
  [[nodiscard]] bool at_end_of_stage() const { return place_.step >= course_.end_of_stage(place_); }
  [[nodiscard]] std::int64_t rebuilds() const;
  [[nodiscard]] const Roles& roles() const { return roles_; }
  /// With keep_velocities, those of this rank's ids while FIRE has its own.
  [[nodiscard]] std::vector<double>& parked_velocities() { return parked_; }

  // These need no step to be owed.
  [[nodiscard]] ForceField& field() { return *field_; }
  [[nodiscard]] Thermo thermo();
  [[nodiscard]] Control control() { return integrator_->control(); }
  /// Follows a change of the velocities from outside.
  void refresh() { static_cast<void>(integrator_->totals()); }
  /// Of other atoms than the run's, in double precision. Throws RunError for a fault.
  [[nodiscard]] Evaluation evaluate_aside(HostParticles particles, bool relaxed) const;

 private:
  void take_place(const Place& place);
  [[nodiscard]] ForceSettings force_settings() const;
  [[nodiscard]] bool has_motion_before(std::int64_t stage) const;
  void set_velocities(HostParticles& particles, std::optional<double> told, bool has_motion);
  /// Begins the present stage, and those from `first` on that have no steps.
  [[nodiscard]] Failure enter(HostParticles particles, std::int64_t first, Memory memory);
  [[nodiscard]] Failure load(const HostParticles& particles, const Memory& memory, const Reservoirs& reservoirs);
  [[nodiscard]] bool has_converged();
  [[nodiscard]] std::string describe_step(std::int64_t step) const;
  [[nodiscard]] std::string describe(const Fault& fault, std::int64_t step) const;

  const Context& context_;
  const Settings& settings_;
  const System& system_;
  const Course& course_;
  std::vector<ForceNeeds> needs_;
  Place place_;
  Roles roles_;
  Method method_;
  std::vector<double> parked_;
  std::int64_t steps_owed_ = 0, earlier_rebuilds_ = 0;
  std::unique_ptr<ForceField> field_;
  std::unique_ptr<Integrator> integrator_;
};

}  // namespace millrace::potential::detail::md
