#pragma once

#include <string>

#include "core/exec/memory.hpp"

namespace millrace::atmosphere::detail {

enum class Level { now, earlier, staged };

/// What a stage does with the sum of earlier stages' tendencies.
enum class Memory { none, start, subtract, read };

/// The explicit half of a stage: target = base + new_weight F(evaluated) + memory_weight memory.
template <class Real>
struct ExplicitStage {
  Level evaluated;
  Level base;
  Level target;
  Real new_weight;
  Real memory_weight;
  Memory memory;
  bool filtered;
  double time_offset;  ///< of the evaluated level, from the start of the step
  Real share;          ///< the weight of F in the whole step

  /// `kept` is the place of this value in the memory.
  template <class Value>
  KOKKOS_FORCEINLINE_FUNCTION Value advance(const Value& start, const Value& tendency, Value& kept) const {
    const Value value = start + tendency * new_weight;
    if (memory == Memory::none) return value;
    if (memory == Memory::start) {
      kept = tendency;
      return value;
    }
    const Value earlier = kept;
    if (memory == Memory::subtract) kept = earlier - tendency;
    return value + earlier * memory_weight;
  }
};

/// The copies of some prognostic fields that a time scheme works with.
template <class Real>
struct TimeLevels {
  using Fields = DeviceView<Real***>;

  TimeLevels() = default;
  TimeLevels(const std::string& label, bool leapfrog, int first, int second, int third)
      : now(zeros<Real***>(label, first, second, third)),
        earlier(leapfrog ? zeros<Real***>(label + "_earlier", first, second, third) : Fields()),
        staged(zeros<Real***>(label + "_staged", first, second, third)),
        memory(zeros<Real***>(label + "_tendencies", first, second, third)) {}

  const Fields& operator[](Level level) const {
    if (level == Level::now) return now;
    return level == Level::earlier ? earlier : staged;
  }

  Fields now;
  Fields earlier;  ///< Empty for SIL3.
  Fields staged;
  Fields memory;
};

/// The Robert-Asselin filter: what leapfrog keeps as its earlier level.
template <class T>
KOKKOS_FORCEINLINE_FUNCTION T smoothed_in_time(T earlier, T now, T next, T strength) {
  return now + strength * (earlier - 2 * now + next);
}

}  // namespace millrace::atmosphere::detail
