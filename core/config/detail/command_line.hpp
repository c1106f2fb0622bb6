#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace millrace::detail {

/// APP VERB [CASE.toml] [key=value ...] [--restart FILE|auto] [--profile] [--help] [--version]
struct CommandLine {
  std::string verb;  ///< One of the app's verbs. May be empty if `help` or `version` is set.
  std::optional<std::filesystem::path> case_file;
  std::vector<std::string> assignments;  ///< For Config::read_assignments.
  std::optional<std::string> restart;    ///< "auto" or a file name.
  bool profile = false;
  bool help = false;
  bool version = false;
};

/// Throws InputError for a missing or unknown verb, an unknown option or a stray word. Opens no file.
CommandLine parse_command_line(int argc, const char* const* argv, const std::vector<std::string>& verbs);

}  // namespace millrace::detail
