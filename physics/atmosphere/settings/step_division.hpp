#pragma once

#include <array>

#include "physics/atmosphere/settings/settings.hpp"

namespace millrace::atmosphere::detail {

/// The key that remembers the step which the model chose, since a restart cannot tell that from time.dt.
inline constexpr const char* chosen_step_key = "time.chosen_dt";

/// The strongest wind in m/s that steps of that length bear, with a tenth to spare.
double safe_wind(const Settings& settings, double step);

/// Into how many equal parts a model run divides its steps, for its wind. The steps themselves stay, and with them
/// every time and count that a user sees.
class StepDivision {
 public:
  static constexpr int most_parts = 16;
  /// The length of the last part taken, and the wind when it was chosen.
  using Stored = std::array<double, 2>;

  /// A step that is not `divisible` always has one part.
  StepDivision(const Settings& settings, bool divisible);

  int parts() const { return parts_; }
  double part_length() const { return step_ / parts_; }
  /// Chooses the parts for the steps until the next call. Returns whether they are more than ever before in this job.
  bool suit(double top_speed);

  Stored stored(double last_part_length) const { return {last_part_length, last_speed_}; }
  void resume(const Stored& stored);

 private:
  /// The fewest that bear this wind.
  int parts_for(double speed) const;

  double step_;
  bool divisible_;
  std::array<double, most_parts> safe_winds_{};
  int parts_ = 1;
  int most_so_far_ = 1;
  double last_speed_ = -1;  // Negative before the first choice.
};

}  // namespace millrace::atmosphere::detail
