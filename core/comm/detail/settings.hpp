#pragma once

#include <cstddef>
#include <cstdint>

namespace millrace {
class Config;
class Schema;
}  // namespace millrace

namespace millrace::detail {

/// How device buffers reach other ranks.
enum class Route : std::uint8_t { automatic, direct, nccl, staged };

/// Equal on all ranks. Exchanges and all-reduces read them when they are constructed.
struct CommSettings {
  Route route = Route::automatic;
  std::size_t chunk_bytes = std::size_t{1} << 20;
  bool check = false;
};

CommSettings& comm_settings();

/// Declares parallel.route, .chunk_bytes, .check and .watchdog, all of which may change on restart.
void describe_comm(Schema& schema);
/// Call on all ranks, before modules are constructed.
void configure_comm(const Config& config);

}  // namespace millrace::detail
