#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"
#include "physics/potential/md/stage.hpp"

namespace millrace::potential::detail::md {

/// The keys of the run's files. Checkpoints keep something of each, in this order.
inline constexpr std::array output_keys = {"output.trajectory", "output.thermo", "output.msd",
                                           "output.uncertain",  "output.rdf",    "output.structure"};
enum OutputFile : std::uint8_t { trajectory_file, thermo_file, msd_file, uncertain_file, rdf_file, structure_file };

void describe_keys(Schema& schema);

/// Rejects combinations that make no sense, as far as that needs neither model nor structure.
void check_keys(const Config& config);

/// The defaults that depend on whether the run is new.
void set_defaults(Config& config);

/// Rejects the changed keys of methods that no stage uses. `has_velocities` is of the start.
void reject_idle_keys(const Config& config, bool has_velocities);

/// For ModuleHooks.
bool hashes_default(std::string_view key);
std::string restart_obstacle(const Config::Change& change);

/// The tables [stages.NAME] in their order, or else the one stage that the top-level keys describe.
std::vector<Stage> read_stages(const Config& config);

/// From `prefix`.steps and `prefix`.duration.
Length read_length(const Config& config, const std::string& prefix);

}  // namespace millrace::potential::detail::md
