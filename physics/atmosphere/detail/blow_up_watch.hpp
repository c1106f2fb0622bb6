#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "core/driver/module.hpp"
#include "physics/atmosphere/detail/extremes.hpp"
#include "physics/atmosphere/detail/settings.hpp"

namespace millrace::atmosphere::detail {

/// Tells a sound state from one that has blown up, early enough that the latter is never stored.
class BlowUpWatch {
 public:
  explicit BlowUpWatch(Settings settings) : settings_(std::move(settings)) {}

  /// Throws a RunError with the step, the field, the Courant number and a shorter step to try.
  void judge(const Extremes& extremes, const Clock& clock);

  /// At most a simulated day.
  std::int64_t steps_between_checks() const;
  bool has_judged() const { return last_sound_.has_value(); }
  std::string status() const;

 private:
  struct Reading {
    std::int64_t step;
    double top_speed;
  };

  /// Empty if there is none.
  std::string fault(const Extremes& extremes, std::int64_t step) const;

  Settings settings_;
  std::optional<Reading> last_sound_;
};

}  // namespace millrace::atmosphere::detail
