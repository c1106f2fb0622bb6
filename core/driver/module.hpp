#pragma once

#include <cstdint>
#include <string>

namespace millrace {

class Communicator;
class Config;
class Stream;

/// What a module or a verb works with. All three outlive it.
struct Context {
  Stream& stream;
  const Config& config;
  const Communicator& comm;
};

/// The run's clock at the start of a step. Steps count from the original start, across restarts; times are in seconds.
struct Clock {
  std::int64_t step;
  double time;
  double dt;
};

/// A simulation that the driver steps. Every rank makes the same calls in the same order.
///
/// A module is a class template `M<Real>` that derives from this class and has
///   - `static void describe(Schema&)`, which declares its keys;
///   - `M(const Context&, State&)`, which allocates, and declares its fields;
///   - optionally `static void resolve(Config&, const Communicator&)`, for derived defaults (such as time.dt) and
///     checks across keys;
///   - optionally `static double memory_needed(const Config&, const Communicator&)`, in bytes on this rank.
class Module {
 public:
  Module() = default;
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;
  Module(Module&&) = delete;
  Module& operator=(Module&&) = delete;
  virtual ~Module() = default;

  /// Enqueues the initial state of a new run. A restart fills the checkpointed fields instead.
  virtual void initialize(Stream& stream) = 0;

  /// Enqueues one step, without allocating or waiting.
  virtual void step(Stream& stream, const Clock& clock) = 0;

  /// Enqueues the filling of the output fields. Must leave the results of later steps unchanged.
  virtual void prepare_output(Stream& /*stream*/) {}

  /// Throws RunError on all ranks if the state has gone bad. May wait. Precedes every record and checkpoint.
  virtual void check(Stream& /*stream*/, const Clock& /*clock*/) {}

  [[nodiscard]] virtual std::int64_t steps_between_checks() const { return 100; }

  /// A few words for the progress line. Called on rank 0 only.
  [[nodiscard]] virtual std::string status() const { return {}; }
};

}  // namespace millrace
