#pragma once

#include <optional>
#include <string>

#include "core/driver/detail/invocation.hpp"
#include "core/driver/module.hpp"
#include "core/driver/summary.hpp"
#include "core/exec/runtime.hpp"
#include "core/exec/stream.hpp"
#include "core/profile/detail/profiler.hpp"
#include "core/profile/profile.hpp"

namespace millrace::detail {

inline constexpr int exit_done = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_bad_input = 2;
inline constexpr int exit_stopped = 3;

/// What every verb computes with: the ranks placed on cores and GPUs, Kokkos, and a stream. All calls are collective.
class Job {
 public:
  explicit Job(const Invocation& call);

  [[nodiscard]] Context context() {
    return {*stream_, call_.config, comm_, [this](double bytes) { require_memory(bytes); }};
  }

  /// Throws InputError unless there is room for this rank's `bytes` of device memory.
  void require_memory(double bytes) const;

  /// Prints the profile and writes the summary, if they were asked for.
  void report(Summary& summary);

 private:
  const Invocation& call_;
  Communicator comm_;  // For the verb, so that its messages cannot meet the driver's.
  std::string device_;
  std::optional<Runtime> runtime_;
  std::optional<Profiler> profiler_;
  std::optional<Stream> stream_;
};

/// Collective. Claims the summary and the trace, once all inputs are known.
void claim_reports(Invocation& call);

/// Collective. Adds the members of every summary, and writes it if it was asked for.
void write_summary(const Invocation& call, int threads, Summary& summary);

}  // namespace millrace::detail
