#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace millrace {

class Communicator;
class Config;
class Stream;
class Summary;

/// What a module or a verb works with. All of it outlives them.
struct Context {
  Stream& stream;
  const Config& config;
  const Communicator& comm;
  /// Collective. Throws InputError unless there is room for this many bytes of device memory on this rank.
  std::function<void(double)> require_memory{};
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

/// A module whose steps are iterations, as in an optimiser. It has no simulated time and no records, and its steps may
/// wait. It also has `static constexpr const char* result_key`, the key of its main file, which a new run replaces only
/// with overwrite=true and beside which checkpoints go.
class IterativeModule : public Module {
 public:
  /// The run's length from its original start, equal on all ranks. It is asked again after every step, so lowering it
  /// to the steps taken ends the run early.
  [[nodiscard]] virtual std::int64_t last_step() const = 0;

  /// Called in place of initialize(), once a restart has filled the checkpointed fields.
  virtual void resume(Stream& /*stream*/) {}

  /// Writes the results and adds to the summary, after the last checkpoint of a job that has not failed. A restart of a
  /// run that is done calls it too, since the job before may have been killed here.
  virtual void finish(Stream& stream, bool stopped, Summary& summary) = 0;
};

}  // namespace millrace
