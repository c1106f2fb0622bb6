#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "core/config/config.hpp"

namespace millrace::detail {

/// Stands for a file's contents (docs/formats.md); no_digest for a pipe, a folder or a file that is gone.
std::string digest_of(const std::filesystem::path& file);
inline constexpr const char* no_digest = "-";

/// What a checkpoint knows of its settings besides their values.
struct Provenance {
  std::set<std::string> given;                             ///< The keys that the user set, in any job.
  std::map<std::string, std::vector<std::string>> inputs;  ///< The digests of each key's files.

  /// That of a job's own command, before it has inherited anything. Reads the inputs.
  static Provenance of(const Config& command);
  static Provenance parse(const std::string& text);
  [[nodiscard]] std::string text() const;
};

/// The digests of the inputs that a key names; none for any other key.
std::vector<std::string> digests_of(const Config& config, const KeySpec& key);

}  // namespace millrace::detail
