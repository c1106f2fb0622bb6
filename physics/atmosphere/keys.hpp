#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/comm/communicator.hpp"
#include "core/results/output_file.hpp"

namespace millrace::atmosphere::detail {

/// What the driver asks about the keys, in either precision. See ModuleType.
struct AtmosphereKeys {
  static void describe(Schema& schema);
  /// Collective. Fills in the defaults that depend on other keys or on the initial file, and rejects what does not fit.
  static void resolve(Config& config, const Communicator& comm);
  /// The same for a program with forcings of its own.
  static void resolve_with_forcings(Config& config, const Communicator& comm);
  static std::vector<internal::OutputFile> further_outputs(const Config& config);
  static bool hashes_default(std::string_view key);
  static std::string restart_obstacle(const Config::Change& change);
  static std::string restart_advice();
};

}  // namespace millrace::atmosphere::detail
