#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "core/driver/detail/claims.hpp"
#include "core/driver/detail/invocation.hpp"
#include "core/driver/detail/schedule.hpp"
#include "core/io/detail/checkpoint_file.hpp"

namespace millrace::detail {

/// Where a run stands, as a checkpoint stores it.
struct Position {
  std::int64_t step = 0;
  Timeline timeline{};
  bool finished = false;
};

Attributes values_of(const Position& position);
Position position_in(const CheckpointReader& checkpoint, const std::filesystem::path& file);

/// What a job continues.
struct Resumption {
  std::filesystem::path file;
  std::string run_id;
  Position position;
  bool newest_damaged = false;             ///< Then `file` is the checkpoint before the newest.
  std::optional<CheckpointReader> reader;  ///< On rank 0.
};

/// Collective. Finds the checkpoint that --restart means, if any, and takes its settings into the configuration.
std::optional<Resumption> find_resumption(Invocation& call, Claims& claims);

}  // namespace millrace::detail
