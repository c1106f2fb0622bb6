#include "core/comm/detail/settings.hpp"

#include <string>

#include "core/comm/detail/waiting.hpp"
#include "core/config/config.hpp"
#include "core/config/schema.hpp"

namespace millrace::detail {

CommSettings& comm_settings() {
  static CommSettings settings;
  return settings;
}

void describe_comm(Schema& schema) {
  const CommSettings defaults;
  schema
      .choice("parallel.route", "auto", {"auto", "direct", "nccl", "staged"},
              "how device buffers reach other ranks: straight to a CUDA-aware MPI, through NCCL, or staged in pinned "
              "memory")
      .per_job();
  schema.integer("parallel.chunk_bytes", static_cast<std::int64_t>(defaults.chunk_bytes), "size of a staged chunk")
      .range(1024, 1 << 30)
      .per_job();
  schema.boolean("parallel.check", defaults.check, "check that ranks agree on all-reduces by MPI and NCCL too")
      .per_job();
  schema.duration("parallel.watchdog", 0.0, "report where a rank has waited this long for others; 0 is off")
      .at_least(0)
      .per_job();
}

void configure_comm(const Config& config) {
  CommSettings& settings = comm_settings();
  const std::string route = config.text("parallel.route");
  settings.route = Route::automatic;
  if (route == "direct") settings.route = Route::direct;
  if (route == "nccl") settings.route = Route::nccl;
  if (route == "staged") settings.route = Route::staged;
  settings.chunk_bytes = static_cast<std::size_t>(config.integer("parallel.chunk_bytes"));
  settings.check = config.boolean("parallel.check");
  set_watchdog(config.duration("parallel.watchdog"));
}

}  // namespace millrace::detail
