#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/config/config.hpp"

namespace millrace::detail {

struct OutputFile;

/// What the driver may ask before a module exists. A module gives them with `static ModuleHooks driver_hooks()`.
struct ModuleHooks {
  /// The files that an OutputModule writes besides the chosen output. The keys may not have been resolved yet.
  std::vector<OutputFile> (*output_files)(const Config&) = nullptr;
  /// Whether a key's default is part of settings_hash(). That of a key which came after the first release must not be,
  /// or --restart auto would miss the checkpoints of earlier releases.
  bool (*hashes_default)(std::string_view key) = nullptr;
  /// Why no restart can make this change, and what to do instead. Empty if one can.
  std::string (*restart_obstacle)(const Config::Change&) = nullptr;
};

}  // namespace millrace::detail
